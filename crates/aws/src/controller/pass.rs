//! One pass over one AWSCluster: observe, then plan and apply each step, then write the status.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Api;
use kube::api::{DynamicObject, PostParams};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tombolo_cluster::watch::dynamic_api;
use tombolo_cluster::{FIELD_MANAGER, describe, status_code};
use tracing::info;

use super::conditions::{self, Problem};
use super::tasks::{Key, Trigger};
use super::{Context, identity, machines, resources};
use crate::change::{Change, Edit, New, list};
use crate::cloud::{Chain, Cloud};
use crate::cluster::Cluster;
use crate::plan::{MAX_CHANGES_PER_STEP, Planner, Step, Todo};
use crate::spec::{Refusal, Spec};
use crate::world::{ById, World};

const FINALIZER: &str = "awscluster.infrastructure.cluster.x-k8s.io";
/// The annotation that holds [`World::added_tags`].
const ADDED_TAGS: &str = "tombolo.dev/subnet-tags";
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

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
    Unmet(&'static str, Problem),
    Kubernetes(kube::Error),
    /// The cluster is no longer ours, or was paused.
    Interrupted,
}

struct Pass<'a> {
    context: &'a Context,
    trigger: &'a watch::Receiver<Trigger>,
    api: Api<DynamicObject>,
    name: &'a str,
    /// The AWSCluster as the API server has it, and as we want it.
    stored: Value,
    object: Value,
    /// The ids of what this pass has made, and how many changes it has made.
    created: Vec<String>,
    changes: usize,
}

pub async fn run(context: &Context, key: &Key, trigger: &watch::Receiver<Trigger>, memory: &mut Memory) -> Outcome {
    attempt(context, key, trigger, memory).await.unwrap_or_else(|error| match status_code(&error) {
        Some(409) => Outcome::Conflict,
        _ => Outcome::Failed(format!("cannot use the Kubernetes API: {}", describe(&error))),
    })
}

async fn attempt(
    context: &Context,
    (namespace, name): &Key,
    trigger: &watch::Receiver<Trigger>,
    memory: &mut Memory,
) -> kube::Result<Outcome> {
    let api = resources::api(&context.client, Some(namespace), "AWSCluster");
    let object =
        resources::get(&api, name).await?.filter(|object| resources::is_ours(object, context.args.take_unannotated));
    let Some(object) = object else { return Ok(Outcome::Settled) };
    let Some(owner_name) = resources::owner_name(&object).map(str::to_owned) else {
        info!("waiting for a Cluster to own it");
        return Ok(Outcome::Settled);
    };
    let mut owner = None;
    for version in resources::clusters() {
        if owner.is_none() {
            owner = resources::get(&dynamic_api(&context.client, Some(namespace), &version), &owner_name).await?;
        }
    }
    let is_deleting = object["metadata"]["deletionTimestamp"].is_string();
    // Deletion needs only the Cluster's name, so it goes on when the Cluster went first.
    let has_work = if is_deleting { finalizers(&object).contains(&json!(FINALIZER)) } else { owner.is_some() };
    if !has_work {
        return Ok(Outcome::Settled);
    }
    let owner = owner.unwrap_or_default();
    let is_paused = resources::is_paused(&object) || resources::is_paused(&owner);
    let mut pass =
        Pass { context, trigger, api, name, stored: object.clone(), object, created: Vec::new(), changes: 0 };
    conditions::set_paused(&mut pass.object, is_paused);
    if is_paused {
        pass.save_status().await?;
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
        Err(Stop::Unmet(condition, problem)) => pass.report(condition, problem).await,
        Err(Stop::Kubernetes(error)) => return Err(error),
        Err(Stop::Interrupted) => return Ok(Outcome::Again),
    };
    pass.save_status().await?;
    Ok(outcome)
}

