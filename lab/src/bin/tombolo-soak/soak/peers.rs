//! The soak's second part: faults strike two clusters that are peers, in any order.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use tombolo_lab::Lab;
use tombolo_lab::failover::{Fault, Fleet};

use super::Args;

pub fn run(lab: &Lab, args: &Args) -> Result<()> {
    // Those are faults of the first part.
    if !args.only.is_empty() {
        return Ok(());
    }
    super::keeping_logs(lab, "soak-peers", args, soak(lab, args))
}

fn soak(lab: &Lab, args: &Args) -> Result<()> {
    let fleet = Fleet::start(lab, if args.short { 1 } else { 2 })?;
    let length = if args.short {
        Duration::ZERO
    } else {
        Duration::from_secs(15) * args.minutes
    };
    let mut random = StdRng::seed_from_u64(args.seed);
    let began = Instant::now();
    let mut count = 0;
    while count == 0 || began.elapsed() < length {
        let mut faults = Fault::value_variants().to_vec();
        faults.shuffle(&mut random);
        for fault in faults {
            let at = began.elapsed().as_secs();
            let outcome = fault
                .strike(&fleet)
                .with_context(|| format!("{fault:?}, at {at} s"))?;
            println!(
                "{:2}:{:02} {fault:?}: {}",
                at / 60,
                at % 60,
                outcome.measured
            );
            ensure!(
                outcome.is_correct,
                "{fault:?} missed its target: {}",
                fault.describe()[1]
            );
            count += 1;
        }
    }
    println!(
        "\nseed {}: {count} faults between peers in {:.0?}",
        args.seed,
        began.elapsed()
    );
    Ok(())
}
