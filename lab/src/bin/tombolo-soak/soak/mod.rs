//! Keeps load on a hub and two members while objects churn and faults strike. `docs/reliability.md`
//! lists what must hold meanwhile.
//!
//! ```text
//! churn ──> API servers <── relays <── replicas <── traffic
//!                             │           └───> backends
//!                             └──> ledger
//! ```

use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use tombolo_lab::{Lab, tools};

mod backends;
mod churn;
mod client;
mod faults;
mod feed;
mod ledger;
mod objects;
pub mod peers;
mod relay;
mod replica;
mod settle;
mod traffic;
pub mod upgrade;
mod usage;
mod world;

use churn::Churn;
use faults::Fault;
use traffic::Traffic;
use usage::Usage;
use world::World;

#[derive(clap::Args)]
pub struct Args {
    /// Decides the order of faults, whom they strike, and the edits
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Strike once with each kind of fault, on a debug build, and leave out the comparison of
    /// resources
    #[arg(long)]
    short: bool,
    /// How long to run. Resources are compared between the end of the first quarter and the end
    #[arg(long, default_value_t = 20, conflicts_with = "short")]
    minutes: u32,
    /// HTTP requests a second, and as many DNS queries, over all replicas
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    rate: u32,
    /// Make the short run with only these faults (repeatable)
    #[arg(long, value_enum, value_delimiter = ',', requires = "short")]
    only: Vec<Fault>,
}

struct Soak<'a> {
    world: &'a World<'a>,
    churn: Churn,
    traffic: Traffic,
    random: StdRng,
    began: Instant,
    faults: usize,
}

pub fn run(lab: &Lab, args: &Args) -> Result<()> {
    keeping_logs(lab, "soak", args, soak(lab, args))
}

fn keeping_logs(lab: &Lab, folder: &str, args: &Args, result: Result<()>) -> Result<()> {
    let logs = save_logs(lab, folder)?;
    result.with_context(|| {
        format!(
            "the soak failed with --seed {}; all logs are in {}",
            args.seed,
            logs.display()
        )
    })
}

/// Replaces a folder of `target/` with the lab's logs.
fn save_logs(lab: &Lab, folder: &str) -> Result<PathBuf> {
    let logs = tools::target_dir().join(folder);
    std::fs::remove_dir_all(&logs).ok();
    lab.save_logs(&logs)?;
    Ok(logs)
}

fn soak(lab: &Lab, args: &Args) -> Result<()> {
    let world = World::start(lab, true)?;
    settle::catch_up(&world).context("before any fault")?;
    let mut soak = Soak {
        world: &world,
        churn: Churn::start(&world, args.seed),
        traffic: Traffic::start(&world, args.rate),
        random: StdRng::seed_from_u64(args.seed),
        began: Instant::now(),
        faults: 0,
    };
    let quick = Fault::quick();
    let usage = if args.short {
        soak.shuffled(if args.only.is_empty() {
            &quick
        } else {
            &args.only
        })
        .try_for_each(|fault| soak.strike(fault))?;
        None
    } else {
        let length = Duration::from_secs(60) * args.minutes;
        // Every path has then run once, so that what it allocates for good is in both measurements.
        soak.shuffled(&quick)
            .try_for_each(|fault| soak.strike(fault))?;
        // An overload strikes one replica, and the first leaves about 3 MiB. Later ones must leave no more.
        for member in &world.members {
            let proof = faults::overwhelm(&world, member, &member.replicas[1])?;
            println!("      Overload: {proof}");
        }
        Some((soak.measure_at(length / 4)?, soak.measure_at(length)?))
    };

    let edits = soak.churn.stop();
    settle::catch_up(&world).context("after the last fault")?;
    println!(
        "\nseed {}: {} faults and {edits} edits in {:.0?}",
        args.seed,
        soak.faults,
        soak.began.elapsed()
    );
    println!("{}", soak.traffic.verdict()?);
    println!("{}", world.ledger.verdict()?);
    println!("{}", settle::compare_with_fresh_replicas(&world)?);
    usage.map_or(Ok(()), |(early, late)| early.compare(&late))
}

impl Soak<'_> {
    fn shuffled(&mut self, faults: &[Fault]) -> impl Iterator<Item = Fault> + use<> {
        let mut faults = faults.to_vec();
        faults.shuffle(&mut self.random);
        faults.into_iter()
    }

    /// Everything is checked after each fault, or the next would hide its harm by making the
    /// replicas start over.
    fn strike(&mut self, fault: Fault) -> Result<()> {
        let at = self.began.elapsed().as_secs();
        let mut attempt = || {
            let proof = fault.strike(self.world, &self.churn, &mut self.random)?;
            let _paused = self.churn.pause();
            let ended = Instant::now();
            settle::catch_up(self.world)?;
            println!(
                "{:2}:{:02} {fault:?}: {proof}; in step after {:.1?}",
                at / 60,
                at % 60,
                ended.elapsed()
            );
            self.traffic
                .verdict()
                .and_then(|_| self.world.ledger.verdict())
        };
        attempt().with_context(|| format!("{fault:?}, at {at} s"))?;
        self.faults += 1;
        Ok(())
    }

    /// Strikes until it is time to calm down for a measurement.
    fn measure_at(&mut self, time: Duration) -> Result<Usage> {
        const LONGEST_FAULT: Duration = Duration::from_secs(30);
        let calm_from = time.saturating_sub(usage::CALM);
        let mut due = Vec::new();
        while self.began.elapsed() + LONGEST_FAULT < calm_from {
            match due.pop() {
                Some(fault) => self.strike(fault)?,
                None => due.extend(self.shuffled(<Fault as clap::ValueEnum>::value_variants())),
            }
        }
        sleep(calm_from.saturating_sub(self.began.elapsed()));
        Usage::measure(self.world, self.began)
    }
}
