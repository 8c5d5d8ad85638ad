//! The format. A subscriber posts a [`Greeting`], and the response is an endless run of [`Line`]s, each
//! one JSON object.
//!
//! Within one [`PATH`], either side may be the newer. So fields, operations and sections may be added,
//! and a reader passes over those that it does not know; none is renamed or removed; and a field that is
//! added to the Model has a default. What a reader must not pass over is named among [`Line::needs`].

use std::borrow::Cow;

use aws_lc_rs::digest::{Context, SHA256};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Position, Roles};

pub const PATH: &str = "/v1/feed";
/// Takes a list of addresses, and answers whether a Gateway's Service still leads to any of them.
pub const LISTED_PATH: &str = "/v1/listed";
/// Far more than the largest object of a cluster can make.
pub const MAX_LINE_BYTES: usize = 64 << 20;
pub const MAX_REQUEST_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Greeting {
    pub roles: Roles,
    /// That of the Model that it serves.
    pub position: Position,
    /// That of its last commit. If it is still current, the Model is not sent again.
    pub digest: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Line<'a> {
    pub op: Op,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub section: Option<Section>,
    #[serde(default, borrow, skip_serializing_if = "str::is_empty")]
    pub key: Cow<'a, str>,
    /// The guards in the value. A reader that lacks one closes what the entry covers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Cow<'a, str>>,
    #[serde(default, borrow, skip_serializing_if = "Option::is_none")]
    pub value: Option<&'a RawValue>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Op {
    /// The Model is empty, and no part is known.
    Start,
    /// A [shared](tombolo_model::shared) part, before its first use.
    Part,
    Forget,
    Put,
    Remove,
    /// The lines so far make a whole Model. Its value is a [`Commit`].
    Commit,
    #[default]
    #[serde(other)]
    Unknown,
}

/// In the order in which a whole Model is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Section {
    Settings,
    Gateway,
    ListenerSet,
    Policy,
    Consumer,
    Upstream,
    Route,
    Zones,
    Name,
    Peering,
    Host,
    #[serde(other)]
    Unknown,
}

#[derive(Serialize, Deserialize)]
pub struct Commit {
    pub digest: u64,
    /// The marks that have moved since the last.
    pub position: Position,
}

impl Line<'_> {
    pub fn to_bytes(&self) -> serde_json::Result<Bytes> {
        let mut bytes = serde_json::to_vec(self)?;
        bytes.push(b'\n');
        Ok(bytes.into_boxed_slice().into())
    }
}

pub fn digest(pieces: &[&[u8]]) -> u128 {
    let mut context = Context::new(&SHA256);
    for piece in pieces {
        context.update(piece);
    }
    let sum = context.finish();
    u128::from_be_bytes(*sum.as_ref().first_chunk().expect("SHA-256 has 32 bytes"))
}
