//! The life of a Pod, from binding to deletion. Only its first container runs.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Container, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::runtime::reflector::Store;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::{Node, RETRY, container};
use crate::network::Namespace;
use crate::{HOST_ADDRESS, Process, Signal};

/// How often a container is looked at and probed, whatever period its probe asks for.
const TICK: Duration = Duration::from_millis(100);
const RESTART_DELAY: Duration = Duration::from_secs(1);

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
    let network = match node.lab.network.add_pod() {
        Ok(network) => network,
        Err(error) => return node.report(&subject, &error),
    };
    let mut worker = Worker {
        api: Api::namespaced(node.client.clone(), &namespace),
        node: node.clone(),
        network,
        state: State::Waiting {
            reason: "ContainerCreating",
            message: String::new(),
            until: Instant::now(),
        },
        restarts: 0,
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
    state: State,
    restarts: u32,
    /// The status last written, without its times.
    reported: Value,
    deleted_at: Option<Instant>,
}

enum State {
    Waiting {
        reason: &'static str,
        message: String,
        until: Instant,
    },
    Running {
        process: Process,
        probe: container::Readiness,
        signalled: bool,
    },
    Ended(ExitStatus),
}

impl Worker {
    async fn step(&mut self, pod: &Pod) -> Result<()> {
        let spec = pod.spec.as_ref().context("the Pod has no spec")?;
        let container = spec
            .containers
            .first()
            .context("the Pod has no container")?;
        if pod.metadata.deletion_timestamp.is_some() {
            self.terminate(pod, container);
            if !matches!(self.state, State::Running { .. }) {
                return self.delete(pod).await;
            }
        } else if spec.node_name.is_none() {
            return self.bind(pod).await;
        }

        match &mut self.state {
            State::Waiting { until, .. } if *until <= Instant::now() => {
                self.state = self.start(pod, container).await
            }
            State::Running { process, probe, .. } => match process.exit_status() {
                None => probe.check(container, self.network.address).await,
                Some(status) => {
                    self.state = self.after_exit(status, spec.restart_policy.as_deref())
                }
            },
            State::Waiting { .. } | State::Ended(_) => {}
        }
        self.write_status(pod, container).await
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

    async fn start(&self, pod: &Pod, container: &Container) -> State {
        match container::start(&self.node, pod, container, &self.network).await {
            Ok(process) => State::Running {
                process,
                probe: container::Readiness::new(container),
                signalled: false,
            },
            Err(error) => {
                self.node.report(&format!("pod {}", pod.name_any()), &error);
                let message = format!("{error:#}");
                State::Waiting {
                    reason: "ContainerCreating",
                    message,
                    until: Instant::now() + RETRY,
                }
            }
        }
    }

    fn after_exit(&mut self, status: ExitStatus, restart_policy: Option<&str>) -> State {
        let is_final = restart_policy == Some("Never")
            || restart_policy == Some("OnFailure") && status.success();
        if is_final || self.deleted_at.is_some() {
            return State::Ended(status);
        }
        self.restarts += 1;
        State::Waiting {
            reason: "CrashLoopBackOff",
            message: status.to_string(),
            until: Instant::now() + RESTART_DELAY,
        }
    }

    /// Sends SIGTERM once any `preStop` sleep is over, and SIGKILL once the grace period is.
    fn terminate(&mut self, pod: &Pod, container: &Container) {
        let elapsed = self
            .deleted_at
            .get_or_insert_with(Instant::now)
            .elapsed()
            .as_secs() as i64;
        let State::Running {
            process, signalled, ..
        } = &mut self.state
        else {
            return;
        };
        let pre_stop = container
            .lifecycle
            .as_ref()
            .and_then(|hooks| hooks.pre_stop.as_ref()?.sleep.as_ref());
        // A signal fails only if the process has just ended, which the next step sees.
        if elapsed >= pod.metadata.deletion_grace_period_seconds.unwrap_or(0) {
            let _ = process.signal(Signal::SIGKILL);
        } else if !*signalled && elapsed >= pre_stop.map_or(0, |sleep| sleep.seconds) {
            let _ = process.signal(Signal::SIGTERM);
            *signalled = true;
        }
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

    async fn write_status(&mut self, pod: &Pod, container: &Container) -> Result<()> {
        let unstamped = self.status(container, None);
        if unstamped != self.reported {
            let patch = json!({ "status": self.status(container, Some(Time(Timestamp::now()))) });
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

    fn status(&self, container: &Container, now: Option<Time>) -> Value {
        let (phase, state) = match &self.state {
            State::Waiting {
                reason, message, ..
            } => (
                if self.restarts == 0 {
                    "Pending"
                } else {
                    "Running"
                },
                json!({ "waiting": { "reason": reason, "message": message } }),
            ),
            State::Running { .. } => ("Running", json!({ "running": { "startedAt": now } })),
            State::Ended(status) => (
                if status.success() {
                    "Succeeded"
                } else {
                    "Failed"
                },
                json!({ "terminated": { "exitCode": status.code().or(status.signal().map(|signal| 128 + signal)) } }),
            ),
        };
        let ready = matches!(&self.state, State::Running { probe, .. } if probe.is_ready());
        let conditions = [("PodScheduled", true), ("Initialized", true), ("ContainersReady", ready), ("Ready", ready)]
            .map(|(kind, holds)| {
                json!({ "type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now })
            });
        json!({
            "phase": phase,
            "hostIP": HOST_ADDRESS,
            "podIP": self.network.address,
            "podIPs": [{ "ip": self.network.address }],
            "conditions": conditions,
            "containerStatuses": [{
                "name": container.name,
                "image": container.image,
                "imageID": "",
                "ready": ready,
                "restartCount": self.restarts,
                "state": state,
            }],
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
