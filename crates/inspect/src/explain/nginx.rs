//! What ingress-nginx's annotations and snippets do to a request. Values, which may be credentials,
//! are left out.

use tombolo_model::nginx::{self, Block, Check, Demand, Location, Then};

use super::Step;
use super::checks::rate_limit;
use crate::Health::{Degraded, Ok as Fine};
use crate::text::or_none;

pub(super) fn check(location: &Location, check: Check) -> Vec<String> {
    match check {
        Check::Client => client(location),
        Check::Script => script(location),
        Check::Limits => limits(location),
        Check::Access => access(location).into_iter().collect(),
    }
}

/// Where a request may go other than to the rule's backend.
pub(super) fn destinations(location: &Location) -> Vec<Step> {
    if location.service.is_none() {
        return vec![Step::new(
            "backend",
            Degraded,
            "no path of the host takes it, so it gets 404",
        )];
    }
    let nginx::Settings {
        errors,
        mirror,
        proxying,
        ..
    } = &*location.settings;
    let canary = location.canary.as_ref().map(|it| {
        let by_header = it
            .header
            .iter()
            .map(|(name, _)| format!(", and those that the header {} chooses", name.0));
        let by_cookie = it
            .cookie
            .iter()
            .map(|name| format!(", and those that the cookie {name} chooses"));
        let chosen: String = by_header.chain(by_cookie).collect();
        format!(
            "{} sends {} of {} requests to {}{chosen}",
            it.ingress, it.weight, it.total, it.upstream
        )
    });
    let notes = [
        proxying
            .is_passthrough
            .then(|| "TLS for the host is passed through to the backend of /".to_owned()),
        canary,
        mirror
            .as_ref()
            .map(|it| format!("mirrors requests to {}", it.remote.upstream)),
        errors
            .stand_in
            .as_ref()
            .map(|it| format!("{it} answers while the backend has no endpoints")),
        errors
            .upstream
            .as_ref()
            .filter(|_| !errors.statuses.is_empty())
            .map(|it| format!("{it} answers in place of {}", or_none(&errors.statuses))),
    ];
    notes
        .into_iter()
        .flatten()
        .map(|text| Step::new("filter", Fine, text))
        .collect()
}

fn client(location: &Location) -> Vec<String> {
    let blocks = location.settings.global.iter().any(|it| it.blocks());
    let certificates = location.access.certificates.iter().map(|it| {
        let verb = match it.demand {
            Demand::Required => "needs",
            Demand::Optional | Demand::Unchecked => "asks for",
        };
        format!(
            "it {verb} a client certificate from {}",
            or_none(&it.authorities.sources)
        )
    });
    let blocked = blocks.then(|| "clients that the ConfigMap blocks get 403".to_owned());
    blocked.into_iter().chain(certificates).collect()
}

fn script(location: &Location) -> Vec<String> {
    let mut notes = Vec::new();
    describe_block(&location.server.block, "for the host, ", &mut notes);
    describe_block(&location.settings.block, "", &mut notes);
    notes.extend(location.last_step.as_deref().and_then(describe_step));
    notes
}

fn describe_block(block: &Block, prefix: &str, notes: &mut Vec<String>) {
    if !block.addresses.is_empty() {
        notes.push(format!("{prefix}allow and deny may answer 403"));
    }
    for step in &block.steps {
        match step {
            nginx::Step::If(_, inner) => {
                describe_block(inner, &format!("{prefix}on a condition, "), notes)
            }
            other => notes.extend(describe_step(other).map(|text| format!("{prefix}{text}"))),
        }
    }
    for (_, inner) in &block.locations {
        describe_block(inner, &format!("{prefix}on some paths, "), notes);
    }
}

fn describe_step(step: &nginx::Step) -> Option<String> {
    Some(match step {
        nginx::Step::Rewrite(rewrite) => match rewrite.then {
            Then::Redirect(status) => format!(
                "a path that matches {:?} is redirected with {status}",
                rewrite.pattern
            ),
            Then::Break => format!("a path that matches {:?} is rewritten", rewrite.pattern),
            Then::Continue | Then::Last => format!(
                "a path that matches {:?} is rewritten, and routed again",
                rewrite.pattern
            ),
        },
        nginx::Step::Return(answer) => format!("it is answered with {}", answer.status),
        nginx::Step::Closed(why) => format!("it fails closed, and answers 500: {why}"),
        nginx::Step::Set(..) | nginx::Step::If(..) | nginx::Step::Break => return None,
    })
}

fn limits(location: &Location) -> Vec<String> {
    let nginx::Settings { limits, global, .. } = &*location.settings;
    let (of_rates, of_connections) = global.as_ref().map_or((503, 503), |it| {
        (it.rate_limit_status, it.connection_limit_status)
    });
    let at_once = limits.at_once.map(|most| {
        format!("more than {most} requests in progress from one address get {of_connections}")
    });
    limits
        .rates
        .iter()
        .map(|it| rate_limit(it, of_rates))
        .chain(at_once)
        .collect()
}

fn access(location: &Location) -> Option<String> {
    let access = &location.access;
    let ways = [
        access
            .sources
            .as_ref()
            .map(|_| "an allowed address".to_owned()),
        access.password.as_ref().map(|_| "a password".to_owned()),
        access
            .external
            .as_ref()
            .map(|it| format!("the consent of {}", it.remote.upstream)),
    ];
    let ways: Vec<String> = ways.into_iter().flatten().collect();
    let joint = if access.any_suffices {
        ", or "
    } else {
        ", and "
    };
    (!ways.is_empty()).then(|| format!("it needs {}", ways.join(joint)))
}
