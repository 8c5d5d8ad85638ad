//! Benchmarks, a module each. They report ratios to a peer measured in the same run.

mod chart;
mod dns;
mod fleet;
mod harness;
mod http;
mod report;

use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {
    /// The benchmark to run [default: all]
    #[arg(value_enum)]
    benchmark: Option<Benchmark>,
    #[command(flatten)]
    options: harness::Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Benchmark {
    /// Queries per CPU-second beside CoreDNS, Knot and NSD, and memory at 100,000 names
    Dns,
    /// Placing 1,000 objects, drift repair and name failover, beside a plain client
    Fleet,
    /// Requests per CPU-second, latency and memory beside nginx, HAProxy and Traefik
    Http,
    /// Requests per CPU-second with 5,000 routes against one, and with two workers against one
    HttpScaling,
}

pub fn run(args: Args) -> Result<()> {
    let all = <Benchmark as clap::ValueEnum>::value_variants();
    for benchmark in args.benchmark.as_ref().map_or(all, std::slice::from_ref) {
        match benchmark {
            Benchmark::Dns => dns::run(&args.options)?,
            Benchmark::Fleet => fleet::run(&args.options)?,
            Benchmark::Http => http::against_peers(&args.options)?,
            Benchmark::HttpScaling => http::against_itself(&args.options)?,
        }
    }
    Ok(())
}
