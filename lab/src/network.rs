//! The lab's network: one bridge that joins the test, the Service forwarder and every cluster's
//! Pods.
//!
//! Namespaces belong to threads, so all work in another namespace is done on a thread made for it.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU16, Ordering};
use std::thread;

use anyhow::{Result, ensure};
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::Pid;
use tokio::runtime::Handle;

use crate::{Families, Family, netlink};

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
/// Clusters that are apart each have a /24 for their Pods, from this third byte on.
const APART: u8 = 240;
/// A router that does not exist.
const NOBODY: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 3);

pub(crate) struct Network {
    /// Runs tasks in the namespace that holds the addresses of Services.
    pub forwarder: Handle,
    next_host: AtomicU16,
    /// The clusters whose Services are in a namespace of their own, for kube-proxy.
    routed: Mutex<Vec<u8>>,
}

/// A network namespace on the bridge. It goes when this value and its last process have gone.
pub(crate) struct Namespace {
    /// Whatever its families, in the IPv4 form.
    pub address: Ipv4Addr,
    file: File,
}

impl Network {
    pub fn new() -> Result<Self> {
        netlink::set_up("lo")?;
        netlink::add_bridge(BRIDGE)?;
        netlink::add_address(BRIDGE, HOST_ADDRESS.into(), 16)?;
        netlink::add_local_range(ADDRESS_POOL)?;
        route_services()?;

        let runtime = Namespace::new(FORWARDER_ADDRESS, Families::Ipv4)?.enter(|| {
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
            routed: Mutex::default(),
        })
    }

    /// Creates the namespace of a Pod. No address is used twice. `apart` is its cluster, if it is to have no route
    /// to the Pods of others.
    pub fn add_pod(&self, families: Families, apart: Option<u8>) -> Result<Namespace> {
        let [high, low] = self.next_host.fetch_add(1, Ordering::Relaxed).to_be_bytes();
        let limit = if apart.is_some() { 2 } else { APART };
        ensure!(high < limit, "the lab has run out of Pod addresses");
        let high = apart.map_or(high, |cluster| APART + cluster);
        let namespace = Namespace::new(Ipv4Addr::new(10, 244, high, low), families)?;
        let routed = self.routed.lock().unwrap().clone();
        namespace.enter(|| {
            if families != Families::Ipv6 {
                route_services()?;
            }
            for cluster in routed {
                route_cluster(cluster, families)?;
            }
            for other in (0..16).filter(|other| apart.is_some_and(|own| own != *other)) {
                netlink::add_route(&format!("10.244.{}.0/24", APART + other), NOBODY.into())?;
            }
            Ok(())
        })?;
        Ok(namespace)
    }

    /// Gives the test an IPv6 address. Other labs do without, as some machines have no IPv6.
    pub fn add_ipv6(&self) -> Result<()> {
        netlink::add_address(
            BRIDGE,
            Family::V6.address(HOST_ADDRESS),
            Family::V6.prefix(16),
        )
    }

    /// Creates the namespace that a cluster's Services are routed through, by the test and by Pods
    /// that start later.
    pub fn add_router(&self, cluster: u8, families: Families) -> Result<Namespace> {
        // kube-proxy reaches the API server over IPv4.
        let own = if families == Families::Ipv4 {
            families
        } else {
            Families::Dual
        };
        let namespace = Namespace::new(router_address(cluster), own)?;
        namespace.enter(|| {
            fs::write("/proc/sys/net/ipv4/ip_forward", "1")?;
            for link in ["all", "eth0"] {
                fs::write(
                    format!("/proc/sys/net/ipv4/conf/{link}/send_redirects"),
                    "0",
                )?;
            }
            if own == Families::Dual {
                fs::write("/proc/sys/net/ipv6/conf/all/forwarding", "1")?;
            }
            Ok(())
        })?;
        route_cluster(cluster, families)?;
        self.routed.lock().unwrap().push(cluster);
        Ok(namespace)
    }
}

impl Namespace {
    fn new(address: Ipv4Addr, families: Families) -> Result<Self> {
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
            for family in families.all() {
                netlink::add_address("eth0", family.address(address), family.prefix(16))?;
            }
            if families != Families::Ipv6 {
                netlink::add_route(ADDRESS_POOL, HOST_ADDRESS.into())?;
            }
            Ok(())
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

/// Does `work` on a new thread, in the network of a running process.
pub(crate) fn beside<T: Send>(process: Pid, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let file = File::open(format!("/proc/{process}/ns/net"))?;
    on_new_thread(|| {
        setns(&file, CloneFlags::CLONE_NEWNET)?;
        work()
    })
}

fn route_services() -> Result<()> {
    SERVICE_RANGES
        .into_iter()
        .try_for_each(|range| netlink::add_route(range, FORWARDER_ADDRESS.into()))
}

fn route_cluster(cluster: u8, families: Families) -> Result<()> {
    for family in families.all() {
        let router = family.address(router_address(cluster));
        netlink::add_route(&family.range(service_address(cluster, 0), 16), router)?;
        netlink::add_route(&family.range(load_balancer_address(cluster, 0), 24), router)?;
    }
    Ok(())
}

fn router_address(cluster: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 244, 0, 16 + cluster)
}

/// Returns an address of a cluster's range of Services.
pub(crate) fn service_address(cluster: u8, host: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 96 + cluster, 0, host)
}

pub(crate) fn load_balancer_address(cluster: u8, host: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 246, cluster, host)
}

fn on_new_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
