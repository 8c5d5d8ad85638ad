//! Real Kubernetes control planes for tests, with no container engine and no need for root.
//!
//! ```no_run
//! use anyhow::ensure;
//! use tombolo_lab::{Setup, curl, eventually};
//!
//! // The body of a `#[test]` function.
//! tombolo_lab::run(|lab| {
//!     let cluster = lab.cluster(Setup::full())?;
//!     cluster.kubectl("create deployment web --image echo-basic")?;
//!     cluster.kubectl("expose deployment web --port 80 --target-port 3000 --type LoadBalancer")?;
//!     let address = cluster.load_balancer("default", "web")?;
//!     eventually("the pod to answer", || {
//!         ensure!(curl(&format!("http://{address}/"))?.status == 200);
//!         Ok(())
//!     })
//! });
//! ```
//!
//! [`run`] starts the test again in user, network, mount and PID namespaces of its own. Every port
//! is therefore free, the internet is out of reach, and the kernel removes all processes and files
//! when the test ends, however it ends. When a test fails, the end of each program's log is
//! printed.
//!
//! The API blocks, and strings of arguments are split as a shell would split them. For async code
//! there is [`Lab::block_on`], and `tokio::spawn` works anywhere in the test.
//!
//! | To | Use |
//! | --- | --- |
//! | Start clusters | [`Lab::cluster`], with a [`Setup`] |
//! | Change and read them | [`Cluster::apply`], [`Cluster::kubectl`], [`Cluster::get`], [`Cluster::client`] |
//! | Run programs beside them | [`Lab::tombolo`], [`Lab::spawn`], [`Lab::write`], [`ADDRESS_POOL`] |
//! | Run programs in Pods | the images `echo-basic`, `coredns` and `tombolo`, or [`Lab::add_image`] |
//! | Send traffic | [`curl`], [`dig`], [`dns_query`], [`Load`] |
//! | Wait | [`eventually`], [`Process::wait_for_log`] |
//! | Make certificates | [`Authority`] |
//!
//! `docs/development.md` describes the network and what the stand-in node leaves out.

mod certificate;
mod client;
mod cluster;
pub mod compat;
pub mod failover;
mod family;
pub mod feed;
pub mod fleet;
pub mod help;
mod isolation;
mod lab;
mod load;
mod netlink;
mod network;
mod node;
pub mod overload;
mod process;
mod saved_crds;
mod wait;

pub use certificate::{Authority, Certificate};
pub use client::{Response, curl, dig, dns_query};
pub use cluster::{Cluster, LoadBalancers, Setup};
pub use family::{Families, Family};
pub use isolation::{is_inside, run, run_program};
pub use lab::{Lab, tombolo_binary};
pub use load::Load;
pub use network::{ADDRESS_POOL, HOST_ADDRESS};
pub use nix::sys::signal::Signal;
pub use process::Process;
pub use tombolo_tools::{self as tools, Tool};
pub use wait::{eventually, eventually_within};
