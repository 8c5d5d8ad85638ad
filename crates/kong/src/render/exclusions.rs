//! What is left of a route that Kong cannot take.

use std::sync::Arc;

use tombolo_model::{Model, Origin, Policy, Route, Rule, Str};

use super::Exclusions;
use super::listeners::Attachment;

/// Why the route must go with something that Kong has rejected.
pub(super) fn cause(
    model: &Model,
    route: &Route,
    attachment: &Attachment,
    excluded: &Exclusions,
) -> Option<Str> {
    if excluded.is_empty() {
        return None;
    }
    let listeners = attachment.listeners.iter();
    let owners = listeners.flat_map(|it| [&it.port.gateway, &it.id.owner]);
    let origin = dependencies(model, route)
        .chain(owners)
        .find(|it| excluded.contains_key(it))?;
    Some(format!("it depends on {origin}, which Kong rejected").into())
}

/// Its guarded rules alone, each answering 500. If they went too, their requests would go to some
/// other route.
pub(super) fn closed(route: &Route, why: &Str) -> Arc<Route> {
    let close = |rule: &Rule| {
        let policy = Policy {
            plain_http_only: rule.policy().plain_http_only,
            server_names: rule.policy().server_names.clone(),
            ..Policy::default()
        };
        Rule {
            policy: policy.shared(),
            backends: Vec::new(),
            failure: Some(why.clone()),
            ..rule.clone()
        }
    };
    Arc::new(Route {
        origin: route.origin.clone(),
        created: route.created,
        listeners: route.listeners.clone(),
        hostnames: route.hostnames.clone(),
        rules: route
            .rules
            .iter()
            .filter(|it| it.is_guarded())
            .map(close)
            .collect(),
        certificates: Vec::new(),
    })
}

/// Its backends, its plugins and its backends' plugins.
fn dependencies<'a>(model: &'a Model, route: &'a Route) -> impl Iterator<Item = &'a Origin> {
    let ids = || {
        let backends = route.rules.iter().flat_map(|rule| &rule.backends);
        backends.filter_map(|backend| backend.upstream.as_ref())
    };
    let of_backends = ids()
        .filter_map(|id| model.upstreams.get(id)?.options.as_ref())
        .flat_map(|options| &options.plugins);
    let of_rules = route.rules.iter().flat_map(|rule| &rule.policy().plugins);
    ids()
        .map(|id| &id.service)
        .chain(of_rules.chain(of_backends).map(|plugin| &plugin.origin))
}
