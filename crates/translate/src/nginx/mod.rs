//! The takeover from ingress-nginx.
//!
//! ```text
//! ConfigMap ─> Controller ─┬─> HostPart ─> Host ─┐
//! annotations ─> Declared ─┴─────────────────────┴─> the rules of an Ingress, each with a Location
//! ```
//!
//! The annotations themselves are rows of the tables in [`crate::annotations`].

pub(crate) mod access;
mod bundle;
pub(crate) mod controller;
pub(crate) mod declared;
pub(crate) mod host;
pub(crate) mod keys;
pub(crate) mod locations;
pub(crate) mod remote;
pub(crate) mod routing;
pub(crate) mod snippet;
pub(crate) mod telemetry;
pub(crate) mod tls;
pub(crate) mod variables;
