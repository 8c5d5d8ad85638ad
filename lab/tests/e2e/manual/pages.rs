//! Reading the manual. Paths are relative to the repository.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tombolo_lab::tools;

/// The language and the text of each fenced block of a page.
pub fn fenced(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.split_once('\n'))
}

/// A page without its fenced blocks.
pub fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// Each fenced block of a language, with its page.
pub fn blocks(language: &str) -> Result<Vec<(PathBuf, String)>> {
    let mut found = Vec::new();
    for path in pages()? {
        found.extend(
            fenced(&read(&path)?)
                .filter(|(tag, _)| *tag == language)
                .map(|(_, text)| (path.clone(), text.to_owned())),
        );
    }
    Ok(found)
}

pub fn pages() -> Result<Vec<PathBuf>> {
    Ok([files("docs", "md")?, vec!["README.md".into()]].concat())
}

/// The files with an extension, at any depth below a folder of the repository.
pub fn files(folder: impl AsRef<Path>, extension: &str) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(tools::repository().join(&folder))? {
        let entry = entry?;
        let path = folder.as_ref().join(entry.file_name());
        if entry.file_type()?.is_dir() {
            found.extend(files(path, extension)?);
        } else if path.extension().is_some_and(|found| found == extension) {
            found.push(path);
        }
    }
    Ok(found)
}

pub fn read(path: &Path) -> Result<String> {
    fs::read_to_string(tools::repository().join(path))
        .with_context(|| format!("cannot read {}", path.display()))
}
