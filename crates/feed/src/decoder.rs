//! Turns lines back into Models. An entry that cannot be read closes what it covers, and no more.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use imbl::OrdMap;
use serde::de::DeserializeOwned;
use serde::de::value::{Error as KeyError, StrDeserializer};
use serde_json::value::RawValue;
use tombolo_model::{Gateway, Listener, ListenerSet, Model, Origin, Route, Upstream, shared};

use crate::encoder::SharedPolicy;
use crate::parts::Received;
use crate::rule::WireRoute;
use crate::wire::{Commit, Line, MAX_LINE_BYTES, Op, Section};
use crate::{Edition, Greeting, Roles, Settings, needs};

/// The most that may come before a commit. It is several times a Model of 100,000 routes.
const MAX_BATCH_BYTES: usize = 1 << 30;

/// It outlives connections, so that a subscriber can go on where it was.
#[derive(Default)]
pub struct Decoder {
    /// What stands for the controller's own bind address.
    bind_address: Option<IpAddr>,
    committed: Option<Edition>,
    /// That of the last commit. Unset while lines have come since.
    digest: Option<u64>,
    draft: Model,
    settings: Arc<Settings>,
    is_fresh_start: bool,
    parts: Rc<Received>,
    /// The start of a line whose end is yet to come.
    partial: Vec<u8>,
    batch_bytes: usize,
}

/// None of them quotes the stream, which holds keys.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("a line of the feed is malformed")]
    Malformed,
    #[error("a line of the feed is longer than {MAX_LINE_BYTES} bytes")]
    LongLine,
    #[error("one change in the feed is larger than {MAX_BATCH_BYTES} bytes")]
    LargeBatch,
}

/// What a line has led to.
pub(crate) enum Read {
    Start,
    Change,
    Commit,
}

impl Decoder {
    pub fn new(bind_address: Option<IpAddr>) -> Self {
        Self {
            bind_address,
            ..Self::default()
        }
    }

    /// That of the last commit.
    pub fn edition(&self) -> Option<&Edition> {
        self.committed.as_ref()
    }

    /// Drops what a broken connection has left half read, and returns what to open the next with.
    pub fn greet(&mut self, roles: Roles) -> Greeting {
        self.partial = Vec::new();
        self.batch_bytes = 0;
        Greeting {
            roles,
            position: self
                .committed
                .as_ref()
                .map(|it| it.position.clone())
                .unwrap_or_default(),
            digest: self.digest,
        }
    }

    /// Takes the next bytes of the stream, and returns whether they have brought a commit.
    pub fn read(&mut self, bytes: &[u8]) -> Result<bool, DecodeError> {
        self.read_lines(bytes, |_, _| {})
    }

    pub(crate) fn read_lines(
        &mut self,
        mut bytes: &[u8],
        mut after_each: impl FnMut(&[u8], &Read),
    ) -> Result<bool, DecodeError> {
        let mut has_committed = false;
        while !bytes.is_empty() {
            let end = memchr::memchr(b'\n', bytes);
            let (piece, rest) = bytes.split_at(end.map_or(bytes.len(), |at| at + 1));
            bytes = rest;
            self.batch_bytes += piece.len();
            if self.partial.len() + piece.len() > MAX_LINE_BYTES {
                return Err(DecodeError::LongLine);
            }
            if self.batch_bytes > MAX_BATCH_BYTES {
                return Err(DecodeError::LargeBatch);
            }
            self.partial.extend_from_slice(piece);
            if end.is_some() {
                let line = std::mem::take(&mut self.partial);
                let read = shared::using(self.parts.clone(), || self.apply(&line))?;
                has_committed |= matches!(read, Read::Commit);
                after_each(&line, &read);
            }
        }
        Ok(has_committed)
    }

    fn apply(&mut self, text: &[u8]) -> Result<Read, DecodeError> {
        self.digest = None;
        let line: Line<'_> = serde_json::from_slice(text).map_err(|_| DecodeError::Malformed)?;
        let value = line.value.ok_or(DecodeError::Malformed);
        match line.op {
            Op::Start => {
                self.draft = Model::default();
                self.is_fresh_start = true;
                self.parts.start();
                return Ok(Read::Start);
            }
            Op::Commit => {
                self.commit(parse(value?).ok_or(DecodeError::Malformed)?);
                return Ok(Read::Commit);
            }
            Op::Part => self.parts.add(&line.key, value?.get()),
            Op::Forget => self.parts.forget(&line.key),
            Op::Put => self.set(&line, Some(value?)),
            Op::Remove => self.set(&line, None),
            Op::Unknown => {}
        }
        Ok(Read::Change)
    }

    fn commit(
        &mut self,
        Commit {
            digest,
            position: moved,
        }: Commit,
    ) {
        let last = self.committed.take().filter(|_| !self.is_fresh_start);
        let mut position = last.unwrap_or_default().position;
        position.0.extend(moved.0);
        self.committed = Some(Edition {
            model: Arc::new(self.draft.clone()),
            settings: self.settings.clone(),
            position,
        });
        self.digest = Some(digest);
        self.is_fresh_start = false;
        self.batch_bytes = 0;
        self.parts.commit();
    }

