//! The fourth phase: edits the request into what the backend gets.

use http::HeaderValue;
use http::header::HOST;
use tombolo_model::{ForwardPath, OriginKind, PathEdit, Str};

use super::choose::Destination;
use super::forwarded;
use super::route::MatchedRule;
use super::state::Exchange;
use crate::message::Reply;
use crate::message::headers::X_REQUEST_ID;
use crate::policy::forwarded_target;

pub(super) fn prepare(
    exchange: &mut Exchange,
    rule: &MatchedRule,
    destination: &Destination<'_>,
) -> Result<(), Reply> {
    static STRIP: PathEdit = PathEdit::Prefix(Str::new());
    let Exchange {
        client,
        request,
        log,
        ..
    } = exchange;
    let policy = rule.policy();
    let balancer = destination.upstream.configured_balancer();
    let service = (balancer.as_ref()).and_then(|it| it.upstream.options.as_deref());

    // The most specific edit wins, and none builds on another.
    let of_filters = destination.filters().rev().find_map(|it| it.path.as_ref());
    let of_plugin = request.facts.replaced_path.clone().map(PathEdit::Full);
    let edit = of_filters
        .or(of_plugin.as_ref())
        .or(policy.strip_path.then_some(&STRIP))
        .map(|edit| (edit, rule.candidate.path()));
    // A gRPC path names a method, which nothing can stand in front of.
    let base = match service {
        Some(service) if !request.facts.is_grpc => service.path.as_deref(),
        _ => None,
    };
    let keeps_spelling = || match policy.setting(rule.listener(), |it| it.declared.forward_path) {
        Some(declared) => declared == ForwardPath::AsSent,
        None => policy
            .nginx
            .as_ref()
            .is_some_and(|it| it.settings().is_nginx_like),
    };
    if let Some(target) = forwarded_target(request, edit, base, keeps_spelling)? {
        let sent = std::mem::replace(&mut request.head.line.target, target);
        log.sent_target.get_or_insert_with(|| Box::new(sent));
    }

    let head = &mut request.head;
    if policy.replace_host {
        match service.and_then(|it| HeaderValue::from_str(it.host_header.as_ref()?).ok()) {
            Some(host) => head.set(HOST, host),
            None => _ = head.remove(HOST),
        }
    }
    if rule.candidate.route().origin.kind == OriginKind::Ingress || destination.located.is_some() {
        forwarded::add_real_ip(head, client, &request.facts);
    }
    if log.passes_id_on
        && let Some(id) = &log.id
    {
        head.set_if_absent(X_REQUEST_ID, id);
    }
    // Filters come last, so that a route's author has the last word.
    for filters in destination.filters() {
        filters.edit_request(head);
    }
    Ok(())
}
