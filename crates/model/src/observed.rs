//! What the data planes learn while they serve.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{RunningPolicies, Socket, Str, Transport};

/// The built-in proxy's report on each socket of the last Model that it took.
pub type Binds = BTreeMap<Socket, Bind>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Bind {
    Listening,
    /// Another process has the port. The proxy keeps trying.
    InUse,
    /// The address is not one of this host's. The proxy keeps trying.
    AddressNotLocal,
    /// Any other error, as text. The proxy keeps trying.
    Failed(Str),
}

/// What is known beyond the objects themselves. The default assumes that every listener serves.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observed {
    /// From the proxy in this process, if there is one.
    pub binds: Option<Binds>,
    /// The ports that each proxy pod, by name, has said it listens on.
    pub pods: Option<BTreeMap<Str, BTreeSet<(Transport, u16)>>>,
    /// The policies that the proxy in this process runs, if there is one.
    pub policies: Option<RunningPolicies>,
    /// Those of each ready proxy pod, where they are asked.
    pub pod_policies: Option<BTreeMap<Str, RunningPolicies>>,
    /// From Kong, where that is the data plane.
    pub kong: Option<crate::kong::Report>,
}
