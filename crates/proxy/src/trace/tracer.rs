//! The queue of finished spans, and sending them.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, USER_AGENT};
use prost::Message;
use rustls::ClientConfig;
use tombolo_http_client::{Client, Limits};
use tombolo_model::Str;

use super::grpc::{self, CallError};
use super::otlp::{self, Span};
use crate::metrics::{Counter, lock};
use crate::options::{OtlpProtocol, Tracing};

/// With this much waiting, new spans are dropped. It is below the 4 MiB that a gRPC server takes.
const MAX_QUEUED_BYTES: usize = 3 * 1024 * 1024;
const INTERVAL: Duration = Duration::from_millis(250);
const LIMITS: Limits = Limits {
    timeout: Duration::from_secs(10),
    max_body_bytes: grpc::MAX_RESPONSE_BYTES,
    skip_body_of: None,
};

pub struct Tracer {
    pub settings: Tracing,
    pub sent: Counter,
    /// The collector could not be reached, or has refused them.
    pub failed: Counter,
    /// The queue had no room for them.
    pub dropped: Counter,
    queue: Mutex<Queue>,
    tls: Option<ClientConfig>,
    is_failing: AtomicBool,
}

#[derive(Default)]
struct Queue {
    /// Encoded, by the name of their service.
    spans: BTreeMap<Str, Vec<Vec<u8>>>,
    bytes: usize,
}

impl Tracer {
    pub fn new(settings: Tracing) -> Self {
        let is_secure = settings.endpoint.scheme_str() == Some("https");
        let tls = is_secure.then(|| {
            tombolo_http_client::tls_trusting(None)
                .expect("the provider has the default versions")
                .with_no_client_auth()
        });
        Self {
            settings,
            sent: Counter::default(),
            failed: Counter::default(),
            dropped: Counter::default(),
            queue: Mutex::default(),
            tls,
            is_failing: AtomicBool::new(false),
        }
    }

    /// Takes the spans of one request, all or none.
    pub fn record(&self, service: &Str, spans: &[Span]) {
        let encoded: Vec<_> = spans.iter().map(Span::encode_to_vec).collect();
        let bytes: usize = encoded.iter().map(Vec::len).sum();
        let mut queue = lock(&self.queue);
        if queue.bytes + bytes > MAX_QUEUED_BYTES {
            return self.dropped.add(spans.len() as u64);
        }
        queue.bytes += bytes;
        let of_service = queue.spans.entry(service.clone()).or_default();
        of_service.extend(encoded);
    }

    /// Sends spans as they come. Once `stop` is ready, it sends those that are left.
    pub async fn run(&self, stop: impl Future) {
        let mut stop = std::pin::pin!(stop);
        while tokio::time::timeout(INTERVAL, &mut stop).await.is_err() {
            self.flush().await;
        }
        self.flush().await;
    }

    /// A batch that fails is not sent again.
    async fn flush(&self) {
        let queue = std::mem::take(&mut *lock(&self.queue));
        for (service, spans) in queue.spans {
            let count = spans.len() as u64;
            let mut resource = vec![("service.name", service.as_str())];
            let others = self.settings.resource.iter();
            resource.extend(others.map(|(key, value)| (*key, value.as_str())));
            let outcome = self.send(otlp::request(&resource, spans).into()).await;
            let failed = outcome
                .as_ref()
                .map_or(count, |it| otlp::rejected(it).min(count));
            self.failed.add(failed);
            self.sent.add(count - failed);
            self.report(outcome.err());
        }
    }

    async fn send(&self, message: Bytes) -> Result<Bytes, CallError> {
        let settings = &self.settings;
        let base = settings.endpoint.to_string();
        let base = base.trim_end_matches('/');
        let url = match settings.protocol {
            OtlpProtocol::Http => format!("{}/v1/traces", base.trim_end_matches("/v1/traces")),
            OtlpProtocol::Grpc => {
                format!("{base}/opentelemetry.proto.collector.trace.v1.TraceService/Export")
            }
        };
        let mut request = http::Request::post(url)
            .header(USER_AGENT, "tombolo")
            .header(CONTENT_TYPE, "application/x-protobuf")
            .body(message)?;
        request.headers_mut().extend(settings.headers.clone());
        if settings.protocol == OtlpProtocol::Grpc {
            let call = grpc::call(request, self.tls.as_ref());
            return tokio::time::timeout(LIMITS.timeout, call).await?;
        }
        let client = match &self.tls {
            Some(tls) => Client::with_tls(tls.clone(), None),
            None => Client::plain(),
        };
        let response = client.send(request, LIMITS).await?;
        if !response.status().is_success() {
            return Err(format!("it answered {}", response.status()).into());
        }
        Ok(response.into_body())
    }

    /// Logs each run of failures once.
    fn report(&self, error: Option<CallError>) {
        let collector = &self.settings.endpoint;
        match (self.is_failing.swap(error.is_some(), Relaxed), error) {
            (false, Some(error)) => tracing::warn!(
                %collector,
                %error,
                "cannot send spans; check --otlp-endpoint and --otlp-protocol"
            ),
            (true, None) => tracing::info!(%collector, "the collector takes spans again"),
            _ => {}
        }
    }
}
