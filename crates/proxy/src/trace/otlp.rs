//! The fields of OTLP's messages that we use.

use std::time::{SystemTime, UNIX_EPOCH};

use prost::Message;

use super::Context;

/// A client chooses how long its path and its host are.
const MAX_TEXT_BYTES: usize = 1024;
const STATUS_ERROR: i32 = 2;

#[derive(Clone, Copy)]
pub enum Kind {
    Internal = 1,
    Server = 2,
    Client = 3,
}

#[derive(Message)]
pub struct Span {
    #[prost(bytes, tag = "1")]
    trace_id: Vec<u8>,
    #[prost(bytes, tag = "2")]
    span_id: Vec<u8>,
    #[prost(bytes, tag = "4")]
    parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    name: String,
    #[prost(int32, tag = "6")]
    kind: i32,
    #[prost(fixed64, tag = "7")]
    start_time_unix_nano: u64,
    #[prost(fixed64, tag = "8")]
    end_time_unix_nano: u64,
    #[prost(message, repeated, tag = "9")]
    attributes: Vec<KeyValue>,
    #[prost(message, optional, tag = "15")]
    status: Option<Status>,
}

impl Span {
    pub fn new(
        name: &str,
        kind: Kind,
        context: Context,
        parent: Option<Context>,
        [start, end]: [SystemTime; 2],
    ) -> Self {
        let nanos = |time: SystemTime| {
            let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
            since.as_nanos() as u64
        };
        let parent = parent.map(|it| it.span.get().to_be_bytes().into());
        Self {
            trace_id: context.trace.get().to_be_bytes().into(),
            span_id: context.span.get().to_be_bytes().into(),
            parent_span_id: parent.unwrap_or_default(),
            name: bounded(name),
            kind: kind as i32,
            start_time_unix_nano: nanos(start),
            end_time_unix_nano: nanos(end),
            attributes: Vec::new(),
            status: None,
        }
    }

    /// An empty value is left out.
    pub fn set_text(&mut self, key: &str, value: &str) {
        if !value.is_empty() {
            self.attributes.push(KeyValue::text(key, value));
        }
    }

    pub fn set_number(&mut self, key: &str, value: impl Into<i64>) {
        let value = AnyValue {
            text: None,
            number: Some(value.into()),
        };
        self.attributes.push(KeyValue {
            key: key.to_owned(),
            value: Some(value),
        });
    }

    pub fn fail(&mut self, error_type: &str) {
        self.set_text("error.type", error_type);
        self.status = Some(Status { code: STATUS_ERROR });
    }
}

/// The body of a call that exports these spans, each of which is encoded already.
pub(super) fn request(resource: &[(&str, &str)], spans: Vec<Vec<u8>>) -> Vec<u8> {
    let attributes = resource
        .iter()
        .map(|(key, value)| KeyValue::text(key, value));
    let scope = Scope {
        name: "tombolo".to_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
    };
    let resource_spans = ResourceSpans {
        resource: Some(Resource {
            attributes: attributes.collect(),
        }),
        scope_spans: vec![ScopeSpans {
            scope: Some(scope),
            spans,
        }],
    };
    let request = ExportRequest {
        resource_spans: vec![resource_spans],
    };
    request.encode_to_vec()
}

/// How many spans the collector's response says that it has rejected.
pub(super) fn rejected(response: &[u8]) -> u64 {
    let partial = ExportResponse::decode(response).map(|it| it.partial_success);
    partial.ok().flatten().map_or(0, |it| it.rejected_spans)
}

fn bounded(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}

impl KeyValue {
    fn text(key: &str, value: &str) -> Self {
        Self {
            key: key.to_owned(),
            value: Some(AnyValue {
                text: Some(bounded(value)),
                number: None,
            }),
        }
    }
}

#[derive(Message)]
struct ExportRequest {
    #[prost(message, repeated, tag = "1")]
    resource_spans: Vec<ResourceSpans>,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, optional, tag = "1")]
    resource: Option<Resource>,
    #[prost(message, repeated, tag = "2")]
    scope_spans: Vec<ScopeSpans>,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(message, optional, tag = "1")]
    scope: Option<Scope>,
    /// On the wire, a message within another is its bytes.
    #[prost(bytes, repeated, tag = "2")]
    spans: Vec<Vec<u8>>,
}

#[derive(Message)]
struct Scope {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    version: String,
}

#[derive(Message)]
struct KeyValue {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, optional, tag = "2")]
    value: Option<AnyValue>,
}

/// Only one is set.
#[derive(Message)]
struct AnyValue {
    #[prost(string, optional, tag = "1")]
    text: Option<String>,
    #[prost(int64, optional, tag = "3")]
    number: Option<i64>,
}

#[derive(Message)]
struct Status {
    #[prost(int32, tag = "3")]
    code: i32,
}

#[derive(Message)]
struct ExportResponse {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(uint64, tag = "1")]
    rejected_spans: u64,
}
