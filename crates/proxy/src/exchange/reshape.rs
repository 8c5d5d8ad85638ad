//! For a rule whose policies ask for it: gives an error another body, or compresses a response.

use http::header::{
    CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG, LAST_MODIFIED,
};
use http::{HeaderName, Method};

use super::response_body::{Content, Response};
use super::route::MatchedRule;
use super::state::Exchange;
use crate::message::Reply;
use crate::net::Pressure;
use crate::policy::{Compressed, negotiate};

/// These go with the body that is replaced. Others, such as a challenge or `Retry-After`, stay.
const OF_BODY: [HeaderName; 6] = [
    CONTENT_TYPE,
    CONTENT_LENGTH,
    CONTENT_ENCODING,
    CONTENT_RANGE,
    ETAG,
    LAST_MODIFIED,
];

pub(super) async fn reshape(
    exchange: &Exchange,
    rule: &MatchedRule,
    outcome: &mut Result<Response, Reply>,
) {
    replace_error(exchange, rule, outcome).await;
    if let Ok(response) = outcome {
        compress(exchange, rule, response);
    }
}

pub(super) async fn replace_error(
    exchange: &Exchange,
    rule: &MatchedRule,
    outcome: &mut Result<Response, Reply>,
) -> Option<()> {
    let pages = rule
        .policy()
        .setting(rule.listener(), |it| it.error_pages.as_ref())
        .filter(|_| !exchange.request.facts.is_grpc)?;
    let status = outcome
        .as_ref()
        .map_or_else(|reply| reply.status, |response| response.head.line.status);
    let Exchange {
        client,
        request,
        log,
        ..
    } = exchange;
    let target = log
        .sent_target
        .as_deref()
        .unwrap_or(&request.head.line.target);
    let (headers, body) = pages
        .page(status, request, target, &client.worker.caller)
        .await?;
    match outcome {
        Ok(Response { head, content }) => {
            for name in OF_BODY {
                head.remove(name);
            }
            for (name, value) in headers {
                head.set(name, value);
            }
            *content =
                Content::Local(Some(body).filter(|_| request.head.line.method != Method::HEAD));
        }
        Err(reply) => {
            reply.headers.retain(|(name, _)| !OF_BODY.contains(name));
            reply.headers.extend(headers);
            reply.body = Some(body);
        }
    }
    Some(())
}

pub(super) fn compress(
    exchange: &Exchange,
    rule: &MatchedRule,
    Response { head, content }: &mut Response,
) -> Option<()> {
    let policy = rule.policy();
    let settings = policy
        .setting(rule.listener(), |it| it.declared.compression.as_ref())
        .or_else(|| policy.nginx.as_ref()?.global()?.compression.as_ref())?;
    let worker = &exchange.client.worker;
    if matches!(content, Content::Local(_)) {
        return None;
    }
    let has_memory = worker.pressure() == Pressure::None;
    let encoder = negotiate(
        settings,
        &exchange.request.head,
        head,
        &worker.resources,
        has_memory,
    )?;
    content.edit(|body| Box::pin(Compressed::new(body, encoder, &worker.resources)));
    Some(())
}
