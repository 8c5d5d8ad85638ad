//! Follows a request from its name to its rule, with the proxy's own matcher.

use std::collections::BTreeMap;
use std::net::IpAddr;

use tombolo_api::core::Address;
use tombolo_api::{Kind, Object, ObjectRef, Str};
use tombolo_model::dns::Record;
use tombolo_model::matching::{
    Candidate, Listeners, Mismatch, NoListener, Request, RouteCertificates, Router, Verdict, path,
};
use tombolo_model::{Listener, Origin, OriginKind, PathMatch, Protocol, hostname};
use tombolo_translate::{Translation, object_ref};

use super::{Question, Step, backends};
use crate::Health::{Broken, Degraded, Ok as Fine};
use crate::health::faults;
use crate::overview::{addresses, hostnames, is_down};
use crate::text::{or_none, record};
use crate::{Unhealthy, fleet};

const MAX_ALIASES: usize = 16;

/// The chain, up to where it breaks.
pub fn trace(
    translation: &Translation,
    unhealthy: Unhealthy<'_>,
    question: &Question,
) -> Vec<Step> {
    let mut tracer = Tracer {
        translation,
        question,
        steps: Vec::new(),
    };
    if let Err(broken) = tracer.run(unhealthy) {
        tracer.steps.push(broken);
    }
    tracer.steps
}

/// Whether any route takes the host, be it served or not.
pub fn has_route(translation: &Translation, question: &Question) -> bool {
    routes_for(translation, question).next().is_some()
}

fn routes_for<'a>(
    translation: &'a Translation,
    question: &'a Question,
) -> impl Iterator<Item = &'a Object> {
    translation.store.iter().filter(|object| {
        let names = hostnames(object);
        let covers = |name: &&Str| hostname::covers(name, &question.host);
        matches!(
            object.id().kind,
            Kind::HttpRoute | Kind::GrpcRoute | Kind::Ingress
        ) && (names.is_empty() || names.iter().any(covers))
    })
}

struct Tracer<'a> {
    translation: &'a Translation,
    question: &'a Question,
    steps: Vec<Step>,
}

impl<'a> Tracer<'a> {
    fn run(&mut self, unhealthy: Unhealthy<'_>) -> Result<(), Step> {
        let question = self.question;
        let resolved = self.resolve();
        let path = path::normalize(&question.path).ok_or_else(|| {
            Step::new(
                "request",
                Broken,
                "backends could read this path in several ways, so it gets 400",
            )
        })?;
        let request = Request {
            host: &question.host,
            path: &path,
            query: &question.query,
            method: question.method.as_str(),
            headers: &question.headers,
            tls: question.is_tls,
            server_name: question.is_tls.then_some(&question.name),
        };
        let router = Router::new(&self.translation.model.routes);
        let listener = self.listener(&resolved, &router, &request)?;
        let winner = self.route(&router.trace(&listener.id, &request))?;
        if let Some(guarded) = router.evaded_guard(&listener.id, &request, winner) {
            let text = "a backend could read this path as a guarded one, so it gets 400";
            return Err(Step::new("request", Broken, text).note(describe(guarded)));
        }
        self.steps.extend(backends::trace(
            self.translation,
            unhealthy,
            &listener.id,
            winner,
            &request,
        ));
        Ok(())
    }

