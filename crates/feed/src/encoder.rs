//! Turns each Model into lines, at a cost that follows what changed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use imbl::OrdMap;
use serde::Serialize;
use serde_json::value::to_raw_value;
use tombolo_model::matching::changes;
use tombolo_model::{Model, Str, TrafficPolicy, shared};

use crate::needs::{self, Needs};
use crate::parts::Sent;
use crate::rule::WireRoute;
use crate::wire::{Commit, Line, Op, Section, digest};
use crate::{Edition, Position, Roles};

/// What all subscribers with the same roles have been sent.
pub struct Encoder {
    roles: Roles,
    last: Option<Edition>,
    entries: BTreeMap<(Section, Box<str>), Entry>,
    parts: Rc<Sent>,
    digest: u64,
}

struct Entry {
    line: Bytes,
    parts: Vec<Str>,
}

/// One update, as it is put together.
struct Batch<'e> {
    encoder: &'e mut Encoder,
    lines: Vec<Bytes>,
    /// Released only at the end, so that a part which passes from one entry to another is not sent again.
    released: Vec<Str>,
}

/// The very part that the policy's rules hold.
#[derive(Serialize, serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct SharedPolicy(#[serde(with = "shared")] pub Arc<TrafficPolicy>);

impl Encoder {
    pub fn new(roles: Roles) -> Self {
        Self {
            roles,
            last: None,
            entries: BTreeMap::new(),
            parts: Rc::default(),
            digest: 0,
        }
    }

    /// Returns the lines that lead from the last edition to this one. There are none if nothing has
    /// changed for these roles.
    pub fn update(&mut self, edition: &Edition) -> serde_json::Result<Vec<Bytes>> {
        let last = self.last.take();
        let parts = self.parts.clone();
        let mut batch = Batch {
            encoder: self,
            lines: Vec::new(),
            released: Vec::new(),
        };
        shared::using(parts.clone(), || batch.compare(last.as_ref(), edition))?;
        let Batch {
            mut lines,
            released,
            ..
        } = batch;
        for id in parts.release(released) {
            lines.push(
                Line {
                    op: Op::Forget,
                    key: id.as_str().into(),
                    ..Line::default()
                }
                .to_bytes()?,
            );
        }

        let mut sent = edition.clone();
        match last {
            // Subscribers hear of no position until their Model changes.
            Some(last) if lines.is_empty() => sent.position = last.position,
            last => {
                let known = last.unwrap_or_default().position.0;
                let mut moved = edition.position.clone();
                moved
                    .0
                    .retain(|source, mark| known.get(source) != Some(mark));
                lines.push(self.commit(moved)?);
            }
        }
        self.last = Some(sent);
        Ok(lines)
    }

    /// Returns the lines that bring a subscriber to the last edition. One whose last commit had this
    /// `digest` is there already.
    pub fn catch_up(&self, digest: Option<u64>) -> serde_json::Result<Vec<Bytes>> {
        let mut lines = Vec::new();
        if digest != Some(self.digest) {
            lines.push(
                Line {
                    op: Op::Start,
                    ..Line::default()
                }
                .to_bytes()?,
            );
            lines.extend(self.parts.lines());
            lines.extend(self.entries.values().map(|it| it.line.clone()));
        }
        lines.push(
            self.commit(
                self.last
                    .iter()
                    .map(|it| it.position.clone())
                    .next()
                    .unwrap_or_default(),
            )?,
        );
        Ok(lines)
    }

    pub fn digest(&self) -> u64 {
        self.digest
    }

    fn commit(&self, position: Position) -> serde_json::Result<Bytes> {
        let value = to_raw_value(&Commit {
            digest: self.digest,
            position,
        })?;
        Line {
            op: Op::Commit,
            value: Some(&value),
            ..Line::default()
        }
        .to_bytes()
    }
}

