//! Follows a request from its rule to its endpoints.

use tombolo_api::{Kind, Object, ObjectRef, keys};
use tombolo_model::balancing::{Balancing, HashOn};
use tombolo_model::matching::{Candidate, Request};
use tombolo_model::peers::Failover;
use tombolo_model::{
    Backend, Filter, HeaderEdits, ListenerId, PathEdit, Policy, Route, Upstream, UpstreamId,
};
use tombolo_translate::{Translation, object_ref};

use super::{Step, checks, nginx};
use crate::Health::{self, Broken, Degraded, Ok as Fine};
use crate::health::faults;
use crate::text::or_none;
use crate::{Unhealthy, fleet};

pub(super) fn trace(
    translation: &Translation,
    unhealthy: Unhealthy<'_>,
    listener: &ListenerId,
    winner: &Candidate,
    request: &Request<'_>,
) -> Vec<Step> {
    let route = winner.route();
    let rule = winner.rule();
    if let Some(why) = &rule.failure {
        return vec![
            Step::new("rule", Broken, "it fails closed, and answers 500")
                .note(format!("{}: {why}", route.origin)),
        ];
    }
    let mut steps = Vec::new();
    if let Err(closed) = checks::trace(rule.policy(), listener, request, &mut steps) {
        steps.push(closed);
        return steps;
    }
    steps.extend(policy(rule.policy()));
    let redirects = |filter: &Filter| matches!(filter, Filter::Redirect(_));
    if rule.policy().filters.iter().any(redirects) {
        return steps;
    }
    if let Some(location) = &rule.policy().nginx {
        steps.extend(nginx::destinations(location));
        if location.service.is_none() {
            return steps;
        }
    }
    let total: u64 = rule
        .backends
        .iter()
        .map(|backend| u64::from(backend.weight))
        .sum();
    if total == 0 {
        steps.push(Step::new(
            "backend",
            Broken,
            "the rule has no backend with any weight, so it answers 500",
        ));
    }
    for backend in rule.backends.iter().filter(|backend| backend.weight > 0) {
        let share = format!(
            "{:.0}% of requests",
            f64::from(backend.weight) * 100.0 / total as f64
        );
        steps.extend(self::backend(
            translation,
            unhealthy,
            route,
            backend,
            &share,
        ));
    }
    steps
}

/// What the rule does to a request before it has a backend.
fn policy(policy: &Policy) -> Vec<Step> {
    let Policy {
        filters,
        strip_path,
        // These are among the checks.
        guards: _,
        attached: _,
        plugins: _,
        nginx: _,
        // These have had their say in the match.
        plain_http_only: _,
        server_names: _,
        // These change how a backend is called, not whether or which.
        replace_host: _,
        protocol: _,
        timeouts: _,
        retry: _,
        session: _,
    } = policy;
    let notes = strip_path.then(|| Step::new("filter", Degraded, "the matched path is stripped"));
    let filters = filters
        .iter()
        .map(|it| Step::new("filter", Fine, filter(it)));
    notes.into_iter().chain(filters).collect()
}

/// Names headers but not their values, which may be credentials.
fn filter(filter: &Filter) -> String {
    let headers = |edits: &HeaderEdits| {
        or_none(
            edits
                .set
                .iter()
                .chain(&edits.add)
                .map(|(name, _)| name)
                .chain(&edits.remove),
        )
    };
    let path = |edit: &Option<PathEdit>| match edit {
        Some(PathEdit::Full(path) | PathEdit::Template(path)) => format!("the path {path}"),
        Some(PathEdit::Prefix(prefix)) => format!("the prefix {prefix:?}"),
        None => "the same path".to_owned(),
    };
    let host = |hostname: &Option<tombolo_api::Str>| {
        hostname.as_deref().unwrap_or("the same host").to_owned()
    };
    match filter {
        Filter::RequestHeaders(edits) => format!("edits the request headers {}", headers(edits)),
        Filter::ResponseHeaders(edits) => format!("edits the response headers {}", headers(edits)),
        Filter::Redirect(to) => {
            format!(
                "redirects with {} to {} and {}",
                to.status,
                host(&to.hostname),
                path(&to.path)
            )
        }
        Filter::Rewrite(to) => format!("rewrites to {} and {}", host(&to.hostname), path(&to.path)),
        Filter::Mirror(mirror) => {
            format!(
                "mirrors {} of {} requests to {}",
                mirror.numerator, mirror.denominator, mirror.upstream
            )
        }
        Filter::Cors(cors) => format!("answers CORS for {}", or_none(&cors.allow_origins)),
    }
}

