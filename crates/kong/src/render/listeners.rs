//! What a route needs to know of its listeners. Kong has none, so they become criteria of the route.

use std::collections::BTreeMap;

use tombolo_model::{ListenerId, Model, Origin, Protocol, Route, Str, hostname};

/// Every listener, less its certificates, which no route depends on.
#[derive(Default, PartialEq)]
pub(super) struct Listeners {
    by_id: BTreeMap<ListenerId, Listener>,
    /// Those that have a hostname, by it.
    named: BTreeMap<Port, BTreeMap<Str, ListenerId>>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Listener {
    pub id: ListenerId,
    pub port: Port,
    pub protocol: Protocol,
    pub hostname: Option<Str>,
    pub gateway_has_https: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Port {
    pub gateway: Origin,
    pub number: u16,
}

/// One route's listeners.
#[derive(PartialEq)]
pub(super) struct Attachment {
    pub listeners: Vec<Listener>,
    /// A listener with a more exact hostname, which would keep some of the route's requests from it.
    pub displaced: Option<ListenerId>,
}

impl Listeners {
    pub fn of(model: &Model) -> Self {
        let mut has_https = BTreeMap::<&Origin, bool>::new();
        for (gateway, listener) in model.listeners() {
            *has_https.entry(gateway).or_default() |= listener.protocol == Protocol::Https;
        }
        let mut all = Self::default();
        for (gateway, listener) in model.listeners() {
            let port = Port {
                gateway: gateway.clone(),
                number: listener.port,
            };
            if let Some(name) = &listener.hostname {
                let on_port = all.named.entry(port.clone()).or_default();
                on_port.insert(name.clone(), listener.id.clone());
            }
            let summary = Listener {
                id: listener.id.clone(),
                port,
                protocol: listener.protocol,
                hostname: listener.hostname.clone(),
                gateway_has_https: has_https[gateway],
            };
            all.by_id.insert(listener.id.clone(), summary);
        }
        all
    }

    pub fn of_route(&self, route: &Route) -> Attachment {
        let listeners: Vec<Listener> = route
            .listeners
            .iter()
            .filter_map(|id| self.by_id.get(id).cloned())
            .collect();
        let displaced = listeners.iter().find_map(|it| self.displaced_by(route, it));
        Attachment {
            listeners,
            displaced: displaced.cloned(),
        }
    }

    fn displaced_by(&self, route: &Route, listener: &Listener) -> Option<&ListenerId> {
        let siblings = self.named.get(&listener.port)?;
        let is_displaced = |(name, id): &(&Str, &ListenerId)| {
            let is_narrower = listener
                .hostname
                .as_ref()
                .is_none_or(|own| hostname::covers(own, name));
            is_narrower && !route.listeners.contains(id)
        };
        let (_, id) = listener
            .hosts(&route.hostnames)
            .into_iter()
            .find_map(|host| {
                let mut wider = covering(&host).into_iter().flatten();
                let around =
                    wider.find_map(|name| siblings.get_key_value(&name).filter(is_displaced));
                if around.is_some() || !is_wide(&host) {
                    return around;
                }
                let is_within =
                    |name: &Str| host.as_ref().is_none_or(|it| hostname::covers(it, name));
                siblings
                    .iter()
                    .filter(is_displaced)
                    .find(|(name, _)| is_within(name))
            })?;
        Some(id)
    }
}

impl Listener {
    /// The hosts that it serves of those `declared`. With none declared, that is all of its own.
    pub fn hosts(&self, declared: &[Str]) -> Vec<Host> {
        if declared.is_empty() {
            return vec![self.hostname.clone()];
        }
        let narrow = |name: &Str| match &self.hostname {
            Some(own) => hostname::intersect(own, name).map(Str::from),
            None => Some(name.clone()),
        };
        declared.iter().filter_map(narrow).map(Some).collect()
    }
}

/// An exact name, a wildcard, or unset for all.
pub(super) type Host = Option<Str>;

pub(super) fn is_wide(host: &Host) -> bool {
    host.as_ref().is_none_or(|name| name.starts_with('*'))
}

/// Every host that covers this one, from the widest down to itself.
pub(super) fn covering(host: &Host) -> Vec<Host> {
    let mut all = vec![None];
    if let Some(name) = host {
        for (dot, _) in name.rmatch_indices('.') {
            all.push(Some(format!("*{}", &name[dot..]).into()));
        }
        if !name.starts_with('*') {
            all.push(host.clone());
        }
    }
    all
}
