//! The fleet role, which has watches and a Lease of its own.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;
use tombolo_api::Str;
use tombolo_cluster::lease::{self, Candidate};
use tombolo_fleet::member::{Restrictions, RolePattern};
use tombolo_fleet::{Fleet, Options};
use tracing::warn;

use super::{Args, Parts};
use crate::flags::{duration, zone};

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Fleet")]
pub struct FleetFlags {
    #[command(flatten)]
    members: MemberFlags,

    /// The zone of GatewayDNS names
    #[arg(long, env = "TOMBOLO_FLEET_DOMAIN_SUFFIX", value_name = "ZONE", value_parser = zone, default_value = "xcc.test")]
    fleet_domain_suffix: Str,

    /// The TTL of the hostnames of placed routes
    #[arg(
        long,
        env = "TOMBOLO_FLEET_NAME_TTL",
        value_name = "SECONDS",
        default_value_t = 5
    )]
    #[arg(value_parser = clap::value_parser!(u32).range(..=604_800))]
    fleet_name_ttl: u32,

    /// How long a member that cannot be reached stays in the other members' answers
    #[arg(long, env = "TOMBOLO_FLEET_GRACE", value_name = "DURATION", value_parser = duration, default_value = "30s")]
    fleet_grace: Duration,

    /// Also write each hostname of a placed route as a DNSEndpoint on the hub, for external-dns to publish
    #[arg(long, env = "TOMBOLO_FLEET_EXTERNAL_DNS")]
    fleet_external_dns: bool,
}

/// The flags of every command that connects to members.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Fleet")]
pub struct MemberFlags {
    /// Let EKS objects, of one namespace or of all, name this IAM role; `*` matches any text
    /// (repeatable)
    #[arg(
        long,
        env = "TOMBOLO_FLEET_ALLOW_ROLE",
        value_name = "[NS=]ARN",
        value_delimiter = ','
    )]
    fleet_allow_role: Vec<RolePattern>,

    /// Accept members' kubeconfigs that skip TLS or its verification
    #[arg(long, env = "TOMBOLO_FLEET_ALLOW_INSECURE_KUBECONFIGS")]
    fleet_allow_insecure_kubeconfigs: bool,

    /// How much memory what one member sends may take; past it, that member is not ready
    #[arg(long, env = "TOMBOLO_FLEET_MAX_MEMBER_MIB", value_name = "MIB")]
    #[arg(default_value_t = Restrictions::default().max_member_mib)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    fleet_max_member_mib: usize,
}

impl MemberFlags {
    pub fn restrictions(&self) -> Restrictions {
        Restrictions {
            roles: self.fleet_allow_role.clone(),
            allows_insecure: self.fleet_allow_insecure_kubeconfigs,
            max_member_mib: self.fleet_max_member_mib,
        }
    }
}

pub(super) async fn start(args: &Args, parts: &mut Parts) -> Result<()> {
    ensure!(
        args.files.is_empty(),
        "the fleet role needs a cluster as its hub, and cannot run with --files"
    );
    ensure!(
        args.cluster.watch_namespaces.is_empty(),
        "the fleet role reads all namespaces; remove --watch-namespaces"
    );
    ensure!(
        !args.fleet.fleet_external_dns || !args.translation.zones.dns_route_zone.is_empty(),
        "--fleet-external-dns has no names to publish; see --dns-route-zone"
    );
    let hub = args.connection.connect().await?;
    let flags = &args.fleet;
    parts.hub = Some(hub.clone());
    let options = Options {
        access: flags.members.restrictions(),
        dns_namespace: args
            .translation
            .dns_namespace
            .first()
            .map_or("xcc-dns", Str::as_str)
            .to_owned(),
        domain_suffix: flags.fleet_domain_suffix.to_string(),
        route_zones: args
            .translation
            .zones
            .dns_route_zone
            .iter()
            .map(Str::to_string)
            .collect(),
        name_ttl: flags.fleet_name_ttl,
        grace: flags.fleet_grace,
        external_dns: flags.fleet_external_dns,
    };
    if options.route_zones.is_empty() {
        warn!(
            "the hostnames of placed routes will not be published or fail over; see --dns-route-zone"
        );
    }
    let namespace = super::cluster::own_namespace(args, &hub).to_string();
    let lease = lease::Options {
        namespace,
        name: "tombolo-fleet".to_owned(),
        duration: args.cluster.lease_duration,
    };
    let candidate = Candidate::new(&hub, lease);
    let fleet = Fleet::new(hub.clone(), options, &mut parts.registry);
    let leadership = candidate.leadership();
    let gate = parts.readiness.gate("fleet");
    parts.leases.spawn(candidate.run(parts.resign.clone()));
    parts.tasks.spawn(async move {
        while let Err(error) = hub.apiserver_version().await {
            gate.close(tombolo_cluster::describe(&error));
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        gate.open();
        fleet.run(leadership).await;
        Ok(())
    });
    Ok(())
}
