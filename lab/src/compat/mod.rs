//! Holds today's programs to what each release did, as recorded under `compat/`.
//!
//! A test describes a program from outside, and gives the description to [`Format::hold`]. That
//! compares it with the record, or under `cargo xtask record` makes it the record, so that the same
//! code reads the release and today's build. `docs/upgrading.md` says what is promised.

use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{eventually_within, tools};

mod interface;
mod json;
mod program;
mod schema;
mod stored;

pub use interface::Interface;
pub use json::{mask_prose, missing};
pub use program::{commands, metrics};
pub use schema::{crds, describe_fields};
pub use stored::Stored;

/// Names the folder of the format to record.
const RECORD: &str = "TOMBOLO_LAB_RECORD";
/// Names the unpacked commit that is being recorded.
const SOURCE: &str = "TOMBOLO_LAB_SOURCE";
/// How long nothing must change for the programs to count as at rest.
pub const QUIET: Duration = Duration::from_secs(2);

/// The records of one release, and the inputs from which they were made.
pub struct Format {
    folder: PathBuf,
    is_recording: bool,
}

impl Format {
    /// Returns every format, or under `cargo xtask record` the one to record.
    pub fn all() -> Result<Vec<Self>> {
        if let Some(folder) = env::var_os(RECORD) {
            return Ok(vec![Self {
                folder: folder.into(),
                is_recording: true,
            }]);
        }
        let mut formats = Vec::new();
        for entry in fs::read_dir(tools::repository().join("compat"))? {
            formats.push(Self {
                folder: entry?.path(),
                is_recording: false,
            });
        }
        ensure!(!formats.is_empty(), "compat/ holds no format");
        formats.sort_by(|a, b| a.folder.cmp(&b.folder));
        Ok(formats)
    }

    pub fn is_recording(&self) -> bool {
        self.is_recording
    }

    /// Returns the folder of inputs.
    pub fn inputs(&self) -> PathBuf {
        self.folder.join("inputs")
    }

    /// Returns the text of an input.
    pub fn input(&self, name: &str) -> Result<String> {
        let path = self.inputs().join(name);
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    /// Fails if `today` breaks a promise of the record with this name.
    pub fn hold(&self, name: &str, today: &Interface) -> Result<()> {
        if self.is_recording {
            return self.write(name, &today.to_json());
        }
        let broken = Interface::from_json(&self.read(name)?)?.broken_by(today);
        ensure!(
            broken.is_empty(),
            "promises of {} are broken; see docs/upgrading.md:\n{}",
            self.path(name).display(),
            broken.join("\n")
        );
        Ok(())
    }

    /// Is [`Self::hold`] for a description that takes a moment to come to rest.
    pub fn hold_at_rest(&self, name: &str, describe: impl Fn() -> Result<Interface>) -> Result<()> {
        eventually_within(Duration::from_secs(30), name, || {
            let today = describe()?;
            if self.is_recording {
                sleep(QUIET);
                ensure!(describe()? == today, "it is still changing");
            }
            self.hold(name, &today)
        })
    }

    /// Reads a record.
    pub fn read(&self, name: &str) -> Result<Value> {
        let path = self.path(name);
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Replaces a record.
    pub fn write(&self, name: &str, record: &Value) -> Result<()> {
        ensure!(self.is_recording, "only the recorder writes records");
        Ok(fs::write(self.path(name), json::print(record))?)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.json"))
    }
}

/// Returns the source tree of the programs under test.
pub fn source() -> PathBuf {
    env::var_os(SOURCE).map_or_else(|| tools::repository().to_owned(), PathBuf::from)
}

/// Parses a stream of YAML documents, and leaves out the empty ones.
pub fn documents(text: &str) -> Result<Vec<Value>> {
    let mut documents: Vec<Value> = serde_saphyr::from_multiple(text)?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}
