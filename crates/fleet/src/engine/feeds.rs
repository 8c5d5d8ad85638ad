//! Keeps the tables in step with their clusters.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use kube::api::{ApiResource, DynamicObject, TypeMeta};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;
use tombolo_cluster::Backoff;
use tombolo_cluster::watch::{self, Event, Query};
use tracing::{Instrument, Span, warn_span};

use super::{Engine, Input};
use crate::kinds::Feed;
use crate::member::allowance::Allowance;
use crate::object::{Key, Object};
use crate::plan::Unit;
use crate::world::{Place, Table, Topic, groups_of};
use crate::{discovery, member};

/// How many writes one cluster gets at once, in each lane.
const WRITES_AT_ONCE: usize = 16;

/// The watches and writes on one cluster, for as long as it can be reached.
pub(super) struct Session {
    pub client: Client,
    pub allowance: Allowance,
    pub watches: HashMap<Feed, Watch>,
    /// DNS has a lane of its own, so that a failover never queues behind a rollout.
    lanes: [Arc<Semaphore>; 2],
}

pub(super) struct Watch {
    serial: u64,
    _task: AbortOnDropHandle<()>,
}

pub(super) enum News {
    /// How the cluster serves a kind that had to be looked up. Its objects follow.
    Found(discovery::Served),
    Event(Event<(Arc<Object>, ApiResource)>),
}

impl Session {
    pub fn lane(&self, feed: &Feed) -> Arc<Semaphore> {
        self.lanes[usize::from(*feed == Feed::DnsSlices)].clone()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.lanes.iter().for_each(|lane| lane.close());
    }
}

/// The way from one watch to the engine.
struct Sender {
    inputs: mpsc::Sender<Input>,
    place: Place,
    feed: Feed,
    watch: u64,
}

impl Sender {
    async fn follow(self, client: Client, allowance: Allowance, mut query: Query) {
        let convert = |mut raw: DynamicObject, resource: &ApiResource| {
            // The items of a list do not say their version, and managed fields are read by it.
            raw.types = Some(TypeMeta {
                api_version: resource.api_version.clone(),
                kind: resource.kind.clone(),
            });
            (
                Arc::new(allowance.hold(Object::new(&self.feed, raw))),
                resource.clone(),
            )
        };
        let Feed::OtherCopies(kind) = &self.feed else {
            return watch::follow(client, query, convert, |it| self.send(News::Event(it))).await;
        };
        let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));
        while !self.inputs.is_closed() {
            match discovery::find(&client, kind).await {
                Ok(served) => {
                    query.versions = vec![served.resource.clone()];
                    self.send(News::Found(served)).await;
                    // A kind that goes may come back in another version.
                    let send = |event| {
                        let stays = !matches!(event, Event::Withdrawn);
                        let sent = self.send(News::Event(event));
                        async move { sent.await && stays }
                    };
                    watch::follow(client.clone(), query.clone(), convert, send).await;
                    backoff.reset();
                }
                Err(failure) => _ = self.send(News::Event(Event::Failed(failure))).await,
            }
            tokio::time::sleep(backoff.next_delay()).await;
        }
    }

    /// Returns whether the engine still listens.
    async fn send(&self, news: News) -> bool {
        let input = Input::Watched {
            place: self.place.clone(),
            feed: self.feed.clone(),
            watch: self.watch,
            news,
        };
        self.inputs.send(input).await.is_ok()
    }
}

impl Engine {
    pub(super) fn open(&mut self, place: Place, client: Client, allowance: Allowance) {
        let lanes = [(); 2].map(|()| Arc::new(Semaphore::new(WRITES_AT_ONCE)));
        let watches = HashMap::new();
        self.sessions.insert(
            place,
            Session {
                client,
                allowance,
                watches,
                lanes,
            },
        );
    }

