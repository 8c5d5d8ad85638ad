//! `tombolo-aws run`: watches AWSClusters and Clusters, and keeps a task for each AWSCluster that
//! is ours.
//!
//! The watches only say when to look. Each pass reads its objects afresh.

mod conditions;
mod draft;
mod identity;
mod machines;
mod pass;
mod resources;
mod tasks;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::Client;
use prometheus_client::metrics::{counter::Counter, family::Family};
use prometheus_client::registry::Registry;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tombolo_cluster::lease::{self, Candidate, Leadership};
use tombolo_cluster::{ClusterArgs, Events};
use tombolo_process::{Readiness, Server, shutdown_signal};

pub use self::draft::added_tags;
pub use self::resources::owner_name;
use crate::AwsArgs;
use crate::cloud::Connector;
use crate::cluster::Gates;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also take AWSClusters with no managed-by annotation. Never use this beside CAPA
    #[arg(long, env = "TOMBOLO_TAKE_UNANNOTATED")]
    take_unannotated: bool,

    /// Watch only this namespace [default: all]
    #[arg(long, env = "TOMBOLO_NAMESPACE")]
    namespace: Option<String>,

    /// Where the Secrets of static identities are [default: our own namespace]
    #[arg(long, env = "TOMBOLO_SECRET_NAMESPACE", value_name = "NAMESPACE")]
    secret_namespace: Option<String>,

    /// Wait until the load balancer's name resolves
    #[arg(long, env = "TOMBOLO_WAIT_FOR_DNS", value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    wait_for_dns: bool,

    /// Act only while holding the Lease named tombolo-aws
    #[arg(long, env = "TOMBOLO_LEADER_ELECT", value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    leader_elect: bool,

    /// How often a converged cluster is checked for drift
    #[arg(long, env = "TOMBOLO_SYNC_PERIOD", value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    sync_period: Duration,

    /// How soon to look again at something slow
    #[arg(long, env = "TOMBOLO_POLL_INTERVAL", value_name = "TIME", default_value = "15s", value_parser = parse_duration)]
    poll_interval: Duration,

    /// How many clusters are worked on at once
    #[arg(
        long,
        env = "TOMBOLO_CONCURRENCY",
        value_name = "COUNT",
        default_value = "5"
    )]
    concurrency: std::num::NonZeroU16,

    /// Where /healthz, /readyz and /metrics are served
    #[arg(
        long,
        env = "TOMBOLO_ADMIN_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:9900"
    )]
    admin_listen: SocketAddr,

    #[command(flatten)]
    aws: AwsArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

type Counters = Family<[(&'static str, String); 1], Counter>;

/// What all passes share.
struct Context {
    args: Args,
    gates: Gates,
    client: Client,
    connector: Connector,
    events: Events,
    leadership: Option<Leadership>,
    workers: Semaphore,
    passes: Counters,
    changes: Counters,
}

/// Runs until the process is told to stop. Stopping in the middle of a pass is as safe as a crash
/// there.
pub async fn run(args: Args) -> Result<()> {
    let shutdown = shutdown_signal()?;
    let server = Server::bind(args.admin_listen).await?;
    let client = args.cluster.connect().await?;
    let candidate = args.leader_elect.then(|| {
        let namespace = client.default_namespace().to_owned();
        Candidate::new(
            &client,
            lease::Options {
                namespace,
                name: "tombolo-aws".to_owned(),
                duration: Duration::from_secs(15),
            },
        )
    });
    let context = Arc::new(Context {
        gates: args.aws.feature_gates.unwrap_or_default(),
        connector: args.aws.connector(),
        events: Events::new(&client, "tombolo.dev/aws"),
        leadership: candidate.as_ref().map(Candidate::leadership),
        workers: Semaphore::new(args.concurrency.get().into()),
        passes: Counters::default(),
        changes: Counters::default(),
        client,
        args,
    });
    let mut registry = Registry::with_prefix("tombolo_aws");
    tombolo_process::count_tasks(&mut registry);
    registry.register(
        "passes",
        "Passes over an AWSCluster, by outcome",
        context.passes.clone(),
    );
    registry.register(
        "changes",
        "Mutating calls to AWS, by the reason of their event",
        context.changes.clone(),
    );

    let readiness = Readiness::default();
    let stop = CancellationToken::new();
    let gate = readiness.gate("awsclusters");
    tracing::info!(admin = %server.local_addr(), "started");
    tokio::spawn(server.serve(readiness, Arc::new(registry), stop.clone()));
    let election = candidate.map(|candidate| tokio::spawn(candidate.run(stop.clone())));
    tokio::select! {
        () = tasks::supervise(context, gate) => {}
        () = shutdown => {}
    }
    stop.cancel();
    if let Some(election) = election {
        election.await?;
    }
    Ok(())
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = text
        .parse::<k8s_openapi::jiff::SignedDuration>()
        .ok()
        .and_then(|duration| Duration::try_from(duration).ok());
    let allowed = Duration::from_millis(10)..=Duration::from_secs(24 * 3600);
    duration
        .filter(|duration| allowed.contains(duration))
        .ok_or_else(|| "use a time from 10ms to 24h, such as 15s".to_owned())
}
