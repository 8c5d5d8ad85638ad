//! The faults. Each lasts until there is proof that it was felt, and fails the soak if none comes.

use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::json;
use tombolo_lab::{Cluster, Signal, eventually, overload, tools};

use super::backends::Harm;
use super::churn::Churn;
use super::feed;
use super::ledger::{RENEW_DEADLINE, Seen};
use super::objects::{self, Kind};
use super::relay::Mode;
use super::replica::{ADMIN_PORT, Replica};
use super::world::{Site, World};

/// Long enough for a leader to lose its Lease, and for a write that ignores that to show.
const OUTAGE: Duration = RENEW_DEADLINE.saturating_mul(2);
const BRIEF: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Fault {
    KillLeaders,
    FreezeLeaders,
    KillFeeder,
    FreezeFeeder,
    RestartApiServer,
    RestartEtcd,
    Compaction,
    TooManyRequests,
    ServerErrors,
    CutLink,
    BlackHole,
    MemberTokenExpires,
    CrdsRemoved,
    BackendRefuses,
    BackendsReset,
    BackendsStall,
    BackendsTrickle,
    NoDescriptors,
    Overload,
    /// This takes a minute, as that is how often a token file is read.
    OwnTokenExpires,
}

impl Fault {
    pub fn quick() -> Vec<Self> {
        Self::value_variants()
            .iter()
            .copied()
            .filter(|fault| !matches!(fault, Self::OwnTokenExpires))
            .collect()
    }

    /// Strikes, undoes the fault, and returns the proof.
    pub fn strike(self, world: &World<'_>, churn: &Churn, random: &mut StdRng) -> Result<String> {
        let member = &world.members[random.random_range(0..2)];
        let replica = &member.replicas[random.random_range(0..2)];
        let site = if random.random_ratio(1, 3) {
            &world.hub
        } else {
            member
        };
        let all: Vec<_> = world.sites().collect();
        let during = |seen, fault: &dyn Fn() -> Result<()>| {
            let before = world.ledger.count(seen);
            fault()?;
            rise(&format!("{seen:?}"), before, || {
                Ok(world.ledger.count(seen))
            })
        };
        Ok(match self {
            Self::KillLeaders => kill_leaders(world, &[&world.hub, member])?,
            Self::FreezeLeaders => freeze_leaders(world, churn, member)?,
            Self::KillFeeder => feed::kill_feeder(world, member)?,
            Self::FreezeFeeder => feed::freeze_feeder(member)?,
            Self::RestartApiServer => {
                let broken = during(Seen::Broken, &|| site.cluster.start_api_server())?;
                format!("{broken} calls to {} failed", site.name)
            }
            Self::RestartEtcd => restart_etcd(world, site)?,
            Self::Compaction => {
                let expired = during(Seen::ExpiredWatch, &|| {
                    cut(&world.members[1], BRIEF, || world.lab.compact_etcd())
                })?;
                format!("{expired} or more watches got 410")
            }
            Self::TooManyRequests => {
                format!(
                    "{} calls got 429",
                    during(Seen::Throttled, &|| spoil(&all, &Mode::Throttle))?
                )
            }
            Self::ServerErrors => format!(
                "{} calls got 500",
                during(Seen::Failed, &|| spoil(&all, &Mode::Fail))?
            ),
            Self::CutLink => {
                let closed = during(Seen::Broken, &|| cut(site, OUTAGE, || Ok(())))?;
                format!("{closed} connections to {} were closed", site.name)
            }
            Self::BlackHole => black_hole(world, &[&world.hub, member])?,
            Self::MemberTokenExpires => {
                let refused = during(Seen::Unauthorized, &|| world.revoke_hubs_token(member))?;
                sleep(BRIEF);
                world.issue_hubs_token(member)?;
                format!(
                    "{refused} or more of the hub's calls to {} got 401",
                    member.name
                )
            }
            Self::OwnTokenExpires => {
                let refused = during(Seen::Unauthorized, &|| world.revoke_own_token(site))?;
                world.issue_own_token(site)?;
                format!("{refused} or more calls within {} got 401", site.name)
            }
            Self::CrdsRemoved => remove_crds(world, member)?,
            Self::BackendRefuses => refuse_connections(world)?,
            Self::BackendsReset => harm_requests(world, Harm::Reset, 40)?,
            Self::BackendsStall => harm_requests(world, Harm::Stall, 4)?,
            Self::BackendsTrickle => harm_requests(world, Harm::Trickle, 4)?,
            Self::NoDescriptors => starve(replica)?,
            Self::Overload => overwhelm(world, member, replica)?,
        })
    }
}

/// Waits for a count to rise, and returns by how much it has.
fn rise(what: &str, before: u64, count: impl Fn() -> Result<u64>) -> Result<u64> {
    eventually(&format!("proof of the fault: {what}"), || {
        count()?
            .checked_sub(before)
            .filter(|rise| *rise > 0)
            .context("the fault was not felt")
    })
}

