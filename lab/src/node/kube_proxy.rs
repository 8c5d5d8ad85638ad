//! The real kube-proxy, in a network namespace through which its cluster's Services are routed.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use tombolo_tools::{self as tools, Tool};

use super::Node;
use crate::Process;
use crate::process::split;

pub fn start(node: &Node, kubeconfig: &Path) -> Result<Process> {
    let nft = tools::path(Tool::Nft)?;
    let mut command = Command::new(tools::path(Tool::KubeProxy)?);
    // Pods share a bridge, so without masquerading their answers would go round the router. The
    // zeroes keep it from setting what belongs to the whole machine.
    command
        .env("PATH", nft.parent().context("nft lies in no folder")?)
        .args(split(&format!(
            "--kubeconfig {} --hostname-override {} --proxy-mode nftables --masquerade-all
             --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0s
             --conntrack-tcp-timeout-close-wait 0s --oom-score-adj 0",
            kubeconfig.display(),
            node.name,
        ))?);
    let log = node.lab.logs.create(&format!("{}/kube-proxy", node.name));
    let router = node
        .lab
        .network
        .add_router(node.cluster, node.setup.families)?;
    router.enter(|| Process::spawn(&mut command, log))
}
