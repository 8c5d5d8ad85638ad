//! A cluster as a source of objects for the Store.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use kube::Client;
use kube::api::{ApiResource, DynamicObject};
use tokio::sync::{mpsc, oneshot};
use tombolo_api::{Change, Kind, Object, ObjectRef, Store, Str, decode};

use crate::progress::Progress;
use crate::watch::{self, Event, Query, ReadError};
use crate::writer::Live;

/// One kind to read.
#[derive(Clone, Debug)]
pub struct Subscription {
    pub kind: Kind,
    pub query: Query,
    pub need: Need,
}

/// When the first sync may go on without a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// When it is missing or forbidden.
    Optional,
    /// As `Optional`, and it is read only from when some object can refer to it. So a process that
    /// faces the internet holds no Opaque Secret unless a policy, a plugin or an Ingress may need one.
    OnDemand,
    /// When it is missing. If it is only forbidden, objects may exist that it would be harmful to
    /// overlook.
    IfServed,
    /// Never.
    Required,
}

/// News from one subscription.
#[derive(Debug)]
pub struct Update {
    subscription: Arc<Subscription>,
    event: Event<Item>,
}

#[derive(Debug)]
struct Item {
    id: ObjectRef,
    version: u64,
    object: Option<Object>,
    live: Option<Live>,
}

/// What the writer needs to hear of the objects that it may write.
#[derive(Debug)]
pub enum LiveEvent {
    /// A new list of this kind follows, in one namespace or all, so what was seen before is void.
    Reset(Kind, Option<String>),
    /// This kind cannot be read there, so an object that we do not know may still exist.
    Unread(Kind, Option<String>),
    Seen(ObjectRef, Option<Live>),
}

/// Turns updates into changes, and knows how far the first sync has come.
pub struct Source {
    /// The subscriptions that the first sync waits for, each with its last failure.
    waiting: BTreeMap<String, Option<String>>,
    /// Those that have not been started yet, each with what starts it.
    dormant: Vec<(String, oneshot::Sender<()>)>,
    /// Of the subscriptions that ask for versions.
    pub progress: Progress,
}

