//! Holds the cases to the manual's lists of what is served.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};

use super::CASES;
use super::case::{self, Case};

/// These only size nginx's buffers and keep-alive pools, or switch its debug log.
const WITHOUT_EFFECT: [&str; 10] = [
    "auth-keepalive",
    "auth-keepalive-requests",
    "auth-keepalive-share-vars",
    "auth-keepalive-timeout",
    "client-body-buffer-size",
    "enable-rewrite-log",
    "proxy-buffer-size",
    "proxy-buffers-number",
    "proxy-busy-buffers-size",
    "proxy-max-temp-file-size",
];

#[test]
fn every_served_annotation_gets_traffic() -> Result<()> {
    let manual = manual("nginx")?;
    let (served, _) = manual.split_once("| Not served").context("no end")?;
    let mut tested = BTreeSet::new();
    for name in CASES {
        for host in Case::read(name)?.hosts {
            for ingress in host.ingresses() {
                tested.extend(ingress.annotations.into_keys());
            }
        }
    }
    require(first_column(served), 110, &tested)
}

#[test]
fn every_key_of_the_config_map_gets_traffic() -> Result<()> {
    let manual = manual("nginx-keys")?;
    let defaults = manual
        .lines()
        .find_map(|line| line.strip_prefix("These are the defaults"))
        .and_then(|line| line.split_once(": "))
        .context("no list of defaults")?;
    let mut keys = first_column(&manual);
    keys.extend(defaults.1.split('`').skip(1).step_by(2));
    let mut tested = BTreeSet::new();
    for name in CASES {
        tested.extend(Case::read(name)?.config_map.unwrap_or_default().into_keys());
    }
    require(keys, 70, &tested)
}

#[test]
fn every_case_is_a_test() -> Result<()> {
    for entry in fs::read_dir(case::folder().join("cases"))? {
        let path = entry?.path();
        let name = path.file_stem().and_then(|it| it.to_str());
        ensure!(
            name.is_some_and(|it| CASES.contains(&it)),
            "mod.rs does not list {}",
            path.display()
        );
    }
    Ok(())
}

fn manual(table: &str) -> Result<String> {
    let mut tables = tombolo_translate::annotation_docs().into_iter();
    let found = tables.find(|(name, _)| *name == table);
    Ok(found.context("no such table")?.1)
}

fn first_column(tables: &str) -> Vec<&str> {
    tables
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split('`').next())
        .collect()
}

/// `fewest` keeps a change in the manual's form from emptying the check.
fn require(mut names: Vec<&str>, fewest: usize, tested: &BTreeSet<String>) -> Result<()> {
    ensure!(names.len() >= fewest, "the manual lists only {names:?}");
    names.retain(|name| !tested.contains(*name) && !WITHOUT_EFFECT.contains(name));
    ensure!(names.is_empty(), "no case has {names:?}");
    Ok(())
}
