//! The memory, tasks and descriptors of the replicas that are never killed.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::replica::Replica;
use super::world::World;

/// How long a measurement takes. Load and churn go on, but no fault strikes, so that idle
/// connections expire.
pub const CALM: Duration = Duration::from_secs(60);
const SAMPLES: u32 = 20;
const ALLOWED_GROWTH: f64 = 0.10;
const RESIDENT: &str = "resident KiB";
/// The part of resident memory that is not the program itself. The kernel can drop the program's
/// pages and so hide a leak, so this part may not grow by more than the whole may.
const ANONYMOUS: &str = "anonymous KiB";

pub struct Usage {
    at: Duration,
    /// By replica and resource.
    medians: BTreeMap<(String, &'static str), u64>,
}

impl Usage {
    /// The replicas are made leaders first, since a follower does less.
    pub fn measure(world: &World<'_>, began: Instant) -> Result<Self> {
        let (sites, calm_from): (Vec<_>, _) = (world.sites().collect(), Instant::now());
        world.hand_leases_to(&sites, 1)?;
        sleep((CALM - Duration::from_secs(1) * SAMPLES).saturating_sub(calm_from.elapsed()));
        let mut samples = BTreeMap::<_, Vec<u64>>::new();
        for _ in 0..SAMPLES {
            world.hand_leases_to(&sites, 1)?;
            for replica in sites.iter().flat_map(|site| site.servers().skip(1)) {
                for (resource, amount) in sample(replica)? {
                    samples
                        .entry((replica.name.clone(), resource))
                        .or_default()
                        .push(amount);
                }
            }
            sleep(Duration::from_secs(1));
        }
        let median = |(key, mut amounts): (_, Vec<u64>)| {
            (key, *amounts.select_nth_unstable(SAMPLES as usize / 2).1)
        };
        Ok(Self {
            at: began.elapsed(),
            medians: samples.into_iter().map(median).collect(),
        })
    }

    pub fn compare(&self, later: &Self) -> Result<()> {
        println!("{:28} {:>8.0?} {:>8.0?}", "", self.at, later.at);
        let mut grown = Vec::new();
        for (key @ (replica, resource), &early) in &self.medians {
            let late = later.medians[key];
            let growth = late as f64 / early as f64 - 1.0;
            println!(
                "{replica:8} {resource:19} {early:8} {late:8} {:+6.1}%",
                growth * 100.0
            );
            let whole = if *resource == ANONYMOUS {
                self.medians[&(replica.clone(), RESIDENT)]
            } else {
                early
            };
            if late.saturating_sub(early) as f64 > whole as f64 * ALLOWED_GROWTH {
                grown.push(format!("{resource} of {replica}"));
            }
        }
        ensure!(
            grown.is_empty(),
            "grown by more than {}%: {}",
            ALLOWED_GROWTH * 100.0,
            grown.join(", ")
        );
        Ok(())
    }
}

fn sample(replica: &Replica) -> Result<[(&'static str, u64); 4]> {
    let kibibytes = |field: &str| replica.with_process(|process| process.memory_kib(field));
    let descriptors = replica.descriptors()? as u64;
    let tasks = replica.metric("tombolo_tasks")? + replica.metric("tombolo_proxy_tasks")?;
    ensure!(tasks > 0, "{} reports no tasks", replica.name);
    Ok([
        (RESIDENT, kibibytes("VmRSS")?),
        (ANONYMOUS, kibibytes("RssAnon")?),
        ("tasks", tasks),
        ("descriptors", descriptors),
    ])
}
