//! Benchmarks, a module each. They report ratios to a peer measured in the same run.

mod dns;
mod harness;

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
}

pub fn run(args: Args) -> Result<()> {
    let all = <Benchmark as clap::ValueEnum>::value_variants();
    for benchmark in args.benchmark.as_ref().map_or(all, std::slice::from_ref) {
        match benchmark {
            Benchmark::Dns => dns::run(&args.options)?,
        }
    }
    Ok(())
}
