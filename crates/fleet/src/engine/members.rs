//! Keeps one link to each member that the hub defines.

use std::collections::BTreeSet;
use std::time::Instant;

use k8s_openapi::jiff::Timestamp;
use kube::Client;
use tombolo_cluster::watch::ReadError;
use tracing::{info, warn};

use super::{Engine, Input};
use crate::Fault;
use crate::kinds::Feed;
use crate::member::link::Link;
use crate::member::{self, Member};
use crate::object::Key;
use crate::plan::Unit;
use crate::world::{MemberState, Place, Topic};

impl Engine {
    pub(super) fn review_all_members(&mut self) {
        let tables =
            member::FEEDS.map(|feed| (feed.clone(), self.world.tables.get(&(Place::Hub, feed))));
        if !tables.iter().all(|(_, table)| {
            table.is_some_and(|it| it.lists > 0 || it.failure == Some(ReadError::Missing))
        }) {
            return;
        }
        let defined = tables.into_iter().flat_map(|(feed, table)| {
            table
                .into_iter()
                .flat_map(|table| table.objects.keys())
                .map(move |key| member::named_by(&feed, key))
        });
        let keys: BTreeSet<Key> = defined.collect();
        if !std::mem::replace(&mut self.world.knows_members, true) {
            self.world.members_known_at = Instant::now();
            self.dirty.extend(self.units.keys().cloned());
        }
        keys.iter().for_each(|key| self.review_member(key));
    }

    pub(super) fn review_member(&mut self, key: &Key) {
        let tables = &self.world.tables;
        let found = Member::find(key, |feed, key| {
            Some(&**tables.get(&(Place::Hub, feed))?.objects.get(key)?)
        });
        match (found, self.world.members.get_mut(key)) {
            (None, None) => return,
            (Some(member), Some(member_state)) if member_state.member == member => return,
            (Some(member), Some(member_state)) => {
                self.links[key].update(&member.access);
                member_state.member = member;
            }
            (Some(member), None) => {
                let serial = self.next_serial();
                let inputs = self.inputs.clone();
                let id = key.clone();
                let report = move |state| {
                    let inputs = inputs.clone();
                    let input = Input::Link {
                        member: id.clone(),
                        link: serial,
                        state,
                    };
                    async move { _ = inputs.send(input).await }
                };
                let restrictions = self.world.options.access.clone();
                self.links.insert(
                    key.clone(),
                    Link::start(serial, &member.access, restrictions, report),
                );
                let outage = Some((
                    Fault::new(member::CONNECTING, "the hub is connecting"),
                    Instant::now(),
                ));
                self.world.members.insert(
                    key.clone(),
                    MemberState::new(member, outage, Timestamp::now()),
                );
            }
            (None, Some(_)) => {
                info!(member = %key, "the member has been removed");
                let place = Place::Member(key.clone());
                self.world.remove_member(key, Instant::now());
                self.links.remove(key);
                self.overflows.remove(key);
                self.sessions.remove(&place);
            }
        }
        self.member_changed(key);
    }

    pub(super) fn linked(&mut self, key: &Key, link: u64, state: Result<Client, Fault>) {
        let is_current = self
            .links
            .get(key)
            .is_some_and(|current| current.serial == link);
        let Some(member_state) = self.world.members.get_mut(key).filter(|_| is_current) else {
            return;
        };
        let place = Place::Member(key.clone());
        match state {
            Ok(client) => {
                let was_too_large = member_state.is_too_large();
                self.open(place.clone(), client, self.links[key].allowance.clone());
                // These show what there is to do, so they are watched before any plan asks.
                let first = [Feed::DnsSlices, Feed::Exports, Feed::Imports];
                for feed in first
                    .into_iter()
                    .chain(self.overflows.remove(key).unwrap_or_default())
                {
                    self.follow(&place, &feed);
                }
                if !was_too_large {
                    self.end_outage(key);
                }
            }
            Err(fault) => {
                let before = member_state.outage.take();
                member_state.outage = Some((
                    fault.clone(),
                    before
                        .as_ref()
                        .map_or_else(Instant::now, |(_, since)| *since),
                ));
                let session = self.sessions.remove(&place);
                let regarding = member_state.member.reference();
                if fault.reason == Fault::TOO_LARGE {
                    // What was read would leave no room to read the member again.
                    self.world.forget(&place);
                    self.overflows
                        .entry(key.clone())
                        .or_default()
                        .extend(session.iter().flat_map(|it| it.watches.keys().cloned()));
                }
                if before.is_none_or(|(before, _)| before.reason != fault.reason) {
                    warn!(member = %key, reason = fault.reason, "cannot reach the member: {fault}");
                    let events = self.events.clone();
                    let leadership = self.leadership.clone();
                    self.tasks.spawn(async move {
                        leadership
                            .guard(events.warning(regarding, fault.reason, &fault.message))
                            .await;
                    });
                } else if fault.reason == Fault::TOO_LARGE {
                    info!(member = %key, "the member is still too large");
                }
            }
        }
        self.member_changed(key);
    }

    /// A member that was too large counts as reached only once all that it was sending has been
    /// read again.
    pub(super) fn review_size(&mut self, key: &Key) {
        let place = Place::Member(key.clone());
        let Some(session) = self.sessions.get(&place) else {
            return;
        };
        let is_answered = |feed: &Feed| {
            self.world
                .tables
                .get(&(place.clone(), feed.clone()))
                .is_some_and(|it| it.lists > 0 || it.failure.is_some())
        };
        if self
            .world
            .members
            .get(key)
            .is_some_and(MemberState::is_too_large)
            && session.watches.keys().all(is_answered)
            && session.allowance.check().is_ok()
        {
            self.end_outage(key);
            self.member_changed(key);
        }
    }

    fn end_outage(&mut self, key: &Key) {
        let Some(member_state) = self.world.members.get_mut(key) else {
            return;
        };
        info!(member = %key, "connected");
        member_state.outage = None;
        let events = self.events.clone();
        let leadership = self.leadership.clone();
        let regarding = member_state.member.reference();
        self.tasks.spawn(async move {
            leadership
                .guard(events.normal(regarding, "Connected", "The hub reaches this member"))
                .await;
        });
    }

    fn member_changed(&mut self, key: &Key) {
        self.metrics.member(
            key,
            self.world
                .members
                .get(key)
                .map(|member_state| member_state.outage.is_none()),
        );
        self.touch(&Topic::Members(key.namespace.clone()));
        self.touch(&Topic::Member(key.clone()));
        self.dirty.insert(Unit::Report(key.clone()));
    }
}
