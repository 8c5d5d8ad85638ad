//! One pass over one AWSCluster: observe, then plan and apply each step, then write the status.

use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::watch;
use tombolo_cluster::watch::dynamic_api;
use tombolo_cluster::{describe, status_code};
use tracing::info;

use super::conditions::{self, Fault};
use super::draft::{self, Draft};
use super::tasks::{Key, Trigger};
use super::{Context, identity, machines, resources};
use crate::change::{Change, Edit, New, list};
use crate::cloud::{Chain, Cloud};
use crate::cluster::Cluster;
use crate::plan::{MAX_CHANGES_PER_STEP, Planner, Step, Todo};
use crate::spec::{DnsResolutionCheck, Spec, SpecError};
use crate::world::World;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// `clusterctl move` sets this on what it deletes here, having made it elsewhere.
const MOVED: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";
const DELETE_WITHOUT_CLUSTER: &str = "tombolo.dev/delete-without-cluster";

/// How a pass ended, which decides when the next begins.
pub enum Outcome {
    Settled,
    /// Something is slow, or has just been changed and deserves a second look.
    Again,
    /// Someone else wrote the object meanwhile.
    Conflict,
    Failed(String),
}

/// What one pass leaves for the next. Losing it costs only time.
#[derive(Default)]
pub struct Memory {
    cloud: Option<((String, Chain), Cloud)>,
    /// Since when deletion has found nothing left.
    empty_since: Option<Instant>,
    /// Whether the last pass changed anything.
    pub has_progressed: bool,
}

/// Why a pass ends early.
enum Stop {
    /// The named condition is False.
    Unmet(&'static str, Fault),
    Kubernetes(kube::Error),
    /// The cluster is no longer ours, or was paused.
    Interrupted,
}

struct Pass<'a> {
    context: &'a Context,
    trigger: &'a watch::Receiver<Trigger>,
    draft: Draft<'a>,
    /// The ids of what this pass has made, and how many changes it has made.
    created: Vec<String>,
    changes: usize,
}

pub async fn run(
    context: &Context,
    key: &Key,
    trigger: &watch::Receiver<Trigger>,
    memory: &mut Memory,
) -> Outcome {
    attempt(context, key, trigger, memory)
        .await
        .unwrap_or_else(|error| match status_code(&error) {
            Some(409) => Outcome::Conflict,
            _ => Outcome::Failed(format!(
                "cannot use the Kubernetes API: {}",
                describe(&error)
            )),
        })
}

