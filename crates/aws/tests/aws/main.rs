//! `tombolo-aws` against a real API server and moto.

mod compat;
mod faults;
mod lifecycle;
mod rig;
mod tenancy;