    /// The addresses that our DNS gives. A name that it lacks may still resolve elsewhere, so the
    /// chain goes on.
    fn resolve(&mut self) -> Vec<Address> {
        let dns = &self.translation.model.dns;
        let mut name = self.question.name.clone();
        if let Ok(ip) = name.parse::<IpAddr>() {
            return vec![Address::Ip(ip)];
        }
        if let Some(reported) = fleet::names(self.translation).get(name.as_str()) {
            let text = format!("{name} resolves to {}", or_none(&reported.answers));
            let step = Step::new("name", fleet::overall(&reported.clusters), text);
            self.steps
                .push(step.notes(reported.clusters.iter().map(ToString::to_string)));
            // The rest of the chain is this cluster's, wherever the name leads now.
            return Vec::new();
        }
        for _ in 0..MAX_ALIASES {
            let wildcards = name
                .match_indices('.')
                .map(|(dot, _)| format!("*{}", &name[dot..]));
            let Some(entry) = [name.clone()]
                .into_iter()
                .chain(wildcards)
                .find_map(|key| dns.names.get(key.as_str()))
            else {
                let zone = dns
                    .zones
                    .iter()
                    .find(|zone| name == zone.as_str() || name.ends_with(&format!(".{zone}")));
                self.steps.push(match zone {
                    Some(zone) => Step::new("name", Degraded, format!("{name} has no record in the zone {zone}"))
                        .note("annotate an EndpointSlice with it, or publish routes' hostnames with --dns-route-zone"),
                    None => Step::new("name", Fine, format!("{name} is outside tombolo's zones")),
                });
                return if name == self.question.name {
                    Vec::new()
                } else {
                    vec![Address::Name(name.into())]
                };
            };
            let health = if entry.records.is_empty() {
                Broken
            } else {
                Fine
            };
            let text = format!(
                "{name} resolves to {}",
                or_none(entry.records.iter().map(record))
            );
            let caveat = self.translation.model.hosts.contains_key(name.as_str()).then(|| {
"the DNS server may give a peer in its place; that shows here once the name leads to a FleetService".to_owned()
});
            self.steps
                .push(Step::new("name", health, text).notes(caveat));
            match entry.records.first() {
                Some(Record::Cname(target)) => name = target.to_string(),
                _ => {
                    return entry
                        .records
                        .iter()
                        .map(|it| Address::parse(&record(it)))
                        .collect();
                }
            }
        }
        Vec::new()
    }

    fn listener(
        &mut self,
        resolved: &[Address],
        router: &Router,
        request: &Request<'_>,
    ) -> Result<&'a Listener, Step> {
        let question = self.question;
        let translation = self.translation;
        let protocol = if question.is_tls {
            Protocol::Https
        } else {
            Protocol::Http
        };
        let mut by_gateway = BTreeMap::<&Origin, Vec<&Listener>>::new();
        for (gateway, listener) in translation.model.listeners() {
            if listener.port == question.port && listener.protocol == protocol {
                by_gateway.entry(gateway).or_default().push(listener);
            }
        }
        let candidates = by_gateway.into_iter().map(|(origin, on_port)| {
            let names = or_none(
                on_port
                    .iter()
                    .filter_map(|listener| listener.hostname.as_ref()),
            );
            let chosen = Listeners::new(on_port, |listener| listener.hostname.as_deref())
                .for_request(request.host, request.server_name)
                .copied();
            (
                origin,
                addresses(translation, &object_ref(origin)),
                chosen,
                names,
            )
        });
        // The Gateway at the name's address; failing that, the one that would do the most with the
        // request.
        let best = candidates.min_by_key(|(_, at, chosen, _)| {
            let routes = chosen.is_ok_and(|listener| router.find(&listener.id, request).is_some());
            (
                !at.iter().any(|address| resolved.contains(address)),
                !routes,
                chosen.is_err(),
            )
        });
        let Some((gateway, at, chosen, names)) = best else {
            let ports = translation
                .model
                .listeners()
                .map(|(_, listener)| listener.port);
            let text = format!(
                "no served Gateway has an {} listener on port {}",
                format!("{protocol:?}").to_uppercase(),
                question.port
            );
            let served = format!(
                "the ports that are served: {}",
                or_none(ports.collect::<std::collections::BTreeSet<_>>())
            );
            return Err(Step::new("gateway", Broken, text)
                .notes(self.faulty_gateways())
                .notes(self.unattached_routes())
                .note(served));
        };
        self.gateway(gateway, &at, resolved);

