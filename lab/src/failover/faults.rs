//! The faults in east. Each is undone afterwards, and is an error unless there is proof that it was felt.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::traffic::{RATE, Sample, Traffic};
use super::{Fleet, Member, PROXIES, SERVICES};
use crate::{Tool, network, tools};

/// Longer than a controller takes to decide that it is out of touch with its API server.
const API_FREEZE: Duration = Duration::from_secs(25);
/// A request that takes longer went into a dead link, even if it was served in the end.
const STALLED: Duration = Duration::from_millis(500);
/// Active and standby, so that west's DNS names east.
const ALL_ON_EAST: &str = r#"{"east": 1}"#;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Fault {
    ApplicationScaledToZero,
    OneServiceScaledToZero,
    PodsKilled,
    Drain,
    LinkDropsPackets,
    GatewayGone,
    ClusterGone,
    ApiServerFrozen,
    Weights,
}

pub struct Outcome {
    pub measured: String,
    /// Whether no request failed or moved that should not have.
    pub is_correct: bool,
    /// Whether a target in seconds was met. On a loaded machine it may not be.
    pub is_in_time: bool,
}

impl Fault {
    /// What happens, and what must hold.
    pub fn describe(self) -> [&'static str; 2] {
        match self {
            Self::ApplicationScaledToZero => {
                ["The application is scaled to 0", "No failed request"]
            }
            Self::OneServiceScaledToZero => [
                "One of a route's Services is scaled to 0",
                "No failed request",
            ],
            Self::PodsKilled => [
                "Its pods are killed",
                "Only requests that they had already taken",
            ],
            Self::Drain => ["A drain, and its end", "No failed request"],
            Self::LinkDropsPackets => ["A peer's link drops every packet", "Out of use within 2 s"],
            Self::GatewayGone => [
                "East's gateway is gone",
                "Out of the others' DNS answers within 3 s",
            ],
            Self::ClusterGone => [
                "All of east is gone",
                "Out of the others' DNS answers within 3 s",
            ],
            Self::ApiServerFrozen => ["Only east's API server is frozen", "Nothing moves"],
            Self::Weights => ["Weights 90 and 10", "Within 2 points"],
        }
    }

    pub fn strike(self, fleet: &Fleet) -> Result<Outcome> {
        fleet.calm_down().context("before the fault")?;
        match self {
            Self::ApplicationScaledToZero => scale_to_zero(fleet, &SERVICES),
            Self::OneServiceScaledToZero => scale_to_zero(fleet, &SERVICES[1..]),
            Self::PodsKilled => kill_pods(fleet),
            Self::Drain => drain(fleet),
            Self::LinkDropsPackets => drop_packets(fleet),
            Self::GatewayGone => freeze(fleet, PROXIES, false),
            Self::ClusterGone => freeze(fleet, "", true),
            Self::ApiServerFrozen => freeze_api_server(fleet),
            Self::Weights => weigh(fleet),
        }
    }
}

fn scale_to_zero(Fleet { east, west }: &Fleet, services: &[&str]) -> Result<Outcome> {
    let began = Instant::now();
    let traffic = Traffic::start(east.gateway);
    let scale = |count| {
        east.cluster.kubectl(&format!(
            "scale deployment {} --replicas {count}",
            services.join(" ")
        ))
    };
    scale(0)?;
    let gone = format!(
        "wait pods -l 'app in ({})' --for delete --timeout 60s",
        services.join(",")
    );
    east.cluster.kubectl(&gone)?;
    traffic.wait_for_any(west.name)?;
    east.wait_to_name(west)?;
    scale(2)?;
    traffic.wait_for_only(east.name)?;
    Ok(none_failed(&traffic.finish(began)?, west))
}

fn kill_pods(Fleet { east, west }: &Fleet) -> Result<Outcome> {
    let pods = [east.processes("web-")?, east.processes("cart-")?].concat();
    let began = Instant::now();
    let traffic = Traffic::start(east.gateway);
    traffic.wait_for_only(east.name)?;
    signal(&pods, Signal::SIGKILL)?;
    // Until a process is gone its sockets are open, and take requests.
    while pods.iter().any(|pod| has_sockets(*pod)) {
        sleep(Duration::from_micros(200));
    }
    let dead = Instant::now();
    traffic.wait_for_any(west.name)?;
    traffic.wait_for_only(east.name)?;
    let samples = traffic.finish(began)?;
    let late = failed(&samples).filter(|it| it.sent > dead).count();
    let outcome = none_failed(&samples, west);
    Ok(Outcome {
        measured: format!(
            "{}; {late} failed that were sent after the pods' end",
            outcome.measured
        ),
        is_correct: late == 0,
        ..outcome
    })
}

