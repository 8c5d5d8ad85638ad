//! The binary in a real container, under the security context of the chart's pods.

use std::fs;
use std::process::Command;

use anyhow::{Context, ensure};
use serde_json::json;
use tombolo_lab::compat::documents;
use tombolo_lab::{Tool, tombolo_binary, tools};

use crate::support::*;

/// One such as OpenShift chooses.
const USER: u32 = 1_000_680_000;

#[test]
fn it_serves_as_any_user_with_no_capability_and_nothing_to_write_to() {
    tools::path(Tool::Runc).unwrap();
    tombolo_lab::run(|lab| {
        let mut helm = Command::new(tools::path(Tool::Helm)?);
        helm.arg("template")
            .arg(tools::repository().join("charts/tombolo"));
        let objects = documents(&tools::output(
            helm.arg(format!("--set=pods.runAsUser={USER}")),
        )?)?;
        let is_proxy = |it: &&serde_json::Value| {
            it["kind"] == "Deployment"
                && it["metadata"]["labels"]["app.kubernetes.io/component"] == "proxy"
        };
        let pod = &objects.iter().find(is_proxy).context("no proxy")?["spec"]["template"]["spec"];
        let user = &pod["securityContext"]["runAsUser"];
        let context = &pod["containers"][0]["securityContext"];
        ensure!(*user == USER && context["capabilities"] == json!({ "drop": ["ALL"] }));

        let bind = |source: &str, target: &str| json!({ "type": "bind", "source": source, "destination": target, "options": ["rbind"] });
        let manifests = lab.write("local.yaml", LOCAL)?;
        let mut mounts = vec![
            json!({ "type": "proc", "source": "proc", "destination": "/proc" }),
            json!({ "type": "tmpfs", "source": "tmpfs", "destination": "/dev" }),
            bind(&tombolo_binary()?.to_string_lossy(), "/tombolo"),
            bind(&manifests.to_string_lossy(), "/local.yaml"),
        ];
        for libraries in ["/lib", "/lib64"]
            .into_iter()
            .filter(|it| fs::exists(it).is_ok_and(|it| it))
        {
            mounts.push(bind(libraries, libraries));
        }
        let mapping = json!([{ "containerID": user, "hostID": 0, "size": 1 }]);
        let config = json!({
            "ociVersion": "1.0.2",
            "root": { "path": "root", "readonly": context["readOnlyRootFilesystem"] },
            "process": {
                "args": ["/tombolo", "run", "--files=/local.yaml", "--probe-listen=:9901"],
                "cwd": "/",
                "user": { "uid": user, "gid": pod["securityContext"]["runAsGroup"] },
                "capabilities": {},
                "noNewPrivileges": context["allowPrivilegeEscalation"] == false,
            },
            "mounts": mounts,
            "linux": {
                "namespaces": [{ "type": "user" }, { "type": "mount" }, { "type": "pid" }, { "type": "ipc" }],
                "uidMappings": mapping,
                "gidMappings": mapping,
            },
        });
        lab.write("bundle/config.json", config.to_string())?;
        fs::create_dir(lab.dir().join("bundle/root"))?;

        let _backend = echo_backend(lab)?;
        let runc = |args: &str| -> anyhow::Result<Command> {
            let mut command = Command::new(tools::path(Tool::Runc)?);
            command
                .current_dir(lab.dir().join("bundle"))
                .args(["--rootless=true", "--root=state"])
                .args(args.split(' '));
            Ok(command)
        };
        let container = ready(lab.spawn("runc", &mut runc("run tombolo")?)?)?;
        answers("http://127.0.0.1:8080/", 200)?;
        answers("http://127.0.0.1:9901/readyz", 200)?;
        // The first process of a container ignores a signal that it does not handle.
        tools::output(&mut runc("kill tombolo TERM")?)?;
        ensure!(container.wait()?.success());
        Ok(())
    });
}
