//! Envoy's `ext_authz` over gRPC: one call, and the fields of its messages that we use.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use http::header::{CONTENT_TYPE, TE};
use http::{HeaderValue, Method, StatusCode, Uri};
use prost::Message;
use tombolo_model::BackendProtocol;

use super::external::{Answer, Fields, MAX_ANSWER_BYTES};
use crate::message::{ProxyError, Reason, Request, RequestHead};
use crate::upstream::{Caller, Subrequest, UpstreamState};

const METHOD: &str = "/envoy.service.auth.v3.Authorization/Check";

/// `forwarded` has the headers that the server is to get.
pub(super) async fn check(
    server: &Arc<UpstreamState>,
    request: &Request,
    forwarded: &RequestHead,
    body: Bytes,
    caller: &Caller,
) -> Result<Answer, ProxyError> {
    let question = question(request, forwarded, body);
    // A message follows a byte that says it is not compressed, and its length.
    let mut framed = vec![0];
    framed.put_u32(question.encoded_len() as u32);
    framed.extend(question.encode_to_vec());
    let mut head = RequestHead::new(Method::POST, Uri::from_static(METHOD));
    head.set(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    head.set(TE, HeaderValue::from_static("trailers"));
    let mut call = Subrequest::new(server, head, framed.into());
    call.options.default_protocol = BackendProtocol::Http2;

    let (head, body) = call.fetch(caller, MAX_ANSWER_BYTES).await?;
    let status = body
        .trailers()
        .and_then(|it| it.get("grpc-status"))
        .map(HeaderValue::as_bytes);
    if head.line.status != StatusCode::OK || status != Some(b"0") {
        return Err(Reason::BadResponse.with("the call of Check has failed"));
    }
    let response = match &body.to_bytes()[..] {
        [0, _, _, _, _, message @ ..] => CheckResponse::decode(message).ok(),
        _ => None,
    };
    response
        .and_then(answer)
        .ok_or_else(|| Reason::BadResponse.with("it has sent no verdict"))
}

fn question(request: &Request, forwarded: &RequestHead, body: Bytes) -> CheckRequest {
    let mut http = HttpRequest {
        method: request.head.line.method.to_string(),
        path: request.normal_target(),
        host: request.authority().to_owned(),
        scheme: request.scheme().to_owned(),
        size: body.len() as i64,
        protocol: format!("{:?}", request.head.line.version).replace("2.0", "2"),
        body: str::from_utf8(&body).unwrap_or_default().to_owned(),
        raw_body: body,
        headers: BTreeMap::new(),
    };
    for (name, value) in forwarded.fields() {
        let value = String::from_utf8_lossy(value);
        let separator = if name == "cookie" { "; " } else { "," };
        let entry = http.headers.entry(name.to_string());
        entry
            .and_modify(|all| *all += &format!("{separator}{value}"))
            .or_insert_with(|| value.to_string());
    }
    for (name, value) in [
        (":authority", &http.host),
        (":method", &http.method),
        (":path", &http.path),
        (":scheme", &http.scheme),
    ] {
        http.headers.insert(name.to_owned(), value.clone());
    }
    let socket_address = Some(SocketAddress {
        address: request.facts.sender.to_string(),
    });
    CheckRequest {
        attributes: Some(Attributes {
            source: Some(Peer {
                address: Some(Address { socket_address }),
            }),
            request: Some(AnyRequest { http: Some(http) }),
        }),
    }
}

fn answer(response: CheckResponse) -> Option<Answer> {
    let CheckResponse {
        status,
        denied,
        ok,
        error,
    } = response;
    // Zero is both OK and what is left out, so a message that says nothing at all is no verdict.
    if error.is_some() || (status.is_none() && ok.is_none() && denied.is_none()) {
        return None;
    }
    if status.is_none_or(|it| it.code == 0) && denied.is_none() {
        let ok = ok.unwrap_or_default();
        return Some(Answer::Passed {
            for_backend: fields(ok.headers),
            removed: ok
                .headers_to_remove
                .iter()
                .filter_map(|name| name.parse().ok())
                .collect(),
            for_client: fields(ok.response_headers_to_add),
        });
    }
    let denied = denied.unwrap_or_default();
    let status = denied
        .status
        .and_then(|it| StatusCode::from_u16(it.code.try_into().ok()?).ok());
    Some(Answer::Denied {
        status: status
            .filter(|it| !it.is_informational())
            .unwrap_or(StatusCode::FORBIDDEN),
        headers: fields(denied.headers),
        body: denied.body,
    })
}

fn fields(options: Vec<HeaderOption>) -> Fields {
    let field = |Header {
                     key,
                     value,
                     raw_value,
                 }| {
        let value = if raw_value.is_empty() {
            value
        } else {
            raw_value
        };
        Some((key.parse().ok()?, HeaderValue::from_bytes(&value).ok()?))
    };
    options
        .into_iter()
        .filter_map(|it| it.header)
        .filter_map(field)
        .collect()
}

#[derive(Message)]
struct CheckRequest {
    #[prost(message, tag = "1")]
    attributes: Option<Attributes>,
}

#[derive(Message)]
struct Attributes {
    #[prost(message, tag = "1")]
    source: Option<Peer>,
    #[prost(message, tag = "4")]
    request: Option<AnyRequest>,
}

#[derive(Message)]
struct Peer {
    #[prost(message, tag = "1")]
    address: Option<Address>,
}

#[derive(Message)]
struct Address {
    #[prost(message, tag = "1")]
    socket_address: Option<SocketAddress>,
}

#[derive(Message)]
struct SocketAddress {
    #[prost(string, tag = "2")]
    address: String,
}

#[derive(Message)]
struct AnyRequest {
    #[prost(message, tag = "2")]
    http: Option<HttpRequest>,
}

#[derive(Message)]
struct HttpRequest {
    #[prost(string, tag = "2")]
    method: String,
    #[prost(btree_map = "string, string", tag = "3")]
    headers: BTreeMap<String, String>,
    #[prost(string, tag = "4")]
    path: String,
    #[prost(string, tag = "5")]
    host: String,
    #[prost(string, tag = "6")]
    scheme: String,
    #[prost(int64, tag = "9")]
    size: i64,
    #[prost(string, tag = "10")]
    protocol: String,
    #[prost(string, tag = "11")]
    body: String,
    #[prost(bytes = "bytes", tag = "12")]
    raw_body: Bytes,
}

#[derive(Message)]
struct CheckResponse {
    #[prost(message, tag = "1")]
    status: Option<Status>,
    #[prost(message, tag = "2")]
    denied: Option<DeniedResponse>,
    #[prost(message, tag = "3")]
    ok: Option<OkResponse>,
    #[prost(message, tag = "5")]
    error: Option<DeniedResponse>,
}

/// Of gRPC or of HTTP.
#[derive(Message)]
struct Status {
    #[prost(int32, tag = "1")]
    code: i32,
}

#[derive(Message)]
struct DeniedResponse {
    #[prost(message, tag = "1")]
    status: Option<Status>,
    #[prost(message, repeated, tag = "2")]
    headers: Vec<HeaderOption>,
    #[prost(bytes = "bytes", tag = "3")]
    body: Bytes,
}

#[derive(Message)]
struct OkResponse {
    #[prost(message, repeated, tag = "2")]
    headers: Vec<HeaderOption>,
    #[prost(string, repeated, tag = "5")]
    headers_to_remove: Vec<String>,
    #[prost(message, repeated, tag = "6")]
    response_headers_to_add: Vec<HeaderOption>,
}

#[derive(Message)]
struct HeaderOption {
    #[prost(message, tag = "1")]
    header: Option<Header>,
}

#[derive(Message)]
struct Header {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    raw_value: Bytes,
}
