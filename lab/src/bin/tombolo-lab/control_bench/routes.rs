//! A gateway starts on 5,000 routes, Services and slices in a cluster, and then gets one more route
//! at a time.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use tombolo_lab::{Cluster, Lab, Setup};

use super::api::{Api, Snapshot, Watch};
use super::gateway::Gateway;
use super::traffic::Client;
use super::{objects, record, record_latencies};

pub(super) const ROUTES: usize = 5_000;
pub(super) const PORT: u16 = 8080;
/// A round adds this many routes, or as many as there is time for.
const ADDITIONS: usize = 200;
const TIME_FOR_ADDITIONS: Duration = Duration::from_secs(15);
/// Lets the API server finish with one route's status before the next comes.
const PAUSE: Duration = Duration::from_millis(15);

#[derive(Clone, Copy)]
pub(super) struct Contender {
    pub(super) name: &'static str,
    pub(super) controller: &'static str,
    pub(super) start: fn(&Lab, &Cluster) -> Result<Gateway>,
}

pub(super) const TOMBOLO: Contender = Contender {
    name: "tombolo",
    controller: objects::TOMBOLO,
    start: |lab, cluster| {
        Gateway::tombolo(
            lab,
            &format!("--kubeconfig {}", cluster.kubeconfig().display()),
        )
    },
};
const TRAEFIK: Contender = Contender {
    name: "traefik",
    controller: "traefik.io/gateway-controller",
    start: |lab, cluster| Gateway::traefik(lab, cluster, PORT),
};

pub(super) struct Bench<'a> {
    lab: &'a Lab,
    cluster: &'a Cluster,
    pub(super) api: Api<'a>,
    snapshot: Snapshot,
}

/// A peer has one round only, since it may take all of its ten minutes.
pub fn start(lab: &Lab, rounds: u32, with_peer: bool) -> Result<()> {
    let cluster = lab.cluster(Setup::gateway_api())?;
    let bench = Bench::new(lab, &cluster)?;
    (0..rounds).try_for_each(|_| bench.first_start(TOMBOLO))?;
    if with_peer {
        bench.first_start(TRAEFIK)
    } else {
        Ok(())
    }
}

pub fn changes(lab: &Lab, rounds: u32, with_peer: bool) -> Result<()> {
    let cluster = lab.cluster(Setup::gateway_api())?;
    let bench = Bench::new(lab, &cluster)?;
    let ours = bench.status_by(TOMBOLO)?;
    let theirs = with_peer.then(|| bench.status_by(TRAEFIK)).transpose()?;
    bench.api.give_way()?;
    for _ in 0..rounds {
        let cost = bench.addition_cpu_us("counted", &bench.serve_additions(TOMBOLO, &ours)?)?;
        record(TOMBOLO.name, "addition-cpu-us", cost);
        bench.watch_additions()?;
        theirs
            .iter()
            .try_for_each(|status| bench.serve_additions(TRAEFIK, status).map(drop))?;
    }
    Ok(())
}

impl<'a> Bench<'a> {
    pub(super) fn new(lab: &'a Lab, cluster: &'a Cluster) -> Result<Self> {
        let api = Api::populate(lab, cluster, "shop", PORT, ROUTES)?;
        api.create_routes(
            (0..ROUTES).map(|n| objects::route(api.namespace, &objects::name(n), n..n + 1)),
        )?;
        Ok(Self {
            lab,
            cluster,
            snapshot: api.snapshot()?,
            api,
        })
    }

    /// Puts the cluster back, with this status on every route, and starts a gateway on it.
    pub(super) fn launch(
        &self,
        contender: Contender,
        status: Option<&str>,
    ) -> Result<(Gateway, Watch, Instant)> {
        self.api.restore(&self.snapshot, status)?;
        self.cluster.apply(&objects::class(contender.controller))?;
        self.cluster.kubectl("delete leases --all")?;
        let watch = self.api.watch_routes()?;
        let started = Instant::now();
        Ok(((contender.start)(self.lab, self.cluster)?, watch, started))
    }

