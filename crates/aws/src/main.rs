//! A Cluster API infrastructure provider for AWSCluster.
//!
//! ```text
//! AWSCluster ──> spec ──> cluster ──┐
//!                                   ├──> plan (pure) ──> change ──> cloud ──> AWS
//! AWS ──> cloud ──> world ──────────┘         └────────> spec and status
//! ```
//!
//! `controller` drives this for a Kubernetes cluster, and `preview` for a file, with the same
//! planner.

#![forbid(unsafe_code)]

mod change;
mod cloud;
mod cluster;
mod controller;
mod crds;
mod identities;
mod plan;
mod policy;
mod preview;
mod spec;
mod world;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use tombolo_process::LogArgs;

/// A Cluster API infrastructure provider for AWSCluster
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    log: LogArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Reconcile AWSClusters
    Run(controller::Args),
    /// Show what would be created, changed or deleted, with read-only calls
    Plan(preview::Args),
    /// Print the CRDs, for a cluster without CAPA's
    Crds {
        /// The version of Cluster API's contract that they declare, and that `run` then follows
        #[arg(
            long,
            env = "TOMBOLO_CONTRACT",
            value_name = "VERSION",
            default_value = "v1beta1"
        )]
        contract: crds::Contract,
    },
    /// Print the IAM policy for the calls that this program makes
    Policy(policy::Args),
}

/// The flags that `run` and `plan` share.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "AWS")]
struct AwsArgs {
    /// Other endpoints, as REGION:SERVICE=URL,SERVICE=URL;REGION:SERVICE=URL
    #[arg(long, env = "TOMBOLO_SERVICE_ENDPOINTS", value_name = "LIST")]
    service_endpoints: Option<cloud::Endpoints>,

    /// Gates to change [default: EventBridgeInstanceState=false, TagUnmanagedNetworkResources=true,
    /// ExternalResourceGC=true, AutoControllerIdentityCreator=true]
    #[arg(long, env = "TOMBOLO_FEATURE_GATES", value_name = "LIST")]
    feature_gates: Option<cluster::Gates>,
}

impl AwsArgs {
    fn connector(&self) -> cloud::Connector {
        cloud::Connector::new(self.service_endpoints.clone().unwrap_or_default())
    }
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.log.init();
    run(cli.command).unwrap_or_else(|error| {
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

fn run(command: Command) -> Result<ExitCode> {
    // The SDK's futures are large, above all in a build that is not optimised.
    let runtime = || {
        tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_stack_size(8 << 20)
            .enable_all()
            .build()
    };
    match command {
        Command::Run(args) => runtime()?.block_on(controller::run(args))?,
        Command::Plan(args) => return runtime()?.block_on(preview::run(args)),
        Command::Crds { contract } => {
            for crd in crds::all(contract) {
                let crd = serde_json::to_value(crd)?;
                write!(io::stdout(), "---\n{}", serde_saphyr::to_string(&crd)?)?;
            }
        }
        Command::Policy(args) => writeln!(io::stdout(), "{:#}", policy::document(&args))?,
    }
    Ok(ExitCode::SUCCESS)
}
