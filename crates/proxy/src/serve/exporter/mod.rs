//! The proxy's metrics, summed over its workers when they are scraped.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use tombolo_model::peers::Link;

use super::threads::Workers;
use crate::config::Snapshot;
use crate::message::Reason;
use crate::metrics::{BUCKET_MICROS, BUCKETS, CLASSES, Totals};
use crate::trace::Tracer;
use crate::upstream::Membership;

mod nginx;
mod routes;

pub use nginx::NginxExporter;

pub struct Exporter(pub Arc<Workers>);

type Labels = Vec<(&'static str, String)>;

impl Collector for Exporter {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let snapshot = self.0.shared.snapshot.load_full();
        encode_totals(&mut encoder, &self.0)?;
        encode_gateways(&mut encoder, &snapshot)?;
        if let Some(membership) = &snapshot.fleet.membership {
            encode_peers(&mut encoder, membership)?;
        }
        if let Some(tracer) = &self.0.shared.tracer {
            encode_spans(&mut encoder, tracer)?;
        }
        if let Some(all) = &self.0.shared.routes {
            routes::encode(&mut encoder, &all.read())?;
        }
        encode_upstreams(&mut encoder, &snapshot)
    }
}

fn encode_totals(encoder: &mut DescriptorEncoder, workers: &Workers) -> fmt::Result {
    let Totals {
        retries,
        retries_denied,
        mirrors_dropped,
        counted_alone,
    } = &*workers.shared.totals;
    let errors = Reason::ALL
        .iter()
        .zip(&workers.shared.errors)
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
            "proxy_retries_denied",
            "Retries that an upstream's budget did not cover.",
            retries_denied,
        ),
        (
            "proxy_mirrors_dropped",
            "Mirrored requests that failed or were given up.",
            mirrors_dropped,
        ),
        (
            "proxy_counted_alone",
            "Requests that a limit counted in this replica, as its store was away.",
            counted_alone,
        ),
    ] {
        let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
        metric.encode_counter::<NoLabelSet, _, u64>(&counter.get(), None)?;
    }
    for (name, help, value) in [
        (
            "proxy_open_connections",
            "Client connections and UDP sessions that are open.",
            workers.open_connections(),
        ),
        ("proxy_tasks", "Tasks of the workers.", workers.tasks()),
        (
            "proxy_memory_bytes",
            "Memory in use, as it counts against the limit.",
            workers.shared.memory.in_use(),
        ),
        (
            "proxy_memory_limit_bytes",
            "The limit that the proxy keeps within.",
            workers.shared.options.limits.max_memory,
        ),
    ] {
        encoder
            .encode_descriptor(name, help, None, MetricType::Gauge)?
            .encode_gauge(&i64::try_from(value).unwrap_or(i64::MAX))?;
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
    let requests =
        gateways().flat_map(|(labels, t)| by_class(labels, |class| t.sum(|s| &s.responses[class])));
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

    let timed = gateways().map(|(labels, traffic)| {
        let buckets = std::array::from_fn(|at| traffic.sum(|share| &share.buckets[at]));
        (labels, traffic.sum(|share| &share.micros), buckets)
    });
    durations(encoder, "proxy_request_duration_seconds", timed)
}

fn encode_spans(encoder: &mut DescriptorEncoder, tracer: &Tracer) -> fmt::Result {
    let results = [
        ("sent", &tracer.sent),
        ("failed", &tracer.failed),
        ("dropped", &tracer.dropped),
    ];
    let series = results.map(|(result, n)| (vec![("result", result.to_owned())], n.get()));
    let help = "Spans for the collector.";
    counters(encoder, "proxy_spans", help, series.into_iter())
}

fn encode_upstreams(encoder: &mut DescriptorEncoder, snapshot: &Snapshot) -> fmt::Result {
    let upstreams = || {
        snapshot
            .upstreams
            .iter()
            .map(|(id, upstream)| (vec![("upstream", id.to_string())], upstream))
    };
    let responses = upstreams()
        .flat_map(|(labels, upstream)| by_class(labels, |class| upstream.responses.0[class].get()));
    counters(
        encoder,
        "proxy_upstream_responses",
        "Responses from backends.",
        responses.filter(|(_, n)| *n > 0),
    )?;

    let help = "Endpoints of the upstreams that have health checks.";
    let mut metric =
        encoder.encode_descriptor("proxy_upstream_endpoints", help, None, MetricType::Gauge)?;
    for (labels, upstream) in upstreams().filter(|(_, upstream)| upstream.balancer().is_checked()) {
        let endpoints = upstream.balancer().health();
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

fn encode_peers(encoder: &mut DescriptorEncoder, membership: &Membership) -> fmt::Result {
    let peers = || {
        let peers = membership.peers.iter();
        peers.map(|peer| (vec![("peer", peer.name.to_string())], peer))
    };
    let mut requests = Vec::new();
    for (labels, peer) in peers() {
        let traffic = &peer.traffic;
        for (direction, outcomes) in [("sent", &traffic.sent), ("received", &traffic.received)] {
            let labels = labelled(&labels, "direction", direction);
            for (outcome, counter) in [
                ("served", &outcomes.served),
                ("untried", &outcomes.untried),
                ("failed", &outcomes.failed),
            ] {
                requests.push((labelled(&labels, "outcome", outcome), counter.get()));
            }
        }
    }
    let help = "Requests and tunnels sent to peers and received from them.";
    counters(encoder, "proxy_peer_requests", help, requests.into_iter())?;

    let help = "Whether a peer answers.";
    let mut metric = encoder.encode_descriptor("proxy_peer_up", help, None, MetricType::Gauge)?;
    for (labels, peer) in peers() {
        let is_up = peer.view().link == Link::Up;
        metric
            .encode_family(&labels)?
            .encode_gauge(&i64::from(is_up))?;
    }

    let name = "proxy_peer_round_trip_seconds";
    let help = "How long a peer takes to answer, as a moving average.";
    let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    for (labels, peer) in peers() {
        if let Some(time) = peer.round_trip() {
            metric
                .encode_family(&labels)?
                .encode_gauge(&time.as_secs_f64())?;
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

/// Each series has the sum of its microseconds, and its buckets.
fn durations(
    encoder: &mut DescriptorEncoder,
    name: &str,
    series: impl Iterator<Item = (Labels, u64, [u64; BUCKETS])>,
) -> fmt::Result {
    let help = "Time from a request's head to the end of its response.";
    let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
    let seconds = |micros: u64| micros as f64 / 1e6;
    for (labels, micros, counts) in series {
        let bounds = BUCKET_MICROS.map(seconds).into_iter();
        let buckets: Vec<_> = bounds.chain([f64::INFINITY]).zip(counts).collect();
        let count = counts.iter().sum();
        metric
            .encode_family(&labels)?
            .encode_histogram::<NoLabelSet>(seconds(micros), count, &buckets, None)?;
    }
    Ok(())
}

impl fmt::Debug for Exporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Exporter")
    }
}
