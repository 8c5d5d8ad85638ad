//! The last phase: finishes a response, whether a backend or the proxy made it.

use http::header::{CONNECTION, CONTENT_TYPE, SERVER, UPGRADE};
use http::{HeaderName, HeaderValue, Method, StatusCode, Version};

use super::response_body::{Content, Response, ResponseBody};
use super::state::Exchange;
use crate::message::headers::X_REQUEST_ID;
use crate::message::{Reason, Reply, ResponseHead};

const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const GRPC_MESSAGE: HeaderName = HeaderName::from_static("grpc-message");

pub(super) fn respond(
    mut exchange: Box<Exchange>,
    outcome: Result<Response, Reply>,
) -> (ResponseHead, ResponseBody) {
    // A response can last for hours, and its connection must not wait for a body that nobody reads.
    exchange.request.head.clear();
    exchange.request.body = None;

    let Response { mut head, content } = match outcome {
        Ok(response) => {
            exchange.log.status = response.head.line.status.as_u16();
            response
        }
        Err(reply) => own_response(&mut exchange, reply),
    };
    head.set_if_absent(SERVER, const { HeaderValue::from_static("tombolo") });
    exchange.response_filters.apply(&mut head);
    if must_close(&exchange) {
        head.set(CONNECTION, HeaderValue::from_static("close"));
    }
    if let Some(details) = &mut exchange.log.details {
        details.note_response(&head);
    }
    (head, ResponseBody::new(content, exchange))
}

#[inline(never)]
pub(super) fn own_response(exchange: &mut Exchange, mut reply: Reply) -> Response {
    // A gRPC client gets its error in a 200, but metrics and logs keep the status that it stands for.
    exchange.log.status = reply.status.as_u16();
    if let Some(error) = reply.error.take() {
        exchange.log_error(&error);
        if exchange.request.facts.is_grpc {
            reply = grpc_error(error.reason);
        } else if error.reason == Reason::TlsRequired && is_http1(exchange) {
            reply = reply
                .with_header(CONNECTION, HeaderValue::from_static("upgrade"))
                .with_header(UPGRADE, HeaderValue::from_static("TLS/1.2, HTTP/1.1"));
        }
        if let Some(id) = &exchange.log.id {
            reply.headers.insert(0, (X_REQUEST_ID, id.clone()));
        }
    }
    let mut head = ResponseHead::new(reply.status);
    for (name, value) in reply.headers {
        head.append(name, value);
    }
    if exchange.request.head.line.method == Method::HEAD {
        reply.body = None;
    }
    Response {
        head,
        content: Content::Local(reply.body),
    }
}

fn grpc_error(reason: Reason) -> Reply {
    Reply::new(StatusCode::OK)
        .with_header(CONTENT_TYPE, HeaderValue::from_static("application/grpc"))
        .with_header(GRPC_STATUS, reason.grpc_status().into())
        .with_header(GRPC_MESSAGE, HeaderValue::from_static(reason.code()))
}

/// Whether this is the last response of an HTTP/1 connection: no later request on it could be
/// trusted or served, or its socket is closing.
fn must_close(exchange: &Exchange) -> bool {
    let is_spoilt = matches!(
        exchange.log.reason,
        Some(Reason::AmbiguousFraming | Reason::Misdirected)
    );
    is_http1(exchange)
        && exchange.log.status != StatusCode::SWITCHING_PROTOCOLS
        && (is_spoilt || exchange.client.binding.is_closing())
}

fn is_http1(exchange: &Exchange) -> bool {
    exchange.request.head.line.version != Version::HTTP_2
}
