//! Decides when each AWSCluster gets a pass.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{ApiResource, DynamicObject};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tombolo_cluster::Backoff;
use tombolo_cluster::watch::{Event, Query, follow};
use tombolo_process::Gate;
use tracing::{Instrument, info_span, warn};

use super::pass::{self, Memory, Outcome};
use super::{Context, resources};

/// A namespace and a name.
pub type Key = (String, String);

/// The parts of an object whose change calls for a pass. The status is not among them.
#[derive(Clone, Debug, Default, PartialEq)]
struct Summary {
    is_ours: bool,
    is_paused: bool,
    owner: Option<String>,
    fingerprint: Value,
}

/// What a task is told of its AWSCluster and of the owning Cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trigger {
    object: Summary,
    owner: Option<Summary>,
}

impl Trigger {
    pub fn is_paused(&self) -> bool {
        self.object.is_paused || self.owner.as_ref().is_some_and(|owner| owner.is_paused)
    }
}

/// Follows both kinds for ever. Dropping the future ends every task.
pub async fn supervise(context: Arc<Context>, gate: Gate) {
    let mut tasks = JoinSet::new();
    let mut object_events = watch_kind(
        &context,
        &mut tasks,
        vec![resources::infrastructure("AWSCluster")],
    );
    let mut owner_events = watch_kind(&context, &mut tasks, resources::clusters());
    let mut objects = HashMap::new();
    let mut owners = HashMap::new();
    let mut triggers: HashMap<Key, watch::Sender<Trigger>> = HashMap::new();
    loop {
        let is_changed = tokio::select! {
            Some(event) = object_events.recv() => {
                if matches!(event, Event::Listed(_)) {
                    gate.open();
                }
                update(&mut objects, event)
            }
            Some(event) = owner_events.recv() => update(&mut owners, event),
            Some(_) = tasks.join_next() => false,
        };
        if !is_changed {
            continue;
        }
        triggers.retain(|key, _| objects.get(key).is_some_and(|object| object.is_ours));
        for (key, object) in objects.iter().filter(|(_, object)| object.is_ours) {
            let owner = object
                .owner
                .clone()
                .and_then(|name| owners.get(&(key.0.clone(), name)).cloned());
            let trigger = Trigger {
                object: object.clone(),
                owner,
            };
            match triggers.get(key).filter(|sender| !sender.is_closed()) {
                Some(sender) => {
                    _ = sender
                        .send_if_modified(|old| std::mem::replace(old, trigger.clone()) != trigger)
                }
                None => {
                    let (sender, receiver) = watch::channel(trigger);
                    let span = info_span!("awscluster", namespace = key.0, name = key.1);
                    tasks.spawn(tend(context.clone(), key.clone(), receiver).instrument(span));
                    triggers.insert(key.clone(), sender);
                }
            }
        }
    }
}

fn watch_kind(
    context: &Context,
    tasks: &mut JoinSet<()>,
    versions: Vec<ApiResource>,
) -> mpsc::Receiver<Event<(Key, Summary)>> {
    let (sender, receiver) = mpsc::channel(64);
    let query = Query {
        namespace: context.args.namespace.clone(),
        ..Query::new(versions)
    };
    let take_unannotated = context.args.take_unannotated;
    let summarize = move |object: DynamicObject, resource: &ApiResource| {
        let value = json!(object);
        let metadata = object.metadata;
        let summary = Summary {
            is_ours: resources::is_ours(&value, take_unannotated),
            is_paused: resources::is_paused(&value),
            owner: resources::owner_name(&value).map(str::to_owned),
            fingerprint: match &*resource.kind {
                "Cluster" => value["spec"]["clusterNetwork"]["apiServerPort"].clone(),
                _ => json!([
                    metadata.uid,
                    metadata.generation,
                    metadata.annotations,
                    metadata.deletion_timestamp
                ]),
            },
        };
        (
            (
                metadata.namespace.unwrap_or_default(),
                metadata.name.unwrap_or_default(),
            ),
            summary,
        )
    };
    tasks.spawn(follow(
        context.client.clone(),
        query,
        summarize,
        move |event| {
            let sender = sender.clone();
            async move { sender.send(event).await.is_ok() }
        },
    ));
    receiver
}

/// Returns whether anything may have changed.
fn update(known: &mut HashMap<Key, Summary>, event: Event<(Key, Summary)>) -> bool {
    match event {
        Event::Listed(all) => {
            *known = all.into_iter().collect();
            true
        }
        Event::Listing(_) => false,
        Event::Withdrawn => !std::mem::take(known).is_empty(),
        Event::Applied((key, summary)) => known.insert(key, summary.clone()) != Some(summary),
        Event::Deleted((key, _)) => known.remove(&key).is_some(),
        Event::Failed(_) => false,
    }
}

/// Runs one AWSCluster's passes, one at a time. Between them it holds no worker.
async fn tend(context: Arc<Context>, key: Key, mut trigger: watch::Receiver<Trigger>) {
    let poll = context.args.poll_interval;
    let resync = context.args.sync_period;
    let mut backoff = Backoff::new(poll / 15, poll * 20);
    let mut memory = Memory::default();
    loop {
        if let Some(mut leadership) = context.leadership.clone() {
            while !leadership.is_leader() {
                tokio::select! {
                    () = leadership.changed() => {}
                    changed = trigger.changed() => if changed.is_err() { return },
                }
            }
        }
        let outcome = {
            let _worker = context.workers.acquire().await;
            trigger.mark_unchanged();
            let pass = Box::pin(pass::run(&context, &key, &trigger, &mut memory));
            match &context.leadership {
                Some(leadership) => leadership.guard(pass).await.unwrap_or(Outcome::Again),
                None => pass.await,
            }
        };
        if std::mem::take(&mut memory.has_progressed) {
            backoff.reset();
        }
        let (label, delay) = match outcome {
            Outcome::Settled => ("settled", resync),
            Outcome::Again => ("again", poll.min(resync)),
            Outcome::Conflict => ("conflict", backoff.next_delay().min(Duration::from_secs(1))),
            Outcome::Failed(ref message) => {
                warn!("{message}");
                ("failed", backoff.next_delay())
            }
        };
        if matches!(outcome, Outcome::Settled | Outcome::Again) {
            backoff.reset();
        }
        context
            .passes
            .get_or_create(&[("outcome", label.to_owned())])
            .inc();
        // Our own write to the spec is a trigger too, and must not cancel the pause after a
        // throttled call.
        let least = if backoff.failures() > 0 {
            delay.min(poll / 15)
        } else {
            Duration::ZERO
        };
        sleep(least).await;
        if let Ok(Err(_)) = timeout(delay - least, trigger.changed()).await {
            return;
        }
    }
}
