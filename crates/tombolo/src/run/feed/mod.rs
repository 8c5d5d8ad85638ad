//! Both ends of the feed, and their flags.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use tombolo_api::{Kind, Str};
use tombolo_feed::Roles;
use tombolo_feed::client::{Credentials, Url};

use super::{Args, Role};

mod certificates;
pub(super) mod sink;
pub(super) mod source;

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Feed")]
pub struct FeedFlags {
    /// On a controller: stream the configuration to proxies and DNS servers. `:PORT` is on all addresses
    #[arg(long, env = "TOMBOLO_FEED_LISTEN", value_name = "ADDRESS", value_parser = crate::addresses::listen, conflicts_with = "files")]
    pub feed_listen: Option<SocketAddr>,

    /// Let this ServiceAccount subscribe as a `proxy` or as `dns` (repeatable)
    #[arg(long, env = "TOMBOLO_FEED_ALLOW", value_name = "ROLE=NS/NAME", value_delimiter = ',', value_parser = grant)]
    feed_allow: Vec<Grant>,

    /// The Secret that holds the feed's certificate authority, and the ConfigMap that shows its certificate
    #[arg(
        long,
        env = "TOMBOLO_FEED_SECRET",
        value_name = "NAME",
        default_value = "tombolo-feed"
    )]
    feed_secret: Str,

    /// On a proxy or a DNS server: serve what this controller streams, and not from a cluster (repeatable)
    #[arg(long, env = "TOMBOLO_FEED", value_name = "URL", value_delimiter = ',', conflicts_with_all = ["files", "feed_listen"])]
    pub feed: Vec<Url>,

    /// A ServiceAccount's token with the audience tombolo.dev/feed
    #[arg(
        long,
        env = "TOMBOLO_FEED_TOKEN_FILE",
        value_name = "FILE",
        default_value = "/var/run/tombolo/feed/token"
    )]
    feed_token_file: PathBuf,

    /// The key `ca.crt` of the feed's ConfigMap
    #[arg(
        long,
        env = "TOMBOLO_FEED_CA_FILE",
        value_name = "FILE",
        default_value = "/var/run/tombolo/feed/ca.crt"
    )]
    feed_ca_file: PathBuf,

    /// Keep the last configuration in this file, to serve after a restart. It must lie in memory
    #[arg(long, env = "TOMBOLO_FEED_COPY", value_name = "FILE")]
    feed_copy: Option<PathBuf>,
}

#[derive(Clone, Debug)]
struct Grant {
    role: Role,
    /// As the API server names it.
    user: String,
}

impl FeedFlags {
    pub fn is_fed(&self) -> bool {
        !self.feed.is_empty()
    }

    /// Whether some subscriber may be a DNS server.
    pub fn offers_names(&self) -> bool {
        self.feed_listen.is_some() && self.feed_allow.iter().any(|it| it.role == Role::Dns)
    }

    fn roles_of(&self, user: &str) -> Roles {
        let has = |role| {
            self.feed_allow
                .iter()
                .any(|it| it.role == role && it.user == user)
        };
        Roles {
            proxy: has(Role::Proxy),
            dns: has(Role::Dns),
        }
    }

    fn credentials(&self) -> Credentials {
        Credentials {
            token_file: self.feed_token_file.clone(),
            ca_file: self.feed_ca_file.clone(),
        }
    }
}

pub(super) fn check_roles(args: &Args) -> Result<()> {
    let flags = &args.feed;
    ensure!(
        !flags.is_fed() || !(args.has(Role::Controller) || args.has(Role::Fleet)),
        "--feed is for proxies and DNS servers; pass --roles proxy, --roles dns or both"
    );
    if flags.feed_listen.is_some() {
        ensure!(
            args.has(Role::Controller),
            "with --feed-listen, --roles must include controller or gateway"
        );
        ensure!(
            !flags.feed_allow.is_empty(),
            "--feed-listen needs --feed-allow ROLE=NS/NAME, or nobody could subscribe"
        );
    }
    Ok(())
}

fn grant(text: &str) -> Result<Grant, &'static str> {
    const FORM: &str = "expected proxy=NAMESPACE/NAME or dns=NAMESPACE/NAME";
    let (role, account) = match text.split_once('=') {
        Some(("proxy", account)) => (Role::Proxy, account),
        Some(("dns", account)) => (Role::Dns, account),
        _ => return Err(FORM),
    };
    // A ServiceAccount's name has the same form.
    let account = crate::flags::namespaced(Kind::Secret, account).map_err(|_| FORM)?;
    Ok(Grant {
        role,
        user: format!(
            "system:serviceaccount:{}:{}",
            account.namespace, account.name
        ),
    })
}
