//! HTTP requests per CPU-second beside nginx, HAProxy and Traefik, with latency and memory, and how
//! tombolo scales.

use std::fs;

use anyhow::{Context, Result};
use tombolo_tools::repository;

use super::chart;
use super::harness::{Options, median};
use super::report::{figure, method, number, publish, ratios, table};

mod callgrind;
pub mod counts;
mod load;
mod manifests;
mod policies;
mod servers;
mod slow_clients;
mod token;

use load::Load;
use manifests::Routes;
use servers::{Proxy, Site};

const ROUTES: u32 = 5_000;
const IDLE_CONNECTIONS: usize = 10_000;

pub fn against_peers(options: &Options) -> Result<()> {
    let binary = options.tombolo()?;
    let site = Site::new()?;
    let start = || -> Result<[Proxy; 4]> {
        Ok([
            site.tombolo("tombolo", &binary, Routes::One, 1)?,
            site.nginx("")?,
            site.haproxy()?,
            site.traefik()?,
        ])
    };
    let proxies = start()?;
    let relay = site.relay()?;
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
    let mut limits = vec![cells([
        "Requests per CPU-second",
        relay.name,
        "The relay to the better of the two",
        "tombolo to the relay",
    ])];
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
        let is_relayed = matches!(load, Load::Plain | Load::Browser | Load::SlowClients);
        let all = proxies.iter().chain(is_relayed.then_some(&relay));
        let mut samples = take_turns(all, options, |proxy| {
            load.per_cpu_second(proxy, options.seconds)
        })?;
        let relayed = samples.split_off(proxies.len()).pop();
        let medians: Vec<_> = samples
            .iter()
            .map(|samples| median(samples.iter().copied()))
            .collect();
        let better = if medians[1] > medians[2] { 1 } else { 2 };
        let to_peers = [better, 3].map(|peer| ratios(&samples[0], &samples[peer]));
        rates.push(row(load.name(), &[&samples[..], &to_peers].concat()));
        bars.push((load.name(), medians));
        if let Some(relayed) = relayed {
            let room = ratios(&relayed, &samples[better]);
            let ours = ratios(&samples[0], &relayed);
            limits.push(row(load.name(), &[relayed, room, ours]));
        }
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
    let mut resident = Vec::new();
    let mut anonymous = Vec::new();
    for proxy in start()? {
        let _open = load::leave_idle(&proxy, IDLE_CONNECTIONS)?;
        resident.push(vec![proxy.server.resident_megabytes()?]);
        anonymous.push(vec![proxy.server.anonymous_megabytes()?]);
    }
    let name = format!(
        "Resident MB with {} idle connections",
        number(IDLE_CONNECTIONS as f64)
    );
    costs.push(row(&name, &resident));
    costs.push(row("Of that, what is not a mapped file", &anonymous));

    fs::write(
        repository().join("docs/performance.svg"),
        chart::bars(&names, &bars),
    )?;
    publish(
        "http",
        &[
            table(&rates),
            table(&limits),
            table(&costs),
            method(options),
        ]
        .join("\n"),
    )
}

pub fn tunnels(options: &Options) -> Result<()> {
    let site = Site::new()?;
    let proxies = [
        site.tombolo("tombolo", &options.tombolo()?, Routes::Tunnels, 1)?,
        site.haproxy_tunnels()?,
    ];
    let loads = [
        ("TCP, 1 KB, 64 connections", Load::Plain),
        ("TCP, 1 MB, 16 connections", Load::LargeBodies),
        ("TLS passed through, 1 KB", Load::Tls),
        ("TLS passed through, 1 MB", Load::LargeBodiesOverTls),
        (
            "TLS passed through, 500 new connections a second",
            Load::Handshakes,
        ),
    ];
    publish("tunnels", &side_by_side(&proxies, &loads, options)?)
}

pub fn with_policies(options: &Options) -> Result<()> {
    let site = Site::new()?;
    let proxies = [
        site.tombolo("tombolo", &options.tombolo()?, Routes::WithPolicies, 1)?,
        site.nginx(policies::NGINX)?,
    ];
    let loads = [(Load::Policies.name(), Load::Policies)];
    publish("http-policies", &side_by_side(&proxies, &loads, options)?)
}

fn side_by_side(proxies: &[Proxy; 2], loads: &[(&str, Load)], options: &Options) -> Result<String> {
    let [ours, theirs] = proxies;
    let title = "Requests per CPU-second";
    let mut rows = vec![cells([title, ours.name, theirs.name, "Ratio"])];
    for (name, load) in loads {
        let mut samples = take_turns(proxies, options, |proxy| {
            load.per_cpu_second(proxy, options.seconds)
        })?;
        samples.push(ratios(&samples[0], &samples[1]));
        rows.push(row(name, &samples));
    }
    Ok(format!("{}\n{}", table(&rows), method(options)))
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
    let mut rows = vec![cells([
        "tombolo with",
        "Requests per CPU-second",
        "To the first row",
    ])];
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
fn take_turns<'p, T>(
    proxies: impl IntoIterator<Item = &'p Proxy>,
    options: &Options,
    measure: impl Fn(&Proxy) -> Result<T>,
) -> Result<Vec<Vec<T>>> {
    let proxies = Vec::from_iter(proxies);
    let mut samples: Vec<_> = proxies.iter().map(|_| Vec::new()).collect();
    for _ in 0..options.rounds {
        for (proxy, samples) in proxies.iter().zip(&mut samples) {
            samples.push(measure(proxy).with_context(|| format!("measuring {}", proxy.name))?);
        }
    }
    Ok(samples)
}

fn cells<const N: usize>(texts: [&str; N]) -> Vec<String> {
    texts.map(Into::into).into()
}

fn row(name: &str, columns: &[Vec<f64>]) -> Vec<String> {
    [name.to_owned()]
        .into_iter()
        .chain(columns.iter().map(|samples| figure(samples)))
        .collect()
}
