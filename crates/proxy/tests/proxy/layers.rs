//! The proxy's modules stay in the order that its crate documentation gives.

use std::fs;
use std::path::{Path, PathBuf};

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// From the top down, as the table in `lib.rs` has them.
fn layers() -> Vec<String> {
    fs::read_to_string(source().join("lib.rs"))
        .unwrap()
        .lines()
        .filter_map(|line| Some(line.strip_prefix("//! | `")?.split_once('`')?.0.to_owned()))
        .collect()
}

/// The first name after each path from the crate's root, in a file `depth` modules below that root.
///
/// A group such as `crate::{a, b}` gives an empty name, which is no layer's.
fn imports(text: &str, depth: usize) -> Vec<String> {
    // An inline module of tests adds a level, and so does not reach the root by the same path.
    let product = text.split("#[cfg(test)]").next().unwrap();
    let first_name = |rest: &str| {
        rest.chars()
            .take_while(|c| c.is_alphanumeric() || *c == '_')
            .collect()
    };
    let absolute = text.split("crate::").skip(1);
    let to_root = "super::".repeat(depth);
    let relative = product.split(&to_root).skip(1);
    absolute.chain(relative).map(first_name).collect()
}

#[test]
fn each_layer_imports_only_from_those_below_it() {
    let layers = layers();
    let mut seen = Vec::new();
    for entry in walkdir::WalkDir::new(source()) {
        let path = entry.unwrap().into_path();
        let relative = path.strip_prefix(source()).unwrap().with_extension("");
        if path.is_dir() || relative == Path::new("lib") {
            continue;
        }
        let modules: Vec<_> = relative.iter().filter(|name| *name != "mod").collect();
        let Some(own) = layers.iter().position(|layer| modules[0] == layer.as_str()) else {
            panic!("{} is in no layer of the table in lib.rs", path.display());
        };
        seen.push(own);
        for import in imports(&fs::read_to_string(&path).unwrap(), modules.len()) {
            assert!(
                layers[own..].contains(&import),
                "{} imports crate::{import}, which is not a layer below it",
                path.display()
            );
        }
    }
    assert!(
        (0..layers.len()).all(|layer| seen.contains(&layer)),
        "a layer has no file"
    );
}

#[test]
fn every_way_to_name_another_layer_is_seen() {
    let text =
        "use crate::net::Io; use super::super::serve::X; use super::pool; use crate::{a, b};";
    assert_eq!(imports(text, 2), ["net", "", "serve"]);
}
