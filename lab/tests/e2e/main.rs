//! End-to-end tests, a module per subject. Run them with `cargo xtask test --test e2e`.

#![cfg(target_os = "linux")]

mod coredns;
mod dns_server;
mod lab;
