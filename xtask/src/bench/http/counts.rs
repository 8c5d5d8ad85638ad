//! Instructions, system calls and allocations per request. Unlike CPU time, they do not depend on
//! how fast the machine is at the moment.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::callgrind::{Callgrind, Counts};
use super::load::Load;
use super::manifests::Routes;
use super::servers::{Proxy, Site};
use super::slow_clients::{self, SlowClients};
use crate::bench::harness::{Options, median, scratch_dir};
use crate::bench::report::{number, publish, spread, table, with_commas};

const LOADS: [(Load, &str); 5] = [
    (Load::Plain, "HTTP/1.1, 1 KB"),
    (Load::Browser, Load::Browser.name()),
    (Load::Tls, Load::Tls.name()),
    (Load::Http2, "HTTP/2 over TLS"),
    (Load::SlowClients, Load::SlowClients.name()),
];
/// How many requests each round counts: one from each slow client.
const REQUESTS: usize = slow_clients::CONNECTIONS;
/// How many requests a connection takes to reach its steady state.
const WARM_UP: usize = 100;

/// One load's counts per request, with a sample for each round.
#[derive(Default)]
struct Samples {
    instructions: Vec<f64>,
    system_calls: Vec<f64>,
    allocations: Vec<f64>,
}

pub fn run(options: &Options, baseline: Option<&Path>) -> Result<()> {
    let binary = options.tombolo()?;
    let site = Site::new()?;
    let baseline = match baseline {
        Some(path) => {
            let binary = path
                .canonicalize()
                .with_context(|| format!("cannot find {}", path.display()))?;
            Some(measure(&site, "baseline", &binary, options.rounds)?)
        }
        None => None,
    };
    let ours = measure(&site, "tombolo", &binary, options.rounds)?;

    let mut rows = vec![header("Per request")];
    for ((_, name), samples) in LOADS.iter().zip(&ours) {
        rows.push(samples.row(name));
    }
    // The guarded one comes first, as it makes the token.
    let guarded = measure_token(&site, "guarded", &binary, Routes::Guarded, options.rounds)?;
    let unguarded = measure_token(&site, "unguarded", &binary, Routes::One, options.rounds)?;
    rows.push(unguarded.row(Load::Token.name()));
    rows.push(guarded.row("The same, checked from the cache and rate limited"));
    let method = format!(
        "From {} rounds of {} requests.",
        options.rounds,
        number(REQUESTS as f64)
    );
    publish("http-counts", &format!("{}\n{method}", table(&rows)))?;

    if let Some(baseline) = baseline {
        let mut counts = vec![header("The baseline")];
        let mut ratios = vec![header("To the baseline")];
        for (((_, name), ours), theirs) in LOADS.iter().zip(&ours).zip(&baseline) {
            counts.push(theirs.row(name));
            ratios.push(ours.ratios_to(theirs, name));
        }
        println!("\n{}\n{}", table(&counts), table(&ratios));
    }
    Ok(())
}

/// On the cheapest request, of which their share is the largest.
pub fn route_metrics(options: &Options) -> Result<()> {
    let binary = options.tombolo()?;
    let site = Site::new()?;
    let measure = |name, setting: Option<&str>| {
        let mut callgrind = Callgrind::new(scratch_dir(&format!("http-counts/{name}"))?);
        let mut command_line = vec!["env".into()];
        command_line.extend(setting.map(Into::into));
        command_line.extend(callgrind.command_line(&binary)?);
        let proxy = site.tombolo_under(name, &command_line, Routes::One)?;
        count_one_connection(Load::Plain, &proxy, &mut callgrind, options.rounds)
    };
    let without = measure("unmetered", Some("TOMBOLO_MAX_ROUTE_METRICS=0"))?;
    let with = measure("metered", None)?;
    let rows = [
        header("Per request"),
        without.row("With `--max-route-metrics 0`"),
        with.row("With the metrics of routes"),
        with.ratios_to(&without, "Ratio"),
    ];
    publish("http-metrics", &table(&rows))
}