        let listener = chosen.map_err(|why| {
            let text = match why {
                NoListener::Misdirected => {
                    "the TLS server name and the Host belong to different listeners, so it gets 421"
                        .to_owned()
                }
                _ => format!(
                    "no listener on port {} takes the hostname {}; they take {names}",
                    question.port, question.host
                ),
            };
            Step::new("listener", Broken, text)
                .notes(self.faulty_gateways())
                .notes(self.unattached_routes())
        })?;
        self.steps.push(Step::new(
            "listener",
            Fine,
            format!(
                "{}, for {}",
                listener.id,
                listener.hostname.as_deref().unwrap_or("any host")
            ),
        ));
        if question.is_tls && !self.has_certificate(listener) {
            let text = format!(
                "there is no certificate for {}, so the connection is closed",
                question.name
            );
            return Err(Step::new("tls", Broken, text)
                .notes(self.faulty_routes(None))
                .note("name a TLS Secret for it in the Ingress's spec.tls"));
        }
        Ok(listener)
    }

    fn has_certificate(&self, listener: &Listener) -> bool {
        let mut of_routes = RouteCertificates::default();
        for route in self.translation.model.routes.values() {
            of_routes.insert(route, |_| Some(()));
        }
        let brought = of_routes.find(&listener.id.owner, &self.question.name);
        brought.is_some() || !listener.certificates.is_empty()
    }

    fn gateway(&mut self, gateway: &Origin, at: &[Address], resolved: &[Address]) {
        let mut step = Step::new("gateway", Fine, format!("{gateway}, at {}", or_none(at)));
        if !resolved.is_empty() && !at.iter().any(|address| resolved.contains(address)) {
            step.health = Degraded;
            step = step.note(format!(
                "the URL leads to {}, which is not this Gateway's address",
                or_none(resolved)
            ));
        }
        let id = object_ref(gateway);
        if is_down(self.translation, &id) {
            step.health = Broken;
            step = step.notes(
                faults(self.translation, &id)
                    .into_iter()
                    .map(|(_, text)| text),
            );
        }
        self.steps.push(step);
    }

    fn route<'r>(&mut self, verdicts: &[(&'r Candidate, Verdict)]) -> Result<&'r Candidate, Step> {
        let rivals = |outranked: bool| {
            verdicts
                .iter()
                .filter_map(move |(candidate, verdict)| match verdict {
                    Verdict::Outranked(why) if outranked => Some(format!(
                        "{} also matches, but is shadowed: {why}",
                        describe(candidate)
                    )),
                    Verdict::Mismatch(why) if !outranked && *why != Mismatch::Hostname => {
                        Some(format!("not {}: {why}", describe(candidate)))
                    }
                    _ => None,
                })
        };
        let Some((winner, _)) = verdicts
            .iter()
            .find(|(_, verdict)| *verdict == Verdict::Chosen)
        else {
            let others = verdicts
                .iter()
                .filter(|(_, verdict)| *verdict == Verdict::Mismatch(Mismatch::Hostname));
            let others: std::collections::BTreeSet<_> = others
                .filter_map(|(candidate, _)| candidate.hostname())
                .collect();
            let hosts = (!others.is_empty()).then(|| {
                format!(
                    "other routes here have the hostnames {}, not {}",
                    or_none(others),
                    self.question.host
                )
            });
            let step = Step::new("route", Broken, "no rule matches, so it gets 404");
            return Err(step
                .notes(self.faulty_routes(None))
                .notes(self.unattached_routes())
                .notes(rivals(false))
                .notes(hosts));
        };
        let unserved = self.faulty_routes(Some(&winner.route().origin));
        let health = if unserved.is_empty() { Fine } else { Degraded };
        self.steps.push(
            Step::new("route", health, describe(winner))
                .notes(unserved)
                .notes(rivals(true))
                .notes(rivals(false)),
        );
        Ok(winner)
    }

    /// What is wrong with the Gateways, ListenerSets and Ingress classes that could have had the
    /// port.
    fn faulty_gateways(&self) -> Vec<String> {
        let has_port = |id: &ObjectRef| match self.translation.store.get(id) {
            Some(Object::Gateway(gateway)) => gateway
                .listeners
                .iter()
                .any(|listener| listener.port == self.question.port),
            Some(Object::ListenerSet(set)) => set
                .listeners
                .iter()
                .any(|listener| listener.port == self.question.port),
            _ => matches!(id.kind, Kind::Gateway | Kind::IngressClass),
        };
        self.faults(has_port)
    }

    /// What is wrong with the routes for this host. With a `winner`, only with those that are not
    /// served at all.
    fn faulty_routes(&self, winner: Option<&Origin>) -> Vec<String> {
        self.faults(|id| {
            let is_http = matches!(id.kind, Kind::HttpRoute | Kind::GrpcRoute | Kind::Ingress);
            let names = self
                .translation
                .store
                .get(id)
                .map(hostnames)
                .unwrap_or_default();
            is_http
                && (winner.is_none()
                    || !self
                        .translation
                        .model
                        .routes
                        .contains_key(&tombolo_translate::origin(id)))
                && (names.is_empty()
                    || names
                        .iter()
                        .any(|name| hostname::covers(name, &self.question.host)))
        })
    }

    /// The routes for this host that have no status of ours, since they name no parent of ours.
    fn unattached_routes(&self) -> Vec<String> {
        let translation = self.translation;
        let mut notes = Vec::new();
        for object in routes_for(translation, self.question) {
            let id = object.id();
            let Object::Route(route) = object else {
                continue;
            };
            if translation.statuses.contains_key(id) || !faults(translation, id).is_empty() {
                continue;
            }
            let parents = route.parent_refs.iter().map(|parent| {
                let namespace = parent.namespace.as_ref().unwrap_or(&id.namespace);
                let exists = Kind::find(&parent.group, &parent.kind).is_some_and(|kind| {
                    let parent = ObjectRef::new(kind, namespace, &parent.name);
                    translation.store.get(&parent).is_some()
                });
                let why = if exists {
                    "is not tombolo's"
                } else {
                    "does not exist"
                };
                format!("{} {namespace}/{}, which {why}", parent.kind, parent.name)
            });
            notes.push(format!(
                "{id} is not attached here: its parentRefs name {}",
                or_none(parents)
            ));
        }
        notes.sort();
        notes
    }

    fn faults(&self, is_relevant: impl Fn(&ObjectRef) -> bool) -> Vec<String> {
        let translation = self.translation;
        let objects = translation
            .statuses
            .keys()
            .chain(translation.findings().map(|finding| &finding.object));
        let objects: std::collections::BTreeSet<_> = objects.filter(|id| is_relevant(id)).collect();
        let lines = |id: &ObjectRef| {
            faults(translation, id)
                .into_iter()
                .filter(|(health, _)| *health == Broken)
                .map(|(_, text)| format!("{id}: {text}"))
                .collect::<Vec<_>>()
        };
        objects.into_iter().flat_map(lines).collect()
    }
}

fn describe(candidate: &Candidate) -> String {
    let origin = &candidate.route().origin;
    let rule = candidate.rule();
    let path = match &candidate.conditions().path {
        _ if rule.is_default => return format!("{origin}, default backend"),
        PathMatch::Exact(path) => format!("exactly {path}"),
        PathMatch::Prefix(path) | PathMatch::StartsWith(path) => format!("prefix {path}"),
        PathMatch::Regex(pattern) | PathMatch::RegexPrefix(pattern) => format!("pattern {pattern}"),
    };
    let name = match &rule.name {
        Some(name) if origin.kind != OriginKind::Ingress => format!(" {name:?}"),
        _ => String::new(),
    };
    format!("{origin} rule {}{name} ({path})", rule.index)
}
