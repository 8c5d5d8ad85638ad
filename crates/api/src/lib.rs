//! Kubernetes objects as tombolo reads them, and the statuses it writes.
//!
//! An object is [decoded](decode) once, into a compact record of the fields we read, and kept in
//! the [`Store`]. Files meet no API server, so decoding them also applies the server's defaults and
//! validation. This crate does no I/O and reads no clock.

#![forbid(unsafe_code)]

pub mod aws;
pub mod core;
pub mod decode;
pub mod discovery;
mod finding;
pub mod foreign;
pub mod gateway;
pub mod ingress;
pub mod keys;
mod kind;
pub mod kong;
pub mod kong_consumer;
pub mod kong_plugin;
pub mod multicluster;
mod object;
mod owned;
pub mod peers;
pub mod schema;
mod selector;
pub mod status;
mod store;
pub mod syntax;
pub mod traffic_policy;

pub use finding::{Finding, Severity};
pub use kind::Kind;
pub use object::*;
pub use owned::Owned;
pub use selector::Selector;
pub use store::{Change, Store};

/// An immutable string that is cheap to clone.
pub type Str = arcstr::ArcStr;

/// Labels or annotations.
pub type Map = std::collections::BTreeMap<Str, Str>;