    /// Starts a watch, unless it runs or its cluster cannot be reached.
    pub(super) fn follow(&mut self, place: &Place, feed: &Feed) {
        let session = self.sessions.get_mut(place);
        let Some(session) = session.filter(|it| !it.watches.contains_key(feed)) else {
            return;
        };
        let span = match place {
            Place::Hub => Span::none(),
            Place::Member(member) => warn_span!("watch", %member),
        };
        self.serial += 1;
        let serial = self.serial;
        let sender = Sender {
            inputs: self.inputs.clone(),
            place: place.clone(),
            feed: feed.clone(),
            watch: serial,
        };
        let query = feed.query(&self.world.options.dns_namespace);
        let following = sender.follow(session.client.clone(), session.allowance.clone(), query);
        let _task = AbortOnDropHandle::new(tokio::spawn(following.instrument(span)));
        session
            .watches
            .insert(feed.clone(), Watch { serial, _task });
    }

    pub(super) fn watched(&mut self, place: &Place, feed: &Feed, watch: u64, news: News) {
        let current = self.sessions.get(place).and_then(|it| it.watches.get(feed));
        if current.is_none_or(|current| current.serial != watch) {
            return;
        }
        let event = match news {
            News::Event(event) => event,
            News::Found(served) => {
                let table = self.table(place, feed);
                table.resource = Some(served.resource);
                table.is_namespaced = Some(served.is_namespaced);
                table.failure = None;
                return self.touch(&Topic::Feed(place.clone(), feed.clone()));
            }
        };
        let table = self.table(place, feed);
        let failure = if let Event::Failed(failure) = &event {
            Some(failure.clone())
        } else {
            None
        };
        let mut has_turned = std::mem::replace(&mut table.failure, failure.clone()) != failure;
        let exists = !matches!(event, Event::Deleted(_));
        match event {
            Event::Failed(_) => {}
            Event::Applied((object, resource)) | Event::Deleted((object, resource)) => {
                (table.revision, table.resource) = (object.revision(), Some(resource));
                // The answer to one of our writes may have overtaken the watch.
                let known = table.objects.get(&object.key).map(|known| known.revision());
                if known.is_none_or(|known| {
                    known < object.revision() || (known == object.revision() && !exists)
                }) {
                    self.set(place, feed, &object.key.clone(), exists.then_some(object));
                }
            }
            Event::Listed(listed) => {
                has_turned = true;
                self.replace_all(place, feed, listed);
            }
            Event::Listing(_) => {}
            Event::Withdrawn => {
                has_turned = true;
                self.replace_all(place, feed, Vec::new());
            }
        }
        if has_turned {
            self.touch(&Topic::Feed(place.clone(), feed.clone()));
            if member::FEEDS.contains(feed) {
                self.review_all_members();
            }
            if let Place::Member(member) = place {
                self.review_size(member);
            }
        }
    }

    fn replace_all(&mut self, place: &Place, feed: &Feed, listed: Vec<(Arc<Object>, ApiResource)>) {
        let table = self.table(place, feed);
        table.lists += 1;
        table.revision = listed
            .iter()
            .map(|(object, _)| object.revision())
            .max()
            .unwrap_or_default();
        if table.is_namespaced.is_none() {
            table.resource = listed.first().map(|(_, resource)| resource.clone());
        }
        let keys: HashSet<_> = listed.iter().map(|(object, _)| &object.key).collect();
        let gone: Vec<_> = table
            .objects
            .keys()
            .filter(|key| !keys.contains(key))
            .cloned()
            .collect();
        gone.iter().for_each(|key| self.set(place, feed, key, None));
        for (object, _) in listed {
            self.set(place, feed, &object.key.clone(), Some(object));
        }
    }

    pub(super) fn set(&mut self, place: &Place, feed: &Feed, key: &Key, new: Option<Arc<Object>>) {
        let old = self.table(place, feed).set(feed, key, new.clone());
        self.touch(&Topic::Object(place.clone(), feed.clone(), key.clone()));
        for object in old.iter().chain(&new) {
            for group in groups_of(feed, object) {
                self.touch(&Topic::Group(place.clone(), feed.clone(), group));
            }
            self.dirty
                .extend(Unit::about(place, feed, object, &self.world.options));
        }
        if member::FEEDS.contains(feed) && self.world.knows_members {
            self.review_member(&member::named_by(feed, key));
        }
    }

    pub(super) fn table(&mut self, place: &Place, feed: &Feed) -> &mut Table {
        self.world
            .tables
            .entry((place.clone(), feed.clone()))
            .or_default()
    }
}
