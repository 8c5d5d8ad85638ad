//! How well one member serves a host, as far as its API tells. The measure is the one that gateways
//! with peers apply to themselves.

use serde_json::Value;
use tombolo_api::keys::DRAINING;
use tombolo_model::peers::HostHealth;

use super::listeners::{self, Listeners, referent};
use crate::keys;
use crate::kinds::{Component, Feed};
use crate::object::{Key, Object, items};
use crate::plan::planner::{Planner, Wait, unserved_is_empty};
use crate::plan::slices::{self, Endpoints};
use crate::plan::{imports, outage, routes};
use crate::template::ObjectId;
use crate::world::Place;
use crate::write::Address;

const NGINX_CANARY: &str = "nginx.ingress.kubernetes.io/canary";

/// What one member has for a name.
#[derive(Default)]
pub(super) struct Offer {
    pub gateways: Endpoints,
    pub health: HostHealth,
    /// Some route for it is neither draining nor leaving.
    pub has_lasting_route: bool,
}

#[derive(Default)]
struct Rule {
    /// References to those that get some of its requests.
    backends: Vec<Value>,
    /// It takes requests that have no special header or query.
    is_plain: bool,
    is_redirect: bool,
}

impl Offer {
    /// Adds what another route for the same name gives.
    pub fn add(&mut self, other: Self) {
        self.gateways.extend(other.gateways);
        self.health.is_serving |= other.health.is_serving;
        self.health.serves_plain_requests |= other.health.serves_plain_requests;
        self.health.faults = self.health.faults.saturating_add(other.health.faults);
        self.has_lasting_route |= other.has_lasting_route;
    }

    /// Greater is better. Of those that do not serve, only standing by tells one from another.
    pub fn rank(&self) -> impl Ord + use<> {
        let serving = self.health.is_serving.then(|| self.health.rank());
        (serving, !self.health.is_standby)
    }

    /// Whether no other member can do better.
    pub fn is_flawless(&self) -> bool {
        let health = &self.health;
        health.is_serving
            && health.serves_plain_requests
            && !health.is_standby
            && health.faults == 0
    }
}

/// Judges every listener, rule and weighted backend of a member's copy of a route. Which hub object
/// owns it does not matter, so a name stays while its route passes from one to another.
pub(super) fn of(
    cx: &mut Planner<'_>,
    member: &Key,
    id: &ObjectId,
    host: &str,
) -> Result<Offer, Wait> {
    let address = cx.locate(member, id)?;
    let copy = unserved_is_empty(cx.get(&address))?.filter(|copy| {
        !copy.is_deleting
            && copy.labels.get(keys::FLEET) == Some(&member.namespace)
            && routes::hostnames(id, copy).contains(&host)
    });
    let Some(copy) = copy else {
        return Ok(Offer::default());
    };
    let (listeners, rules) = if id.kind.route() == Some(Component::Ingress) {
        let gateways = slices::load_balancer(copy.status());
        let listeners = Listeners {
            working: u32::from(!gateways.is_empty()),
            broken: 0,
            gateways,
        };
        let rule = Rule {
            backends: ingress_backends(copy.spec(), host),
            is_plain: !copy.is_set(NGINX_CANARY),
            is_redirect: false,
        };
        (listeners, vec![rule])
    } else {
        let rules = items(&copy.spec()["rules"]).iter().map(http_rule).collect();
        (listeners::of_route(cx, member, copy, host)?, rules)
    };
    let mut health = HostHealth {
        faults: listeners.broken,
        ..HostHealth::default()
    };
    for rule in rules.iter().filter(|_| listeners.working > 0) {
        // A redirect may well lead to another listener, so it shows nothing of plain requests.
        health.is_serving |= rule.is_redirect;
        for backend in &rule.backends {
            if has_ready_endpoint(cx, member, copy, backend)? {
                health.is_serving = true;
                health.serves_plain_requests |= rule.is_plain;
            } else {
                health.faults = health.faults.saturating_add(listeners.working);
            }
        }
    }
    Ok(Offer {
        has_lasting_route: !listeners.gateways.is_empty() && !copy.is_set(DRAINING),
        gateways: listeners.gateways,
        health,
    })
}

fn http_rule(rule: &Value) -> Rule {
    let filters = items(&rule["filters"]);
    if filters.iter().any(|it| it["type"] == "RequestRedirect") {
        return Rule {
            is_redirect: true,
            ..Rule::default()
        };
    }
    let matches = items(&rule["matches"]);
    let is_plain =
        |it: &Value| items(&it["headers"]).is_empty() && items(&it["queryParams"]).is_empty();
    let backends = items(&rule["backendRefs"]).iter();
    Rule {
        backends: backends.filter(|it| it["weight"] != 0).cloned().collect(),
        is_plain: matches.is_empty() || matches.iter().any(is_plain),
        is_redirect: false,
    }
}

fn ingress_backends(spec: &Value, host: &str) -> Vec<Value> {
    let mut backends: Vec<_> = items(&spec["rules"])
        .iter()
        .filter(|rule| rule["host"] == host)
        .flat_map(|rule| items(&rule["http"]["paths"]))
        .map(|path| &path["backend"])
        .collect();
    if backends.is_empty() {
        backends.push(&spec["defaultBackend"]);
    }
    backends
        .into_iter()
        .filter_map(|backend| backend.get("service").cloned())
        .collect()
}

fn has_ready_endpoint(
    cx: &mut Planner<'_>,
    member: &Key,
    copy: &Object,
    backend: &Value,
) -> Result<bool, Wait> {
    let key = referent(copy, backend);
    let group = key.to_string();
    let mut slices = Vec::new();
    if backend["kind"] == "ServiceImport" {
        let import = cx.get(&Address::on(member, Feed::Imports, &key))?;
        for name in import.into_iter().flat_map(imports::exporters) {
            let exporter = member.sibling(name);
            if !outage::is_lost(cx, &exporter) {
                let exported = cx.group(&Place::Member(exporter), Feed::ServiceSlices, &group);
                slices.extend(exported.unwrap_or_default());
            }
        }
    } else {
        slices = cx.group(&Place::Member(member.clone()), Feed::ServiceSlices, &group)?;
    }
    Ok(slices
        .iter()
        .flat_map(|slice| items(&slice.body["endpoints"]))
        .any(|it| it["conditions"]["ready"] != false))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_host_is_judged_by_its_own_backends_that_have_weight() {
        let rule = |host: &str, service: &str| json!({ "host": host, "http": { "paths": [{ "backend": { "service": service } }] } });
        let ingress = json!({ "defaultBackend": { "service": "other" }, "rules": [rule("www", "portal"), rule("api", "core"), { "host": "bare" }] });
        assert_eq!(ingress_backends(&ingress, "api"), ["core"]);
        assert_eq!(ingress_backends(&ingress, "bare"), ["other"]);

        let rule = json!({ "backendRefs": [{ "weight": 90 }, { "weight": 0 }, {}] });
        assert_eq!(
            http_rule(&rule).backends,
            [json!({ "weight": 90 }), json!({})]
        );
    }
}