fn wait_until(what: &str, holds: impl Fn() -> bool) -> Result<()> {
    eventually(what, || {
        holds().then_some(()).context("it has not happened")
    })
}

fn kill_leaders(world: &World<'_>, sites: &[&Site]) -> Result<String> {
    world.hand_leases_to(sites, 0)?;
    sites.iter().for_each(|site| site.replicas[0].kill());
    wait_until("the others to lead", || {
        sites
            .iter()
            .all(|site| world.ledger.leads(&site.replicas[1].name))
    })?;
    sites
        .iter()
        .try_for_each(|site| site.replicas[0].start(world.lab))?;
    sites
        .iter()
        .try_for_each(|site| site.replicas[0].wait_until_ready())?;
    Ok(format!(
        "{} took over",
        sites
            .iter()
            .map(|site| &*site.replicas[1].name)
            .collect::<Vec<_>>()
            .join(" and ")
    ))
}

/// Freezes two leaders with writes in flight, which arrive only after their successors have undone
/// the cause.
fn freeze_leaders(world: &World<'_>, churn: &Churn, member: &Site) -> Result<String> {
    const LATE: &str = "late";
    const REVERTED: &str = "reverted";
    let place = |name, edit| {
        world.hub.api.apply(
            objects::PLACED_MAP,
            name,
            objects::placed(name, Some(member.name), objects::map(edit)),
        )
    };
    let sites = [&world.hub, member];
    let count = |seen| world.ledger.count(seen);
    let before = [Seen::Held, Seen::HeldAndRefused, Seen::HeldAndMade].map(count);
    let paused = churn.pause();
    eventually("an object to edit", || place(REVERTED, 0))?;
    super::settle::catch_up(world)?;
    let leaders = [world.leader(sites[0])?, world.leader(sites[1])?];
    member
        .relay
        .set(Mode::Hold(leaders.map(|leader| leader.name.clone()).into()));
    place(LATE, 0)?;
    place(REVERTED, 1)?;
    member
        .api
        .apply(objects::ROUTE, LATE, objects::route(LATE, 0))?;
    rise("held writes", before[0] + 2, || Ok(count(Seen::Held)))?;
    // Once they only wait, whatever they send after the thaw was started after it.
    sleep(Duration::from_secs(1));
    for leader in leaders {
        leader.down.set(true);
        leader.signal(Signal::SIGSTOP)?;
    }
    drop(paused);
    place(REVERTED, 0)?;
    world.hub.api.delete(objects::PLACED_MAP, LATE)?;
    member.api.delete(objects::ROUTE, LATE)?;
    sleep(OUTAGE);
    sites
        .into_iter()
        .try_for_each(|site| world.leader(site).map(drop))?;
    wait_until("the hub object to go", || {
        world
            .hub
            .api
            .list(objects::PLACED_MAP)
            .is_ok_and(|maps| !maps.contains_key(LATE))
    })?;

    for leader in leaders {
        leader.signal(Signal::SIGCONT)?;
        leader.wait_until_ready()?;
    }
    // So that whoever sees the late copy is not who finished its deletion.
    world.hand_leases_to(
        &[&world.hub],
        usize::from(leaders[0].name == world.hub.replicas[1].name),
    )?;
    member.relay.set(Mode::Pass);
    wait_until("the held writes to end", || {
        count(Seen::Held) == count(Seen::HeldAndRefused) + count(Seen::HeldAndMade)
    })?;
    let refused = count(Seen::HeldAndRefused) - before[1];
    let made = count(Seen::HeldAndMade) - before[2];
    Ok(format!(
        "{} and {} were replaced; late writes: {refused} refused, {made} made",
        leaders[0].name, leaders[1].name
    ))
}

fn restart_etcd(world: &World<'_>, site: &Site) -> Result<String> {
    world.lab.stop_etcd();
    wait_until("a Lease to lapse", || {
        !site
            .replicas
            .iter()
            .any(|replica| world.ledger.leads(&replica.name))
    })?;
    world.lab.start_etcd()?;
    Ok(format!("{} lost its leader", site.name))
}

fn spoil(sites: &[&Site], mode: &Mode) -> Result<()> {
    sites.iter().for_each(|site| site.relay.set(mode.clone()));
    sleep(OUTAGE / 2);
    // From now on watches and lists are refused too.
    sites.iter().for_each(|site| site.relay.close_connections());
    sleep(OUTAGE / 2);
    sites.iter().for_each(|site| site.relay.set(Mode::Pass));
    Ok(())
}

fn cut(site: &Site, time: Duration, before_mending: impl Fn() -> Result<()>) -> Result<()> {
    site.relay.set(Mode::Cut);
    site.relay.close_connections();
    sleep(time);
    before_mending()?;
    site.relay.set(Mode::Pass);
    Ok(())
}

