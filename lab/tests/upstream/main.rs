//! Tests on other projects' files, which lie in `../shared/upstream` or in `$TOMBOLO_LAB_UPSTREAM`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

#[path = "../support/mod.rs"]
mod support;

mod cross_cluster_connectivity;
mod fleet;
mod ingress_conformance;
mod ingress_corpus;
mod kong;

fn path(name: &str) -> PathBuf {
    let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/upstream");
    std::env::var_os("TOMBOLO_LAB_UPSTREAM")
        .map_or_else(default, PathBuf::from)
        .join(name)
}

fn read(name: &str) -> Result<String> {
    std::fs::read_to_string(path(name))
        .with_context(|| format!("cannot read {}", path(name).display()))
}
