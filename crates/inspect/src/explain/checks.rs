//! What a request must pass before it has a backend, in order, and where each check came from.

use tombolo_model::kong::builtin::Builtin;
use tombolo_model::matching::Request;
use tombolo_model::{
    Authentication, Check, Guard, LimitKey, ListenerId, PlainHttp, Policy, RateLimit, Sources,
    TrafficPolicy,
};

use super::Step;
use crate::Health::{Broken, Degraded};
use crate::text::or_none;

/// Whether a check stops a request depends on more than its URL, so each only says what it would do.
/// The error is a check that stops them all.
pub(super) fn trace(
    policy: &Policy,
    listener: &ListenerId,
    request: &Request<'_>,
    steps: &mut Vec<Step>,
) -> Result<(), Step> {
    for (at, check) in policy.checks() {
        let attached = at.map(|at| &policy.attached[at]);
        if attached.is_some_and(|it| !it.is_on(listener) || !it.policy.guards_path(request.path)) {
            continue;
        }
        let owner = attached.map(|it| &*it.policy);
        let notes = match (check, owner) {
            (Check::Closed(why), _) => {
                return Err(
                    Step::new("guard", Broken, "it fails closed, and answers 500")
                        .note(why.as_str()),
                );
            }
            (Check::Guard(it), _) => guard(it, request),
            (Check::Nginx(it), _) => policy
                .nginx
                .iter()
                .flat_map(|location| super::nginx::check(location, it))
                .collect(),
            (Check::RateLimit(it), _) => vec![rate_limit(it, 429)],
            (Check::Authentication, Some(owner)) => vec![authentication(owner)],
            (Check::Claims, Some(owner)) => vec![claims(owner)],
            (Check::Preflight | Check::Authentication | Check::Claims, _) => Vec::new(),
        };
        steps.extend(notes.into_iter().map(|text| match owner {
            Some(owner) => Step::new("guard", Degraded, format!("{}: {text}", owner.origin)),
            None => Step::new("filter", Degraded, text),
        }));
    }
    for name in Builtin::NAMES {
        let built_in = policy
            .plugins
            .iter()
            .filter(|it| it.name == name && it.builtin.is_some());
        let (for_all, for_some): (Vec<_>, Vec<_>) = built_in.partition(|it| it.only_for.is_empty());
        for plugin in for_some {
            let text = format!(
                "{}: runs {name} for {}",
                plugin.origin,
                or_none(&plugin.only_for)
            );
            steps.push(Step::new("plugin", Degraded, text));
        }
        steps.extend(
            for_all
                .first()
                .map(|it| Step::new("plugin", Degraded, format!("{}: runs {name}", it.origin))),
        );
    }
    Ok(())
}

fn guard(guard: Guard<'_>, request: &Request<'_>) -> Vec<String> {
    match guard {
        Guard::Sources(Sources { allow, deny }) => {
            let mut notes = Vec::new();
            if let Some(ranges) = allow {
                notes.push(format!("clients outside {} get 403", or_none(ranges)));
            }
            if !deny.is_empty() {
                notes.push(format!("clients in {} get 403", or_none(deny)));
            }
            notes
        }
        Guard::MaxBodyBytes(bytes) => vec![format!("a body above {bytes} bytes gets 413")],
        Guard::PlainHttp(_) if !PlainHttp::applies(request.tls, request.path) => Vec::new(),
        Guard::PlainHttp(PlainHttp::Redirect(status)) => {
            vec![format!("plain HTTP is redirected to HTTPS with {status}")]
        }
        Guard::PlainHttp(PlainHttp::RedirectIfCertificate) => {
            vec!["plain HTTP is redirected to HTTPS if the host has a certificate".to_owned()]
        }
        Guard::PlainHttp(PlainHttp::Refuse) => vec!["plain HTTP gets 426".to_owned()],
    }
}

pub(super) fn rate_limit(
    RateLimit {
        requests,
        per,
        burst,
        by,
    }: &RateLimit,
    status: u16,
) -> String {
    let whom = match by {
        LimitKey::Address => "from one address".to_owned(),
        LimitKey::Identity => "from one identity".to_owned(),
        LimitKey::Route => "to this route".to_owned(),
        LimitKey::Header(name) => format!("with one value of {name}"),
    };
    format!("more than {requests} requests in {per:?} {whom}, or {burst} at once, get {status}")
}

fn authentication(policy: &TrafficPolicy) -> String {
    let describe = |method: &Authentication| match method {
        Authentication::Basic(_) => "a password".to_owned(),
        Authentication::ApiKey(it) => format!("a key in {}", it.header),
        Authentication::Jwt(it) => {
            format!("a token of {} for {}", it.issuer, or_none(&it.audiences))
        }
        Authentication::Oidc(it) => format!("a login at {}", it.issuer.url),
        Authentication::External(it) => format!("the consent of {}", it.upstream),
    };
    let methods: Vec<_> = policy.authentication.iter().map(describe).collect();
    format!("it needs {}", methods.join(", or "))
}

fn claims(policy: &TrafficPolicy) -> String {
    let claims = policy
        .required_claims
        .iter()
        .map(|(name, values)| format!("{name} among {}", or_none(values)));
    format!(
        "a client without {} gets 403",
        claims.collect::<Vec<_>>().join(" and ")
    )
}
