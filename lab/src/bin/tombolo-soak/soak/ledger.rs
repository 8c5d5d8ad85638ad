//! What the relays saw: who renewed a Lease when, and whether each write came within its sender's
//! term.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;

pub const LEASE_DURATION: Duration = Duration::from_secs(6);
/// Counted from the `renewTime` that the leader wrote. All share one clock.
pub const RENEW_DEADLINE: Duration = Duration::from_secs(LEASE_DURATION.as_secs() * 2 / 3);
/// How long a write may take from its start to the relay's socket, on a loaded machine.
const TRANSIT: Duration = Duration::from_millis(1500);

/// What shows that a fault was felt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Seen {
    Write,
    Throttled,
    Failed,
    /// A connection was closed on a replica, or a call could not be passed on.
    Broken,
    Unauthorized,
    ExpiredWatch,
    Held,
    HeldAndRefused,
    HeldAndMade,
}

#[derive(Default)]
pub struct Ledger(Mutex<Pages>);

#[derive(Default)]
struct Pages {
    processes: BTreeMap<String, u32>,
    renewals: HashMap<String, Timestamp>,
    counts: HashMap<Seen, u64>,
    /// How often each collection was not found.
    misses: HashMap<String, u64>,
    late: Vec<String>,
}

impl Ledger {
    pub fn enrol(&self, replica: &str, process: u32) {
        let mut pages = self.0.lock().unwrap();
        pages.processes.insert(replica.to_owned(), process);
        pages.renewals.remove(replica);
    }

    /// The replica that has the other end of a connection. The hub's replicas share their
    /// credentials for a member, so only the kernel can tell them apart.
    pub fn sender(&self, peer: SocketAddr, relay: SocketAddr) -> Option<String> {
        let has_port =
            |field: &str, end: SocketAddr| field.ends_with(&format!(":{:04X}", end.port()));
        let table = fs::read_to_string("/proc/net/tcp").ok()?;
        let mut rows = table
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>());
        let socket = format!(
            "socket:[{}]",
            rows.find(|row| has_port(row[1], peer) && has_port(row[2], relay))?[9]
        );
        let processes = self.0.lock().unwrap().processes.clone();
        let has_socket = |process: &u32| {
            let mut descriptors = fs::read_dir(format!("/proc/{process}/fd"))
                .into_iter()
                .flatten()
                .flatten();
            descriptors
                .any(|entry| fs::read_link(entry.path()).is_ok_and(|target| *target == *socket))
        };
        processes
            .into_iter()
            .find(|(_, process)| has_socket(process))
            .map(|(name, _)| name)
    }

    pub fn renewed(&self, replica: &str, time: Timestamp) {
        self.0
            .lock()
            .unwrap()
            .renewals
            .insert(replica.to_owned(), time);
    }

    pub fn leads(&self, replica: &str) -> bool {
        self.0
            .lock()
            .unwrap()
            .renewals
            .get(replica)
            .is_some_and(|time| Timestamp::now() < *time + RENEW_DEADLINE)
    }

    pub fn wrote(&self, replica: &str, arrived: Timestamp, call: &str) {
        self.note(Seen::Write);
        let mut pages = self.0.lock().unwrap();
        let deadline = pages
            .renewals
            .get(replica)
            .map(|time| *time + RENEW_DEADLINE);
        if deadline.is_none_or(|deadline| arrived > deadline + TRANSIT) {
            pages.late.push(format!(
                "{arrived:.3} {replica}, whose deadline was {deadline:.3?}: {call}"
            ));
        }
    }

    pub fn note(&self, seen: Seen) {
        *self.0.lock().unwrap().counts.entry(seen).or_default() += 1;
    }

    pub fn count(&self, seen: Seen) -> u64 {
        self.0
            .lock()
            .unwrap()
            .counts
            .get(&seen)
            .copied()
            .unwrap_or_default()
    }

    pub fn missed(&self, path: &str) {
        let plural = path.rsplit('/').next().unwrap_or_default();
        *self
            .0
            .lock()
            .unwrap()
            .misses
            .entry(plural.to_owned())
            .or_default() += 1;
    }

    pub fn misses(&self, plural: &str) -> u64 {
        self.0
            .lock()
            .unwrap()
            .misses
            .get(plural)
            .copied()
            .unwrap_or_default()
    }

    pub fn verdict(&self) -> Result<String> {
        let late = self.0.lock().unwrap().late.clone();
        let first = late[..late.len().min(10)].join("\n");
        ensure!(
            late.is_empty(),
            "{} writes were started past the renew deadline:\n{first}",
            late.len()
        );
        let [writes, refused, made] =
            [Seen::Write, Seen::HeldAndRefused, Seen::HeldAndMade].map(|it| self.count(it));
        Ok(format!(
            "{writes} writes, none past its deadline; of those held until another led, {refused} were refused and {made} made"
        ))
    }
}
