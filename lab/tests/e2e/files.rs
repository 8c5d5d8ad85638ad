//! Serving from files while they change.

use std::fs;
use std::os::unix::fs::symlink;

use anyhow::{Context, ensure};
use tombolo_lab::{Signal, curl};

use crate::support::*;

const URL: &str = "http://127.0.0.1:8080/";

fn manifests(status: u16) -> String {
    class("tombolo", "tombolo.dev/gateway")
        + &gateway("web", "tombolo", 8080)
        + &redirect("a", "web", status)
}

#[test]
fn a_file_reloads_when_written_or_renamed_over_and_survives_a_bad_edit() {
    tombolo_lab::run(|lab| {
        let file = lab.write("web.yaml", manifests(301))?;
        let tombolo = lab.tombolo(&format!("run --log-format json --files {}", file.display()))?;
        answers(URL, 301)?;
        fs::write(&file, manifests(302))?;
        answers(URL, 302)?;
        fs::rename(lab.write("web.yaml.tmp", manifests(303))?, &file)?;
        answers(URL, 303)?;

        fs::write(&file, manifests(307) + "\tbroken: [")?;
        let line: serde_json::Value = serde_json::from_str(&tombolo.wait_for_log("invalid YAML")?)?;
        ensure!(
            line["message"]
                .as_str()
                .context("no message")?
                .contains("web.yaml:16: "),
            "{line}"
        );
        ensure!(curl(URL)?.status == 303);
        fs::write(&file, manifests(308))?;
        answers(URL, 308)?;

        tombolo.signal(Signal::SIGTERM)?;
        ensure!(tombolo.wait()?.success());
        Ok(())
    });
}

#[test]
fn a_mounted_config_map_reloads_when_its_link_is_swapped() {
    tombolo_lab::run(|lab| {
        let volume = lab.dir().join("volume");
        let publish = |status: u16| {
            fs::create_dir_all(volume.join(format!("..{status}")))?;
            fs::write(
                volume.join(format!("..{status}/web.yaml")),
                manifests(status),
            )?;
            symlink(format!("..{status}"), volume.join("..data_tmp"))?;
            fs::rename(volume.join("..data_tmp"), volume.join("..data"))
        };
        publish(301)?;
        symlink("..data/web.yaml", volume.join("web.yaml"))?;
        let _tombolo = lab.tombolo(&format!("run --files {}", volume.display()))?;
        answers(URL, 301)?;
        publish(302)?;
        answers(URL, 302).map(drop)
    });
}