fn drain(Fleet { east, west }: &Fleet) -> Result<Outcome> {
    let began = Instant::now();
    let traffic = Traffic::start(east.gateway);
    let (mut samples, idle_after) = std::thread::scope(|scope| {
        let command = scope.spawn(|| east.run("fleet drain east"));
        traffic.wait_for_only(west.name)?;
        east.wait_to_name(west)?;
        ensure!(
            !command.is_finished(),
            "`fleet drain` returned while requests were arriving: {:?}",
            command.join()
        );
        let samples = traffic.finish(began)?;
        let left = Instant::now();
        command
            .join()
            .expect("the command's thread does not panic")?;
        Ok((samples, left.elapsed()))
    })?;
    let resumed = Instant::now();
    let traffic = Traffic::start(east.gateway);
    east.run("fleet undrain east")?;
    traffic.wait_for_only(east.name)?;
    samples.extend(traffic.finish(resumed)?);
    let outcome = none_failed(&samples, west);
    Ok(Outcome {
        measured: format!("{}; idle {idle_after:.1?} after the last", outcome.measured),
        ..outcome
    })
}

fn drop_packets(fleet @ Fleet { east, west }: &Fleet) -> Result<Outcome> {
    fleet.weigh(r#"{"east": 1, "west": 1}"#)?;
    let peer = west
        .cluster
        .kubectl("get peer west -o jsonpath={.spec.addresses[0]}")?;
    let (ip, _) = peer.rsplit_once(':').context("west has no address")?;
    let proxies = east.processes(PROXIES)?;
    let traffic = Traffic::start(east.gateway);
    traffic.wait_for_any(west.name)?;
    sleep(Duration::from_secs(1));
    let began = Instant::now();
    nft(
        &proxies,
        &format!(
            "table ip cut {{ chain out {{ type filter hook output priority 0; ip daddr {ip} drop; }}; \
             chain in {{ type filter hook input priority 0; ip saddr {ip} drop; }}; }}"
        ),
    )?;
    sleep(Duration::from_secs(5));
    traffic.wait_for_only(east.name)?;
    nft(&proxies, "delete table ip cut")?;
    let mended = Instant::now();
    traffic.wait_for_any(west.name)?;
    let back_after = mended.elapsed();
    let samples = traffic.finish(began)?;
    let in_use = hurt(&samples)
        .map(|it| it.sent - began)
        .max()
        .context("no request went into the dead link")?;
    Ok(Outcome {
        measured: format!(
            "out of use after {in_use:.2?}, in which {} requests failed; in use {back_after:.1?} after its return",
            failed(&samples).count()
        ),
        is_correct: failed(&samples).all(|it| it.sent < mended),
        is_in_time: in_use <= Duration::from_secs(2),
    })
}

/// A frozen process says nothing, which takes longer to notice than a closed port.
fn freeze(
    fleet @ Fleet { east, west }: &Fleet,
    pods: &str,
    with_api_server: bool,
) -> Result<Outcome> {
    fleet.weigh(ALL_ON_EAST)?;
    let traffic = Traffic::start(west.gateway);
    traffic.wait_for_only(east.name)?;
    west.wait_to_name(east)?;
    let processes = east.processes(pods)?;
    let signal_all = |it| {
        if with_api_server {
            east.cluster.signal_api_server(it)?;
        }
        signal(&processes, it)
    };
    let began = Instant::now();
    signal_all(Signal::SIGSTOP)?;
    while !west.names(west)? {
        ensure!(
            began.elapsed() < Duration::from_secs(60),
            "west still answers with east"
        );
        sleep(Duration::from_millis(20));
    }
    let named_for = began.elapsed();
    if !with_api_server {
        east.wait_to_name(west)?;
    }
    traffic.wait_for_only(west.name)?;
    signal_all(Signal::SIGCONT)?;
    let thawed = Instant::now();
    west.wait_to_name(east)?;
    traffic.wait_for_only(east.name)?;
    let samples = traffic.finish(began)?;
    Ok(Outcome {
        measured: format!(
            "out after {named_for:.2?}; {} requests that west had sent it hung or failed",
            hurt(&samples).count()
        ),
        is_correct: failed(&samples).all(|it| it.sent < thawed),
        is_in_time: named_for <= Duration::from_secs(3),
    })
}

fn freeze_api_server(fleet @ Fleet { east, west }: &Fleet) -> Result<Outcome> {
    fleet.weigh(ALL_ON_EAST)?;
    west.wait_to_name(east)?;
    let traffic = Traffic::start(east.gateway);
    east.cluster.signal_api_server(Signal::SIGSTOP)?;
    let began = Instant::now();
    let (mut queries, mut moved_answers) = (0, 0);
    while began.elapsed() < API_FREEZE {
        for member in fleet.members() {
            queries += 1;
            moved_answers += u32::from(!member.names(east)?);
        }
        sleep(Duration::from_millis(100));
    }
    let answer = east
        .cluster
        .kubectl("get --raw /readyz --request-timeout 1s");
    east.cluster.signal_api_server(Signal::SIGCONT)?;
    ensure!(answer.is_err(), "the API server was not frozen");
    let samples = traffic.finish(began)?;
    let moved = samples.iter().filter(|it| !it.is_from(east.name)).count();
    Ok(Outcome {
        measured: format!(
            "in {API_FREEZE:?}, {moved} of {} requests failed or moved, and {moved_answers} of {queries} DNS answers",
            samples.len()
        ),
        is_correct: moved == 0 && moved_answers == 0,
        is_in_time: true,
    })
}

fn weigh(fleet @ Fleet { east, west }: &Fleet) -> Result<Outcome> {
    /// Chance alone then misses by 2 points once in several thousand runs.
    const REQUESTS: u32 = 3000;
    fleet.weigh(r#"{"east": 90, "west": 10}"#)?;
    let traffic = Traffic::start(east.gateway);
    traffic.wait_for_any(west.name)?;
    // West may be on its way back from the last fault.
    sleep(Duration::from_secs(8));
    let began = Instant::now();
    sleep(Duration::from_secs((REQUESTS / RATE).into()));
    let samples = traffic.finish(began)?;
    let share = 100.0 * samples.iter().filter(|it| it.is_from(west.name)).count() as f64
        / samples.len() as f64;
    let failures = failed(&samples).count();
    Ok(Outcome {
        measured: format!(
            "{:.1} and {share:.1} of {} requests; {failures} failed",
            100.0 - share,
            samples.len()
        ),
        is_correct: failures == 0 && (share - 10.0).abs() <= 2.0,
        is_in_time: true,
    })
}

fn none_failed(samples: &[Sample], peer: &Member) -> Outcome {
    let moved = samples.iter().filter(|it| it.is_from(peer.name)).count();
    let count = failed(samples).count();
    let first = failed(samples)
        .find_map(|it| it.served_by.clone().err())
        .map(|why| format!(" ({why})"));
    Outcome {
        measured: format!(
            "{count} of {} failed{}, and {} served {moved}",
            samples.len(),
            first.unwrap_or_default(),
            peer.name
        ),
        is_correct: count == 0,
        is_in_time: true,
    }
}

fn failed(samples: &[Sample]) -> impl Iterator<Item = &Sample> {
    samples.iter().filter(|it| it.served_by.is_err())
}

fn hurt(samples: &[Sample]) -> impl Iterator<Item = &Sample> {
    samples
        .iter()
        .filter(|it| it.served_by.is_err() || it.took > STALLED)
}

fn signal(processes: &[Pid], signal: Signal) -> Result<()> {
    processes.iter().try_for_each(|process| {
        kill(*process, signal).with_context(|| format!("cannot send {signal} to {process}"))
    })
}

/// The first thread of a process may end before the others, which share its descriptors.
fn has_sockets(process: Pid) -> bool {
    let threads = std::fs::read_dir(format!("/proc/{process}/task"))
        .into_iter()
        .flatten()
        .flatten();
    threads
        .filter_map(|it| std::fs::read_dir(it.path().join("fd")).ok())
        .any(|mut it| it.next().is_some())
}

/// Runs a script of nftables in the network of each process.
fn nft(processes: &[Pid], script: &str) -> Result<()> {
    let program = tools::path(Tool::Nft)?;
    processes.iter().try_for_each(|process| {
        network::beside(*process, || tools::run(Command::new(&program).arg(script)))
    })
}
