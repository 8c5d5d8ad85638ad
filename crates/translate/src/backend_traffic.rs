//! XBackendTrafficPolicy: a Service's budget of retries, and its sessions.

use std::collections::BTreeSet;
use std::time::Duration;

use tombolo_api::gateway::{self as api, BackendTrafficPolicy, ParentRef};
use tombolo_api::status::condition::ACCEPTED;
use tombolo_api::status::{Body, MAX_ANCESTORS, Relation};
use tombolo_api::{Kind, ObjectRef, Record, Str, syntax};
use tombolo_model::{Feature, RetryConstraint};

use crate::engine::{Context, Topic};
use crate::fault::{Fault, unless};

/// The oldest policy on a Service or an import.
pub(crate) fn of<'w>(
    cx: &mut Context<'w>,
    backend: &ObjectRef,
) -> Option<&'w Record<BackendTrafficPolicy>> {
    let policies = cx.all::<BackendTrafficPolicy>(Topic::BackendPoliciesOf(backend.clone()));
    policies.min_by_key(|policy| policy.meta.age())
}

pub(crate) fn targets(policy: &Record<BackendTrafficPolicy>) -> impl Iterator<Item = ObjectRef> {
    policy.target_refs.iter().filter_map(|to| {
        let kinds = [Kind::Service, Kind::ServiceImport];
        let kind = kinds
            .into_iter()
            .find(|kind| kind.is(&to.group, &to.kind))?;
        Some(policy.meta.id.sibling(kind, &to.name))
    })
}

pub(crate) fn retry_constraint(
    cx: &mut Context<'_>,
    backend: &ObjectRef,
) -> Option<Box<RetryConstraint>> {
    let api::RetryConstraint {
        budget,
        min_retry_rate,
    } = of(cx, backend)?.retry_constraint.as_ref()?;
    let interval = |text: &Option<Str>, default: u64| {
        let parsed = text.as_deref().and_then(syntax::parse_duration);
        parsed
            .filter(|it| !it.is_zero())
            .unwrap_or(Duration::from_secs(default))
    };
    Some(Box::new(RetryConstraint {
        percent: budget.percent.unwrap_or(20),
        interval: interval(&budget.interval, 10),
        min_count: min_retry_rate.count.unwrap_or(10),
        min_interval: interval(&min_retry_rate.interval, 1),
    }))
}

/// Its ancestors are the Gateways whose routes use its targets.
pub(crate) fn status(cx: &mut Context<'_>, id: &ObjectRef) {
    let Some(policy) = cx.get::<BackendTrafficPolicy>(id) else {
        return;
    };
    let support = cx.config.data_plane().supports(Feature::Retry);
    let mut rejection = support.err().map(|why| Fault::new("Invalid", why));
    let mut gateways = BTreeSet::new();
    for backend in targets(policy) {
        if let Some(older) = of(cx, &backend).filter(|winner| winner.meta.id != *id) {
            let why = format!(
                "{} is older and has the same target, {backend}",
                older.meta.id
            );
            rejection.get_or_insert(Fault::new("Conflicted", why));
        }
        gateways.extend(crate::route::gateways_to(cx, backend));
    }
    let relation = |(gateway, controller): &(ObjectRef, Str)| Relation {
        to: ParentRef::to(gateway),
        controller: controller.clone(),
        conditions: vec![unless(rejection.as_ref(), ACCEPTED, "The policy applies")],
    };
    let relations: Vec<_> = gateways
        .into_iter()
        .take(MAX_ANCESTORS)
        .map(relation)
        .collect();
    if !relations.is_empty() {
        cx.set_status(&policy.meta, Body::Policy(relations));
    }
}
