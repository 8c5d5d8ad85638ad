//! Warns where precedence lets one route take requests from another's guarded rule.
//!
//! Only guarded routes and their possible rivals take part, so that an ordinary route costs nothing
//! here.

use std::collections::BTreeSet;
use std::sync::Arc;

use tombolo_api::{Kind, ObjectRef, Str};
use tombolo_model::Route;
use tombolo_model::matching::{Candidate, GuardIndex, Paths};

use crate::engine::{Context, Topic};
use crate::references::object_ref;

const REASON: &str = "GuardOverlap";

/// Enters the unit's route where it takes part, and then returns its paths.
pub(super) fn enter(cx: &mut Context<'_>, route: &Arc<Route>) -> Option<Paths> {
    let id = object_ref(&route.origin);
    if !matches!(id.kind, Kind::HttpRoute | Kind::GrpcRoute | Kind::Ingress) {
        return None;
    }
    let paths = Paths::of(route);
    let mut takes_part = false;
    for candidate in paths.candidates.iter().filter(|it| !it.rule().is_default) {
        let host = candidate.hostname().map(Str::from);
        let same_path = Topic::GuardingPath(host.clone(), candidate.literal().clone());
        let wide: Vec<_> = candidate
            .rule()
            .services()
            .cloned()
            .map(Topic::GuardingWidely)
            .collect();

        let mut has_others = |topic: &Topic| cx.members(topic.clone()).any(|other| *other != id);
        if candidate.conditions().path.is_pattern()
            || has_others(&same_path)
            || (host.is_some() && wide.iter().any(has_others))
        {
            cx.join(Topic::Rivals(host.clone()));
            takes_part = true;
        }

        if candidate.rule().is_guarded() {
            if host.as_ref().is_none_or(|host| host.starts_with('*')) {
                for topic in wide {
                    cx.join(topic);
                }
            }
            cx.join(same_path);
            cx.join(Topic::Guarding(host));
            takes_part = true;
        }
    }
    takes_part.then_some(paths)
}

pub(crate) fn translate(cx: &mut Context<'_>, host: Option<&Str>) {
    if cx.count(Topic::Rivals(host.cloned())) == 0 {
        return;
    }
    let wildcards = host.into_iter().flat_map(|host| {
        host.match_indices('.')
            .map(|(dot, _)| Some(format!("*{}", &host[dot..]).into()))
    });
    let wider: Vec<_> = wildcards.chain([None]).collect();
    let mut guarding: BTreeSet<_> = cx.members(Topic::Guarding(host.cloned())).collect();
    let has_wider = wider
        .into_iter()
        .any(|host| cx.count(Topic::Guarding(host)) > 0);
    if guarding.is_empty() && !has_wider {
        return;
    }

    let is_on_host =
        |it: &&Candidate| it.hostname() == host.map(Str::as_str) && !it.rule().is_default;
    let routes = cx.members(Topic::Rivals(host.cloned()));
    let rivals: Vec<_> = routes
        .flat_map(|id| candidates(cx, id))
        .filter(is_on_host)
        .collect();
    let services: BTreeSet<_> = rivals.iter().flat_map(|it| it.rule().services()).collect();
    for service in services {
        guarding.extend(cx.members(Topic::GuardingWidely(service.clone())));
    }
    let mut index = GuardIndex::default();
    for candidate in guarding.into_iter().flat_map(|id| candidates(cx, id)) {
        if candidate.rule().is_guarded() && !candidate.rule().is_default {
            index.insert(candidate);
        }
    }

    for rival in rivals {
        if let Some(guarded) = index.overtaken_by(rival, cx.config.data_plane()) {
            report(cx, rival, guarded);
        }
    }
}

fn candidates<'w>(cx: &mut Context<'w>, id: &ObjectRef) -> &'w [Candidate] {
    let paths = match id.kind {
        Kind::Ingress => cx.ingress_paths(id),
        _ => cx.route_placement(id).and_then(|it| it.paths.as_ref()),
    };
    paths.map_or(&[], |paths| &paths.candidates)
}

/// Both owners hear of it, as either can mend it.
fn report(cx: &mut Context<'_>, rival: &Candidate, guarded: &Candidate) {
    let taker = object_ref(&rival.route().origin);
    let loser = object_ref(&guarded.route().origin);
    let field = |candidate: &Candidate| format!("spec.rules[{}]", candidate.rule().index);
    let taken = rival.conditions().path.text();
    let path = guarded.conditions().path.text();
    let fix = "give both the same guards, or narrow the match that takes them";
    let message =
        format_args!("{taken} takes requests for {path} past the guards of {loser}; {fix}");
    cx.warn(&taker, REASON, field(rival), message);
    let message =
        format_args!("{taker} takes requests for {path} past these guards, by {taken}; {fix}");
    cx.warn(&loser, REASON, field(guarded), message);
}
