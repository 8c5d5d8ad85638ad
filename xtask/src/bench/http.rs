//! HTTP requests per CPU-second beside nginx, HAProxy and Traefik, with latency and memory, and how tombolo scales.

use anyhow::{Context, Result};

use super::harness::{Options, median};

mod load;
mod servers;

use load::Load;
use servers::{Proxy, Routes, Site};

const ROUTES: u32 = 5_000;
const IDLE_CONNECTIONS: usize = 10_000;

pub fn against_peers(options: &Options) -> Result<()> {
    let (binary, site) = (options.tombolo()?, Site::new()?);
    let start = || -> Result<[Proxy; 4]> {
        Ok([site.tombolo("tombolo", &binary, Routes::One, 1)?, site.nginx()?, site.haproxy()?, site.traefik()?])
    };
    let proxies = start()?;
    print_header("Requests per CPU-second", &proxies, options);
    for load in [Load::Plain, Load::Tls, Load::Http2, Load::Handshakes, Load::LargeBodies] {
        print_row(load.name(), &take_turns(&proxies, options, |proxy| load.per_cpu_second(proxy, options.seconds))?);
    }

    print_header(&format!("Microseconds at {} requests a second", load::FIXED_RATE), &proxies, options);
    let rounds = take_turns(&proxies, options, |proxy| load::latencies(proxy, options.seconds))?;
    for (name, percent) in [("Median", 50), ("99th percentile", 99)] {
        let of_rounds = |rounds: &Vec<Vec<f64>>| rounds.iter().map(|all| all[all.len() * percent / 100]).collect();
        print_row(name, &rounds.iter().map(of_rounds).collect::<Vec<_>>());
    }

    print_header("Resident MB", &proxies, options);
    let loaded = proxies.iter().map(|proxy| Ok(vec![proxy.server.resident_megabytes()?]));
    print_row("After the loads above", &loaded.collect::<Result<Vec<_>>>()?);
    drop(proxies);
    let idle = start()?.map(|proxy| Ok(vec![load::megabytes_when_idle(&proxy, IDLE_CONNECTIONS)?]));
    print_row(
        &format!("New, with {IDLE_CONNECTIONS} idle connections"),
        &idle.into_iter().collect::<Result<Vec<_>>>()?,
    );
    Ok(())
}

pub fn against_itself(options: &Options) -> Result<()> {
    let (binary, site) = (options.tombolo()?, Site::new()?);
    for (name, routes, workers, baseline) in [
        ("5,000 routes on one host", Routes::Paths(ROUTES), 1, "one route"),
        ("5,000 routes across hosts", Routes::Hosts(ROUTES), 1, "one route"),
        ("two workers", Routes::One, 2, "one worker"),
    ] {
        let proxies = [site.tombolo(name, &binary, routes, workers)?, site.tombolo(baseline, &binary, Routes::One, 1)?];
        print_header("Requests per CPU-second", &proxies, options);
        let samples = take_turns(&proxies, options, |proxy| Load::Plain.per_cpu_second(proxy, options.seconds))?;
        print_row(Load::Plain.name(), &samples);
    }
    Ok(())
}

/// Each proxy's samples. They take turns, so that a noisy moment does not fall on one of them alone.
fn take_turns<T>(proxies: &[Proxy], options: &Options, measure: impl Fn(&Proxy) -> Result<T>) -> Result<Vec<Vec<T>>> {
    let mut samples: Vec<_> = proxies.iter().map(|_| Vec::new()).collect();
    for _ in 0..options.rounds {
        for (proxy, samples) in proxies.iter().zip(&mut samples) {
            samples.push(measure(proxy).with_context(|| format!("measuring {}", proxy.name))?);
        }
    }
    Ok(samples)
}

fn print_header(title: &str, proxies: &[Proxy], options: &Options) {
    let names: Vec<_> = proxies.iter().map(|proxy| proxy.name).collect();
    println!("\nMedian and half the range of {} rounds of {} s\n", options.rounds, options.seconds);
    println!("| {title} | {} | Ratio to {} |", names.join(" | "), names[1..].join(" | Ratio to "));
    println!("|{}", " --- |".repeat(2 * names.len()));
}

fn print_row(name: &str, samples: &[Vec<f64>]) {
    let medians: Vec<_> = samples.iter().map(|samples| median(samples.iter().copied())).collect();
    let figures = samples.iter().zip(&medians).map(|(samples, median)| {
        let (low, high) = samples.iter().fold((f64::MAX, f64::MIN), |(low, high), &s| (low.min(s), high.max(s)));
        if samples.len() > 1 {
            format!("{median:.0} ± {:.0}%", (high - low) / median * 50.0)
        } else {
            format!("{median:.0}")
        }
    });
    let ratios = medians[1..].iter().map(|theirs| format!("{:.2}", medians[0] / theirs));
    println!("| {name} | {} |", figures.chain(ratios).collect::<Vec<_>>().join(" | "));
}
