//! The proxies' CPU time for a request through a peer, against that for a local one.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use nix::unistd::Pid;
use tokio::runtime::Handle;

use super::traffic::{connect, send};
use super::{Fleet, Member, PROXIES};
use crate::eventually;

const CONNECTIONS: u32 = 32;
const REQUESTS_EACH: u32 = 100;
/// Both sorts of request take so many short turns, since the machine's speed wanders.
const TURNS: u32 = 10;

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

/// One Service stays local, and the other, which has the same backend, goes to west.
pub fn measure_cost(fleet @ Fleet { east, west }: &Fleet) -> Result<Cost> {
    fleet.calm_down()?;
    east.cluster.kubectl(
        r#"patch fleetservice cart --type merge -p '{"spec": {"weights": {"west": 1}}}'"#,
    )?;
    let own = east.processes(PROXIES)?;
    let both = [own.clone(), west.processes(PROXIES)?].concat();
    eventually("west to serve the Service", || {
        per_request(east, &both, "/cart", west)
    })?;
    let mut cost = Cost {
        local: Duration::ZERO,
        through_peer: Duration::ZERO,
    };
    for _ in 0..TURNS {
        cost.local += per_request(east, &own, "/", east)? / TURNS;
        cost.through_peer += per_request(east, &both, "/cart", west)? / TURNS;
    }
    Ok(cost)
}

fn per_request(entry: &Member, proxies: &[Pid], path: &str, server: &Member) -> Result<Duration> {
    let client = async |_| {
        let mut connection = connect(entry.gateway).await?;
        for number in 0..REQUESTS_EACH {
            let cluster = send(&mut connection, number.into(), path).await?;
            ensure!(
                cluster == server.name,
                "{cluster} answered in place of {}",
                server.name
            );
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
