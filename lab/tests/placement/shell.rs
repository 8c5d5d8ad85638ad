//! The shell of a user who has a context for each cluster.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tombolo_lab::{Cluster, Lab, Tool, tombolo_binary, tools};

use crate::support::in_pods;

pub const MEMBERS: [&str; 3] = ["east", "west", "north"];

pub struct Fleet<'l> {
    pub lab: &'l Lab,
    pub hub: Cluster,
    pub members: [Cluster; 3],
    pub home: PathBuf,
}

impl<'l> Fleet<'l> {
    /// Installs the chart on each member.
    pub fn new(lab: &'l Lab, hub: Cluster, members: [Cluster; 3]) -> Result<Self> {
        std::thread::scope(|scope| {
            let installs = members.each_ref().map(|it| scope.spawn(|| in_pods(it)));
            installs.into_iter().try_for_each(|it| it.join().unwrap())
        })?;
        let home = lab.dir().join("home");
        fs::create_dir_all(home.join("bin"))?;
        for (target, link) in [
            (tombolo_binary()?, "bin/tombolo"),
            (tools::path(Tool::Kubectl)?, "bin/kubectl"),
            (tools::repository().join("examples"), "examples"),
        ] {
            std::os::unix::fs::symlink(target, home.join(link))?;
        }
        let mut config = json!({ "apiVersion": "v1", "kind": "Config", "current-context": "hub" });
        let named = MEMBERS.into_iter().zip(&members).chain([("hub", &hub)]);
        for (at, (name, cluster)) in named.enumerate() {
            let own: Value = serde_json::from_str(&cluster.kubectl("config view --raw -o json")?)?;
            for (list, field, value) in [
                ("clusters", "cluster", own["clusters"][0]["cluster"].clone()),
                ("users", "user", own["users"][0]["user"].clone()),
                (
                    "contexts",
                    "context",
                    json!({ "cluster": name, "user": name }),
                ),
            ] {
                if at == 0 {
                    config[list] = json!([]);
                }
                let entries = config[list].as_array_mut().context("no list")?;
                entries.push(json!({ "name": name, field: value }));
            }
        }
        fs::write(home.join("config"), config.to_string())?;
        Ok(Self {
            lab,
            hub,
            members,
            home,
        })
    }

    /// Returns a script's exit status and all that it printed. What it leaves running is no obstacle.
    pub fn try_run(&self, script: &str) -> Result<(i32, String)> {
        let printed = self.home.join("printed");
        fs::remove_file(&printed).ok();
        let output = File::create(&printed)?;
        let path = format!(
            "{}:{}",
            self.home.join("bin").display(),
            std::env::var("PATH")?
        );
        let status = Command::new("bash")
            .args(["-e", "-o", "pipefail", "-c", script])
            .current_dir(&self.home)
            .env("HOME", &self.home)
            .env("PATH", path)
            .env("KUBECONFIG", self.home.join("config"))
            .stdout(output.try_clone()?)
            .stderr(output)
            .status()?;
        Ok((
            status.code().context("killed")?,
            fs::read_to_string(printed)?,
        ))
    }

    /// Returns what a script printed, which must end with this status.
    pub fn run_to(&self, status: i32, script: &str) -> Result<String> {
        let (found, text) = self.try_run(script)?;
        ensure!(found == status, "{script}\nended with {found}:\n{text}");
        Ok(text)
    }

    pub fn run(&self, script: &str) -> Result<String> {
        self.run_to(0, script)
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.home.join(name), text)?)
    }
}

/// Fails unless a text has all of some parts.
pub fn has(text: &str, parts: &[&str]) -> Result<()> {
    for part in parts {
        ensure!(text.contains(part), "{part:?} is not in:\n{text}");
    }
    Ok(())
}