fn black_hole(world: &World<'_>, sites: &[&Site]) -> Result<String> {
    let silenced = sites
        .iter()
        .map(|site| site.relay.fall_silent())
        .sum::<Result<usize>>()?;
    ensure!(silenced > 0, "there was no connection to silence");
    sleep(OUTAGE);
    let mut replicas = sites.iter().flat_map(|site| &site.replicas);
    ensure!(
        !replicas.any(|replica| world.ledger.leads(&replica.name)),
        "a Lease was renewed through the black hole"
    );
    sites
        .iter()
        .try_for_each(|site| site.relay.answer_again())?;
    Ok(format!("{silenced} connections went silent for good"))
}

/// The hub's CRD can go only once the finalizers of its objects have.
fn remove_crds(world: &World<'_>, member: &Site) -> Result<String> {
    let misses = |kind: Kind| world.ledger.misses(kind.plural);
    let remove = |cluster: &Cluster, kind: Kind| {
        let mut definition = cluster.get(&format!("crd {}", kind.definition()))?;
        let before = misses(kind);
        cluster.kubectl(&format!("delete crd {} --timeout 90s", kind.definition()))?;
        let missed = rise(kind.plural, before, || Ok(misses(kind)))?;
        let metadata = &definition["metadata"];
        definition["metadata"] =
            json!({ "name": metadata["name"], "annotations": metadata["annotations"] });
        let file = world.lab.write("definition.json", definition.to_string())?;
        cluster.kubectl(&format!(
            "create --validate=false --filename {}",
            file.display()
        ))?;
        anyhow::Ok(missed)
    };
    let missed = remove(&member.cluster, objects::GRPC_ROUTE)?
        + remove(&world.hub.cluster, objects::PLACED_MAP)?;
    Ok(format!("{missed} or more reads of the kinds got 404"))
}

fn refuse_connections(world: &World<'_>) -> Result<String> {
    let retries = || {
        world
            .replicas()
            .map(|replica| replica.metric("tombolo_proxy_retries_total"))
            .sum()
    };
    let before = retries()?;
    world.backends.refuse();
    sleep(BRIEF);
    let retried = rise("retries", before, retries)?;
    world.backends.accept_again()?;
    Ok(format!("{retried} requests were tried again"))
}

fn harm_requests(world: &World<'_>, harm: Harm, requests: usize) -> Result<String> {
    let before = world.failed_requests.load(Relaxed);
    world.backends.harm(harm, requests);
    wait_until("the backends to get requests", || {
        !world.backends.has_harm_due()
    })?;
    let failed = rise("failed requests", before, || {
        Ok(world.failed_requests.load(Relaxed))
    })?;
    Ok(format!(
        "{failed} or more of {requests} tries failed their request"
    ))
}

/// Lowers a replica's limit to little more than it uses, and takes the rest with idle connections.
fn starve(replica: &Replica) -> Result<String> {
    const SPARE: usize = 8;
    const FAILED_ACCEPTS: &str = r#"tombolo_proxy_errors_total{reason="accept_failed"}"#;
    let id = replica.id()?.to_string();
    let prlimit =
        |args: &[&str]| tools::output(Command::new("prlimit").args(["--pid", &id]).args(args));
    let limit = prlimit(&["--nofile", "--noheadings", "--output", "SOFT"])?;
    let before = replica.metric(FAILED_ACCEPTS)?;
    let used = replica.descriptors()?;
    replica.starved.set(true);
    prlimit(&[&format!("--nofile={}:", used + SPARE)])?;
    let idle = (0..8 * SPARE)
        .map(|_| TcpStream::connect(replica.gateway()))
        .collect::<Result<Vec<_>, _>>()?;
    sleep(BRIEF);
    drop(idle);
    prlimit(&[&format!("--nofile={}:", limit.trim())])?;
    replica.starved.set(false);
    let failed = rise("failed accepts", before, || replica.metric(FAILED_ACCEPTS))?;
    Ok(format!("{} failed to accept {failed} times", replica.name))
}

/// The steady traffic goes on through the same replica, and none of it is excused.
pub fn overwhelm(world: &World<'_>, member: &Site, replica: &Replica) -> Result<String> {
    let list = json!({ "apiVersion": "v1", "kind": "List", "items": overload::objects("edge") });
    let file = world.lab.write("overload.json", list.to_string())?;
    let kubectl = |verb: &str| {
        member
            .cluster
            .kubectl(&format!("{verb} -f {}", file.display()))
    };
    kubectl("apply")?;
    let admin = (replica.address, ADMIN_PORT).into();
    let outcome = replica
        .with_process(|process| overload::strike(world.lab, process, replica.gateway(), admin))?;
    kubectl("delete")?;
    Ok(format!("{} {outcome}", replica.name))
}