    /// What it takes until every route has its status and serves, or how far a gateway comes in ten
    /// minutes.
    fn first_start(&self, contender: Contender) -> Result<()> {
        let (gateway, watch, started) = self.launch(contender, None)?;
        let mut hosts = HashSet::new();
        let is_complete = watch.events().any(|(_, event)| {
            hosts.extend(accepted(&event).map(str::to_owned));
            hosts.len() == ROUTES
        });
        record(contender.name, "status-s", started.elapsed().as_secs_f64());
        record(contender.name, "statuses", hosts.len() as f64);
        record(
            contender.name,
            "cpu-s",
            if is_complete {
                gateway.settle()
            } else {
                gateway.cpu_seconds()
            }?,
        );
        if is_complete {
            self.reach_all()?;
        }
        gateway.record_memory(contender.name)
    }

    /// The status that a gateway gives to a route. It is the same for all.
    pub(super) fn status_by(&self, contender: Contender) -> Result<String> {
        let (_gateway, watch, _) = self.launch(contender, None)?;
        let (_, event) = watch
            .events()
            .find(|(_, event)| accepted(event).is_some())
            .context("it wrote no status")?;
        Ok(serde_json::from_str::<Value>(&event)?["object"]["status"].to_string())
    }

    /// Starts a gateway that has no status to write, and times routes until their first answer.
    fn serve_additions(&self, contender: Contender, status: &str) -> Result<Gateway> {
        let (gateway, _, started) = self.launch(contender, Some(status))?;
        let mut client = Client::new(PORT);
        record(
            contender.name,
            "serving-s",
            (client.reach(&objects::name(0), 0, false)? - started).as_secs_f64(),
        );
        record(contender.name, "cpu-s", gateway.settle()?);
        self.reach_all()?;
        gateway.record_memory(contender.name)?;
        record_latencies(
            contender.name,
            self.time_additions("served", |name, n| client.reach(name, n, false))?,
        );
        Ok(gateway)
    }

    /// With no requests to answer meanwhile, all that counts is the change and its statuses.
    pub(super) fn addition_cpu_us(&self, prefix: &str, gateway: &Gateway) -> Result<f64> {
        let before = gateway.settle()?;
        let watch = self.api.watch_routes()?;
        let accepted = |name: &str, _| {
            watch.until(|event| accepted(event).is_some_and(|host| host.starts_with(name)))
        };
        let count = self.time_additions(prefix, accepted)?.len();
        Ok((gateway.settle()? - before) * 1e6 / count as f64)
    }

    pub(super) fn watch_additions(&self) -> Result<()> {
        let watch = self.api.watch_routes()?;
        record_latencies(
            "watch",
            self.time_additions("watched", |name, _| {
                watch.until(|event| event.contains(name))
            })?,
        );
        Ok(())
    }

    fn reach_all(&self) -> Result<()> {
        let mut client = Client::new(PORT);
        (0..ROUTES).try_for_each(|n| client.reach(&objects::name(n), n, false).map(drop))
    }

    /// Adds routes one by one. Returns the seconds from the start of each write to the time that
    /// `arrival` gives.
    pub(super) fn time_additions(
        &self,
        prefix: &str,
        mut arrival: impl FnMut(&str, usize) -> Result<Instant>,
    ) -> Result<Vec<f64>> {
        let began = Instant::now();
        let mut times = Vec::new();
        for n in (0..ADDITIONS).take_while(|_| began.elapsed() < TIME_FOR_ADDITIONS) {
            std::thread::sleep(PAUSE);
            let name = format!("{prefix}-{n:03}");
            let route = objects::route(self.api.namespace, &name, n..n + 1);
            let (started, arrived) = std::thread::scope(|scope| {
                let write = scope.spawn(|| (Instant::now(), self.api.create_routes([route])));
                let arrived = arrival(&name, n);
                let (started, written) = write.join().map_err(|_| anyhow!("the write panicked"))?;
                written.and(arrived).map(|arrived| (started, arrived))
            })?;
            times.push((arrived - started).as_secs_f64());
        }
        Ok(times)
    }
}

/// The hostname of the route in an event, if its status says that all is well.
fn accepted(event: &str) -> Option<&str> {
    let is_well = ["Accepted", "ResolvedRefs"]
        .iter()
        .all(|kind| event.contains(&format!(r#""True","type":"{kind}""#)));
    event
        .split_once(r#""hostnames":[""#)
        .filter(|_| is_well)?
        .1
        .split('"')
        .next()
}
