//! What the data planes serve, what they report back, and route matching.
//!
//! This crate knows nothing of Kubernetes and does no I/O. Its maps are persistent: a new [`Model`]
//! shares everything unchanged with the last one, so a clone is free and [`imbl::OrdMap::diff`]
//! costs what the change does.

#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

mod authentication;
pub mod balancing;
mod callout;
mod checks;
pub mod dns;
mod filter;
mod gateway;
pub mod hostname;
pub mod kong;
mod listener_settings;
pub mod log_format;
pub mod matching;
pub mod nginx;
mod observed;
mod origin;
pub mod passwords;
mod pattern;
pub mod peers;
mod policy;
mod route;
mod secret;
pub mod shared;
mod support;
mod text;
mod tls;
mod traffic_policy;
mod upstream;

pub use authentication::*;
pub use callout::*;
pub use checks::Check;
pub use filter::*;
pub use gateway::*;
pub use listener_settings::ListenerSettings;
pub use observed::*;
pub use origin::{Origin, OriginKind};
pub use pattern::{Groups, PatternBudget, PatternError, compile_regex, has_bare_alternatives};
pub use policy::*;
pub use route::*;
pub use secret::Secret;
pub use support::{DataPlane, Feature};
pub use tls::*;
pub use traffic_policy::*;
pub use upstream::*;

/// An immutable string that is cheap to clone.
pub type Str = arcstr::ArcStr;

/// Everything that the data planes serve.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// Gateways, and one implicit Gateway per Ingress class.
    pub gateways: OrdMap<Origin, Arc<Gateway>>,
    pub listener_sets: OrdMap<Origin, Arc<ListenerSet>>,
    /// Routes and Ingresses that are attached to at least one listener.
    pub routes: OrdMap<Origin, Arc<Route>>,
    /// The upstreams that some route uses.
    pub upstreams: OrdMap<UpstreamId, Arc<Upstream>>,
    /// The rules that each covers hold it too.
    pub policies: OrdMap<Origin, Arc<TrafficPolicy>>,
    pub consumers: OrdMap<Origin, Arc<kong::Consumer>>,
    pub dns: dns::Dns,
    pub kong: Arc<kong::Kong>,
    /// Unset unless this cluster has a name among peers.
    #[serde(default)]
    pub peering: Option<Arc<peers::Peering>>,
    /// The names whose health peers are told. Empty without `peering`.
    #[serde(default)]
    pub hosts: OrdMap<Str, Arc<peers::Host>>,
}

impl Model {
    /// Every listener with its Gateway. Those of ListenerSets come last.
    pub fn listeners(&self) -> impl Iterator<Item = (&Origin, &Listener)> {
        let own = self
            .gateways
            .iter()
            .map(|(origin, it)| (origin, &it.listeners));
        let of_sets = self
            .listener_sets
            .values()
            .map(|it| (&it.gateway, &it.listeners));
        own.chain(of_sets)
            .flat_map(|(gateway, listeners)| listeners.iter().map(move |it| (gateway, it)))
    }

    /// Every certificate that is shown to clients, backends or peers, by its Secret, with the objects
    /// that use it.
    pub fn certificates(&self) -> BTreeMap<&Str, (&Certificate, BTreeSet<&Origin>)> {
        let mut uses = Vec::new();
        for (gateway, listener) in self.listeners() {
            uses.extend(listener.certificates.iter().map(|it| (it, Some(gateway))));
        }
        for (origin, gateway) in &self.gateways {
            let towards_backends = gateway.backend_certificate.iter();
            uses.extend(towards_backends.map(|it| (it, Some(origin))));
        }
        for (origin, route) in &self.routes {
            let locations = route.rules.iter().flat_map(|it| &it.policy().nginx);
            let towards_backends =
                locations.filter_map(|it| it.settings.proxying.tls.as_ref()?.certificate.as_ref());
            let served = route.certificates.iter().map(|it| &it.certificate);
            uses.extend(served.chain(towards_backends).map(|it| (it, Some(origin))));
        }
        let towards_peers = self.peering.iter().flat_map(|it| &it.certificate);
        uses.extend(towards_peers.map(|it| (it, None)));

        let mut all = BTreeMap::new();
        for (certificate, user) in uses {
            let entry = all.entry(&certificate.source);
            let (_, users) = entry.or_insert((&**certificate, BTreeSet::new()));
            users.extend(user);
        }
        all
    }
}
