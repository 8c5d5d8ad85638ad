//! The metrics of each route and upstream. What has not happened has no series.

use std::fmt;

use prometheus_client::encoding::DescriptorEncoder;

use super::{Labels, counters, durations, labelled};
use crate::message::Reason;
use crate::metrics::{Counts, Reading, statuses};

type Pick = fn(&Counts<u64>) -> u64;

const COUNTERS: [(&str, &str, Pick); 5] = [
    ("request_bytes", "Bytes of request bodies.", |it| {
        it.request_bytes
    }),
    ("response_bytes", "Bytes of response bodies.", |it| {
        it.response_bytes
    }),
    ("retries", "Tries after the first.", |it| it.retries),
    ("failovers", "Requests that went to a peer.", |it| {
        it.failovers
    }),
    ("connections", "Tunnels and UDP sessions.", |it| {
        it.connections
    }),
];

pub(super) fn encode(encoder: &mut DescriptorEncoder, readings: &[Reading]) -> fmt::Result {
    let pairs = || readings.iter().map(|it| (labels(it), &it.counts));
    let requests = pairs().flat_map(|(labels, counts)| {
        happened(&counts.statuses)
            .map(move |(at, n)| (labelled(&labels, "status", &statuses::label(at)), n))
    });
    let help = "HTTP requests that have ended.";
    counters(encoder, "route_requests", help, requests)?;

    let timed = pairs()
        .filter(|(_, counts)| happened(&counts.buckets).next().is_some())
        .map(|(labels, counts)| (labels, counts.micros, counts.buckets));
    durations(encoder, "route_request_duration_seconds", timed)?;

    for (name, help, are_refusals) in [
        ("route_refusals", "Requests that a guard refused.", true),
        ("route_errors", "Other errors that the proxy made.", false),
    ] {
        let errors = pairs().flat_map(|(labels, counts)| {
            happened(&counts.errors)
                .map(|(at, n)| (Reason::ALL[at], n))
                .filter(move |(reason, _)| reason.is_refusal() == are_refusals)
                .map(move |(reason, n)| (labelled(&labels, "reason", reason.code()), n))
        });
        counters(encoder, name, help, errors)?;
    }
    for (name, help, pick) in COUNTERS {
        let counted = readings.iter().filter(|it| pick(&it.counts) > 0);
        let series = counted.map(|it| (labels(it), pick(&it.counts)));
        counters(encoder, &format!("route_{name}"), help, series)?;
    }
    Ok(())
}

fn labels(reading: &Reading) -> Labels {
    vec![
        ("route", reading.route.clone()),
        ("upstream", reading.upstream.clone()),
    ]
}

/// The counts that are not zero, with their positions.
fn happened(counts: &[u64]) -> impl Iterator<Item = (usize, u64)> {
    counts.iter().copied().enumerate().filter(|(_, n)| *n > 0)
}