async fn attempt(
    context: &Context,
    (namespace, name): &Key,
    trigger: &watch::Receiver<Trigger>,
    memory: &mut Memory,
) -> kube::Result<Outcome> {
    let api = resources::api(&context.client, Some(namespace), "AWSCluster");
    let object = resources::get(&api, name)
        .await?
        .filter(|object| resources::is_ours(object, context.args.take_unannotated));
    let Some(object) = object else {
        return Ok(Outcome::Settled);
    };
    let Some(owner_name) = resources::owner_name(&object).map(str::to_owned) else {
        info!("waiting for a Cluster to own it");
        return Ok(Outcome::Settled);
    };
    let mut owner = None;
    for version in resources::clusters() {
        if owner.is_none() {
            owner = resources::get(
                &dynamic_api(&context.client, Some(namespace), &version),
                &owner_name,
            )
            .await?;
        }
    }
    let is_deleting = object["metadata"]["deletionTimestamp"].is_string();

    let has_work = if is_deleting {
        draft::has_finalizer(&object)
    } else {
        owner.is_some()
    };
    if !has_work {
        return Ok(Outcome::Settled);
    }
    let is_moved = is_deleting && resources::annotation(&object, MOVED).is_some();
    let is_orphan =
        owner.is_none() && resources::annotation(&object, DELETE_WITHOUT_CLUSTER) != Some("true");
    let owner = owner.unwrap_or_default();
    let is_paused = resources::is_paused(&object) || resources::is_paused(&owner);
    let mut pass = Pass {
        context,
        trigger,
        draft: Draft::new(api, name, object),
        created: Vec::new(),
        changes: 0,
    };
    if is_moved {
        pass.draft.set_finalizer(false).await?;
        return Ok(Outcome::Settled);
    }
    conditions::set_paused(&mut pass.draft.object, is_paused);
    if is_paused {
        pass.draft.save_status().await?;
        return Ok(Outcome::Settled);
    }
    // Cluster API removes a Cluster last. If that went first, it may live on elsewhere.
    if is_orphan {
        let message = format!(
            "the Cluster {owner_name} is gone, so its network is left alone. To delete it, annotate this object \
             {DELETE_WITHOUT_CLUSTER}=true; to keep it, remove the finalizer"
        );
        pass.report("Ready", Fault::error("ClusterMissing", message))
            .await;
        pass.draft.save_status().await?;
        return Ok(Outcome::Settled);
    }

    let result = pass.reconcile(&owner_name, &owner, memory).await;
    memory.has_progressed = pass.changes > 0;
    if result.is_err() || pass.changes > 0 {
        memory.empty_since = None;
    }
    let outcome = match result {
        Ok(()) if is_deleting => return pass.release(memory).await,
        Ok(()) if pass.changes > 0 => Outcome::Again,
        Ok(()) => Outcome::Settled,
        Err(Stop::Unmet(condition, fault)) => pass.report(condition, fault).await,
        Err(Stop::Kubernetes(error)) => return Err(error),
        Err(Stop::Interrupted) => return Ok(Outcome::Again),
    };
    pass.draft.save_status().await?;
    Ok(outcome)
}

