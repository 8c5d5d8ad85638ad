//! The proxy beside nginx and HAProxy, with what OpenSSL makes, and under h2spec.

use std::process::Command;

use anyhow::Result;
use tombolo_lab::{Lab, Process, Tool, tools};

#[path = "../support/mod.rs"]
mod support;

mod certificates;
mod h2spec;
mod ingress_nginx;
mod messages;

/// Installs the programs first, as a lab has no network.
fn run(needed: &[Tool], test: impl FnOnce(&Lab) -> Result<()>) {
    tools::install(needed).unwrap();
    tombolo_lab::run(test);
}

fn tombolo(lab: &Lab, manifests: &str) -> Result<Process> {
    let file = lab.write("all.yaml", manifests)?;
    support::ready(lab.tombolo(&format!("run --files {}", file.display()))?)
}

fn nginx(lab: &Lab, servers: &str) -> Result<Process> {
    let dir = lab.dir().display();
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|name| format!("{name}_temp_path {dir};"))
        .concat();
    let config = format!(
        "daemon off; master_process off; user root root; pid {dir}/nginx.pid; events {{}}
         http {{ access_log off; {folders} {servers} }}"
    );
    let mut command = Command::new(tools::path(Tool::Nginx)?);
    command
        .args(["-e", "stderr", "-c"])
        .arg(lab.write("nginx.conf", config)?);
    lab.spawn("nginx", &mut command)
}
