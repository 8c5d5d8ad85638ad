//! Turns the Store into the Model and statuses.
//!
//! The work is split into keyed units, which run in this order. Each reads objects and the results
//! of earlier units.
//!
//! ```text
//! Certificate ─┬─> Gateway ─> DeclaredSet ─┬─> Conflicts ─> SettledSet ─> Bindings ─> Exposure ─> statuses
//! Class ───────┘                           └─> Parent ─> Route ─> Upstream, Overlaps, DnsName
//! ```
//!
//! Nothing here does I/O or reads a clock, and the result depends only on the current objects, the
//! [`Config`] and what was [observed](Translator::observe), never on the order in which they came.

#![forbid(unsafe_code)]

mod annotations;
mod backend_tls;
mod backend_traffic;
mod certificates;
mod class;
mod config;
mod dns;
mod engine;
mod exposure;
mod fault;
mod foreign;
mod gateway;
mod imports;
mod kong;
mod nginx;
mod opaque_secrets;
mod peers;
mod policy;
mod references;
mod route;
mod translation;
mod upstream;
mod upstream_policy;

pub use annotations::annotation_docs;
pub use config::{Config, DnsConfig, Exposure, KongConfig, NginxConfig, PeersConfig};
pub use engine::{Delta, Translator};
pub use nginx::snippet::count_refused_directives;
pub use peers::parse_address as parse_peer_address;
pub use references::{object_ref, origin};
pub use translation::Translation;
