//! Benchmarks, a module each. They report ratios to a peer measured in the same run.

mod chart;
mod control;
mod dns;
mod fleet;
mod harness;
mod http;
mod report;

use std::path::PathBuf;

use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {
    /// The benchmark to run [default: all]
    #[arg(value_enum)]
    benchmark: Option<Benchmark>,
    #[command(flatten)]
    options: harness::Options,
    /// For http-counts: another tombolo binary, to print ratios to
    #[arg(long, value_name = "PATH")]
    baseline: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Benchmark {
    /// The time until a new route serves, beside a bare watch and Traefik, with 5,000 in place
    Changes,
    /// Queries per CPU-second beside CoreDNS, Knot and NSD, and memory at 100,000 names
    Dns,
    /// CPU per endpoint change with 10,000 slices against 100
    Endpoints,
    /// Failed requests and seconds for each fault between two peers, and the cost of a request through one
    Failover,
    /// What 10 proxies and 200 subscribers on the feed cost, with 5,000 routes
    Feed,
    /// Time and memory to serve 50,000 routes from files against 5,000
    Files,
    /// Placing 1,000 objects, drift repair and name failover, beside a plain client
    Fleet,
    /// Requests per CPU-second, latency and memory beside nginx, HAProxy, Traefik and a bare relay
    Http,
    /// Instructions, system calls and allocations per request, under valgrind
    HttpCounts,
    /// Instructions per request with the metrics of routes against without, under valgrind
    HttpMetrics,
    /// Requests per CPU-second with a password, a rate limit and gzip, beside nginx with the same
    HttpPolicies,
    /// Requests per CPU-second with 5,000 routes against one, and with two workers against one
    HttpScaling,
    /// The hub's memory and CPU for each member and each copy, with 10 members and with 100
    Members,
    /// CPU and memory until 5,000 routes serve and have status, beside Traefik, which gets ten
    /// minutes
    Start,
    /// Requests per CPU-second through TCP and TLS passthrough, beside HAProxy
    Tunnels,
}

pub fn run(args: Args) -> Result<()> {
    let all = <Benchmark as clap::ValueEnum>::value_variants();
    for benchmark in args.benchmark.as_ref().map_or(all, std::slice::from_ref) {
        match benchmark {
            Benchmark::Changes => control::changes(&args.options)?,
            Benchmark::Endpoints => control::endpoints(&args.options)?,
            Benchmark::Failover => fleet::failover(&args.options)?,
            Benchmark::Feed => control::feed(&args.options)?,
            Benchmark::Files => control::files(&args.options)?,
            Benchmark::Members => control::members(&args.options)?,
            Benchmark::Start => control::start(&args.options)?,
            Benchmark::Dns => dns::run(&args.options)?,
            Benchmark::Fleet => fleet::run(&args.options)?,
            Benchmark::Http => http::against_peers(&args.options)?,
            Benchmark::HttpCounts => http::counts::run(&args.options, args.baseline.as_deref())?,
            Benchmark::HttpMetrics => http::counts::route_metrics(&args.options)?,
            Benchmark::HttpPolicies => http::with_policies(&args.options)?,
            Benchmark::Tunnels => http::tunnels(&args.options)?,
            Benchmark::HttpScaling => http::against_itself(&args.options)?,
        }
    }
    Ok(())
}
