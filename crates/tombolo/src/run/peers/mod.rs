//! A process's part in failover between clusters, and its flags.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use tombolo_api::ObjectRef;
use tombolo_model::peers::PeerAddress;

use super::{Args, Role};

mod keys;
pub(super) mod publisher;
pub(super) mod views;

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Peers")]
pub struct PeerFlags {
    /// On a proxy: where peers call. `:PORT` is on all addresses
    #[arg(long, env = "TOMBOLO_PEER_LISTEN", value_name = "ADDRESS", value_parser = crate::addresses::listen)]
    pub peer_listen: Option<SocketAddr>,

    /// On a controller: tell peers to call the load balancer of this Service, on its first port
    #[arg(long, env = "TOMBOLO_PEER_SERVICE", value_name = "NS/NAME", value_parser = crate::flags::service, requires = "cluster_name")]
    pub peer_service: Option<ObjectRef>,

    /// On a controller: tell them to call this address in its place (repeatable) [default: that of --peer-listen]
    #[arg(long, env = "TOMBOLO_PEER_ADDRESS", value_name = "HOST:PORT", value_delimiter = ',', value_parser = address, requires = "cluster_name")]
    peer_address: Vec<PeerAddress>,
}

pub(super) fn check_flags(args: &Args) -> Result<()> {
    ensure!(
        args.peers.peer_listen.is_none()
            || args.translation.cluster_name.is_some()
            || args.feed.is_fed(),
        "--peer-listen needs --cluster-name"
    );
    Ok(())
}

/// Whether the proxies that this process speaks for run in other pods.
pub(super) fn asks_pods(args: &Args, config: &tombolo_translate::Config) -> bool {
    let has_others =
        config.exposure == tombolo_translate::Exposure::Services || !args.has(Role::Proxy);
    config.peers.is_some() && args.has(Role::Controller) && has_others
}

fn address(text: &str) -> Result<PeerAddress, &'static str> {
    tombolo_translate::parse_peer_address(text)
        .ok_or("expected HOST:PORT, such as 198.51.100.7:15443")
}
