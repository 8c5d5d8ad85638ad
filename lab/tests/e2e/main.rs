//! End-to-end tests, a module per subject. Run them with `cargo xtask test --test e2e`.

#[path = "../support/mod.rs"]
mod support;

mod chart;
mod classes;
mod command_line;
mod compat;
mod coredns;
mod dns_role;

mod explain;
mod explain_agrees;
mod exposure;
mod failover;
mod feed;
mod files;
mod fleet;
mod floods;
mod generated;
mod ingress;
mod kong;
mod lab;
mod limits;
mod manual;
mod monitoring;
mod policy;
mod spine;
mod takeover;
mod tenants;
mod upstream_policy;
mod validation;
mod watches;
mod writer;
