//! Kong's plugins and consumers, what only Kong needs of the Model, and what it reports back.

use std::collections::{BTreeMap, BTreeSet};

use std::net::SocketAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::balancing::Balancing;
use crate::{Origin, Secret, Str};

pub mod builtin;
mod consumer;

pub use consumer::*;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kong {
    /// The Admin APIs that were discovered.
    pub instances: Vec<SocketAddr>,
    /// The plugins that cover every route.
    pub global_plugins: Vec<Arc<Plugin>>,
    /// Why nothing may be pushed.
    pub hold: Option<Str>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plugin {
    pub origin: Origin,
    pub name: Str,
    /// The other fields of Kong's plugin entity, as a JSON object. They may come from Secrets.
    pub fields: Secret<Str>,
    /// Set where the built-in proxy is the data plane.
    pub builtin: Option<Secret<builtin::Builtin>>,
    /// The consumers and groups that also name it. With any, it holds only for them.
    pub only_for: Vec<Origin>,
    /// The route, Ingress or Service whose annotation names it.
    pub named_by: Option<Origin>,
}

impl Plugin {
    /// Any that only Kong can run may.
    pub fn restricts_access(&self) -> bool {
        self.builtin
            .as_ref()
            .is_none_or(|it| it.expose().restricts_access())
    }
}

/// How the last pushes went.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// Whether some instance runs a configuration of ours.
    pub is_loaded: bool,
    /// Why no instance took the current configuration.
    pub failure: Option<Str>,
    /// The objects that are left out, and why.
    pub rejected: BTreeMap<Origin, Str>,
    /// How Kong serves each object otherwise than the built-in proxy would.
    pub caveats: BTreeMap<Origin, BTreeSet<Str>>,
    /// The policy that Kong runs for each Service and facade.
    pub policies: BTreeMap<Origin, Arc<Balancing>>,
}
