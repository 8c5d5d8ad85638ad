//! The stand-in node: scheduler, kubelet, kube-proxy and cloud load balancer in one, as far as
//! tests need them.

pub mod cluster_dns;
mod container;
mod forwarder;
pub mod kube_proxy;
mod kubelet_api;
mod load_balancer;
mod pod;
mod runner;
mod service;
mod volume;

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::core::v1;
use k8s_openapi::serde::de::DeserializeOwned;
use kube::api::PostParams;
use kube::runtime::reflector::{self, Store};
use kube::runtime::watcher;
use kube::{Api, Resource};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::lab::Shared;
use crate::process::Log;
use crate::{HOST_ADDRESS, Setup};

/// How long the node waits before it tries again what failed.
const RETRY: Duration = Duration::from_millis(250);

pub struct Node {
    pub lab: Arc<Shared>,
    pub client: kube::Client,
    /// The index of the cluster in its lab.
    pub cluster: u8,
    pub name: String,
    pub kubernetes_service: IpAddr,
    pub setup: Setup,
    /// What went wrong on the node itself.
    pub log: Log,
    pub containers: Arc<Containers>,
}

/// By `namespace/pod/container`.
pub type Containers = Mutex<HashMap<String, Started>>;

/// The last start of a container.
#[derive(Clone)]
pub struct Started {
    log: Log,
    pub process: u32,
    env: BTreeMap<String, String>,
}

impl Node {
    /// Registers the node and starts its tasks, which run until the returned set is dropped.
    pub async fn start(self: Arc<Self>) -> Result<JoinSet<()>> {
        let listener = TcpListener::bind((self.address(), 0)).await?;
        self.register(listener.local_addr()?.port()).await?;

        let node = self;
        let mut tasks = JoinSet::new();
        tasks.spawn(kubelet_api::serve(
            node.clone(),
            listener,
            kubelet_api::acceptor(&node)?,
        ));
        let pods_changed = Arc::new(Notify::new());
        let services_changed = Arc::new(Notify::new());
        let pods = node.mirror(&mut tasks, &pods_changed);
        let services = node.mirror(&mut tasks, &services_changed);
        let slices = node.mirror(&mut tasks, &services_changed);
        tasks.spawn(pod::run_all(node.clone(), pods, pods_changed));
        tasks.spawn(service::run_all(node, services, slices, services_changed));
        Ok(tasks)
    }

    fn address(&self) -> IpAddr {
        self.setup.families.primary().address(HOST_ADDRESS)
    }

    async fn register(&self, kubelet_port: u16) -> Result<()> {
        let addresses = self.setup.families.addresses(HOST_ADDRESS);
        let addresses: Vec<_> = addresses
            .iter()
            .map(|it| json!({ "type": "InternalIP", "address": it }))
            .collect();
        let node: v1::Node = serde_json::from_value(json!({
            "metadata": {
                "name": self.name,
                "labels": {
                    "kubernetes.io/hostname": self.name,
                    "kubernetes.io/os": "linux",
                    "topology.kubernetes.io/zone": "lab-a",
                },
            },
            "status": {
                "addresses": addresses,
                "conditions": [{ "type": "Ready", "status": "True" }],
                "daemonEndpoints": { "kubeletEndpoint": { "Port": kubelet_port } },
            },
        }))?;
        Api::all(self.client.clone())
            .create(&PostParams::default(), &node)
            .await?;
        Ok(())
    }

    /// Keeps a copy of every object of a kind, and signals each change.
    fn mirror<K>(&self, tasks: &mut JoinSet<()>, changed: &Arc<Notify>) -> Store<K>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        let (store, writer) = reflector::store();
        let events = watcher(
            Api::<K>::all(self.client.clone()),
            watcher::Config::default(),
        );
        let mut events = reflector::reflector(writer, events).boxed();
        let changed = changed.clone();
        tasks.spawn(async move {
            while let Some(event) = events.next().await {
                match event {
                    Ok(_) => changed.notify_one(),
                    // Tests stop the API server on purpose.
                    Err(_) => tokio::time::sleep(RETRY).await,
                }
            }
        });
        store
    }

    /// Logs a failure, unless it was the last thing logged.
    fn report(&self, subject: &str, error: &anyhow::Error) {
        let line = format!("{subject}: {error:#}");
        if self
            .log
            .text(k8s_openapi::jiff::Timestamp::MIN, 1)
            .trim_end()
            != line
        {
            self.log.push(line);
        }
    }
}
