//! A hub and its members.

mod eks;
mod memory;
mod names;
mod placement;
mod tenants;
