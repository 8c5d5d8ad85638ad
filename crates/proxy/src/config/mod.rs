//! A Model in the form that workers serve from, and how one is derived from the last.

mod compiler;
mod credentials;
mod fleet;
mod hosts;
mod plan;
mod snapshot;

pub use compiler::Compiler;
pub use credentials::CredentialNames;
pub use fleet::Fleet;
pub use plan::{Chosen, RoutePlan, RulePlan};
pub use snapshot::{Listener, Snapshot, SocketConfig};