impl Batch<'_> {
    fn compare(&mut self, last: Option<&Edition>, edition: &Edition) -> serde_json::Result<()> {
        let empty = Model::default();
        let old = last.map_or(&empty, |it| &it.model);
        let Model {
            gateways,
            listener_sets,
            routes,
            upstreams,
            policies,
            consumers,
            dns,
            peering,
            hosts,
            // Only the controller talks to Kong.
            kong: _,
        } = &*edition.model;
        if self.encoder.roles.proxy {
            if last.is_none_or(|it| it.settings != edition.settings) {
                self.put(Section::Settings, "", Needs::new(), &edition.settings)?;
            }
            self.section(Section::Gateway, &old.gateways, gateways, |it| {
                (needs::of_listeners(&it.listeners), it)
            })?;
            self.section(
                Section::ListenerSet,
                &old.listener_sets,
                listener_sets,
                |it| (needs::of_listeners(&it.listeners), it),
            )?;
            self.section(Section::Policy, &old.policies, policies, |it| {
                (needs::of_traffic_policy(it), SharedPolicy(it.clone()))
            })?;
            self.section(Section::Consumer, &old.consumers, consumers, |it| {
                (needs::of_consumer(it), it)
            })?;
            self.section(Section::Upstream, &old.upstreams, upstreams, |it| {
                (needs::of_upstream(it), it)
            })?;
            self.section(Section::Route, &old.routes, routes, |it| {
                (Needs::new(), WireRoute::new(it))
            })?;
            if old.peering != *peering {
                self.put(Section::Peering, "", Needs::new(), peering)?;
            }
            self.section(Section::Host, &old.hosts, hosts, |it| (Needs::new(), it))?;
        }
        if self.encoder.roles.dns {
            if old.dns.zones != dns.zones {
                self.put(Section::Zones, "", Needs::new(), &dns.zones)?;
            }
            self.section(Section::Name, &old.dns.names, &dns.names, |it| {
                (Needs::new(), it)
            })?;
        }
        Ok(())
    }

    fn section<'m, K: Ord + Display, V: PartialEq, W: Serialize>(
        &mut self,
        section: Section,
        old: &'m OrdMap<K, V>,
        new: &'m OrdMap<K, V>,
        on_wire: impl Fn(&'m V) -> (Needs, W),
    ) -> serde_json::Result<()> {
        for (key, _, value) in changes(old, new) {
            let key = key.to_string();
            match value.map(&on_wire) {
                Some((needs, value)) => self.put(section, &key, needs, &value)?,
                None => {
                    self.replace(section, &key, None);
                    self.lines.push(
                        Line {
                            op: Op::Remove,
                            section: Some(section),
                            key: key.into(),
                            ..Line::default()
                        }
                        .to_bytes()?,
                    );
                }
            }
        }
        Ok(())
    }

    fn put(
        &mut self,
        section: Section,
        key: &str,
        needs: Needs,
        value: &impl Serialize,
    ) -> serde_json::Result<()> {
        let (value, parts) = self.encoder.parts.holding(|| to_raw_value(value));
        let line = Line {
            op: Op::Put,
            section: Some(section),
            key: key.into(),
            needs: needs.into_iter().map(Cow::from).collect(),
            value: Some(&value?),
        }
        .to_bytes()?;
        self.lines.extend(self.encoder.parts.take_new_lines());
        self.lines.push(line.clone());
        self.replace(section, key, Some(Entry { line, parts }));
        Ok(())
    }

    fn replace(&mut self, section: Section, key: &str, entry: Option<Entry>) {
        let Encoder {
            entries,
            digest: sum,
            ..
        } = self.encoder;
        let mut toggle = |entry: &Entry| *sum ^= digest(&[&entry.line]) as u64;
        if let Some(old) = entries.remove(&(section, key.into())) {
            toggle(&old);
            self.released.extend(old.parts);
        }
        if let Some(entry) = entry {
            toggle(&entry);
            entries.insert((section, key.into()), entry);
        }
    }
}
