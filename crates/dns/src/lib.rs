//! The authoritative DNS server. It knows only the Model.
//!
//! ```text
//!                        ┌─> udp   a thread and a socket per worker ─┐
//! Model ─diff─> table ───┤                                           ├─ request -> answer -> reply
//!   resolver ─────┘      └─> tcp   on the control thread ────────────┘
//! ```
//!
//! The control thread applies changes to the table in place, under a lock that workers take once
//! per batch of queries. Nothing that a query does waits for the network, and the common ones
//! allocate nothing.

mod answer;
pub mod corefile;
mod metrics;
mod name;
mod name_servers;
mod records;
mod reply;
mod request;
mod resolver;
mod server;
mod table;
mod tcp;
mod udp;

pub use answer::answer;
pub use name_servers::{NameServer, ParseNameServerError};
pub use reply::Transport;
pub use resolver::{ParseResolverError, Resolver};
pub use server::{Options, Server, StartError};
pub use table::Table;
