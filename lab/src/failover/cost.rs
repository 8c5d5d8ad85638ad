//! The proxies' CPU time for a request through a peer, against that for a local one.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use nix::unistd::Pid;
use tokio::runtime::Handle;

use super::traffic::{Traffic, connect, send};
use super::{Fleet, PROXIES};

const CONNECTIONS: u32 = 32;
const REQUESTS_EACH: u32 = 1000;

/// For one request.
pub struct Cost {
    /// Of east's proxies.
    pub local: Duration,
    /// Of east's and west's together.
    pub through_peer: Duration,
}

impl Cost {
    pub fn ratio(&self) -> f64 {
        self.through_peer.div_duration_f64(self.local)
    }
}

pub fn measure_cost(fleet: &Fleet) -> Result<Cost> {
    fleet.calm_down()?;
    let mut proxies = fleet.east.processes(PROXIES)?;
    let local = per_request(fleet, &proxies, fleet.east.name)?;
    fleet.weigh(r#"{"west": 1}"#)?;
    Traffic::start(fleet.east.gateway).wait_for_only(fleet.west.name)?;
    proxies.extend(fleet.west.processes(PROXIES)?);
    Ok(Cost {
        local,
        through_peer: per_request(fleet, &proxies, fleet.west.name)?,
    })
}

fn per_request(fleet: &Fleet, proxies: &[Pid], server: &str) -> Result<Duration> {
    let client = async |_| {
        let mut connection = connect(fleet.east.gateway).await?;
        for number in 0..REQUESTS_EACH {
            let cluster = send(&mut connection, number.into()).await?;
            ensure!(cluster == server, "{cluster} answered in place of {server}");
        }
        Ok(())
    };
    let before = cpu_time(proxies)?;
    Handle::current().block_on(try_join_all((0..CONNECTIONS).map(client)))?;
    Ok(cpu_time(proxies)?.saturating_sub(before) / (CONNECTIONS * REQUESTS_EACH))
}

fn cpu_time(processes: &[Pid]) -> Result<Duration> {
    let mut nanoseconds = 0;
    for process in processes {
        for thread in std::fs::read_dir(format!("/proc/{process}/task"))? {
            let counts = std::fs::read_to_string(thread?.path().join("schedstat"))?;
            nanoseconds += counts
                .split(' ')
                .next()
                .context("schedstat is empty")?
                .parse::<u64>()?;
        }
    }
    Ok(Duration::from_nanos(nanoseconds))
}
