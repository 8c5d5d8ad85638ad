//! The life of a Pod, from binding to deletion.

use std::collections::HashMap;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::runtime::reflector::Store;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::runner::Runner;
use super::{Node, RETRY};
use crate::network::Namespace;

/// How often a container is looked at and probed, whatever period its probe asks for.
const TICK: Duration = Duration::from_millis(100);

/// Keeps a task running for each Pod.
pub async fn run_all(node: Arc<Node>, pods: Store<Pod>, changed: Arc<Notify>) {
    let mut running: HashMap<Option<String>, watch::Sender<Arc<Pod>>> = HashMap::new();
    let mut tasks = JoinSet::new();
    loop {
        changed.notified().await;
        while tasks.try_join_next().is_some() {}
        let mut previous = std::mem::take(&mut running);
        for pod in pods.state() {
            // A test may place a Pod elsewhere, to write its status by hand.
            if pod
                .spec
                .as_ref()
                .and_then(|spec| spec.node_name.as_ref())
                .is_some_and(|name| *name != node.name)
            {
                continue;
            }
            let sender = previous.remove(&pod.metadata.uid).unwrap_or_else(|| {
                let (sender, updates) = watch::channel(pod.clone());
                tasks.spawn(run(node.clone(), updates));
                sender
            });
            running.insert(pod.metadata.uid.clone(), sender);
            running[&pod.metadata.uid].send_replace(pod);
        }
    }
}

/// Runs one Pod until its object is gone, which closes the channel.
async fn run(node: Arc<Node>, updates: watch::Receiver<Arc<Pod>>) {
    let namespace = updates.borrow().namespace().unwrap_or_default();
    let name = updates.borrow().name_any();
    let subject = format!("pod {namespace}/{name}");
    let network = match node.lab.network.add_pod(
        node.setup.families,
        node.setup.is_apart.then_some(node.cluster),
    ) {
        Ok(network) => network,
        Err(error) => return node.report(&subject, &error),
    };
    let mut worker = Worker {
        api: Api::namespaced(node.client.clone(), &namespace),
        node: node.clone(),
        network,
        runners: updates
            .borrow()
            .spec
            .iter()
            .flat_map(|spec| &spec.containers)
            .map(Runner::new)
            .collect(),
        reported: Value::Null,
        deleted_at: None,
    };
    while updates.has_changed().is_ok() {
        let pod = updates.borrow().clone();
        if let Err(error) = worker.step(&pod).await {
            node.report(&subject, &error);
            sleep(RETRY).await;
        }
        sleep(TICK).await;
    }
}

struct Worker {
    node: Arc<Node>,
    api: Api<Pod>,
    network: Namespace,
    runners: Vec<Runner>,
    /// The status last written, without its times.
    reported: Value,
    deleted_at: Option<Instant>,
}

impl Worker {
    async fn step(&mut self, pod: &Pod) -> Result<()> {
        let spec = pod.spec.as_ref().context("the Pod has no spec")?;
        if pod.metadata.deletion_timestamp.is_some() {
            let elapsed = self.deleted_at.get_or_insert_with(Instant::now).elapsed();
            for runner in &mut self.runners {
                runner.terminate(pod, elapsed);
            }
            if !self.runners.iter().any(Runner::is_running) {
                return self.delete(pod).await;
            }
        } else if spec.node_name.is_none() {
            return self.bind(pod).await;
        }
        for runner in &mut self.runners {
            runner.step(&self.node, pod, &self.network).await;
        }
        self.write_status(pod).await
    }

    async fn bind(&self, pod: &Pod) -> Result<()> {
        let name = pod.name_any();
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": { "name": name },
            "target": { "kind": "Node", "name": self.node.name },
        });
        let request = http::Request::post(format!("{}/{name}/binding", self.api.resource_url()))
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(binding.to_string().into_bytes())?;
        ignore_stale(self.node.client.request_text(request).await)
    }

    async fn delete(&self, pod: &Pod) -> Result<()> {
        // With no grace left, only a finalizer holds the object.
        if pod.metadata.deletion_grace_period_seconds == Some(0) {
            return Ok(());
        }
        let same_pod = Preconditions {
            uid: pod.uid(),
            resource_version: None,
        };
        let params = DeleteParams::default()
            .grace_period(0)
            .preconditions(same_pod);
        ignore_stale(self.api.delete(&pod.name_any(), &params).await)
    }

    async fn write_status(&mut self, pod: &Pod) -> Result<()> {
        let unstamped = self.status(None);
        if unstamped != self.reported {
            let patch = json!({ "status": self.status(Some(Time(Timestamp::now()))) });
            ignore_stale(
                self.api
                    .patch_status(
                        &pod.name_any(),
                        &PatchParams::default(),
                        &Patch::Merge(patch),
                    )
                    .await,
            )?;
            self.reported = unstamped;
        }
        Ok(())
    }

    fn status(&self, now: Option<Time>) -> Value {
        let has_phase = |phase: &&str| self.runners.iter().any(|it| it.phase() == *phase);
        let phase = ["Pending", "Running", "Failed", "Succeeded"]
            .into_iter()
            .find(has_phase);
        let ready = self.runners.iter().all(Runner::is_ready);
        let addresses = self.node.setup.families.addresses(self.network.address);
        let conditions = [("PodScheduled", true), ("Initialized", true), ("ContainersReady", ready), ("Ready", ready)]
            .map(|(kind, holds)| {
                json!({ "type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now })
            });
        json!({
            "phase": phase,
            "hostIP": self.node.address(),
            "podIP": addresses[0],
            "podIPs": Vec::from_iter(addresses.iter().map(|ip| json!({ "ip": ip }))),
            "conditions": conditions,
            "containerStatuses": Vec::from_iter(self.runners.iter().map(|it| it.status(now.as_ref()))),
        })
    }
}

/// Passes over the errors that only mean that our copy of the Pod is behind.
fn ignore_stale<T>(result: kube::Result<T>) -> Result<()> {
    match result {
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(()),
        result => Ok(result.map(drop)?),
    }
}
