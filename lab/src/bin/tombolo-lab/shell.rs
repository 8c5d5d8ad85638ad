//! A shell in a lab.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::process::Command;

use anyhow::Result;
use tombolo_lab::{ADDRESS_POOL, Setup, Tool, tombolo_binary, tools};

#[derive(clap::Args)]
pub struct Args {
    /// How many clusters to start; their contexts are cluster-0, cluster-1 and so on
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=16))]
    clusters: u8,
    /// A command to run instead of the shell
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<()> {
    tombolo_lab::run_program(|lab| {
        let clusters = (0..args.clusters)
            .map(|_| lab.cluster(Setup::full()))
            .collect::<Result<Vec<_>>>()?;

        let bin = lab.dir().join("bin");
        std::fs::create_dir(&bin)?;
        symlink(tombolo_binary()?, bin.join("tombolo"))?;
        symlink(tools::path(Tool::Kubectl)?, bin.join("kubectl"))?;
        symlink(tools::path(Tool::Curl)?, bin.join("curl"))?;
        let path = env::var_os("PATH").unwrap_or_default();

        let shell = env::var_os("SHELL").unwrap_or_else(|| "sh".into());
        let mut command = Command::new(args.command.first().unwrap_or(&shell));
        command.args(args.command.iter().skip(1));
        command.env(
            "PATH",
            env::join_paths([bin].into_iter().chain(env::split_paths(&path)))?,
        );
        command.env(
            "KUBECONFIG",
            env::join_paths(clusters.iter().map(|cluster| cluster.kubeconfig()))?,
        );
        if args.command.is_empty() {
            eprintln!(
                "The lab is up. Pods can run the images echo-basic, coredns and tombolo. Try:

  kubectl create deployment web --image echo-basic
  kubectl apply -f deploy/tombolo.yaml
  tombolo run --address-pool {ADDRESS_POOL}

There is no network beyond the lab. Leave the shell to remove it all."
            );
        }
        std::process::exit(command.status()?.code().unwrap_or(1))
    })
}
