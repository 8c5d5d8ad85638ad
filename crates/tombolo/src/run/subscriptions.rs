//! What each role reads from a cluster.

use std::collections::BTreeSet;

use tombolo_api::{Kind, ObjectRef, Str, multicluster};
use tombolo_cluster::source::{Need, Subscription};
use tombolo_cluster::watch::Query;
use tombolo_translate::{Config, Exposure};

use super::Args;
use super::args::Role;

pub(super) fn of(args: &Args, config: &Config) -> Vec<Subscription> {
    let mut subscriptions = Vec::new();
    for &kind in Kind::ALL {
        let Some(Scope { namespaces, need }) = scope(args, config, kind) else {
            continue;
        };
        let mut scopes: Vec<_> = namespaces
            .iter()
            .filter(|_| kind.is_namespaced())
            .map(|name| Some(name.to_string()))
            .collect();
        if scopes.is_empty() {
            scopes.push(None);
        }
        for namespace in scopes {
            let query = Query {
                namespace,
                labels: (kind == Kind::Pod).then(|| args.cluster.proxy_selector.clone()),
                ..Query::of(kind)
            };
            subscriptions.push(Subscription { kind, query, need });
        }
    }
    if !args.handles_gateways() && serves_imports(config) {
        subscriptions.extend(imported_slices(args, config));
    }
    subscriptions
}

fn serves_imports(config: &Config) -> bool {
    config
        .dns
        .zones
        .iter()
        .any(|zone| zone == multicluster::ZONE)
}

/// Imported slices lie in their services' namespaces, which a DNS server need not be allowed to
/// read.
fn imported_slices(args: &Args, config: &Config) -> Vec<Subscription> {
    let kind = Kind::EndpointSlice;
    let read = &config.dns.namespaces;
    let query = Query {
        labels: Some(multicluster::SERVICE_NAME.to_owned()),
        ..Query::of(kind)
    };
    let queries = match args.cluster.watch_namespaces.as_slice() {
        [] => vec![query.except_in(read.iter().map(Str::as_str))],
        watched => (watched.iter().filter(|name| !read.contains(name)))
            .map(|name| Query {
                namespace: Some(name.to_string()),
                ..query.clone()
            })
            .collect(),
    };
    queries
        .into_iter()
        .map(|query| Subscription {
            kind,
            query,
            need: Need::Optional,
        })
        .collect()
}

struct Scope {
    /// Empty means all.
    namespaces: BTreeSet<Str>,
    need: Need,
}

fn scope(args: &Args, config: &Config, kind: Kind) -> Option<Scope> {
    let flags = &args.cluster;
    let watched = |also: &[Str]| {
        flags
            .watch_namespaces
            .iter()
            .chain(also)
            .filter(|_| !flags.watch_namespaces.is_empty())
            .cloned()
            .collect()
    };
    let optional = |namespaces| {
        Some(Scope {
            namespaces,
            need: Need::Optional,
        })
    };
    let required = |namespaces| {
        Some(Scope {
            namespaces,
            need: Need::Required,
        })
    };

    if !args.handles_gateways() {
        use Kind::*;
        let places_routes = kind.is_route()
            || matches!(
                kind,
                GatewayClass | Gateway | ListenerSet | Ingress | IngressClass | Namespace
            );
        return match kind {
            EndpointSlice => required(config.dns.namespaces.iter().cloned().collect()),
            ServiceImport if serves_imports(config) => optional(watched(&[])),
            _ if places_routes && !config.dns.route_zones.is_empty() => optional(watched(&[])),
            _ => None,
        };
    }
    let mut also = vec![config.namespace.clone()];
    let nginx = &config.nginx;
    let peer_secret = config.peers.as_ref().map(|it| it.secret.clone());
    let of_certificate = namespaces_of([&config.default_certificate, &peer_secret]);
    let feeds_services = config.exposure == Exposure::Services && args.has(Role::Controller);
    match kind {
        Kind::Pod => required(also.into_iter().collect()).filter(|_| feeds_services),
        Kind::Node => optional(BTreeSet::new()).filter(|_| feeds_services),
        _ if config.kong.is_none() && kind.is_only_for_kong() => None,
        Kind::Peer if config.peers.is_none() => None,
        Kind::Secret | Kind::OpaqueSecret => Some(Scope {
            namespaces: match &flags.secret_namespaces[..] {
                // An IngressClass's policies lie in our own namespace.
                [] if kind == Kind::OpaqueSecret && config.kong.is_none() => {
                    watched(&[also, of_certificate].concat())
                }
                [] => watched(&of_certificate),
                named => named
                    .iter()
                    .cloned()
                    .chain(namespaces_of([&peer_secret]))
                    .collect(),
            },
            need: match (kind, &config.kong) {
                (Kind::OpaqueSecret, None) => Need::OnDemand,
                (Kind::OpaqueSecret, Some(kong))
                    if !kong.force_takeover && flags.secret_namespaces.is_empty() =>
                {
                    Need::IfServed
                }
                _ => Need::Optional,
            },
        }),
        Kind::ConfigMap => {
            let has_assignments = config.kong.is_some()
                || matches!(
                    config.exposure,
                    Exposure::Services | Exposure::Host { pool: Some(_), .. }
                );
            also.extend(namespaces_of([
                &nginx.config_map,
                &nginx.tcp_services,
                &nginx.udp_services,
            ]));
            Some(Scope {
                namespaces: watched(&also),
                // ingress-nginx's may hold guards.
                need: if has_assignments || nginx.config_map.is_some() {
                    Need::Required
                } else {
                    Need::Optional
                },
            })
        }
        Kind::Service => {
            also.extend(namespaces_of([
                &nginx.default_backend,
                &args.peers.peer_service,
            ]));
            also.extend(
                args.translation
                    .publish_service
                    .iter()
                    .map(|service| service.namespace.clone()),
            );
            required(watched(&also))
        }
        Kind::EndpointSlice => {
            also.extend(namespaces_of([&nginx.default_backend]));
            also.extend(
                args.translation
                    .kong_admin_service
                    .iter()
                    .map(|service| service.namespace.clone()),
            );
            also.extend(
                config
                    .dns
                    .namespaces
                    .iter()
                    .filter(|_| args.translates_names())
                    .cloned(),
            );
            required(watched(&also))
        }
        _ if config
            .kong
            .as_ref()
            .is_some_and(|kong| !kong.force_takeover)
            && is_wiped_if_overlooked(kind) =>
        {
            Some(Scope {
                namespaces: watched(&[]),
                need: Need::IfServed,
            })
        }
        _ if config.ignored_kinds.contains(&kind) => None,
        _ if kind.can_guard() => Some(Scope {
            namespaces: watched(if kind == Kind::TrafficPolicy {
                &also
            } else {
                &[]
            }),
            need: Need::IfServed,
        }),
        _ => optional(watched(&[])),
    }
}

fn namespaces_of<const N: usize>(named: [&Option<ObjectRef>; N]) -> Vec<Str> {
    let objects = named.into_iter().flatten();
    objects.map(|id| id.namespace.clone()).collect()
}

/// A push to Kong replaces everything.
fn is_wiped_if_overlooked(kind: Kind) -> bool {
    Kind::UNTRANSLATED.contains(&kind)
        || matches!(
            kind,
            Kind::KongPlugin
                | Kind::KongClusterPlugin
                | Kind::KongConsumer
                | Kind::KongConsumerGroup
                | Kind::Ingress
                | Kind::HttpRoute
                | Kind::GrpcRoute
        )
}
