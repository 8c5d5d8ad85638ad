//! The binary in a real container, under the security context of the chart's pods.
//!
//! Only root can be another user, so this runs outside the lab, in a network namespace that runc makes.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tombolo_lab::compat::documents;
use tombolo_lab::{Tool, eventually, tombolo_binary, tools};

use crate::support::*;

/// One such as OpenShift chooses.
const USER: u32 = 1_000_680_000;

#[test]
fn it_serves_as_any_user_with_no_capability_and_nothing_to_write_to() -> Result<()> {
    let bundle = tools::target_dir().join("runc");
    fs::create_dir_all(bundle.join("root"))?;
    // The route's backend is the process's own probe port.
    fs::write(bundle.join("local.yaml"), LOCAL.replace("3000", "9901"))?;
    fs::write(
        bundle.join("config.json"),
        config(&proxy_pod()?, &bundle)?.to_string(),
    )?;

    let name = format!("tombolo-test-{}", std::process::id());
    let runc = |verb: &str, args: &[&str]| -> Result<Command> {
        let mut command = as_root(&tools::path(Tool::Runc)?);
        // With this it needs no control groups.
        command
            .current_dir(&bundle)
            .args(["--rootless=true", verb, &name])
            .args(args);
        Ok(command)
    };
    let mut container = runc("run", &[])?.stdin(Stdio::null()).spawn()?;
    let served = eventually("the container to serve", || {
        let state: Value = serde_json::from_str(&tools::output(&mut runc("state", &[])?)?)?;
        let process = state["pid"].to_string();
        let status = fs::read_to_string(format!("/proc/{process}/status"))?;
        for line in [
            &format!("Uid:\t{USER}\t"),
            "CapBnd:\t0000000000000000",
            "NoNewPrivs:\t1",
        ] {
            ensure!(status.contains(line), "{status}");
        }
        let mut curl = as_root(&tools::path(Tool::Nsenter)?);
        curl.args(["--net", "--target", &process])
            .arg(tools::path(Tool::Curl)?);
        tools::output(curl.args(["-fsS", "--noproxy", "*", "http://127.0.0.1:8080/readyz"]))
    });
    // The first process of a container ignores a signal that it does not handle.
    tools::output(&mut runc("kill", &["TERM"])?)?;
    ensure!(container.wait()?.success());
    served.map(drop)
}

fn as_root(program: &Path) -> Command {
    if nix::unistd::geteuid().is_root() {
        return Command::new(program);
    }
    let mut command = Command::new("sudo");
    command.arg(program);
    command
}

fn proxy_pod() -> Result<Value> {
    let mut helm = Command::new(tools::path(Tool::Helm)?);
    helm.arg("template")
        .arg(tools::repository().join("charts/tombolo"))
        .arg(format!("--set=pods.runAsUser={USER}"));
    let is_proxy = |it: &Value| {
        it["kind"] == "Deployment"
            && it["metadata"]["labels"]["app.kubernetes.io/component"] == "proxy"
    };
    let proxy = documents(&tools::output(&mut helm)?)?
        .into_iter()
        .find(is_proxy);
    Ok(proxy.context("no proxy")?["spec"]["template"]["spec"].take())
}

fn config(pod: &Value, bundle: &Path) -> Result<Value> {
    let context = &pod["containers"][0]["securityContext"];
    ensure!(context["capabilities"] == json!({ "drop": ["ALL"] }));
    let bind = |source: &Path, target: &str| json!({ "type": "bind", "source": source, "destination": target, "options": ["rbind", "ro"] });
    let mut mounts = vec![
        json!({ "type": "proc", "source": "proc", "destination": "/proc" }),
        json!({ "type": "tmpfs", "source": "tmpfs", "destination": "/dev" }),
        bind(&tombolo_binary()?, "/tombolo"),
        bind(&bundle.join("local.yaml"), "/local.yaml"),
    ];
    for libraries in ["/lib", "/lib64"] {
        if fs::exists(libraries)? {
            mounts.push(bind(libraries.as_ref(), libraries));
        }
    }
    Ok(json!({
        "ociVersion": "1.0.2",
        "root": { "path": "root", "readonly": context["readOnlyRootFilesystem"] },
        "process": {
            "args": ["/tombolo", "run", "--files=/local.yaml", "--probe-listen=:9901"],
            "cwd": "/",
            "user": { "uid": pod["securityContext"]["runAsUser"], "gid": pod["securityContext"]["runAsGroup"] },
            "capabilities": {},
            "noNewPrivileges": context["allowPrivilegeEscalation"] == false,
        },
        "mounts": mounts,
        "linux": { "namespaces": (["mount", "pid", "ipc", "network"].map(|it| json!({ "type": it }))) },
    }))
}