impl Pass<'_> {
    async fn reconcile(&mut self, name: &str, owner: &Value, memory: &mut Memory) -> Result<(), Stop> {
        let refuse =
            |refusal: Refusal| Stop::Unmet("SpecSupported", Problem::error("SpecRefused", refusal.to_string()));
        let mut cluster = Cluster::new(&self.object, name, owner, self.context.gates).map_err(refuse)?;
        conditions::set(&mut self.object, "SpecSupported", None);
        let machines = machines::list(&self.context.client, &cluster).await?;
        if cluster.is_deleting && !machines.is_empty() {
            let names = list(machines.iter().filter_map(|machine| machine.metadata.name.as_ref()));
            return Err(Stop::Unmet(
                "Ready",
                Problem::info("Deleting", format!("waiting for these AWSMachines to go: {names}")),
            ));
        }
        cluster.unfit_machine = machines::first_unfit(&cluster, &machines);
        let cloud = self.connect(&cluster, memory).await?;

        let mut all = finalizers(&self.object);
        if !all.contains(&json!(FINALIZER)) {
            all.push(json!(FINALIZER));
            self.object["metadata"]["finalizers"] = json!(all);
            self.save().await?;
        }
        let observed = Box::pin(cloud.observe(&cluster)).await;
        let mut world =
            observed.map_err(|error| failure(&cluster, Step::Vpc, format!("cannot read the network: {error}")))?;
        world.added_tags = added_tags(&self.object);

        for step in Step::all(&cluster) {
            self.finish(step, &cluster, &cloud, &mut world).await?;
            let condition = step.condition().0;
            if cluster.is_deleting {
                let deleted = Problem::info("Deleted", "");
                conditions::set(&mut self.object, condition, Some(&deleted).filter(|_| step != Step::Ownership));
                continue;
            }
            let planner = Planner { cluster: &cluster, world: &world };
            planner.report(step, &mut self.object);
            if step == Step::LoadBalancer {
                self.resolve(planner).await?;
            }
            conditions::set(&mut self.object, condition, None);
            // Nothing is built on a VPC or a subnet whose id is not stored.
            self.save().await?;
            cluster.generation = self.object["metadata"]["generation"].as_i64();
            cluster.spec = Spec::parse(&self.object["spec"]).map_err(refuse)?;
        }
        if !cluster.is_deleting {
            Planner { cluster: &cluster, world: &world }.report_ready(&mut self.object);
            self.save().await?;
            conditions::set(&mut self.object, "Ready", None);
        }
        Ok(())
    }

    async fn connect(&mut self, cluster: &Cluster, memory: &mut Memory) -> Result<Cloud, Stop> {
        const RETRIEVED: &str = "PrincipalCredentialRetrieved";
        const ALLOWED: &str = "PrincipalUsageAllowed";
        let chain =
            identity::resolve(self.context, &cluster.namespace, &cluster.spec.identity_ref).await.map_err(|error| {
                let (condition, reason) = match error {
                    identity::Error::Forbidden { is_source: false, .. } => (ALLOWED, "PrincipalUsageUnauthorized"),
                    identity::Error::Forbidden { is_source: true, .. } => (ALLOWED, "SourcePrincipalUsageUnauthorized"),
                    identity::Error::Unusable(_) => (RETRIEVED, "CredentialProviderBuildFailed"),
                };
                Stop::Unmet(condition, Problem::error(reason, error.to_string()))
            })?;
        conditions::set(&mut self.object, ALLOWED, None);
        let key = (cluster.spec.region.clone(), chain);
        let cloud = match memory.cloud.take() {
            Some((known, cloud)) if known == key => cloud,
            _ => (self.context.connector.connect(&key.0, &key.1).await).map_err(|message| {
                Stop::Unmet(RETRIEVED, Problem::error("PrincipalCredentialRetrievalFailed", message))
            })?,
        };
        memory.cloud = Some((key, cloud.clone()));
        conditions::set(&mut self.object, RETRIEVED, None);
        Ok(cloud)
    }

    /// Makes a step's changes until it is done or cannot go on.
    async fn finish(&mut self, step: Step, cluster: &Cluster, cloud: &Cloud, world: &mut World) -> Result<(), Stop> {
        let wait = |reason, message| Stop::Unmet(step.condition().0, Problem::info(reason, message));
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
                world.added_tags.entry(id.clone()).or_default().extend(tags.keys().cloned());
                self.object["metadata"]["annotations"][ADDED_TAGS] = json!(json!(world.added_tags).to_string());
                self.save().await?;
            }
            if self.trigger.has_changed().is_err() || self.trigger.borrow().is_paused() {
                return Err(Stop::Interrupted);
            }
            if let Change::Create(New::NatGateway { replaces: Some(note), .. }, _) = &*change {
                self.context.events.warning(self.reference(), "FailedNATGateway", note).await;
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
                Change::Delete(_, id) | Change::Edit(_, id, Edit::Detach(_)) if error.is_in_use() => {
                    let blockers = world.blockers(id);
                    let message =
                        if blockers.is_empty() { message } else { format!("{id} is still used by {}", list(blockers)) };
                    wait("Deleting", message)
                }
                _ if error.is_not_found() && self.created.iter().any(|id| error.to_string().contains(id)) => {
                    wait("WaitForAWS", message)
                }
                _ => {
                    self.context.events.warning(self.reference(), &self.count("Failed", &change), &message).await;
                    failure(cluster, step, message)
                }
            });
        }
        Err(failure(cluster, step, format!("this change has no effect: {}", list(last))))
    }

    async fn announce(&mut self, change: &Change, id: &str) {
        let mut note = change.to_string();
        if let Change::Create(..) = change {
            note = format!("{note}: {id}");
            self.created.push(id.to_owned());
        }
        self.changes += 1;
        info!("{note}");
        self.context.events.normal(self.reference(), &self.count("Successful", change), &note).await;
    }

    /// Counts a call, and returns the reason of its event.
    fn count(&self, result: &str, change: &Change) -> String {
        let reason = format!("{result}{}", change.reason());
        self.context.changes.get_or_create(&[("reason", reason.clone())]).inc();
        reason
    }

    /// Holds back a new cluster until its load balancer's name resolves.
    async fn resolve(&self, planner: Planner<'_>) -> Result<(), Stop> {
        let is_due = self.context.args.wait_for_dns && planner.cluster.status["ready"] != true;
        let Some((_, balancer)) = planner.load_balancer().filter(|_| is_due) else { return Ok(()) };
        match tokio::time::timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((balancer.dns_name.as_str(), 0))).await {
            Ok(Ok(_)) => Ok(()),
            _ => {
                let problem =
                    Problem::info("WaitForDNSNameResolve", format!("waiting for {} to resolve", balancer.dns_name));
                Err(Stop::Unmet(Step::LoadBalancer.condition().0, problem))
            }
        }
    }

    async fn report(&mut self, condition: &str, problem: Problem) -> Outcome {
        let is_news = conditions::set(&mut self.object, condition, Some(&problem));
        conditions::set(&mut self.object, "Ready", Some(&problem));
        if !problem.is_error {
            if is_news {
                info!("{}", problem.message);
            }
            return Outcome::Again;
        }
        if is_news {
            self.context.events.warning(self.reference(), problem.reason, &problem.message).await;
        }
        Outcome::Failed(problem.message)
    }

    /// Drops the finalizer once AWS has shown nothing for a whole interval, as a single read may be stale.
    async fn release(&mut self, memory: &mut Memory) -> kube::Result<Outcome> {
        if memory.empty_since.get_or_insert_with(Instant::now).elapsed() < self.context.args.poll_interval {
            let outcome = self.report("Ready", Problem::info("Deleting", "checking that nothing is left")).await;
            self.save_status().await?;
            return Ok(outcome);
        }
        let others: Vec<_> = finalizers(&self.object).into_iter().filter(|name| name != FINALIZER).collect();
        self.object["metadata"]["finalizers"] = json!(others);
        self.save().await?;
        info!("deleted");
        *memory = Memory::default();
        Ok(Outcome::Settled)
    }

    /// Stores the metadata and the spec, if they have changed.
    async fn save(&mut self) -> kube::Result<()> {
        if ["metadata", "spec"].iter().any(|part| self.object[part] != self.stored[part]) {
            self.stored = json!(self.api.replace(self.name, &params(), &self.body()?).await?);
            for part in ["metadata", "spec"] {
                self.object[part] = self.stored[part].clone();
            }
        }
        Ok(())
    }

    async fn save_status(&mut self) -> kube::Result<()> {
        self.object["status"]["ready"] = json!(self.object["status"]["ready"] == true);
        if self.object["status"] != self.stored["status"] {
            self.api.replace_status(self.name, &params(), &self.body()?).await?;
        }
        Ok(())
    }

    fn body(&self) -> kube::Result<DynamicObject> {
        DynamicObject::deserialize(&self.object).map_err(kube::Error::SerdeError)
    }

    fn reference(&self) -> ObjectReference {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let metadata = &self.object["metadata"];
        ObjectReference {
            api_version: text(&self.object["apiVersion"]),
            kind: text(&self.object["kind"]),
            namespace: text(&metadata["namespace"]),
            name: text(&metadata["name"]),
            uid: text(&metadata["uid"]),
            ..ObjectReference::default()
        }
    }
}

/// Reads which tags we have put on the user's subnets.
pub fn added_tags(object: &Value) -> ById<BTreeSet<String>> {
    object["metadata"]["annotations"][ADDED_TAGS]
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

fn finalizers(object: &Value) -> Vec<Value> {
    object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default()
}

fn failure(cluster: &Cluster, step: Step, message: String) -> Stop {
    let (condition, reason) = step.condition();
    Stop::Unmet(condition, Problem::error(if cluster.is_deleting { "DeletingFailed" } else { reason }, message))
}

fn params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() }
}

impl From<kube::Error> for Stop {
    fn from(error: kube::Error) -> Self {
        Self::Kubernetes(error)
    }
}
