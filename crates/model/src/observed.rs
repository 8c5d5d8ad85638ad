//! What the data planes learn while they serve.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Socket, Str};

/// The built-in proxy's report on each socket of the last Model that it took.
pub type Binds = BTreeMap<Socket, Bind>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Bind {
    Listening,
    /// Another process has the port. The proxy keeps trying.
    InUse,
    /// The address is not one of this host's. The proxy keeps trying.
    AddressNotLocal,
    /// Any other error, as text. The proxy keeps trying.
    Failed(Str),
}
