//! HTTP requests per CPU-second beside nginx, HAProxy and Traefik, with latency and memory, and how
//! tombolo scales.

use std::fs;

use anyhow::{Context, Result};
use tombolo_tools::repository;

use super::chart;
use super::harness::{Options, median};
use super::report::{figure, number, publish, ratios, table};

mod callgrind;
pub mod counts;
mod load;
mod servers;
mod slow_clients;
mod token;

use load::Load;
use servers::{Proxy, Routes, Site};

const ROUTES: u32 = 5_000;
const IDLE_CONNECTIONS: usize = 10_000;

pub fn against_peers(options: &Options) -> Result<()> {
    let binary = options.tombolo()?;
    let site = Site::new()?;
    let start = || -> Result<[Proxy; 4]> {
        Ok([
            site.tombolo("tombolo", &binary, Routes::One, 1)?,
            site.nginx()?,
            site.haproxy()?,
            site.traefik()?,
        ])
    };
    let proxies = start()?;
    let names = proxies.each_ref().map(|proxy| proxy.name);
    let header = |title: &str, more: &[&str]| -> Vec<String> {
        [&[title], &names[..], more]
            .concat()
            .into_iter()
            .map(Into::into)
            .collect()
    };

    let mut rates = vec![header(
        "Requests per CPU-second",
        &["To the better of the two", "To Traefik"],
    )];
    let mut bars = Vec::new();
    for load in [
        Load::Plain,
        Load::Browser,
        Load::SlowClients,
        Load::Tls,
        Load::Http2,
        Load::Handshakes,
        Load::LargeBodies,
    ] {
        let samples = take_turns(&proxies, options, |proxy| {
            load.per_cpu_second(proxy, options.seconds)
        })?;
        let medians: Vec<_> = samples
            .iter()
            .map(|samples| median(samples.iter().copied()))
            .collect();
        let better = if medians[1] > medians[2] { 1 } else { 2 };
        let mut cells = row(load.name(), &samples);
        cells.extend([better, 3].map(|peer| figure(&ratios(&samples[0], &samples[peer]))));
        rates.push(cells);
        bars.push((load.name(), medians));
    }

    let mut costs = vec![header("Latency and memory", &[])];
    let rounds = take_turns(&proxies, options, |proxy| {
        load::latencies(proxy, options.seconds)
    })?;
    for (name, percent) in [("Median", 50), ("99th percentile", 99)] {
        let of_rounds = |rounds: &Vec<Vec<f64>>| {
            rounds
                .iter()
                .map(|all| all[all.len() * percent / 100])
                .collect()
        };
        let name = format!(
            "{name} at {} requests a second, µs",
            number(load::FIXED_RATE.into())
        );
        costs.push(row(
            &name,
            &rounds.iter().map(of_rounds).collect::<Vec<_>>(),
        ));
    }
    let loaded = proxies
        .iter()
        .map(|proxy| Ok(vec![proxy.server.resident_megabytes()?]));
    costs.push(row(
        "Resident MB after these loads",
        &loaded.collect::<Result<Vec<_>>>()?,
    ));
    drop(proxies);
    let idle = start()?.map(|proxy| Ok(vec![load::megabytes_when_idle(&proxy, IDLE_CONNECTIONS)?]));
    let name = format!(
        "Resident MB with {} idle connections",
        number(IDLE_CONNECTIONS as f64)
    );
    costs.push(row(&name, &idle.into_iter().collect::<Result<Vec<_>>>()?));

    fs::write(
        repository().join("docs/performance.svg"),
        chart::bars(&names, &bars),
    )?;
    publish(
        "http",
        &format!("{}\n{}\n{}", table(&rates), table(&costs), method(options)),
    )
}

pub fn against_itself(options: &Options) -> Result<()> {
    let binary = options.tombolo()?;
    let site = Site::new()?;
    let proxies = [
        site.tombolo("One route, one worker", &binary, Routes::One, 1)?,
        site.tombolo(
            "5,000 routes on one host",
            &binary,
            Routes::Paths(ROUTES),
            1,
        )?,
        site.tombolo(
            "5,000 routes across hosts",
            &binary,
            Routes::Hosts(ROUTES),
            1,
        )?,
        site.tombolo("Two workers", &binary, Routes::One, 2)?,
    ];
    let samples = take_turns(&proxies, options, |proxy| {
        Load::Plain.per_cpu_second(proxy, options.seconds)
    })?;
    let mut rows = vec![
        [
            "tombolo with",
            "Requests per CPU-second",
            "To the first row",
        ]
        .map(Into::into)
        .into(),
    ];
    for (proxy, ours) in proxies.iter().zip(&samples) {
        rows.push(row(proxy.name, &[ours.clone(), ratios(ours, &samples[0])]));
    }
    publish(
        "http-scaling",
        &format!("{}\n{}", table(&rows), method(options)),
    )
}

/// Each proxy's samples. They take turns, so that a noisy moment does not fall on one of them
/// alone.
fn take_turns<T>(
    proxies: &[Proxy],
    options: &Options,
    measure: impl Fn(&Proxy) -> Result<T>,
) -> Result<Vec<Vec<T>>> {
    let mut samples: Vec<_> = proxies.iter().map(|_| Vec::new()).collect();
    for _ in 0..options.rounds {
        for (proxy, samples) in proxies.iter().zip(&mut samples) {
            samples.push(measure(proxy).with_context(|| format!("measuring {}", proxy.name))?);
        }
    }
    Ok(samples)
}

fn row(name: &str, columns: &[Vec<f64>]) -> Vec<String> {
    [name.to_owned()]
        .into_iter()
        .chain(columns.iter().map(|samples| figure(samples)))
        .collect()
}

fn method(options: &Options) -> String {
    format!("From {} rounds of {} s.", options.rounds, options.seconds)
}
