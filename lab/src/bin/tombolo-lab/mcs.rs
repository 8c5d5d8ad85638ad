//! Runs the upstream Multi-Cluster Services conformance suite against a hub and two members.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use tombolo_lab::fleet::{prepare_hub, printed};
use tombolo_lab::{Cluster, Families, Setup, Tool, eventually, tombolo_binary, tools};

#[derive(clap::Args)]
pub struct Args {
    /// More flags for the suite, such as -ginkgo.focus TEXT
    #[arg(last = true)]
    flags: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    let member = Setup {
        gateway_api: false,
        ..Setup::real(Families::Ipv4)
    };
    let suite = tools::target_dir().join("mcs.test");
    let crds = tools::go_module("sigs.k8s.io/mcs-api")?.join("config/crd");
    if !tombolo_lab::is_inside() {
        member.install_tools()?;
        tools::install(&[Tool::Socat, Tool::Netcat])?;
        eprintln!("Building the conformance suite");
        tools::run(
            tools::go()?
                .args(["test", "-vet=off", "-c", "-o"])
                .arg(&suite)
                .arg("./mcs"),
        )?;
    }
    tombolo_lab::run_program(|lab| {
        let hub = lab.cluster(Setup::api_server())?;
        let members = [lab.cluster(member)?, lab.cluster(member)?];
        prepare_hub(&hub)?;
        for (member, name) in members.iter().zip(["east", "west"]) {
            for kind in ["serviceexports", "serviceimports"] {
                member.apply(&fs::read_to_string(
                    crds.join(format!("multicluster.x-k8s.io_{kind}.yaml")),
                )?)?;
            }
            serve_dns(member)?;
            join(&hub, member, name)?;
        }
        let kubeconfig = hub.kubeconfig_for("tombolo-system", "tombolo-fleet")?;
        let _fleet = lab.tombolo(&format!(
            "run --roles fleet --kubeconfig {}",
            kubeconfig.display()
        ))?;

        let output = tools::target_dir().join("mcs");
        fs::create_dir_all(&output)?;
        let status = Command::new(&suite)
            .current_dir(&output)
            .env(
                "KUBECONFIG",
                std::env::join_paths(members.iter().map(Cluster::kubeconfig))?,
            )
            .args([
                "-contexts",
                "cluster-1,cluster-2",
                "-test.timeout=60m",
                "-ginkgo.no-color",
            ])
            .args(&args.flags)
            .status()?;
        lab.save_logs(&output.join("logs"))?;
        println!("The report and the logs are in {}", output.display());
        ensure!(status.success(), "the suite ended with {status}");
        Ok(())
    })
}

fn serve_dns(member: &Cluster) -> Result<()> {
    member.kubectl("create namespace xcc-dns")?;
    member.install_chart("--set controller.enabled=false,dns.replicas=1")?;
    member.add_dns_stub()
}

/// As the manual has it, with the token that the member's controller manager issues.
fn join(hub: &Cluster, member: &Cluster, name: &str) -> Result<()> {
    member.apply(&printed(&format!(
        "fleet join {name} --multi-cluster-services"
    ))?)?;
    let for_hub = eventually("the member's token", || {
        let mut command = Command::new(tombolo_binary()?);
        let server = format!("https://{}", member.api_address());
        command.args([
            "fleet",
            "join",
            name,
            "--print",
            "hub",
            "--server",
            &server,
            "--kubeconfig",
        ]);
        tools::output(command.arg(member.kubeconfig()))
    })?;
    hub.apply(&for_hub)
}