impl Pass<'_> {
    async fn reconcile(
        &mut self,
        name: &str,
        owner: &Value,
        memory: &mut Memory,
    ) -> Result<(), Stop> {
        let refuse = |error: SpecError| {
            Stop::Unmet(
                "SpecSupported",
                Fault::error("SpecRefused", error.to_string()),
            )
        };
        let mut cluster =
            Cluster::new(&self.draft.object, name, owner, self.context.gates).map_err(refuse)?;
        conditions::set(&mut self.draft.object, "SpecSupported", None);
        let machines = machines::list(&self.context.client, &cluster).await?;
        if cluster.is_deleting && !machines.is_empty() {
            let names = list(
                machines
                    .iter()
                    .filter_map(|machine| machine.metadata.name.as_ref()),
            );
            return Err(Stop::Unmet(
                "Ready",
                Fault::info(
                    "Deleting",
                    format!("waiting for these AWSMachines to go: {names}"),
                ),
            ));
        }
        cluster.unfit_machine = machines::first_unfit(&cluster, &machines);
        let cloud = self.connect(&cluster, memory).await?;

        self.draft.set_finalizer(true).await?;
        let observed = Box::pin(cloud.observe(&cluster)).await;
        let mut world = observed.map_err(|error| {
            failure(
                &cluster,
                Step::Vpc,
                format!("cannot read the network: {error}"),
            )
        })?;
        world.added_tags = draft::added_tags(&self.draft.object);

        for step in Step::all(&cluster) {
            self.finish(step, &cluster, &cloud, &mut world).await?;
            let condition = step.condition().0;
            if cluster.is_deleting {
                let deleted = Fault::info("Deleted", "");
                conditions::set(
                    &mut self.draft.object,
                    condition,
                    Some(&deleted).filter(|_| step != Step::Ownership),
                );
                continue;
            }
            let planner = Planner {
                cluster: &cluster,
                world: &world,
            };
            planner.report(step, &mut self.draft.object);
            if step == Step::LoadBalancer {
                self.resolve(planner).await?;
            }
            conditions::set(&mut self.draft.object, condition, None);
            // Nothing is built on a VPC or a subnet whose id is not stored.
            self.draft.save().await?;
            cluster.generation = self.draft.object["metadata"]["generation"].as_i64();
            cluster.spec = Spec::parse(&self.draft.object["spec"]).map_err(refuse)?;
        }
        if !cluster.is_deleting {
            let contract = resources::contract(&self.context.client, owner).await?;
            Planner {
                cluster: &cluster,
                world: &world,
            }
            .report_ready(contract, &mut self.draft.object);
            self.draft.save().await?;
            conditions::set(&mut self.draft.object, "Ready", None);
        }
        Ok(())
    }

    async fn connect(&mut self, cluster: &Cluster, memory: &mut Memory) -> Result<Cloud, Stop> {
        const RETRIEVED: &str = "PrincipalCredentialRetrieved";
        const ALLOWED: &str = "PrincipalUsageAllowed";
        let chain = identity::resolve(self.context, &cluster.namespace, &cluster.spec.identity_ref)
            .await
            .map_err(|error| {
                let (condition, reason) = match error {
                    identity::Error::Forbidden {
                        is_source: false, ..
                    } => (ALLOWED, "PrincipalUsageUnauthorized"),
                    identity::Error::Forbidden {
                        is_source: true, ..
                    } => (ALLOWED, "SourcePrincipalUsageUnauthorized"),
                    identity::Error::Unusable(_) => (RETRIEVED, "CredentialProviderBuildFailed"),
                };
                Stop::Unmet(condition, Fault::error(reason, error.to_string()))
            })?;
        conditions::set(&mut self.draft.object, ALLOWED, None);
        let key = (cluster.spec.region.clone(), chain);
        let cloud = match memory.cloud.take() {
            Some((known, cloud)) if known == key => cloud,
            _ => (self.context.connector.connect(&key.0, &key.1).await).map_err(|message| {
                Stop::Unmet(
                    RETRIEVED,
                    Fault::error("PrincipalCredentialRetrievalFailed", message),
                )
            })?,
        };
        memory.cloud = Some((key, cloud.clone()));
        conditions::set(&mut self.draft.object, RETRIEVED, None);
        Ok(cloud)
    }

    /// Makes a step's changes until it is done or cannot go on.
    async fn finish(
        &mut self,
        step: Step,
        cluster: &Cluster,
        cloud: &Cloud,
        world: &mut World,
    ) -> Result<(), Stop> {
        let wait = |reason, message| Stop::Unmet(step.condition().0, Fault::info(reason, message));
        let mut last = None;
        for _ in 0..MAX_CHANGES_PER_STEP {
            let change = match (Planner { cluster, world }).next(step) {
                Ok(()) => return Ok(()),
                Err(Todo::Wait(reason, message)) => return Err(wait(reason, message)),
                Err(Todo::Fail(message)) => return Err(failure(cluster, step, message)),
                Err(Todo::Change(change)) if last.as_ref() == Some(&change) => break,
                Err(Todo::Change(change)) => change,
            };
            if let Change::Edit(_, id, Edit::Share(tags)) = &*change {
                world
                    .added_tags
                    .entry(id.clone())
                    .or_default()
                    .extend(tags.keys().cloned());
                self.draft.note_added_tags(&world.added_tags).await?;
            }
            if self.trigger.has_changed().is_err() || self.trigger.borrow().is_paused() {
                return Err(Stop::Interrupted);
            }
            if let Change::Create(
                New::NatGateway {
                    replaces: Some(note),
                    ..
                },
                _,
            ) = &*change
            {
                self.context
                    .events
                    .warning(self.draft.reference(), "FailedNATGateway", note)
                    .await;
            }
            let error = match Box::pin(cloud.apply(&change)).await {
                Ok(reply) => {
                    self.announce(&change, &reply.id).await;
                    world.record(&change, reply);
                    last = Some(change);
                    continue;
                }
                Err(error) => error,
            };
            let message = format!("{error}; tried to {change}");
            return Err(match &*change {
                Change::Delete(_, id) | Change::Edit(_, id, Edit::Detach(_))
                    if error.is_in_use() =>
                {
                    let blockers = world.blockers(id);
                    let message = if blockers.is_empty() {
                        message
                    } else {
                        format!("{id} is still used by {}", list(blockers))
                    };
                    wait("Deleting", message)
                }
                _ if error.is_not_found()
                    && self.created.iter().any(|id| error.to_string().contains(id)) =>
                {
                    wait("WaitForAWS", message)
                }
                _ => {
                    self.context
                        .events
                        .warning(
                            self.draft.reference(),
                            &self.count("Failed", &change),
                            &message,
                        )
                        .await;
                    failure(cluster, step, message)
                }
            });
        }
        Err(failure(
            cluster,
            step,
            format!("this change has no effect: {}", list(last)),
        ))
    }

    async fn announce(&mut self, change: &Change, id: &str) {
        let mut note = change.to_string();
        if let Change::Create(..) = change {
            note = format!("{note}: {id}");
            self.created.push(id.to_owned());
        }
        self.changes += 1;
        info!("{note}");
        self.context
            .events
            .normal(
                self.draft.reference(),
                &self.count("Successful", change),
                &note,
            )
            .await;
    }

    /// Counts a call, and returns the reason of its event.
    fn count(&self, result: &str, change: &Change) -> String {
        let reason = format!("{result}{}", change.reason());
        self.context
            .changes
            .get_or_create(&[("reason", reason.clone())])
            .inc();
        reason
    }

    /// Holds back a new cluster until its load balancer's name resolves.
    async fn resolve(&self, planner: Planner<'_>) -> Result<(), Stop> {
        let is_due = self.context.args.wait_for_dns
            && planner.cluster.spec.load_balancer.dns_resolution_check
                == DnsResolutionCheck::Enabled
            && planner.cluster.status["ready"] != true;
        let Some((_, balancer)) = planner.load_balancer().filter(|_| is_due) else {
            return Ok(());
        };
        match tokio::time::timeout(
            LOOKUP_TIMEOUT,
            tokio::net::lookup_host((balancer.dns_name.as_str(), 0)),
        )
        .await
        {
            Ok(Ok(_)) => Ok(()),
            _ => {
                let fault = Fault::info(
                    "WaitForDNSNameResolve",
                    format!("waiting for {} to resolve", balancer.dns_name),
                );
                Err(Stop::Unmet(Step::LoadBalancer.condition().0, fault))
            }
        }
    }

    async fn report(&mut self, condition: &str, fault: Fault) -> Outcome {
        let is_news = conditions::set(&mut self.draft.object, condition, Some(&fault));
        conditions::set(&mut self.draft.object, "Ready", Some(&fault));
        if !fault.is_error {
            if is_news {
                info!("{}", fault.message);
            }
            return Outcome::Again;
        }
        if is_news {
            self.context
                .events
                .warning(self.draft.reference(), fault.reason, &fault.message)
                .await;
        }
        Outcome::Failed(fault.message)
    }

    /// Drops the finalizer once AWS has shown nothing for a whole interval, as a single read may be
    /// stale.
    async fn release(&mut self, memory: &mut Memory) -> kube::Result<Outcome> {
        if memory
            .empty_since
            .get_or_insert_with(Instant::now)
            .elapsed()
            < self.context.args.poll_interval
        {
            let outcome = self
                .report(
                    "Ready",
                    Fault::info("Deleting", "checking that nothing is left"),
                )
                .await;
            self.draft.save_status().await?;
            return Ok(outcome);
        }
        self.draft.set_finalizer(false).await?;
        info!("deleted");
        *memory = Memory::default();
        Ok(Outcome::Settled)
    }
}

fn failure(cluster: &Cluster, step: Step, message: String) -> Stop {
    let (condition, reason) = step.condition();
    Stop::Unmet(
        condition,
        Fault::error(
            if cluster.is_deleting {
                "DeletingFailed"
            } else {
                reason
            },
            message,
        ),
    )
}

impl From<kube::Error> for Stop {
    fn from(error: kube::Error) -> Self {
        Self::Kubernetes(error)
    }
}
