//! The lab's network: one bridge that joins the test, the Service forwarder and every cluster's
//! Pods.
//!
//! Namespaces belong to threads, so all work in another namespace is done on a thread made for it.

use std::fs::File;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU16, Ordering};
use std::thread;

use anyhow::{Result, ensure};
use nix::sched::{CloneFlags, setns, unshare};
use tokio::runtime::Handle;

use crate::netlink;

/// The address at which Pods reach the test and the programs that it starts.
pub const HOST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 1);
/// Addresses that the test and its programs can bind, that Pods can reach, and that EndpointSlices
/// may hold.
pub const ADDRESS_POOL: &str = "10.245.0.0/16";

const FORWARDER_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 2);
/// Cluster IPs and load balancers. They live in the forwarder's namespace, so they take no port
/// from the test.
const SERVICE_RANGES: [&str; 2] = ["10.96.0.0/12", "10.246.0.0/16"];
const BRIDGE: &str = "lab0";

pub(crate) struct Network {
    /// Runs tasks in the namespace that holds the addresses of Services.
    pub forwarder: Handle,
    next_host: AtomicU16,
}

/// A network namespace on the bridge. It goes when this value and its last process have gone.
pub(crate) struct Namespace {
    pub address: Ipv4Addr,
    file: File,
}

impl Network {
    pub fn new() -> Result<Self> {
        netlink::set_up("lo")?;
        netlink::add_bridge(BRIDGE)?;
        netlink::add_address(BRIDGE, HOST_ADDRESS, 16)?;
        netlink::add_local_range(ADDRESS_POOL)?;
        route_services()?;

        let runtime = Namespace::new(FORWARDER_ADDRESS)?.enter(|| {
            SERVICE_RANGES
                .into_iter()
                .try_for_each(netlink::add_local_range)?;
            // The worker inherits the namespace.
            Ok(tokio::runtime::Builder::new_multi_thread()
                .worker_threads(1)
                .enable_all()
                .build()?)
        })?;
        Ok(Self {
            forwarder: Box::leak(Box::new(runtime)).handle().clone(),
            next_host: AtomicU16::new(0x100),
        })
    }

    /// Creates the namespace of a Pod. No address is used twice.
    pub fn add_pod(&self) -> Result<Namespace> {
        let [high, low] = self.next_host.fetch_add(1, Ordering::Relaxed).to_be_bytes();
        ensure!(high > 0, "the lab has run out of Pod addresses");
        let namespace = Namespace::new(Ipv4Addr::new(10, 244, high, low))?;
        namespace.enter(route_services)?;
        Ok(namespace)
    }
}

impl Namespace {
    fn new(address: Ipv4Addr) -> Result<Self> {
        let file = on_new_thread(|| {
            unshare(CloneFlags::CLONE_NEWNET)?;
            Ok(File::open("/proc/thread-self/ns/net")?)
        })?;
        netlink::add_veth(
            &format!("veth{:x}", address.to_bits()),
            BRIDGE,
            "eth0",
            &file,
        )?;
        let namespace = Self { address, file };
        namespace.enter(|| {
            netlink::set_up("lo")?;
            netlink::set_up("eth0")?;
            netlink::add_address("eth0", address, 16)?;
            netlink::add_route(ADDRESS_POOL, HOST_ADDRESS)
        })?;
        Ok(namespace)
    }

    /// Does `work` on a new thread inside the namespace.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        on_new_thread(|| {
            setns(&self.file, CloneFlags::CLONE_NEWNET)?;
            work()
        })
    }
}

fn route_services() -> Result<()> {
    SERVICE_RANGES
        .into_iter()
        .try_for_each(|range| netlink::add_route(range, FORWARDER_ADDRESS))
}

fn on_new_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
