//! What ingress-nginx's annotations, snippets and ConfigMap ask of the built-in proxy. All of it is
//! typed: none of nginx's own text gets here.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Str, UpstreamId};

mod access;
mod global;
mod script;
mod settings;
mod template;
mod text;
mod tracing;

pub use access::*;
pub use global::*;
pub use script::*;
pub use settings::*;
pub use template::*;
pub use text::*;
pub use tracing::*;

/// One path of an Ingress. It shares its larger parts with the others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Location {
    /// As the Ingress has it.
    pub path: Str,
    /// The name and the port of its Service, likewise. Without one, requests get 404.
    pub service: Option<(Str, Str)>,
    #[serde(with = "crate::shared")]
    pub settings: Arc<Settings>,
    #[serde(with = "crate::shared")]
    pub server: Arc<Server>,
    #[serde(with = "crate::shared")]
    pub access: Arc<Access>,
    /// It runs after the snippets.
    pub last_step: Option<Box<Step>>,
    pub canary: Option<Arc<Canary>>,
}

/// What holds for a whole host, as the Ingresses of one namespace see it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub block: Arc<Block>,
    /// Unset where the listener's hold.
    pub tls: Option<crate::TlsChoices>,
}

/// The places that a location has among a rule's [checks](crate::Policy::checks).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// The ConfigMap's block lists, and the client's certificate.
    Client,
    /// Snippets, rewrites, redirects and CORS preflights.
    Script,
    Limits,
    /// Passwords and external authentication.
    Access,
}

impl Location {
    pub const CHECKS: [Check; 4] = [Check::Client, Check::Script, Check::Limits, Check::Access];

    pub fn restricts_access(&self) -> bool {
        self.access.restricts() || self.guarding_blocks().next().is_some()
    }

    /// Whether it has a guard that only a request can pass, and no mere connection.
    pub fn closes_streams(&self) -> bool {
        self.access.authenticates() || self.guarding_blocks().next().is_some()
    }

    pub(crate) fn has_same_guards(ours: Option<&Self>, theirs: Option<&Self>) -> bool {
        let guarded = |it: &&Self| it.restricts_access();
        match (ours.filter(guarded), theirs.filter(guarded)) {
            (Some(ours), Some(theirs)) => {
                ours.access == theirs.access && ours.guarding_blocks().eq(theirs.guarding_blocks())
            }
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        }
    }

    fn guarding_blocks(&self) -> impl Iterator<Item = &Arc<Block>> {
        [&self.server.block, &self.settings.block]
            .into_iter()
            .filter(|it| it.restricts_access)
    }

    /// Those that it may call, beside its rule's backend.
    pub fn upstreams(&self) -> impl Iterator<Item = &UpstreamId> {
        let Settings { errors, mirror, .. } = &*self.settings;
        [
            errors.upstream.as_ref(),
            errors.stand_in.as_ref(),
            mirror.as_ref().map(|it| &it.remote.upstream),
            self.access.external.as_ref().map(|it| &it.remote.upstream),
            self.canary.as_ref().map(|it| &it.upstream),
        ]
        .into_iter()
        .flatten()
    }
}
