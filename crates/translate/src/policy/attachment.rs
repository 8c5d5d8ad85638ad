//! Which policies cover a rule, and in which order.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::num::NonZeroI64;
use std::sync::Arc;

use tombolo_api::traffic_policy::TrafficPolicy;
use tombolo_api::{Invalid, Kind, ObjectRef, Str};
use tombolo_model::{
    self as model, Attached, Authentication, DataPlane, Match, Origin, PathMatch, Rule,
};

use crate::engine::{Context, Topic};
use crate::fault::Fault;
use crate::gateway::parent::Section;
use crate::references::origin;

/// From the least specific.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Gateway,
    ListenerSet,
    Listener,
    Route,
    Rule,
}

/// A policy, by way of one of its targets.
#[derive(Clone, PartialEq)]
pub(crate) struct Targeting {
    level: Level,
    section: Option<Str>,
    created: Option<NonZeroI64>,
    policy: Arc<model::TrafficPolicy>,
}

/// The policies that target one object.
#[derive(Default)]
pub(crate) struct Policies(Vec<Targeting>);

impl Policies {
    /// `sections` names the object's listeners or rules.
    pub fn of(cx: &mut Context<'_>, id: &ObjectRef, sections: &[&Str]) -> Self {
        let (whole, part) = match id.kind {
            Kind::Gateway | Kind::IngressClass => (Level::Gateway, Level::Listener),
            Kind::ListenerSet => (Level::ListenerSet, Level::Listener),
            _ => (Level::Route, Level::Rule),
        };
        let mut found = Vec::new();
        for member in cx.members(topic(cx, id)) {
            let mut add = |section: Option<Str>, created, policy| {
                let level = if section.is_some() { part } else { whole };
                found.push(Targeting {
                    level,
                    section,
                    created,
                    policy,
                });
            };
            // Only the name of its target is known, and it may have been meant to guard that.
            if let Some(error) = cx.get::<Invalid>(member).and_then(|it| it.errors.first()) {
                add(
                    None,
                    None,
                    closed(member, format!("{member} is invalid: {error}")),
                );
            }
            let (Some(declared), Some(resolved)) =
                (cx.get::<TrafficPolicy>(member), cx.policy(member))
            else {
                continue;
            };
            let created = declared.meta.created;
            for target in &declared.target_refs {
                if target.resolve(member).as_ref() != Some(id) {
                    continue;
                }
                match target.section_name.as_ref().map(Str::from) {
                    // It may be a slip for any section that does exist.
                    Some(name) if !sections.contains(&&name) => {
                        if declared.restricts_access() {
                            let why = format!(
                                "{member} names the section {name}, which {id} does not have"
                            );
                            add(None, created, closed(member, why));
                        }
                    }
                    section => add(section, created, resolved.policy.clone()),
                }
            }
        }
        Self(found)
    }

    /// Those on the whole object, and on the section of this name.
    pub fn on<'a>(&'a self, name: Option<&'a Str>) -> impl Iterator<Item = &'a Targeting> {
        self.0
            .iter()
            .filter(move |it| it.section.is_none() || it.section.as_ref() == name)
    }
}

/// The group of the policies that may target this object.
pub(super) fn topic(cx: &Context<'_>, id: &ObjectRef) -> Topic {
    let namespace = if id.kind.is_namespaced() {
        &id.namespace
    } else {
        &cx.config.namespace
    };
    Topic::TrafficPoliciesOf(namespace.clone(), id.name.clone())
}

fn closed(policy: &ObjectRef, why: String) -> Arc<model::TrafficPolicy> {
    Arc::new(model::TrafficPolicy {
        failure: Some(why.into()),
        ..model::TrafficPolicy::new(origin(policy))
    })
}

