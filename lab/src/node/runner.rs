//! The life of one container of a Pod: starts, probes, restarts and its end.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Node, RETRY, container};
use crate::network::Namespace;
use crate::{Process, Signal};

const RESTART_DELAY: Duration = Duration::from_secs(1);

pub struct Runner {
    container: Container,
    state: State,
    restarts: u32,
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

impl Runner {
    pub fn new(container: &Container) -> Self {
        Self {
            container: container.clone(),
            state: State::Waiting {
                reason: "ContainerCreating",
                message: String::new(),
                until: Instant::now(),
            },
            restarts: 0,
        }
    }

    pub async fn step(&mut self, node: &Node, pod: &Pod, network: &Namespace) {
        let is_deleting = pod.metadata.deletion_timestamp.is_some();
        match &mut self.state {
            State::Waiting { until, .. } if *until <= Instant::now() && !is_deleting => {
                self.state = self.start(node, pod, network).await
            }
            State::Running { process, probe, .. } => match process.exit_status() {
                None => {
                    let address = node.setup.families.primary().address(network.address);
                    probe.check(&self.container, address).await
                }
                Some(status) => self.state = self.after_exit(status, pod),
            },
            State::Waiting { .. } | State::Ended(_) => {}
        }
    }

    async fn start(&self, node: &Node, pod: &Pod, network: &Namespace) -> State {
        match container::start(node, pod, &self.container, network).await {
            Ok(process) => State::Running {
                process,
                probe: container::Readiness::new(&self.container),
                signalled: false,
            },
            Err(error) => {
                node.report(&format!("pod {}", pod.name_any()), &error);
                State::Waiting {
                    reason: "ContainerCreating",
                    message: format!("{error:#}"),
                    until: Instant::now() + RETRY,
                }
            }
        }
    }

    fn after_exit(&mut self, status: ExitStatus, pod: &Pod) -> State {
        let policy = pod
            .spec
            .as_ref()
            .and_then(|spec| spec.restart_policy.as_deref());
        let is_final = policy == Some("Never") || policy == Some("OnFailure") && status.success();
        if is_final || pod.metadata.deletion_timestamp.is_some() {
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
    pub fn terminate(&mut self, pod: &Pod, elapsed: Duration) {
        let elapsed = elapsed.as_secs() as i64;
        let State::Running {
            process, signalled, ..
        } = &mut self.state
        else {
            return;
        };
        let hooks = self.container.lifecycle.as_ref();
        let pre_stop = hooks.and_then(|hooks| hooks.pre_stop.as_ref()?.sleep.as_ref());
        // A signal fails only if the process has just ended, which the next step sees.
        if elapsed >= pod.metadata.deletion_grace_period_seconds.unwrap_or(0) {
            let _ = process.signal(Signal::SIGKILL);
        } else if !*signalled && elapsed >= pre_stop.map_or(0, |sleep| sleep.seconds) {
            let _ = process.signal(Signal::SIGTERM);
            *signalled = true;
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running { .. })
    }

    pub fn is_ready(&self) -> bool {
        matches!(&self.state, State::Running { probe, .. } if probe.is_ready())
    }

    /// That of a Pod with this container alone.
    pub fn phase(&self) -> &'static str {
        match &self.state {
            State::Waiting { .. } if self.restarts == 0 => "Pending",
            State::Waiting { .. } | State::Running { .. } => "Running",
            State::Ended(status) if status.success() => "Succeeded",
            State::Ended(_) => "Failed",
        }
    }

    pub fn status(&self, now: Option<&Time>) -> Value {
        let state = match &self.state {
            State::Waiting {
                reason, message, ..
            } => json!({ "waiting": { "reason": reason, "message": message } }),
            State::Running { .. } => json!({ "running": { "startedAt": now } }),
            State::Ended(status) => {
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                json!({ "terminated": { "exitCode": code } })
            }
        };
        json!({
            "name": self.container.name,
            "image": self.container.image,
            "imageID": "",
            "ready": self.is_ready(),
            "restartCount": self.restarts,
            "state": state,
        })
    }
}
