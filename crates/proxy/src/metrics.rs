//! Counters that workers write without contending, summed when they are scraped.
//!
//! Label values come from the Model or from fixed lists, never from a request.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use tombolo_model::Origin;

use crate::reason::Reason;
use crate::snapshot::Snapshot;
use crate::worker::Shared;

const CLASSES: [&str; 5] = ["1xx", "2xx", "3xx", "4xx", "5xx"];
const BUCKET_MICROS: [u64; 12] = [
    1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    10_000_000,
];

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Responses by the first digit of their status.
#[derive(Default)]
pub struct Responses([Counter; CLASSES.len()]);

impl Responses {
    pub fn count(&self, status: u16) {
        self.0[usize::from(status / 100).clamp(1, CLASSES.len()) - 1].add(1);
    }
}

/// Counts of the whole process, of events that are rare.
#[derive(Default)]
pub struct Totals {
    pub errors: [Counter; Reason::ALL.len()],
    pub retries: Counter,
    pub mirrors_dropped: Counter,
}

/// One Gateway's traffic, with a share for each worker.
pub struct Traffic {
    pub gateway: Origin,
    shares: Box<[Share]>,
}

#[derive(Default)]
#[repr(align(128))]
pub struct Share {
    pub connections: Counter,
    responses: Responses,
    response_bytes: Counter,
    micros: Counter,
    buckets: [Counter; BUCKET_MICROS.len() + 1],
}

impl Traffic {
    pub fn new(gateway: Origin, workers: usize) -> Self {
        Self {
            gateway,
            shares: (0..workers).map(|_| Share::default()).collect(),
        }
    }

    pub fn share(&self, worker: usize) -> &Share {
        &self.shares[worker]
    }

    fn sum(&self, counter: impl Fn(&Share) -> &Counter) -> u64 {
        self.shares.iter().map(|share| counter(share).get()).sum()
    }
}

impl Share {
    pub fn count_request(&self, status: u16, bytes: u64, duration: Duration) {
        let micros = duration.as_micros() as u64;
        self.responses.count(status);
        self.response_bytes.add(bytes);
        self.micros.add(micros);
        self.buckets[BUCKET_MICROS
            .iter()
            .take_while(|&&bound| bound < micros)
            .count()]
        .add(1);
    }
}

pub struct Exporter(pub Arc<Shared>);

type Labels = Vec<(&'static str, String)>;

impl Collector for Exporter {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let snapshot = self.0.snapshot.load_full();
        encode_totals(&mut encoder, &self.0)?;
        encode_gateways(&mut encoder, &snapshot)?;
        encode_upstreams(&mut encoder, &snapshot)
    }
}

fn encode_totals(encoder: &mut DescriptorEncoder, shared: &Shared) -> fmt::Result {
    let Totals {
        errors,
        retries,
        mirrors_dropped,
    } = &shared.totals;
    let errors = Reason::ALL
        .iter()
        .zip(errors)
        .map(|(reason, n)| (vec![("reason", reason.code().into())], n.get()));
    counters(
        encoder,
        "proxy_errors",
        "Requests and connections that the proxy refused or failed.",
        errors,
    )?;
    for (name, help, counter) in [
        ("proxy_retries", "Tries after the first.", retries),
        (
            "proxy_mirrors_dropped",
            "Mirrored requests that failed or were given up.",
            mirrors_dropped,
        ),
    ] {
        let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
        metric.encode_counter::<NoLabelSet, _, u64>(&counter.get(), None)?;
    }
    for (name, help, value) in [
        (
            "proxy_open_connections",
            "Client connections and UDP sessions that are open.",
            shared.open_connections(),
        ),
        ("proxy_tasks", "Tasks of the workers.", shared.tasks()),
    ] {
        encoder
            .encode_descriptor(name, help, None, MetricType::Gauge)?
            .encode_gauge(&(value as i64))?;
    }
    Ok(())
}

