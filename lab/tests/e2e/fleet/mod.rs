//! A hub and its members.

mod eks;
mod names;
mod placement;
mod tenants;
