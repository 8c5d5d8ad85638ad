//! The traffic by which the program is optimised: a mix of what gateways and name servers see. A gateway that is
//! alone takes the common kinds. East takes the others, and passes some to west, its peer.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tombolo_tools::{self as tools, Tool};

mod backend;
mod queries;
mod site;

use site::{ALONE, EAST, HOST, Listener, Node, Site, WEST};

const BURSTS_OF_QUERIES: u32 = 10_000;

const BROWSER: &[&str] = &[
    "-HConnection: keep-alive",
    "-HAccept-Language: en-GB,en;q=0.8",
    "-HSec-Fetch-Mode: navigate",
    "-HUpgrade-Insecure-Requests: 1",
    "-HReferer: https://shop.training.test/catalogue?page=2",
    "-HCookie: session=0d9a7c1be2f34856a1c0; theme=dark",
    "--compressed",
];
const FORM: &[&str] = &["--data", "name=lamp&count=2"];

/// How many requests go where, with which of curl's options.
type Requests = (u32, Listener, &'static str, &'static [&'static str]);

const COMMON: &[Requests] = &[
    (20_000, Listener::Http, "/small", &[]),
    (20_000, Listener::Http, "/catalogue/lamps/small", BROWSER),
    (10_000, Listener::Https, "/small", &["--http1.1"]),
    (15_000, Listener::Https, "/small", &["--http2"]),
    (5_000, Listener::Https, "/catalogue/chunked", BROWSER),
    (4_000, Listener::Http, "/chunked", &[]),
    (2_000, Listener::Http, "/unchanged", &[]),
    (4_000, Listener::Http, "/small", FORM),
    (2_000, Listener::Https, "/small", FORM),
    (300, Listener::Http, "/large", &[]),
    (200, Listener::Https, "/large", &[]),
    (
        1_000,
        Listener::Https,
        "/small",
        &["--http1.1", "-HConnection: close"],
    ),
    (8_000, Listener::Ingress, "/api/small", BROWSER),
];

const OTHERS: &[Requests] = &[
    (4_000, Listener::Http, "/edited/small", &[]),
    (4_000, Listener::Http, "/http2/small", &[]),
    (
        4_000,
        Listener::Http,
        "/guarded/chunked",
        &["-ustaff:secret", "--compressed"],
    ),
    (10_000, Listener::Http, "/far/small", &[]),
    (1_000, Listener::Http, "/far/small", FORM),
    (10_000, Listener::Tcp, "/small", &[]),
    (300, Listener::Tcp, "/large", &[]),
];

/// Returns the records that the instrumented program writes as it exits, with that of the common traffic first. It
/// fails unless every request succeeds.
pub fn run(program: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
    run_up_to(u32::MAX, program, folder)
}

fn run_up_to(most_requests: u32, program: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
    let backend = backend::start()?;
    let site = Site::new(program, folder, backend)?;

    let alone = site.start(ALONE)?;
    send(&site, ALONE, COMMON, most_requests)?;
    alone.stop()?;

    let west = site.start(WEST)?;
    let mut east = site.start(EAST)?;
    east.wait_until(|| {
        fs::read_to_string(site.log(EAST)).is_ok_and(|log| log.contains("peer is up"))
    })?;
    send(&site, EAST, OTHERS, most_requests)?;
    let name_server = site.address(EAST, Listener::Dns);
    queries::send(name_server, BURSTS_OF_QUERIES.min(most_requests))?;
    east.stop()?;
    west.stop()?;

    Ok([ALONE, EAST, WEST].map(|node| site.record(node)).into())
}

fn send(site: &Site<'_>, node: Node, mix: &[Requests], most_requests: u32) -> Result<()> {
    for &(count, listener, path, options) in mix {
        let count = count.min(most_requests);
        let scheme = match listener {
            Listener::Https => "https",
            _ => "http",
        };
        let address = site.address(node, listener);
        let mut curl = Command::new(tools::path(Tool::Curl)?);
        curl.args("--no-progress-meter --fail --fail-early --insecure --noproxy *".split(' '))
            .args("--parallel --parallel-max 16 --output /dev/null".split(' '))
            .args(["--connect-to", &format!("::{address}")])
            .args(options)
            .arg(format!("{scheme}://{HOST}{path}?n=[1-{count}]"));
        tools::run(&mut curl)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_request_is_served() {
        let folder = tools::target_dir().join("tmp/training");
        fs::create_dir_all(&folder).unwrap();
        run_up_to(3, &tools::target_dir().join("debug/tombolo"), &folder).unwrap();
    }
}
