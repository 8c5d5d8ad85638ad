//! What the routes share that flags ask for, and no object declares. Each sends all that it gets to
//! one backend, under the guards of its Ingress class.

use std::num::NonZeroI64;
use std::sync::Arc;

use tombolo_api::{Kind, Meta, ObjectRef};
use tombolo_model::{self as model, Backend, Match, Policy, Rule, UpstreamId};

use super::backends;
use crate::engine::Context;
use crate::fault::Fault;
use crate::gateway::parent::Section;
use crate::kong::plugins;
use crate::policy::attachment;

/// The rules of a route that acts as one of this `kind`, and why its traffic fails.
pub(super) fn rules(
    cx: &mut Context<'_>,
    kind: Kind,
    class: &ObjectRef,
    sections: &[&Section],
    backend: Result<UpstreamId, Fault>,
) -> (Vec<Rule>, Vec<Fault>) {
    let mut faults = Vec::from_iter(backends::fault(cx, &backend));
    let backends = vec![Backend {
        weight: 1,
        upstream: backend.ok(),
        filters: Vec::new(),
    }];
    let mut policy = Policy {
        attached: attachment::merge(sections, std::iter::empty()),
        ..Policy::default()
    };
    let acting_as = class.sibling(kind, &class.name);
    let unapplied = plugins::global_for(cx, Some(class))
        .and_then(|global| plugins::add_inherited(cx, &acting_as, &mut policy, &backends, &global))
        .err();
    let is_http = kind == Kind::Ingress;
    let mut rules = vec![Rule {
        is_default: is_http,
        matches: Vec::from_iter(is_http.then(Match::default)),
        policy: policy.shared(),
        backends,
        failure: unapplied.as_ref().map(|fault| fault.to_string().into()),
        ..Rule::default()
    }];
    faults.extend(unapplied);
    faults.extend(attachment::finish(cx, &mut rules, kind));
    (rules, faults)
}

/// The route is the youngest of all, so that it loses every tie.
pub(super) fn serve(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    sections: &[&Section],
    rules: Vec<Rule>,
) -> Option<Arc<model::Route>> {
    let meta = Meta {
        id: id.clone(),
        uid: None,
        created: Some(NonZeroI64::MAX),
        generation: 1,
        deleting: false,
    };
    let listeners = sections.iter().map(|it| it.id.clone()).collect();
    super::serve(cx, super::new_route(&meta, listeners, rules))
}
