//! The feed: a controller streams the Model to proxies and DNS servers, whole and then as changes.
//!
//! ```text
//! Edition ──> Encoder ──> server ══ HTTP/2, TLS ══> subscriber ──> Decoder ──> Delivery
//!                                                       └──> copy
//! ```
//!
//! This crate knows nothing of Kubernetes: whoever runs the server says whom a token belongs to.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tombolo_model::{AllowedCallouts, Model, Str};

pub mod authority;
pub mod client;
mod copy;
mod decoder;
mod encoder;
mod needs;
mod parts;
mod publisher;
mod rule;
pub mod server;
pub mod subscriber;
mod wire;

pub use decoder::{DecodeError, Decoder};
pub use encoder::Encoder;
pub use wire::Greeting;

/// The audience of subscribers' tokens. No API server takes a token that has only this one.
pub const AUDIENCE: &str = "tombolo.dev/feed";

/// A Model, and all that goes with it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Edition {
    pub model: Arc<Model>,
    pub settings: Arc<Settings>,
    pub position: Position,
}

/// The controller's flags that a proxy acts on itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// That of the listeners that have no address of their own.
    pub bind_address: Option<IpAddr>,
    pub allowed_callouts: AllowedCallouts,
}

/// What a subscriber does, and so what it gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Roles {
    pub proxy: bool,
    pub dns: bool,
}

/// How far a controller has read each of its sources. Replicas translate on their own, so this is all
/// that orders their Models.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position(pub BTreeMap<Str, Mark>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// Every change up to this one has been read.
    pub version: u64,
    /// Of what the source holds. A quiet source has the same at many versions.
    pub digest: u64,
}

impl Roles {
    pub fn covers(self, other: Self) -> bool {
        (self.proxy || !other.proxy) && (self.dns || !other.dns)
    }
}

impl Position {
    /// The sources of which `other` has seen a change that this has not.
    pub fn behind<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a Str, &'a Mark)> {
        other.0.iter().filter(|(source, theirs)| {
            self.0
                .get(*source)
                .is_some_and(|ours| ours.version < theirs.version && ours.digest != theirs.digest)
        })
    }
}
