//! A hub and its members.

mod eks;
mod memory;
mod names;
mod peers;
mod placement;
mod tenants;
