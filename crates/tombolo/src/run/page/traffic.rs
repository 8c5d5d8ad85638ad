//! Rates, errors and latencies of the last two minutes, from the counts of the proxies.
//!
//! The proxies are asked only while somebody has the page open.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use serde::Serialize;
use tombolo_model::Str;
use tombolo_proxy::{BUCKET_MICROS, RouteReport, TrafficReport};

/// The page asks a little less often than this.
const MIN_INTERVAL: Duration = Duration::from_millis(1500);
/// After so long a pause, the charts start anew.
const MAX_INTERVAL: Duration = Duration::from_secs(30);
const POINTS: usize = 60;
const PERCENTILE: f64 = 0.95;

/// The id under which all routes count together.
pub(super) const ALL: &str = "";

#[derive(Default)]
pub(in crate::run) struct Traffic {
    taken: Option<Instant>,
    /// By the name of the proxy.
    reports: BTreeMap<Str, TrafficReport>,
    /// By the id of a route or a backend, with the latest last. One that has been idle is left out.
    charts: HashMap<String, VecDeque<Point>>,
    /// How many points the longest chart could have.
    length: usize,
    pub(super) links: BTreeMap<Str, Link>,
    /// How many proxies were asked.
    pub proxies: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(super) struct Point {
    /// Requests a second.
    pub rate: f32,
    /// The share of them that got 5xx.
    pub errors: f32,
    /// In seconds.
    pub latency: f32,
}

/// Between this cluster and a peer, in requests a second.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Link {
    pub sent: f64,
    pub received: f64,
}

impl Traffic {
    pub fn is_due(&self) -> bool {
        self.taken.is_none_or(|it| it.elapsed() >= MIN_INTERVAL)
    }

    /// How many proxies have answered.
    pub fn answered(&self) -> usize {
        self.reports.len()
    }

    /// A proxy counts from its second report on.
    pub fn take(&mut self, reports: BTreeMap<Str, TrafficReport>, now: Instant) {
        let interval = self.taken.replace(now).map(|last| now - last);
        let before = std::mem::replace(&mut self.reports, reports);
        self.links.clear();
        let Some(interval) = interval.filter(|it| *it < MAX_INTERVAL) else {
            self.charts.clear();
            self.length = 0;
            return;
        };
        let seconds = interval.as_secs_f64();
        let mut sums = HashMap::<&str, RouteReport>::new();
        for (proxy, report) in &self.reports {
            let Some(before) = before.get(proxy) else {
                continue;
            };
            add_routes(&mut sums, before, report);
            for peer in &report.peers {
                let Some(earlier) = before.peers.iter().find(|it| it.name == peer.name) else {
                    continue;
                };
                let link = self.links.entry(peer.name.clone()).or_default();
                link.sent += peer.sent.saturating_sub(earlier.sent) as f64 / seconds;
                link.received += peer.received.saturating_sub(earlier.received) as f64 / seconds;
            }
        }
        for id in sums.keys() {
            let idle_so_far = || vec![Point::default(); self.length].into();
            self.charts
                .entry(id.to_string())
                .or_insert_with(idle_so_far);
        }
        self.length = POINTS.min(self.length + 1);
        self.charts.retain(|id, chart| {
            let sum = sums.get(id.as_str());
            chart.push_back(sum.map(|it| Point::of(it, seconds)).unwrap_or_default());
            chart.drain(..chart.len().saturating_sub(POINTS));
            chart.iter().any(|point| point.rate > 0.0)
        });
    }

    pub(super) fn chart(&self, id: &str) -> Option<&VecDeque<Point>> {
        self.charts.get(id)
    }

    /// The requests a second over the last few points, and the share of them that got 5xx.
    pub fn lately(&self, id: &str) -> (f32, f32) {
        const FEW: usize = 5;
        let Some(chart) = self.chart(id) else {
            return (0.0, 0.0);
        };
        let last = chart.iter().rev().take(FEW);
        let rates: f32 = last.clone().map(|it| it.rate).sum();
        let errors: f32 = last.clone().map(|it| it.rate * it.errors).sum();
        (
            rates / last.len() as f32,
            errors / rates.max(f32::MIN_POSITIVE),
        )
    }
}

/// Adds what one proxy has counted between two reports to each route, each backend and the whole.
fn add_routes<'r>(
    sums: &mut HashMap<&'r str, RouteReport>,
    before: &TrafficReport,
    after: &'r TrafficReport,
) {
    let earlier: HashMap<_, _> = (before.routes.iter())
        .map(|it| ((&it.route, &it.upstream), it))
        .collect();
    let nothing = RouteReport::default();
    for now in &after.routes {
        let then = earlier.get(&(&now.route, &now.upstream));
        let then = then.copied().unwrap_or(&nothing);
        if now.buckets == then.buckets {
            continue;
        }
        let backend = (!now.upstream.is_empty()).then_some(now.upstream.as_str());
        for id in [ALL, &now.route].into_iter().chain(backend) {
            let sum = sums.entry(id).or_default();
            sum.errors += now.errors.saturating_sub(then.errors);
            for (at, count) in sum.buckets.iter_mut().enumerate() {
                *count += now.buckets[at].saturating_sub(then.buckets[at]);
            }
        }
    }
}

impl Point {
    fn of(counted: &RouteReport, seconds: f64) -> Self {
        let requests = counted.buckets.iter().sum::<u64>() as f64;
        if requests == 0.0 {
            return Self::default();
        }
        Self {
            rate: (requests / seconds) as f32,
            errors: (counted.errors as f64 / requests).min(1.0) as f32,
            latency: (micros_of_rank(&counted.buckets, requests * PERCENTILE) / 1e6) as f32,
        }
    }
}

/// As Prometheus does, it takes requests to be spread evenly within their bucket.
fn micros_of_rank(buckets: &[u64], mut rank: f64) -> f64 {
    let mut lower = 0.0;
    for (&count, upper) in buckets.iter().zip(BUCKET_MICROS) {
        let (count, upper) = (count as f64, upper as f64);
        if rank <= count {
            return lower + (upper - lower) * rank / count;
        }
        rank -= count;
        lower = upper;
    }
    lower
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each proxy's errors, and its requests of between 10 and 25 ms.
    fn reports(counts: &[(&str, u64, u64)]) -> BTreeMap<Str, TrafficReport> {
        let report = |&(proxy, errors, requests): &(&str, u64, u64)| {
            let mut route = RouteReport {
                route: "shop".into(),
                upstream: "web".into(),
                errors,
                ..RouteReport::default()
            };
            route.buckets[4] = requests;
            let report = TrafficReport {
                routes: vec![route],
                peers: Vec::new(),
            };
            (proxy.into(), report)
        };
        counts.iter().map(report).collect()
    }

    #[test]
    fn proxies_add_up_and_one_that_comes_or_restarts_makes_no_spike() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut traffic = Traffic::default();
        traffic.take(
            reports(&[("a", 0, 100), ("b", 0, 900), ("c", 7, 50)]),
            at(0),
        );
        let later = [("a", 10, 130), ("b", 0, 910), ("c", 0, 1), ("new", 0, 5000)];
        traffic.take(reports(&later), at(2));
        let expected = Point {
            rate: 20.0,
            errors: 0.25,
            latency: 0.02425,
        };
        for id in [ALL, "shop", "web"] {
            assert_eq!(traffic.chart(id).unwrap(), &[expected]);
        }
        for second in 0..POINTS as u64 {
            assert!(traffic.chart("shop").is_some());
            traffic.take(reports(&later), at(3 + second));
        }
        assert!(traffic.charts.is_empty());
    }
}
