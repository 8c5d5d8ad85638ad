//! Reads manifests from files, a document at a time, and follows their changes.
//!
//! ```text
//! paths ──> discover ──> documents ──> objects ──> Files ──> changes
//! ```
//!
//! No file is ever held whole in memory, unless it is a single document.

#![forbid(unsafe_code)]

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use tombolo_api::{Object, decode};

mod discover;
mod documents;
mod files;
mod locate;
mod watch;

pub use discover::discover;
pub use documents::{Document, documents};
pub use files::Files;
pub use locate::Source;
pub use watch::Watcher;

/// Input that cannot be read as manifests.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct Error {
    pub path: PathBuf,
    /// Counted from 1.
    pub line: Option<usize>,
    pub cause: String,
}

/// Calls `visit` with each object of a kind that we read, and where it stands. Stops at the first
/// unreadable document.
pub fn objects(
    path: &Path,
    input: impl Read,
    mut visit: impl FnMut(Object, Source),
) -> Result<(), Error> {
    documents(
        path,
        input,
        |Document { value, source }| match decode::from_file(value) {
            Ok(Some(object)) => {
                visit(object, source);
                Ok(())
            }
            Ok(None) => Ok(()),
            Err(error) => Err(Error::new(path, Some(source.line_of(&error.field)), error)),
        },
    )
}

/// Calls `visit` with each document under some paths, of which `-` is standard input. A file is read up
/// to its first error, and the errors of all are returned.
pub fn each_document(
    paths: &[PathBuf],
    mut visit: impl FnMut(&Path, Document) -> Result<(), Error>,
) -> Vec<Error> {
    let mut read = |path: &Path, input: &mut dyn Read| {
        documents(path, input, |document| visit(path, document))
    };
    let mut errors = Vec::new();
    for root in paths {
        if root.as_os_str() == "-" {
            errors.extend(read(Path::new("<stdin>"), &mut std::io::stdin().lock()).err());
            continue;
        }
        match discover(root) {
            Ok(files) if files.is_empty() => {
                errors.push(Error::new(root, None, "holds no .yaml, .yml or .json file"));
            }
            Ok(files) => {
                for path in &files {
                    errors.extend(open(path).and_then(|mut file| read(path, &mut file)).err());
                }
            }
            Err(error) => errors.push(error),
        }
    }
    errors
}

/// Opens a file for [`objects`] or [`documents`].
pub fn open(path: &Path) -> Result<std::fs::File, Error> {
    std::fs::File::open(path).map_err(|error| Error::new(path, None, error))
}

impl Error {
    pub fn new(path: &Path, line: Option<usize>, cause: impl fmt::Display) -> Self {
        Self {
            path: path.to_owned(),
            line,
            cause: cause.to_string(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.path.display(), self.cause),
            None => write!(f, "{}: {}", self.path.display(), self.cause),
        }
    }
}