/// What a rule gets from its `own` policies and from those of its route's listeners. This is the only
/// place that decides their precedence.
pub(crate) fn merge<'a>(
    listeners: &[&'a Section],
    own: impl Iterator<Item = &'a Targeting>,
) -> Vec<Attached> {
    // A policy that reaches a rule in several ways counts once, at its most specific.
    let mut reached = BTreeMap::<(&Origin, u64), (&Targeting, Vec<&Section>)>::new();
    let mut reach = |targeting: &'a Targeting, through: &[&'a Section]| {
        let key = (&targeting.policy.origin, targeting.policy.revision);
        let (best, covered) = reached.entry(key).or_insert((targeting, Vec::new()));
        if targeting.level > best.level {
            *best = targeting;
        }
        covered.extend(through);
    };
    for listener in listeners {
        for targeting in &listener.policies {
            reach(targeting, &[listener]);
        }
    }
    for targeting in own {
        reach(targeting, listeners);
    }

    let mut reached = Vec::from_iter(reached.into_values());
    reached.sort_by_key(|(it, _)| (it.level, Reverse((it.created, &it.policy.origin))));
    let attach = |(targeting, covered): (&Targeting, Vec<&Section>)| {
        let mut ids: Vec<_> = covered.iter().map(|it| it.id.clone()).collect();
        ids.sort();
        ids.dedup();
        let is_everywhere = listeners.iter().all(|it| ids.binary_search(&it.id).is_ok());
        Attached {
            policy: targeting.policy.clone(),
            listeners: (!is_everywhere).then_some(ids),
        }
    };
    reached.into_iter().map(attach).collect()
}

/// Completes a route's rules once they have their policies. Returns why some of their requests or
/// connections fail, for the route to say.
pub(crate) fn finish(cx: &Context<'_>, rules: &mut Vec<Rule>, route: Kind) -> Option<Fault> {
    let closure = closure(rules, route);
    match cx.config.data_plane() {
        DataPlane::Proxy => add_login_rules(rules),
        DataPlane::Kong => settle_for_kong(rules),
    }
    closure
}

fn closure(rules: &[Rule], route: Kind) -> Option<Fault> {
    let is_stream = matches!(route, Kind::TlsRoute | Kind::TcpRoute | Kind::UdpRoute);
    let mut policies = rules.iter().flat_map(|rule| &rule.policy().attached);
    let why = policies.find_map(|Attached { policy, .. }| match &policy.failure {
        Some(why) => Some(format!("{why}; what that policy covers is closed")),
        None if is_stream && policy.closes_streams() => Some(format!(
            "{} asks for authentication, which a {route} cannot do, so its connections are closed; \
             give that policy the sectionName of each HTTP listener",
            policy.origin
        )),
        None => None,
    })?;
    Some(Fault::new("PolicyNotApplied", why))
}

/// Kong has no listeners, and applies no policy. So one that closes a rule there closes all of it.
fn settle_for_kong(rules: &mut [Rule]) {
    for rule in rules
        .iter_mut()
        .filter(|rule| !rule.policy().attached.is_empty())
    {
        let mut policy = rule.policy().clone();
        let failure = policy
            .attached
            .drain(..)
            .find_map(|it| it.policy.failure.clone());
        rule.failure = rule.failure.take().or(failure);
        rule.policy = policy.shared();
    }
}

/// Adds rules for the paths at which a login ends, as the rule that began it may not match them.
fn add_login_rules(rules: &mut Vec<Rule>) {
    let mut added = BTreeMap::new();
    for rule in rules.iter().filter(|rule| rule.failure.is_none()) {
        let methods = rule
            .policy()
            .attached
            .iter()
            .flat_map(|it| &it.policy.authentication);
        for method in methods {
            let Authentication::Oidc(oidc) = method else {
                continue;
            };
            for path in [&oidc.redirect_path, &oidc.logout_path] {
                let login_rule = || Rule {
                    is_default: false,
                    matches: vec![Match {
                        path: PathMatch::Exact(path.clone()),
                        ..Match::default()
                    }],
                    ..rule.clone()
                };
                added
                    .entry((rule.host.clone(), path.clone()))
                    .or_insert_with(login_rule);
            }
        }
    }
    rules.extend(added.into_values());
}
