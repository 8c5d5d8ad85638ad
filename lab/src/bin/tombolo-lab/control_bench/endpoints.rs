//! Two gateways, one on a namespace with 100 slices and one on 10,000, each see their slices
//! change.

use std::time::{Duration, Instant};

use anyhow::Result;
use tombolo_lab::{Cluster, Lab, Setup};

use super::api::Api;
use super::gateway::Gateway;
use super::traffic::Client;
use super::{objects, record, record_latencies};

/// Each half of a round changes this many slices.
const CHANGES: usize = 100;
/// Far fewer routes than slices make the setup quicker.
const RULES_PER_ROUTE: usize = 10;
/// Keeps changes apart, so that no two share a round of translation.
const PAUSE: Duration = Duration::from_millis(5);

struct Side<'a> {
    api: Api<'a>,
    gateway: Gateway,
    client: Client,
    slices: usize,
}

pub fn run(lab: &Lab, rounds: u32) -> Result<()> {
    let cluster = &lab.cluster(Setup::gateway_api())?;
    cluster.apply(&objects::class(objects::TOMBOLO))?;
    let mut sides = [
        Side::new(lab, cluster, "few", 8080, 100)?,
        Side::new(lab, cluster, "many", 8081, 10_000)?,
    ];
    sides[0].api.give_way()?;
    for _ in 0..rounds {
        sides.iter_mut().try_for_each(Side::measure)?;
    }
    Ok(())
}

impl<'a> Side<'a> {
    fn new(
        lab: &'a Lab,
        cluster: &'a Cluster,
        namespace: &'a str,
        port: u16,
        slices: usize,
    ) -> Result<Self> {
        let api = Api::populate(lab, cluster, namespace, port, slices)?;
        let firsts = (0..slices).step_by(RULES_PER_ROUTE);
        api.create_routes(
            firsts.map(|n| objects::route(namespace, &route_of(n), n..n + RULES_PER_ROUTE)),
        )?;
        let kubeconfig = cluster.kubeconfig().display();
        let flags = format!(
            "--kubeconfig {kubeconfig} --namespace {namespace} --watch-namespaces {namespace}"
        );
        // The class is shared, and each gateway sees only its own Gateway in it.
        let gateway = Gateway::tombolo(lab, &(flags + " --write-status=false"))?;
        let mut client = Client::new(port);
        (0..slices).try_for_each(|n| client.reach(&route_of(n), n, false).map(drop))?;
        Ok(Self {
            api,
            gateway,
            client,
            slices,
        })
    }

    /// Moves some slices with no requests meanwhile, for the CPU time, and then moves them back
    /// under requests.
    fn measure(&mut self) -> Result<()> {
        let changed = (0..self.slices).step_by(self.slices / CHANGES);
        let before = self.gateway.settle()?;
        for n in changed.clone() {
            self.api.replace_slice(n, true)?;
            std::thread::sleep(PAUSE);
        }
        record(
            self.api.namespace,
            "change-cpu-us",
            (self.gateway.settle()? - before) * 1e6 / CHANGES as f64,
        );

        let mut times = Vec::new();
        for n in changed {
            self.client.reach(&route_of(n), n, true)?;
            let started = Instant::now();
            self.api.replace_slice(n, false)?;
            times.push((self.client.reach(&route_of(n), n, false)? - started).as_secs_f64());
        }
        record_latencies(self.api.namespace, times);
        self.gateway.record_memory(self.api.namespace)
    }
}

fn route_of(n: usize) -> String {
    objects::name(n / RULES_PER_ROUTE)
}
