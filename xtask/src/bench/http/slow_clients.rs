//! Many connections that each send a request now and then, as browsers and phones do.
//!
//! h2load cannot open connections before it starts to measure, and at this rate opening one costs
//! as much as a second of its requests.

use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::load::{fetch, read_response, send_request};
use crate::bench::harness::{LOAD_CORE, pin_this_thread};

pub const CONNECTIONS: usize = 1_000;
/// The time between two requests of one connection.
const INTERVAL: Duration = Duration::from_millis(250);

pub struct SlowClients(Vec<TcpStream>);

impl SlowClients {
    /// Opens the connections, each with a first request.
    pub fn connect(address: SocketAddr) -> Result<Self> {
        let streams = (0..CONNECTIONS)
            .map(|_| fetch(address))
            .collect::<Result<_>>()
            .with_context(|| {
                format!("opening {CONNECTIONS} connections; is `ulimit -n` higher?")
            })?;
        thread::sleep(INTERVAL);
        Ok(Self(streams))
    }

    /// Sends evenly spaced requests for some seconds, and returns how many.
    pub fn run_for(&self, seconds: u32) -> Result<f64> {
        let duration = Duration::from_secs(seconds.into());
        let requests = duration.div_duration_f64(INTERVAL) as usize * CONNECTIONS;
        let start = Instant::now();
        // A thread of its own, because programs that we start later would inherit its one core.
        thread::scope(|scope| {
            let sender = scope.spawn(|| self.send_paced(requests));
            sender.join().expect("the sender does not panic")
        })?;
        // A proxy that cannot hold the rate has a result all the same, and the others keep theirs.
        let elapsed = start.elapsed();
        if elapsed > duration + INTERVAL {
            eprintln!(
                "warning: {seconds} s of slow clients took {elapsed:.1?}; the proxy fell behind"
            );
        }
        Ok(requests as f64)
    }

    /// Makes a request on each connection in turn, and then leaves all idle for an interval.
    pub fn one_at_a_time(&self) -> Result<()> {
        for stream in &self.0 {
            send_request(stream)?;
            read_response(stream)?;
        }
        thread::sleep(INTERVAL);
        Ok(())
    }

    fn send_paced(&self, requests: usize) -> Result<()> {
        pin_this_thread(LOAD_CORE)?;
        let gap = INTERVAL / CONNECTIONS as u32;
        let mut due = Instant::now();
        for (sent, stream) in self.0.iter().cycle().take(requests).enumerate() {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            due += gap;
            // A response is read on the connection's next turn, so that a slow one holds up no
            // other connection.
            if sent >= CONNECTIONS {
                read_response(stream)?;
            }
            send_request(stream)?;
        }
        for stream in &self.0 {
            read_response(stream)?;
        }
        Ok(())
    }
}