fn encode_gateways(encoder: &mut DescriptorEncoder, snapshot: &Snapshot) -> fmt::Result {
    let gateways = || {
        snapshot
            .traffic
            .values()
            .map(|t| (vec![("gateway", t.gateway.to_string())], t))
    };
    let requests = gateways()
        .flat_map(|(labels, t)| by_class(labels, |class| t.sum(|s| &s.responses.0[class])));
    counters(
        encoder,
        "proxy_requests",
        "HTTP requests that have ended.",
        requests,
    )?;
    let bytes =
        gateways().map(|(labels, traffic)| (labels, traffic.sum(|share| &share.response_bytes)));
    counters(
        encoder,
        "proxy_response_bytes",
        "Bytes of response bodies.",
        bytes,
    )?;
    let connections =
        gateways().map(|(labels, traffic)| (labels, traffic.sum(|share| &share.connections)));
    counters(
        encoder,
        "proxy_connections",
        "Client connections and UDP sessions taken.",
        connections,
    )?;

    let help = "Time from a request's head to the end of its response.";
    let mut metric = encoder.encode_descriptor(
        "proxy_request_duration_seconds",
        help,
        None,
        MetricType::Histogram,
    )?;
    for (labels, traffic) in gateways() {
        let bounds = BUCKET_MICROS
            .iter()
            .map(|&micros| micros as f64 / 1e6)
            .chain([f64::MAX]);
        let buckets: Vec<_> = bounds
            .zip(0..)
            .map(|(bound, i)| (bound, traffic.sum(|s| &s.buckets[i])))
            .collect();
        let sum = traffic.sum(|share| &share.micros) as f64 / 1e6;
        let count = buckets.iter().map(|(_, n)| n).sum();
        metric
            .encode_family(&labels)?
            .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
    }
    Ok(())
}

fn encode_upstreams(encoder: &mut DescriptorEncoder, snapshot: &Snapshot) -> fmt::Result {
    let upstreams = || {
        snapshot
            .upstreams
            .iter()
            .map(|(id, slot)| (vec![("upstream", id.to_string())], slot))
    };
    let responses = upstreams()
        .flat_map(|(labels, slot)| by_class(labels, |class| slot.responses.0[class].get()));
    counters(
        encoder,
        "proxy_upstream_responses",
        "Responses from backends.",
        responses.filter(|(_, n)| *n > 0),
    )?;

    let help = "Endpoints of the upstreams that have health checks.";
    let mut metric =
        encoder.encode_descriptor("proxy_upstream_endpoints", help, None, MetricType::Gauge)?;
    for (labels, slot) in upstreams().filter(|(_, slot)| slot.balancer().is_checked()) {
        let endpoints = slot.balancer().health();
        for (state, healthy) in [("healthy", true), ("unhealthy", false)] {
            let count = endpoints
                .iter()
                .filter(|endpoint| endpoint.healthy == healthy)
                .count();
            metric
                .encode_family(&labelled(&labels, "state", state))?
                .encode_gauge(&(count as i64))?;
        }
    }
    Ok(())
}

fn by_class(labels: Labels, count: impl Fn(usize) -> u64) -> impl Iterator<Item = (Labels, u64)> {
    CLASSES
        .iter()
        .enumerate()
        .map(move |(index, class)| (labelled(&labels, "code", class), count(index)))
}

fn labelled(labels: &Labels, name: &'static str, value: &str) -> Labels {
    labels
        .iter()
        .cloned()
        .chain([(name, value.into())])
        .collect()
}

fn counters(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    mut series: impl Iterator<Item = (Labels, u64)>,
) -> fmt::Result {
    let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
    series.try_for_each(|(labels, n)| {
        metric
            .encode_family(&labels)?
            .encode_counter::<NoLabelSet, _, u64>(&n, None)
    })
}

impl fmt::Debug for Exporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Exporter")
    }
}
