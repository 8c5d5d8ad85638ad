//! The `tombolo` command: flags, wiring and the admin port. Every decision is made in the crates
//! below it.

#![forbid(unsafe_code)]

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tombolo_inspect::printable;
use tombolo_process::LogArgs;

mod addresses;
mod check;
mod demo;
mod dns_stub;
mod explain;
mod flags;
mod fleet;
mod gateway_crds;
mod installation;
mod intake;
mod output;
mod render;
mod run;
mod source;
mod status;

const EXAMPLES: &str = "\
Examples:
  tombolo demo                     Try it, with no cluster
  tombolo check manifests/         See the status that each object would get
  tombolo run --files manifests/   Serve from files, reloading on change
  tombolo run                      Serve from the current cluster
  tombolo explain URL              Find out why a request fails

Every flag also reads an environment variable: --dns-zone reads TOMBOLO_DNS_ZONE.";

/// Gets a request to the right pod in a fleet of Kubernetes clusters.
#[derive(Parser)]
#[command(name = "tombolo", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Logs")]
    log: LogArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Serve sample manifests and backends on free loopback ports
    Demo(demo::Args),
    /// Serve from a cluster or from files
    Run(Box<run::Args>),
    /// Show the status that each object in some manifests would get
    Check(Box<check::Args>),
    /// Show why a request goes where it goes
    Explain(Box<explain::Args>),
    /// Show names, gateways, routes, backends and members, and what is wrong with them
    Status(Box<status::Args>),
    /// Print another data plane's configuration
    #[command(subcommand)]
    Render(RenderCommand),
    /// Work with a cluster's own DNS
    #[command(subcommand)]
    Dns(DnsCommand),
    /// Work with a fleet of clusters
    #[command(subcommand)]
    Fleet(FleetCommand),
    /// Print the CRDs that tombolo defines
    Crds(fleet::CrdsArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum RenderCommand {
    /// Print Kong's declarative configuration for some manifests, as JSON
    Kong(Box<render::Args>),
}

#[derive(Subcommand)]
enum DnsCommand {
    /// Print the CoreDNS block that forwards our zones, or add it to the cluster's Corefile
    Stub(dns_stub::Args),
}

#[derive(Subcommand)]
enum FleetCommand {
    /// Print what a cluster needs to become a member, and its object on the hub
    Join(Box<fleet::JoinArgs>),
    /// Print this cluster's Peer, to apply to another cluster where there is no hub
    Peer(fleet::PeerArgs),
    /// Wrap manifests in a Placement, to apply to the hub
    Place(Box<fleet::PlaceArgs>),
    /// Show what applying a Placement would change on each member
    Diff(Box<fleet::DiffArgs>),
    /// Follow a Placement through its stages
    #[command(subcommand)]
    Rollout(RolloutCommand),
    /// Take a cluster out of the fleet's names, and wait until it is idle
    Drain(fleet::DrainArgs),
    /// Bring a drained cluster back
    Undrain(fleet::UndrainArgs),
}

#[derive(Subcommand)]
enum RolloutCommand {
    /// Show a Placement's progress, and wait until it is available on every member or has failed
    Status(fleet::RolloutArgs),
}

pub fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let is_default_level = matches.value_source("log_level") == Some(ValueSource::DefaultValue);
    if is_default_level && !matches!(cli.command, Command::Run(_) | Command::Demo(_)) {
        cli.log.log_level = "warn".to_owned();
    }
    let failure = if matches!(
        cli.command,
        Command::Check(_)
            | Command::Render(_)
            | Command::Explain(_)
            | Command::Fleet(FleetCommand::Diff(_))
    ) {
        check::UNREADABLE
    } else {
        1
    };
    // Traffic has threads of its own. This one is for watches, writes and the admin port.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let result = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let result = runtime.block_on(cli.command.run(&cli.log));
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        writeln!(
            std::io::stderr(),
            "error: {}",
            printable(&format!("{error:#}"))
        )
        .ok();
        ExitCode::from(failure)
    })
}

impl Command {
    async fn run(self, log: &LogArgs) -> anyhow::Result<ExitCode> {
        if !matches!(self, Self::Run(_)) {
            log.init();
        }
        match self {
            Self::Check(args) => return check::run(*args).await,
            Self::Explain(args) => return explain::run(*args).await,
            Self::Status(args) => status::run(*args).await?,
            Self::Render(RenderCommand::Kong(args)) => return render::kong(*args),
            Self::Demo(args) => demo::run(args).await?,
            Self::Run(args) => {
                let log = log.init_queued()?;
                let served = async { run::start(*args, Some(&log)).await?.serve().await }.await;
                log.flush();
                served?;
            }
            Self::Dns(DnsCommand::Stub(args)) => dns_stub::run(args).await?,
            Self::Fleet(FleetCommand::Join(args)) => fleet::join(*args).await?,
            Self::Fleet(FleetCommand::Peer(args)) => fleet::peer(&args).await?,
            Self::Fleet(FleetCommand::Place(args)) => fleet::place(&args)?,
            Self::Fleet(FleetCommand::Diff(args)) => return fleet::diff(&args).await,
            Self::Fleet(FleetCommand::Rollout(RolloutCommand::Status(args))) => {
                fleet::rollout_status(&args).await?
            }
            Self::Fleet(FleetCommand::Drain(args)) => fleet::drain(&args).await?,
            Self::Fleet(FleetCommand::Undrain(args)) => fleet::undrain(&args).await?,
            Self::Crds(args) => fleet::crds(&args)?,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "tombolo", &mut script);
                print(&String::from_utf8_lossy(&script))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Writes to standard output. A reader that has left, such as `head`, is no error.
fn print(text: &str) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flag_reads_its_environment_variable() {
        fn visit(command: &clap::Command) {
            for argument in command.get_arguments() {
                let Some(flag) = argument.get_long() else {
                    continue;
                };
                let expected = format!("TOMBOLO_{}", flag.to_uppercase().replace('-', "_"));
                assert_eq!(
                    argument.get_env().and_then(|name| name.to_str()),
                    Some(expected.as_str())
                );
            }
            command.get_subcommands().for_each(visit);
        }
        Cli::command().debug_assert();
        visit(&Cli::command());
    }
}
