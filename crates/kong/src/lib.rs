//! Sends the Model to DB-less Kong.
//!
//! ```text
//! Model ──> render (pure) ──> pusher ──> instance ──> Admin API
//!              ^                            │
//!              └──── leave out <── blame <──┘ rejected
//! ```
//!
//! Translation has already refused what Kong cannot express. Entities are named as Kong Ingress
//! Controller names them.

#![forbid(unsafe_code)]

mod admin;
mod blame;
mod instance;
mod pusher;
mod render;
mod tls;

pub use admin::{Access, AdminUrl};
pub use pusher::Pusher;
pub use render::{Rendered, Renderer, render};
pub use tls::SetupError;