    /// With no value, the entry is removed.
    fn set(&mut self, line: &Line<'_>, value: Option<&RawValue>) {
        let lacking = needs::lacking(&line.needs);
        let known = value.filter(|_| lacking.is_none());
        let last = self
            .committed
            .as_ref()
            .map(|it| it.model.clone())
            .unwrap_or_default();
        let moved = self.settings.bind_address.zip(self.bind_address);
        let draft = &mut self.draft;
        let key = &*line.key;
        let is_read = match line.section.unwrap_or(Section::Unknown) {
            Section::Settings => known.and_then(parse).map(|it| self.settings = it).is_some(),
            Section::Gateway => {
                let gateway = known.and_then(parse).map(|it: Gateway| {
                    Arc::new(Gateway {
                        listeners: rebind(it.listeners, moved),
                        ..it
                    })
                });
                store(&mut draft.gateways, &last.gateways, key, gateway)
            }
            Section::ListenerSet => {
                let set = known.and_then(parse).map(|it: ListenerSet| {
                    Arc::new(ListenerSet {
                        listeners: rebind(it.listeners, moved),
                        ..it
                    })
                });
                store(&mut draft.listener_sets, &last.listener_sets, key, set)
            }
            Section::Policy => store(
                &mut draft.policies,
                &last.policies,
                key,
                known.and_then(parse).map(|SharedPolicy(it)| it),
            ),
            Section::Consumer => store(
                &mut draft.consumers,
                &last.consumers,
                key,
                known.and_then(parse),
            ),
            Section::Upstream => {
                // A clone has no room to spare in its lists.
                let upstream = known
                    .and_then(parse::<Upstream>)
                    .as_ref()
                    .cloned()
                    .map(Arc::new);
                let is_read = upstream.is_some();
                let closed = || {
                    Arc::new(Upstream {
                        failure: Some("this proxy is too old to call it".into()),
                        ..Upstream::default()
                    })
                };
                store(
                    &mut draft.upstreams,
                    &last.upstreams,
                    key,
                    value.map(|_| upstream.unwrap_or_else(closed)),
                ) && is_read
            }
            Section::Route => {
                let route = value
                    .zip(parse_key::<Origin>(key))
                    .and_then(|(value, origin)| {
                        let route: WireRoute<'_, &RawValue> =
                            serde_json::from_str(value.get()).ok()?;
                        Some(compact(route.into_route(origin, lacking), draft))
                    });
                match route {
                    Some(route) => {
                        put(
                            &mut draft.routes,
                            &last.routes,
                            route.origin.clone(),
                            Arc::new(route),
                        );
                        true
                    }
                    None => store(&mut draft.routes, &last.routes, key, None),
                }
            }
            Section::Zones => known
                .and_then(parse)
                .map(|it| draft.dns.zones = it)
                .is_some(),
            Section::Name => store(
                &mut draft.dns.names,
                &last.dns.names,
                key,
                known.and_then(parse),
            ),
            Section::Peering => {
                // Peers that cannot be read are none: the last may hold one that has been removed.
                let peering = known.and_then(parse);
                let is_read = peering.is_some();
                draft.peering = peering.flatten();
                is_read
            }
            Section::Host => store(&mut draft.hosts, &last.hosts, key, known.and_then(parse)),
            Section::Unknown => true,
        };
        if value.is_some() && !is_read {
            tracing::warn!(section = ?line.section, key, "this build is too old to read an entry of the feed, and does not serve it; upgrade it");
        }
    }
}

fn parse<T: DeserializeOwned>(value: &RawValue) -> Option<T> {
    serde_json::from_str(value.get()).ok()
}

fn parse_key<K: DeserializeOwned>(key: &str) -> Option<K> {
    K::deserialize(StrDeserializer::<KeyError>::new(key)).ok()
}

/// Returns whether the key now has a value.
fn store<K: Ord + Clone + DeserializeOwned, V: Clone + PartialEq>(
    draft: &mut OrdMap<K, V>,
    last: &OrdMap<K, V>,
    key: &str,
    value: Option<V>,
) -> bool {
    let Some(key) = parse_key::<K>(key) else {
        return false;
    };
    let Some(value) = value else {
        draft.remove(&key);
        return false;
    };
    put(draft, last, key, value);
    true
}

/// An entry that is as it was keeps its allocations, so that a fresh start does not hold two Models.
fn put<K: Ord + Clone, V: Clone + PartialEq>(
    draft: &mut OrdMap<K, V>,
    last: &OrdMap<K, V>,
    key: K,
    value: V,
) {
    match last.get_key_value(&key) {
        Some((key, same)) if *same == value => draft.insert(key.clone(), same.clone()),
        _ => draft.insert(key, value),
    };
}

/// Reading leaves room to spare in each list, and a copy of each name. That is half of a small route.
fn compact(mut route: Route, model: &Model) -> Route {
    for listener in &mut route.listeners {
        let declared = model
            .gateways
            .get(&listener.owner)
            .and_then(|it| it.listeners.iter().find(|it| it.id == *listener));
        if let Some(declared) = declared {
            listener.clone_from(&declared.id);
        }
    }
    for id in route
        .rules
        .iter_mut()
        .flat_map(|it| &mut it.backends)
        .flat_map(|it| &mut it.upstream)
    {
        if let Some((known, _)) = model.upstreams.get_key_value(id) {
            id.clone_from(known);
        }
        if id.service.namespace == route.origin.namespace {
            route.origin.namespace = id.service.namespace.clone();
        }
    }
    route.clone()
}

fn rebind(mut listeners: Vec<Listener>, moved: Option<(IpAddr, IpAddr)>) -> Vec<Listener> {
    let Some((from, to)) = moved else {
        return listeners;
    };
    for socket in listeners.iter_mut().flat_map(|it| &mut it.sockets) {
        if socket.address.ip() == from {
            socket.address.set_ip(to);
        }
    }
    listeners
}
