//! The programs behind `cargo xtask lab`, `conformance`, `mcs`, and the benchmarks that need clusters.

mod conformance;
mod control_bench;
mod failover_bench;
mod fleet_bench;
mod mcs;
mod shell;

fn main() -> anyhow::Result<()> {
    #[derive(clap::Parser)]
    enum Program {
        /// Open a shell whose kubectl points at a new cluster
        #[command(bin_name = "cargo xtask lab")]
        Shell(shell::Args),
        /// Run the Gateway API conformance suite
        #[command(bin_name = "cargo xtask conformance")]
        Conformance(conformance::Args),
        /// Run the Multi-Cluster Services conformance suite
        #[command(bin_name = "cargo xtask mcs")]
        Mcs(mcs::Args),
        /// Measure the control plane, and print each sample
        ControlBench(control_bench::Args),
        /// Time the fleet beside a plain client
        #[command(bin_name = "cargo xtask bench fleet")]
        FleetBench(fleet_bench::Args),
        /// Strike two peers with faults, and count the requests that fail
        #[command(bin_name = "cargo xtask bench failover")]
        FailoverBench(failover_bench::Args),
    }

    match clap::Parser::parse() {
        Program::Shell(args) => shell::run(args),
        Program::FleetBench(args) => fleet_bench::run(args),
        Program::ControlBench(args) => control_bench::run(args),
        Program::FailoverBench(args) => failover_bench::run(args),
        Program::Mcs(args) => mcs::run(args),
        Program::Conformance(args) => conformance::run(args),
    }
}
