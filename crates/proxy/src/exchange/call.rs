//! The fifth phase: sends the request to its mirrors and its backend, and waits for the head of the
//! backend's response.

use http::header::SET_COOKIE;
use tombolo_model::{BackendProtocol, OriginKind};

use super::choose::Destination;
use super::response_body::{Content, Response};
use super::route::MatchedRule;
use super::state::Exchange;
use crate::message::{Reason, Reply, Upload, headers};
use crate::policy::session;
use crate::upstream::{BackendOptions, Call, CallTimeouts, Source};

pub(super) async fn call(
    exchange: &mut Exchange,
    rule: &MatchedRule,
    mut destination: Destination<'_>,
) -> Result<Response, Reply> {
    let Exchange {
        client,
        request,
        log,
        ..
    } = exchange;
    let worker = &client.worker;
    let policy = rule.policy();
    let mut options = BackendOptions {
        trust: None,
        protocol: policy.protocol,
        default_protocol: match rule.candidate.route().origin.kind {
            OriginKind::GrpcRoute => BackendProtocol::Http2,
            _ => BackendProtocol::Http1,
        },
        is_upgrade: request.facts.is_upgrade,
        identity: rule.identity.clone(),
    };
    // Mirrors tap the body, so they must start before the call takes it.
    let mut next_upstream = None;
    if let Some((location, state)) = destination.located {
        location.settle_options(&mut options, state);
        location.start_mirror(request, state, &worker.caller, &worker.mirrors);
        next_upstream = location.settings().proxying.next_upstream.as_ref();
    }
    for filters in destination.filters() {
        filters.start_mirrors(request, &options, &worker.caller, &worker.mirrors);
    }
    let upload = request.body.take().map(Upload::new);
    let call = Call {
        head: &request.head,
        upload: upload.as_ref(),
        upstream: destination.upstream,
        affinity: &destination.affinity,
        options: &options,
        timeouts: CallTimeouts {
            deadline: policy
                .request_timeout
                .and_then(|time| log.started.checked_add(time)),
            attempt: policy.attempt_timeout,
            io: policy.io_timeouts,
        },
        retry: policy.retry.as_deref(),
        source: log.traffic.as_ref().map(|traffic| Source {
            client: request.facts.sender,
            gateway: &traffic.gateway_header,
            trace: log.trace_decision,
        }),
    };
    let (mut head, download) = match (call.retry, next_upstream) {
        (None, None) => call.send(&worker.caller, &mut log.history).await?,
        (None, Some(next)) => {
            Box::pin(call.send_to_next(next, &worker.caller, &mut log.history)).await?
        }
        (Some(retry), _) => {
            Box::pin(call.send_with_retries(retry, &worker.caller, &mut log.history)).await?
        }
    };

    if let Some(details) = &mut log.details {
        details.note_backends_head(&head);
    }
    let switched_to = headers::switched_to(&head, options.is_upgrade)?;
    headers::clean_response(&mut head);
    let balancer = destination.upstream.configured_balancer();
    let sticky = balancer.as_ref().and_then(|it| it.sticky_cookie());
    if let Some(cookie) = destination.affinity.cookie_for(sticky, download.session) {
        head.append(SET_COOKIE, cookie);
    }
    if let Some(session) = rule.session()
        && destination.affinity.session != Some(download.session)
    {
        session::begin(session, download.session, request, &mut head);
    }
    let Some(protocol) = switched_to else {
        return Ok(Response {
            head,
            content: Content::Backend(download),
        });
    };
    // The client's connection takes the backend's over, once this response has left.
    headers::set_upgrade(&mut head, protocol);
    let tunnel = download.into_tunnel().ok_or(Reason::BadResponse)?;
    client.upgrade.set(Some(Box::new(tunnel)));
    Ok(Response {
        head,
        content: Content::Local(None),
    })
}
