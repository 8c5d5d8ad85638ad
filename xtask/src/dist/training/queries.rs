//! The DNS queries of the training.

use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::site::APPS;

/// How many wait for their replies at once, so that the server sees batches.
const BURST: u32 = 8;
const A: u8 = 1;
const AAAA: u8 = 28;
const NXDOMAIN: u8 = 3;
/// An OPT record that takes replies of 1,232 bytes.
const EDNS: [u8; 11] = [0, 0, 41, 4, 208, 0, 0, 0, 0, 0, 0];

/// It fails unless each has the response code that it should.
pub fn send(server: SocketAddr, bursts: u32) -> Result<()> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.connect(server)?;
    socket.set_read_timeout(Some(Duration::from_secs(30)))?;
    for burst in 0..bursts {
        let numbers = burst * BURST..(burst + 1) * BURST;
        for number in numbers.clone() {
            socket.send(&query(number))?;
        }
        for number in numbers {
            let mut reply = [0; 512];
            socket.recv(&mut reply).context("a query has no reply")?;
            let code = reply[3] & 0xf;
            let expected = if is_missing(number) { NXDOMAIN } else { 0 };
            ensure!(
                code == expected,
                "query {number} has the response code {code}"
            );
        }
    }
    Ok(())
}

fn is_missing(number: u32) -> bool {
    number.is_multiple_of(7)
}

fn query(number: u32) -> Vec<u8> {
    let prefix = if is_missing(number) { "gone" } else { "app" };
    let record_type = if number.is_multiple_of(5) { AAAA } else { A };
    let has_edns = number.is_multiple_of(2);
    let mut query = vec![0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 0, has_edns.into()];
    for label in format!("{prefix}-{}.shop.xcc.test.", number % APPS).split('.') {
        query.push(label.len() as u8);
        query.extend(label.bytes());
    }
    query.extend([0, record_type, 0, 1]);
    if has_edns {
        query.extend(EDNS);
    }
    query
}
