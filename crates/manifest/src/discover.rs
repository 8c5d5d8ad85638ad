//! Finds the manifest files under a path.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::Error;

/// The path itself if it is no folder, or else the YAML and JSON files below it, sorted.
///
/// Hidden entries are passed over. That covers editors' swap files, and the folders behind a
/// mounted ConfigMap's links.
pub fn discover(root: &Path) -> Result<Vec<PathBuf>, Error> {
    if !root
        .metadata()
        .map_err(|error| Error::new(root, None, error))?
        .is_dir()
    {
        return Ok(vec![root.to_owned()]);
    }
    let visible = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(root)
        .follow_links(true)
        .into_iter()
        .filter_entry(visible)
    {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_manifest(entry.path()) => {
                files.push(entry.into_path())
            }
            Ok(_) => {}
            // A dangling link, a link to a parent, or a file that went while we looked.
            Err(error)
                if error
                    .io_error()
                    .is_none_or(|error| error.kind() == std::io::ErrorKind::NotFound) => {}
            Err(error) => return Err(Error::new(error.path().unwrap_or(root), None, &error)),
        }
    }
    files.sort();
    Ok(files)
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|found| {
        ["yaml", "yml", "json"]
            .iter()
            .any(|known| found.eq_ignore_ascii_case(known))
    })
}
