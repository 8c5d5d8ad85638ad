//! Metrics and traces, as real Prometheus and the OpenTelemetry Collector's receiver read them.

#[path = "../support/mod.rs"]
mod support;

mod clusters;
mod pods;
mod prometheus;
mod traces;
