//! Prints how two peers fare with each fault, as the table in `docs/performance.md`.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use tombolo_lab::failover::{Fault, Fleet, measure_cost};

const MAX_COST_RATIO: f64 = 2.5;

#[derive(clap::Args)]
pub struct Args {
    /// How many rounds to take the median cost of
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,

    /// Strike with only these faults (repeatable)
    #[arg(long, value_enum, value_delimiter = ',')]
    only: Vec<Fault>,
}

pub fn run(args: Args) -> Result<()> {
    tombolo_lab::run_program(|lab| {
        let fleet = Fleet::start(lab, 2)?;
        let mut misses = 0;
        let mut row = |[fault, target]: [&str; 2], measured: &str, is_met: bool| {
            println!(
                "| {fault} | {target} | {}{measured} |",
                if is_met { "" } else { "**Missed:** " }
            );
            misses += u32::from(!is_met);
        };
        println!("| Fault in east | Target | Measured |\n| --- | --- | --- |");
        for fault in if args.only.is_empty() {
            Fault::value_variants()
        } else {
            &args.only
        } {
            let outcome = fault.strike(&fleet)?;
            row(
                fault.describe(),
                &outcome.measured,
                outcome.is_correct && outcome.is_in_time,
            );
        }

        let mut costs = (0..args.rounds)
            .map(|_| measure_cost(&fleet))
            .collect::<Result<Vec<_>>>()?;
        costs.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
        let median = &costs[costs.len() / 2];
        row(
            [
                "None: the CPU time of a request through a peer",
                &format!("At most {MAX_COST_RATIO} times a local one's"),
            ],
            &format!(
                "{:.2} times, in rounds from {:.2} to {:.2}: {:.1?} against {:.1?}",
                median.ratio(),
                costs[0].ratio(),
                costs[costs.len() - 1].ratio(),
                median.through_peer,
                median.local
            ),
            median.ratio() <= MAX_COST_RATIO,
        );
        ensure!(misses == 0, "{misses} targets were missed");
        Ok(())
    })
}
