//! Keeps the tables in step with their clusters.

use std::collections::HashSet;
use std::sync::Arc;

use kube::Client;
use kube::api::ApiResource;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tombolo_cluster::watch::{self, Event};
use tracing::{Instrument, Span, warn_span};

use super::{Engine, Input};
use crate::kinds::Feed;
use crate::member;
use crate::member::allowance::Allowance;
use crate::object::{Key, Object};
use crate::plan::Unit;
use crate::world::{Place, Table, Topic, groups_of};

/// How many writes one cluster gets at once, in each lane.
const WRITES_AT_ONCE: usize = 16;

/// The watches and writes on one cluster, for as long as it can be reached.
pub(super) struct Session {
    serial: u64,
    pub client: Client,
    pub allowance: Allowance,
    pub followed: HashSet<Feed>,
    watches: JoinSet<()>,
    /// DNS has a lane of its own, so that a failover never queues behind a rollout.
    lanes: [Arc<Semaphore>; 2],
}

impl Session {
    pub fn lane(&self, feed: Feed) -> Arc<Semaphore> {
        self.lanes[usize::from(feed == Feed::DnsSlices)].clone()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.lanes.iter().for_each(|lane| lane.close());
    }
}

impl Engine {
    pub(super) fn open(&mut self, place: Place, client: Client, allowance: Allowance) {
        let lanes = [(); 2].map(|()| Arc::new(Semaphore::new(WRITES_AT_ONCE)));
        let serial = self.next_serial();
        let followed = HashSet::new();
        let watches = JoinSet::new();
        self.sessions.insert(
            place,
            Session {
                serial,
                client,
                allowance,
                followed,
                watches,
                lanes,
            },
        );
    }

    /// Starts a watch, unless it runs or its cluster cannot be reached.
    pub(super) fn follow(&mut self, place: &Place, feed: Feed) {
        let Some(session) = self.sessions.get_mut(place) else {
            return;
        };
        if !session.followed.insert(feed) {
            return;
        }
        let span = match place {
            Place::Hub => Span::none(),
            Place::Member(member) => warn_span!("watch", %member),
        };
        let place = place.clone();
        let serial = session.serial;
        let inputs = self.inputs.clone();
        let send = move |event| {
            let inputs = inputs.clone();
            let input = Input::Watched {
                place: place.clone(),
                feed,
                session: serial,
                event,
            };
            async move { inputs.send(input).await.is_ok() }
        };
        let allowance = session.allowance.clone();
        let convert = move |raw, resource: &ApiResource| {
            (allowance.hold(Object::new(feed, raw)), resource.clone())
        };
        let query = feed.query(&self.world.options.dns_namespace);
        session
            .watches
            .spawn(watch::follow(session.client.clone(), query, convert, send).instrument(span));
    }

    pub(super) fn watched(
        &mut self,
        place: &Place,
        feed: Feed,
        session: u64,
        event: Event<(Object, ApiResource)>,
    ) {
        if self
            .sessions
            .get(place)
            .is_none_or(|current| current.serial != session)
        {
            return;
        }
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
                    self.set(
                        place,
                        feed,
                        &object.key.clone(),
                        exists.then(|| Arc::new(object)),
                    );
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
            self.touch(&Topic::Feed(place.clone(), feed));
            if member::FEEDS.contains(&feed) {
                self.review_all_members();
            }
            if let Place::Member(member) = place {
                self.review_size(member);
            }
        }
    }

    fn replace_all(&mut self, place: &Place, feed: Feed, listed: Vec<(Object, ApiResource)>) {
        let table = self.table(place, feed);
        table.lists += 1;
        table.revision = listed
            .iter()
            .map(|(object, _)| object.revision())
            .max()
            .unwrap_or_default();
        table.resource = listed.first().map(|(_, resource)| resource.clone());
        let keys: HashSet<_> = listed.iter().map(|(object, _)| &object.key).collect();
        let gone: Vec<_> = table
            .objects
            .keys()
            .filter(|key| !keys.contains(key))
            .cloned()
            .collect();
        gone.iter().for_each(|key| self.set(place, feed, key, None));
        for (object, _) in listed {
            self.set(place, feed, &object.key.clone(), Some(Arc::new(object)));
        }
    }

    pub(super) fn set(&mut self, place: &Place, feed: Feed, key: &Key, new: Option<Arc<Object>>) {
        let old = self.table(place, feed).set(feed, key, new.clone());
        self.touch(&Topic::Object(place.clone(), feed, key.clone()));
        for object in old.iter().chain(&new) {
            for group in groups_of(feed, object) {
                self.touch(&Topic::Group(place.clone(), feed, group));
            }
            self.dirty
                .extend(Unit::about(place, feed, object, &self.world.options));
        }
        if member::FEEDS.contains(&feed) && self.world.knows_members {
            self.review_member(&member::named_by(feed, key));
        }
    }

    pub(super) fn table(&mut self, place: &Place, feed: Feed) -> &mut Table {
        self.world.tables.entry((place.clone(), feed)).or_default()
    }
}
