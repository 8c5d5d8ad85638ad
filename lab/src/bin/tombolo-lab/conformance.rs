//! Runs the upstream Gateway API conformance suite against tombolo in a lab.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Result, ensure};
use tombolo_lab::{Cluster, Families, Lab, Setup, eventually, tools};

const PROFILES: &str = "GATEWAY-HTTP,GATEWAY-GRPC,GATEWAY-TLS,GATEWAY-TCP,GATEWAY-UDP";
/// The last two are extended features, but unless they are declared the suite demands that such
/// listeners be refused.
const CORE_FEATURES: &str = "Gateway,ReferenceGrant,HTTPRoute,GRPCRoute,TLSRoute,TCPRoute,UDPRoute,TLSRouteModeTerminate,TLSRouteModeMixed";
/// This lies within the first cluster's load balancers.
const USABLE_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 246, 0, 250);
const UNUSABLE_ADDRESS: &str = "192.0.2.1";

#[derive(clap::Args)]
pub struct Args {
    /// Test only the core features, rather than all that the GatewayClass reports
    #[arg(long)]
    core: bool,
    /// The IP families of the cluster
    #[arg(long, default_value = "ipv4")]
    families: Families,
    /// Run only this test, such as HTTPRouteSimpleSameNamespace
    #[arg(long, value_name = "NAME")]
    run_test: Option<String>,
    /// More flags for the suite, such as -test.run 'TestConformance/TLS' or --skip-tests A,B
    #[arg(last = true)]
    flags: Vec<String>,
}

impl Args {
    fn setup(&self) -> Setup {
        Setup {
            kube_proxy: true,
            experimental: !self.core,
            families: self.families,
            ..Setup::full()
        }
    }
}

pub fn run(args: Args) -> Result<()> {
    let suite = tools::target_dir().join("conformance.test");
    if !tombolo_lab::is_inside() {
        args.setup().install_tools()?;
        eprintln!("Building the conformance suite");
        tools::run(
            tools::go()?
                .args(["test", "-vet=off", "-c", "-o"])
                .arg(&suite),
        )?;
    }
    tombolo_lab::run_program(|lab| {
        let output = tools::target_dir().join("conformance");
        if output.exists() {
            fs::remove_dir_all(&output)?;
        }
        fs::create_dir_all(&output)?;
        let result = test(lab, &suite, &args, &output);
        lab.save_logs(&output.join("logs"))?;
        println!("The report and the logs are in {}", output.display());
        // The logs are saved, and their ends would only bury the summary.
        if !result?.success() {
            std::process::exit(1);
        }
        Ok(())
    })
}

fn test(lab: &Lab, suite: &Path, args: &Args, output: &Path) -> Result<ExitStatus> {
    let cluster = lab.cluster(args.setup())?;
    deploy_tombolo(&cluster)?;

    let mut command = Command::new(suite);
    command.env("KUBECONFIG", cluster.kubeconfig());
    command.args([
        "-test.v",
        "-test.timeout=60m",
        "-test.parallel=8",
        "--cleanup-base-resources=false",
    ]);
    command.args(["--conformance-profiles", PROFILES]);
    command.args([
        "--usable-address",
        &args.families.primary().address(USABLE_ADDRESS).to_string(),
        "--unusable-address",
        UNUSABLE_ADDRESS,
    ]);
    command.args([
        "--organization=tombolo",
        "--project=tombolo",
        "--url=https://tombolo.dev",
        "--contact=tombolo.dev",
    ]);
    command
        .args(["--version", env!("CARGO_PKG_VERSION"), "--report-output"])
        .arg(output.join("report.yaml"));
    if args.core {
        command.args(["--supported-features", CORE_FEATURES]);
    }
    if let Some(name) = &args.run_test {
        command.args(["--run-test", name]);
    }
    let (reader, writer) = io::pipe()?;
    let mut child = command
        .args(&args.flags)
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()?;
    drop(command);

    let mut log = File::create(output.join("suite.log"))?;
    let mut summary = Summary::default();
    for line in BufReader::new(reader).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        writeln!(log, "{line}")?;
        summary.read(&line);
    }
    let status = child.wait()?;
    summary.print(status);
    ensure!(
        !summary.passed.is_empty() || !summary.failed.is_empty(),
        "no test ran; the end of suite.log says why"
    );
    Ok(status)
}

fn deploy_tombolo(cluster: &Cluster) -> Result<()> {
    let class = "gatewayClass.name=gateway-conformance";
    let range = cluster.load_balancer_range();
    cluster.install_chart(&format!(
        "--set {class},dns.enabled=false,args={{--allowed-addresses={range}}}"
    ))?;
    // The suite reads the class's features once, as it starts.
    eventually("the GatewayClass to report its features", || {
        ensure!(
            cluster.get("gatewayclass gateway-conformance")?["status"]["supportedFeatures"]
                .is_array()
        );
        Ok(())
    })
}

/// The outcome of each of the suite's tests, without their subtests.
#[derive(Default)]
struct Summary {
    passed: Vec<String>,
    failed: Vec<String>,
    skipped: Vec<String>,
}

impl Summary {
    fn read(&mut self, line: &str) {
        let words: Vec<_> = line.split_whitespace().take(3).collect();
        let [_, event, test] = words[..] else { return };
        let Some(name) = test
            .strip_prefix("TestConformance/")
            .filter(|name| !name.contains('/'))
        else {
            return;
        };
        match event {
            "RUN" | "CONT" => println!("{name}"),
            "PASS:" => self.passed.push(name.to_owned()),
            "FAIL:" => self.failed.push(name.to_owned()),
            // Mesh tests are for another kind of implementation.
            "SKIP:" if !name.starts_with("Mesh") => self.skipped.push(name.to_owned()),
            _ => {}
        }
    }

    fn print(&self, status: ExitStatus) {
        for (title, names) in [("Skipped", &self.skipped), ("Failed", &self.failed)] {
            if !names.is_empty() {
                println!("\n{title}: {}", names.join(", "));
            }
        }
        let passed = self.passed.len();
        let failed = self.failed.len();
        let skipped = self.skipped.len();
        println!(
            "\n{passed} passed, {failed} failed, {skipped} skipped; the suite ended with {status}"
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_summary_counts_whole_gateway_tests() {
        let mut summary = Summary::default();
        let log = "--- FAIL: TestConformance (9.00s)
            --- PASS: TestConformance/A (1.00s)
            --- FAIL: TestConformance/B (1.00s)
                --- PASS: TestConformance/B/part (1.00s)
            --- SKIP: TestConformance/C (0.00s)
            --- SKIP: TestConformance/MeshBasic (0.00s)";
        log.lines().for_each(|line| summary.read(line));
        assert_eq!(
            [summary.passed, summary.failed, summary.skipped],
            [["A"], ["B"], ["C"]]
        );
    }
}