fn backend(
    translation: &Translation,
    unhealthy: Unhealthy<'_>,
    route: &Route,
    backend: &Backend,
    share: &str,
) -> Vec<Step> {
    let notes_on = |id: &ObjectRef| {
        faults(translation, id)
            .into_iter()
            .map(|(_, text)| format!("{id}: {text}"))
            .collect::<Vec<_>>()
    };
    let Some((id, upstream)) = backend
        .upstream
        .as_ref()
        .and_then(|id| translation.model.upstreams.get_key_value(id))
    else {
        let step = Step::new(
            "backend",
            Broken,
            format!("a reference does not resolve, so {share} get 500"),
        );
        return vec![step.notes(notes_on(&object_ref(&route.origin)))];
    };
    let service = object_ref(&id.service);
    if let Some(why) = &upstream.failure {
        return vec![
            Step::new(
                "backend",
                Broken,
                format!("{id} fails closed, so {share} get 500"),
            )
            .note(why.as_str()),
        ];
    }
    let over_tls = upstream
        .tls
        .as_ref()
        .map(|tls| format!(", over TLS to {}", tls.hostname))
        .unwrap_or_default();
    let mut steps = vec![
        Step::new("backend", Fine, format!("{id} takes {share}{over_tls}"))
            .notes(notes_on(&service)),
    ];
    steps.extend(
        backend
            .filters
            .iter()
            .map(|it| Step::new("filter", Fine, filter(it))),
    );
    if id.without_balancing
        && let Some(Object::Service(found)) = translation.store.get(&service)
        && let Some(name) = found.annotations.get(keys::KONG_UPSTREAM_POLICY)
    {
        let policy = service.sibling(Kind::KongUpstreamPolicy, name);
        let step = Step::new(
            "policy",
            Degraded,
            format!("{policy} is in conflict here, so the defaults apply"),
        );
        steps.push(
            step.notes(notes_on(&policy).into_iter().take(1))
                .note("give every Service of the rule the same konghq.com/upstream-policy"),
        );
    }
    steps.extend(upstream.balancing.as_deref().map(balancing));
    let mut local = endpoints(unhealthy, id, upstream);
    if local.health == Broken && fleet::has_fallback(translation, upstream) {
        local.health = Degraded;
        local.text = format!(
            "no endpoint of {} can take it here, so it goes to a peer",
            id.service
        );
    }
    steps.push(local);
    steps.extend(peers(translation, upstream));
    steps
}

fn peers(translation: &Translation, upstream: &Upstream) -> Option<Step> {
    let Failover { order, weights, .. } = upstream.failover.as_deref()?;
    let plan = if !weights.is_empty() {
        format!(
            "clusters share it by weight: {}",
            or_none(
                weights
                    .iter()
                    .map(|(name, weight)| format!("{name} {weight}"))
            )
        )
    } else if order.is_empty() {
        "this cluster comes first, then the nearest peer".to_owned()
    } else {
        format!("this cluster comes first, then {}", or_none(order))
    };
    Some(match fleet::clusters(translation, upstream) {
        [] => {
            Step::new("peers", Fine, plan).note("no running gateway has reported on their health")
        }
        clusters => Step::new("peers", fleet::overall(clusters), plan)
            .notes(clusters.iter().map(ToString::to_string)),
    })
}

fn balancing(policy: &Balancing) -> Step {
    let algorithm = policy
        .algorithm
        .and_then(|it| Some(serde_json::json!(it).as_str()?.to_owned()))
        .unwrap_or("round-robin".to_owned());
    let input = match &policy.hash_on {
        None => String::new(),
        Some(HashOn::Header(name)) => format!(" on the header {name}"),
        Some(HashOn::Cookie(cookie)) => format!(" on the cookie {}", cookie.name),
        Some(HashOn::QueryArg(name) | HashOn::UriCapture(name)) => format!(" on {name}"),
        Some(other) => format!(" on the {other:?}").to_lowercase(),
    };
    let checks = if policy.active.is_some() || policy.passive.is_some() {
        ", with health checks"
    } else {
        ""
    };
    Step::new(
        "policy",
        Fine,
        format!("{}: {algorithm}{input}{checks}", policy.origin),
    )
}

fn endpoints(unhealthy: Unhealthy<'_>, id: &UpstreamId, upstream: &Upstream) -> Step {
    if let Some(name) = &upstream.external_name {
        return Step::new("endpoints", Fine, format!("the addresses of {name}"));
    }
    if upstream.endpoints.is_empty() {
        let step = Step::new(
            "endpoints",
            Broken,
            format!("{} has no ready endpoint, so it gets 503", id.service),
        );
        return step
            .note("check that its selector matches pods, that they are ready, and that its targetPort is theirs");
    }
    let failing: Vec<_> = unhealthy(id);
    let (health, verdict): (Health, _) =
        match upstream.endpoints.len().saturating_sub(failing.len()) {
            0 => (
                Broken,
                "none passes its health checks, so it gets 503".to_owned(),
            ),
            count => (
                if failing.is_empty() { Fine } else { Degraded },
                format!("{count} of {} can take it", upstream.endpoints.len()),
            ),
        };
    let line = |endpoint: &tombolo_model::Endpoint| match (
        failing.contains(&endpoint.address),
        endpoint.draining,
    ) {
        (true, _) => format!("{} fails its health checks", endpoint.address),
        (_, true) => format!("{} is draining", endpoint.address),
        _ => format!("{} is ready", endpoint.address),
    };
    Step::new("endpoints", health, verdict).notes(upstream.endpoints.iter().map(line))
}
