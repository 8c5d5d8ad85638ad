//! The programs behind `cargo xtask lab`, `cargo xtask conformance` and `cargo xtask bench fleet`.

mod conformance;
mod control_bench;
mod fleet_bench;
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
        /// Measure the control plane, and print each sample
        ControlBench(control_bench::Args),
        /// Time the fleet beside a plain client
        #[command(bin_name = "cargo xtask bench fleet")]
        FleetBench(fleet_bench::Args),
    }

    match clap::Parser::parse() {
        Program::Shell(args) => shell::run(args),
        Program::FleetBench(args) => fleet_bench::run(args),
        Program::ControlBench(args) => control_bench::run(args),
        Program::Conformance(args) => conformance::run(args),
    }
}
