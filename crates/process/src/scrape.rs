//! The answer to `/metrics`. It can be many megabytes, and a client need not read it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::registry::Registry;

use crate::{Response, text_response};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// While earlier answers hold this much, no new one is made.
const MAX_UNSENT_BYTES: usize = 64 * 1024 * 1024;

pub(crate) struct Scrapes {
    registries: Vec<Arc<Registry>>,
    unsent_bytes: Arc<AtomicUsize>,
}

/// Counts as unsent until it is dropped.
struct Text {
    text: String,
    unsent_bytes: Arc<AtomicUsize>,
}

impl Scrapes {
    pub fn new(registries: Vec<Arc<Registry>>) -> Self {
        Self {
            registries,
            unsent_bytes: Arc::default(),
        }
    }

    pub fn answer(&self) -> Response {
        if self.unsent_bytes.load(Relaxed) >= MAX_UNSENT_BYTES {
            let why = "earlier scrapes have yet to be read\n";
            return text_response(StatusCode::SERVICE_UNAVAILABLE, why);
        }
        let Ok(text) = self.encode() else {
            let why = "cannot encode the metrics\n";
            return text_response(StatusCode::INTERNAL_SERVER_ERROR, why);
        };
        self.unsent_bytes.fetch_add(text.len(), Relaxed);
        let mut response = Response::new(Bytes::from_owner(Text {
            text,
            unsent_bytes: self.unsent_bytes.clone(),
        }));
        let kind = HeaderValue::from_static(OPEN_METRICS);
        response.headers_mut().insert(CONTENT_TYPE, kind);
        response
    }

    fn encode(&self) -> Result<String, fmt::Error> {
        let mut text = String::new();
        for registry in &self.registries {
            encode_registry(&mut text, registry)?;
        }
        encode_eof(&mut text)?;
        Ok(text)
    }
}

impl AsRef<[u8]> for Text {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

impl Drop for Text {
    fn drop(&mut self) {
        self.unsent_bytes.fetch_sub(self.text.len(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use prometheus_client::metrics::counter::Counter;

    use super::*;

    #[test]
    fn answers_that_nobody_reads_hold_only_so_much() {
        let mut registry = Registry::default();
        let help = "x".repeat(MAX_UNSENT_BYTES / 4);
        registry.register("things", help, Counter::<u64>::default());
        let scrapes = Scrapes::new(vec![Arc::new(registry)]);
        let mut held: Vec<_> = (0..5).map(|_| scrapes.answer()).collect();
        let statuses: Vec<_> = held.iter().map(|it| it.status().as_u16()).collect();
        assert_eq!(statuses, [200, 200, 200, 200, 503]);
        held.remove(0);
        assert_eq!(scrapes.answer().status(), StatusCode::OK);
    }
}