/// Returns the samples of each of [`LOADS`].
fn measure(site: &Site, name: &'static str, binary: &Path, rounds: u32) -> Result<Vec<Samples>> {
    let mut callgrind = Callgrind::new(scratch_dir(&format!("http-counts/{name}"))?);
    let proxy = site.tombolo_under(name, &callgrind.command_line(binary)?, Routes::One)?;
    let start_up = callgrind.take_counts(&proxy.server)?;
    ensure!(
        start_up.allocations > 0,
        "no call into mimalloc was seen; is {} stripped?",
        binary.display()
    );
    let mut all = Vec::new();
    for (load, title) in LOADS {
        let samples = match load {
            Load::SlowClients => count_slow_clients(&proxy, &mut callgrind, rounds),
            _ => count_one_connection(load, &proxy, &mut callgrind, rounds),
        };
        all.push(samples.with_context(|| format!("counting {name}: {title}"))?);
    }
    Ok(all)
}

fn measure_token(
    site: &Site,
    name: &'static str,
    binary: &Path,
    routes: Routes,
    rounds: u32,
) -> Result<Samples> {
    let mut callgrind = Callgrind::new(scratch_dir(&format!("http-counts/{name}"))?);
    let proxy = site.tombolo_under(name, &callgrind.command_line(binary)?, routes)?;
    count_one_connection(Load::Token, &proxy, &mut callgrind, rounds)
}

/// Many connections would batch their wake-ups, and go idle between requests, by how slow
/// callgrind is. One connection does the same work at any speed.
fn count_one_connection(
    load: Load,
    proxy: &Proxy,
    callgrind: &mut Callgrind,
    rounds: u32,
) -> Result<Samples> {
    let mut count = |requests| {
        load.one_at_a_time(proxy, requests)?;
        callgrind.take_counts(&proxy.server)
    };
    // The first run also pays for what happens once, such as connecting to the backend.
    count(WARM_UP)?;
    // Every run opens a connection and warms it up, which is no part of a request's cost.
    let overhead = count(WARM_UP)?;
    let mut samples = Samples::default();
    for _ in 0..rounds {
        samples.push(count(WARM_UP + REQUESTS)?, overhead);
    }
    Ok(samples)
}

fn count_slow_clients(proxy: &Proxy, callgrind: &mut Callgrind, rounds: u32) -> Result<Samples> {
    let clients = SlowClients::connect(proxy.http)?;
    clients.one_at_a_time()?;
    callgrind.take_counts(&proxy.server)?;
    let mut samples = Samples::default();
    for _ in 0..rounds {
        clients.one_at_a_time()?;
        samples.push(callgrind.take_counts(&proxy.server)?, Counts::default());
    }
    Ok(samples)
}

impl Samples {
    fn push(&mut self, total: Counts, overhead: Counts) {
        let per_request = |count: fn(Counts) -> u64| {
            (count(total) as f64 - count(overhead) as f64) / REQUESTS as f64
        };
        self.instructions.push(per_request(|it| it.instructions));
        self.system_calls.push(per_request(|it| it.system_calls));
        self.allocations.push(per_request(|it| it.allocations));
    }

    fn medians(&self) -> [f64; 3] {
        [&self.instructions, &self.system_calls, &self.allocations]
            .map(|samples| median(samples.iter().copied()))
    }

    fn row(&self, name: &str) -> Vec<String> {
        let [instructions, system_calls, allocations] = self.medians();
        let spread = spread(&self.instructions);
        vec![
            name.to_owned(),
            format!("{} ± {spread:.1}%", with_commas(instructions)),
            number(system_calls),
            number(allocations),
        ]
    }

    fn ratios_to(&self, baseline: &Self, name: &str) -> Vec<String> {
        let mut row = vec![name.to_owned()];
        for (ours, theirs) in self.medians().into_iter().zip(baseline.medians()) {
            row.push(format!("{:.3}", ours / theirs));
        }
        row
    }
}

fn header(title: &str) -> Vec<String> {
    [title, "Instructions", "System calls", "Allocations"]
        .map(Into::into)
        .into()
}