impl Source {
    /// Starts a task per subscription. They end when `updates` is closed.
    ///
    /// With an `instance`, updates also bring what a writer of that name needs.
    pub fn start<T: From<Update> + Send + 'static>(
        client: &Client,
        subscriptions: Vec<Subscription>,
        instance: Option<Str>,
        updates: &mpsc::Sender<T>,
    ) -> Self {
        let mut source = Self {
            waiting: BTreeMap::new(),
            dormant: Vec::new(),
            progress: Progress::default(),
        };
        for subscription in subscriptions.into_iter().map(Arc::new) {
            let (start, started) = oneshot::channel();
            if subscription.need == Need::OnDemand {
                source.dormant.push((subscription.query.to_string(), start));
            } else {
                source.waiting.insert(subscription.query.to_string(), None);
                _ = start.send(());
            }
            let query = Query {
                with_managed_fields: false,
                ..subscription.query.clone()
            };
            let kind = subscription.kind;
            let instance = instance.clone();
            let updates = updates.clone();
            let convert = move |object, version: &ApiResource| {
                Item::new(kind, object, version, instance.as_deref())
            };
            let send = move |event| {
                let updates = updates.clone();
                let update = Update {
                    subscription: subscription.clone(),
                    event,
                };
                async move { updates.send(update.into()).await.is_ok() }
            };
            let following = watch::follow(client.clone(), query, convert, send);
            tokio::spawn(async move {
                if started.await.is_ok() {
                    following.await;
                }
            });
        }
        source
    }

    /// What an update changes in `store`. What it means to the writer is added to `live_events`.
    pub fn receive(
        &mut self,
        update: Update,
        store: &Store,
        live_events: &mut Vec<LiveEvent>,
    ) -> Vec<Change> {
        let Subscription { kind, query, need } = &*update.subscription;
        if query.with_version {
            self.note_progress(&query.to_string(), &update.event);
        }
        let mut changes = Vec::new();
        let is_first_sync = !self.waiting.is_empty();
        let is_withdrawn = matches!(update.event, Event::Withdrawn);
        let mut replace_all = |items: Vec<Item>| {
            let listed: HashSet<_> = items.iter().map(|item| &item.id).collect();
            let in_scope = |id: &&ObjectRef| id.kind == *kind && query.covers(&id.namespace);
            let gone = store
                .iter()
                .map(Object::id)
                .filter(in_scope)
                .filter(|id| !listed.contains(id));
            changes.extend(gone.cloned().map(Change::Delete));
            live_events.push(LiveEvent::Reset(*kind, query.namespace.clone()));
            items
        };
        let items = match update.event {
            Event::Applied(item) => vec![item],
            Event::Listing(_) => Vec::new(),
            Event::Deleted(Item { id, version, .. }) => vec![Item {
                id,
                version,
                object: None,
                live: None,
            }],
            Event::Listed(items) => {
                self.waiting.remove(&query.to_string());
                replace_all(items)
            }
            Event::Withdrawn => replace_all(Vec::new()),
            Event::Failed(failure) => {
                if !matches!(failure, ReadError::Other(_)) {
                    live_events.push(LiveEvent::Unread(*kind, query.namespace.clone()));
                }
                if matches!(
                    (need, &failure),
                    (Need::Optional | Need::OnDemand, ReadError::Forbidden(_))
                        | (
                            Need::Optional | Need::OnDemand | Need::IfServed,
                            ReadError::Missing
                        )
                ) {
                    self.waiting.remove(&query.to_string());
                } else if let Some(last) = self.waiting.get_mut(&query.to_string()) {
                    let is_waivable =
                        kind.can_guard() && matches!(failure, ReadError::Forbidden(_));
                    *last = Some(if is_waivable {
                        format!(
                            "{failure}; grant it, or pass --ignore-kinds={}",
                            kind.distinct_name()
                        )
                    } else {
                        failure.to_string()
                    });
                }
                Vec::new()
            }
        };
        if is_withdrawn {
            live_events.push(LiveEvent::Unread(*kind, query.namespace.clone()));
        }
        if kind.reads_opaque_secrets() && !items.is_empty() {
            self.wake(is_first_sync);
        }
        for Item {
            id, object, live, ..
        } in items
        {
            if Live::is_kept_for(id.kind) {
                live_events.push(LiveEvent::Seen(id.clone(), live));
            }
            changes.push(object.map_or(Change::Delete(id), Change::Put));
        }
        changes
    }

    fn note_progress(&mut self, query: &str, event: &Event<Item>) {
        let progress = &mut self.progress;
        match event {
            Event::Listing(version) => progress.begin_list(query, *version),
            Event::Listed(items) => {
                progress.end_list(query);
                for item in items {
                    progress.see(query, &item.id, item.version, true);
                }
            }
            Event::Withdrawn => progress.end_list(query),
            Event::Applied(item) => progress.see(query, &item.id, item.version, true),
            Event::Deleted(item) => progress.see(query, &item.id, item.version, false),
            Event::Failed(_) => {}
        }
    }

    /// Whether some subscription has yet to be asked for.
    pub fn has_dormant(&self) -> bool {
        !self.dormant.is_empty()
    }

    /// Starts those that are read on demand. With `is_first_sync`, that sync then waits for them too.
    pub fn wake(&mut self, is_first_sync: bool) {
        for (name, start) in self.dormant.drain(..) {
            if start.send(()).is_ok() && is_first_sync {
                self.waiting.insert(name, None);
            }
        }
    }

    pub fn is_synced(&self) -> bool {
        self.waiting.is_empty()
    }

    /// What the first sync still waits for, and why. Empty once it is complete.
    pub fn waiting_for(&self) -> Vec<String> {
        let line = |(name, failure): (&String, &Option<String>)| match failure {
            Some(failure) => format!("{name} ({failure})"),
            None => name.clone(),
        };
        self.waiting.iter().map(line).collect()
    }
}

impl Item {
    fn new(kind: Kind, raw: DynamicObject, version: &ApiResource, instance: Option<&str>) -> Self {
        let object = decode::from_cluster(kind, &raw.metadata, &raw.data);
        let id = object.as_ref().map_or_else(
            || decode::object_ref(kind, &raw.metadata),
            |object| object.id().clone(),
        );
        Self {
            id,
            version: raw
                .metadata
                .resource_version
                .as_deref()
                .and_then(|it| it.parse().ok())
                .unwrap_or(0),
            object,
            live: instance.and_then(|instance| Live::new(kind, raw, version, instance)),
        }
    }
}
