//! `tombolo-aws` against a real API server and moto.

#![cfg(target_os = "linux")]

mod compat;
mod faults;
mod lifecycle;
mod rig;
mod tenancy;
