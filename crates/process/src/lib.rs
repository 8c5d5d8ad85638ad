//! Probes, metrics, logs and signals.
