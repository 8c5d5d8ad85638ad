//! The Gateway API's CRDs as etcd holds them, handed from the first cluster to all later ones.
//!
//! Validating these CRDs costs an API server more than starting does, and for 5 s afterwards it
//! delays each new object of theirs. One that finds them in etcd does neither.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{fs, str};

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tombolo_tools::{self as tools, Tool};

use crate::lab::call_etcd;

/// A file in the target folder, with a line for each CRD: its name, and its value in base64.
pub(crate) struct SavedCrds(PathBuf);

impl SavedCrds {
    /// The file for a folder of CRDs. The paths of tools hold their versions, so a new version of
    /// the CRDs or of the API server has a file of its own.
    pub fn of(folder: &Path) -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        (folder, tools::path(Tool::KubeApiserver)?).hash(&mut hasher);
        let name = format!("lab/crds-{:016x}", hasher.finish());
        Ok(Self(tools::target_dir().join(name)))
    }

    /// Gives the CRDs to a cluster that has yet to start. Returns false if none are saved.
    pub fn restore(&self, cluster: &str) -> Result<bool> {
        let saved = match fs::read_to_string(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            saved => saved?,
        };
        for line in saved.lines() {
            let (name, value) = line
                .split_once(' ')
                .with_context(|| format!("{} is damaged; delete it", self.0.display()))?;
            let key = ByteString(format!("{}/{name}", etcd_folder(cluster)).into_bytes());
            call_etcd("kv/put", &json!({ "key": key, "value": value }))?;
        }
        Ok(true)
    }

    /// Saves all CRDs of a cluster.
    pub fn save(&self, cluster: &str) -> Result<()> {
        let folder = etcd_folder(cluster);
        // `0` is the byte after `/`.
        let range = json!({
            "key": ByteString(format!("{folder}/").into_bytes()),
            "range_end": ByteString(format!("{folder}0").into_bytes()),
        });
        let found = call_etcd("kv/range", &range)?;
        let lines = found["kvs"]
            .as_array()
            .context("etcd holds no CRD")?
            .iter()
            .map(line)
            .collect::<Result<String>>()?;

        // Labs run side by side, and each numbers its processes from 1.
        let draft = self.0.with_extension(rand::random::<u64>().to_string());
        fs::create_dir_all(self.0.parent().context("no folder")?)?;
        fs::write(&draft, lines)?;
        Ok(fs::rename(draft, &self.0)?)
    }
}

fn etcd_folder(cluster: &str) -> String {
    format!("/{cluster}/apiextensions.k8s.io/customresourcedefinitions")
}

fn line(entry: &Value) -> Result<String> {
    let ByteString(key) = serde_json::from_value(entry["key"].clone())?;
    let (_, name) = str::from_utf8(&key)?.rsplit_once('/').context("no name")?;
    let value = entry["value"].as_str().context("no value")?;
    Ok(format!("{name} {value}\n"))
}
