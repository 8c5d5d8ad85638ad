//! Gateway API's standard channel, with the defaults and validation of its CRDs.
//!
//! A field whose set of values may grow is a string, so that an unknown value is refused in status
//! and not here.

use serde::Deserialize;

use crate::{Kind, Str, keys};

mod experimental;
mod filter;
mod listener;
mod policy;
mod route;

pub use experimental::*;
pub use filter::*;
pub use listener::*;
pub use policy::*;
pub use route::*;

/// A reference that spells out its kind.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Reference {
    pub group: Str,
    pub kind: Str,
    pub name: Str,
    pub namespace: Option<Str>,
}

impl Reference {
    pub fn is(&self, kind: Kind) -> bool {
        kind.is(&self.group, &self.kind)
    }
}

fn gateway_group() -> Str {
    arcstr::literal!(keys::GATEWAY_GROUP)
}

pub(crate) fn root_path() -> Str {
    arcstr::literal!("/")
}
