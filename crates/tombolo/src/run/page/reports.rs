//! Brings the proxies' counts to the page: from this process, or from the pods' probe ports.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::join_all;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request};
use tombolo_http_client::{Client, Limits};
use tombolo_model::Str;
use tombolo_process::Response;
use tombolo_proxy::{Proxy, TrafficReport};

use crate::run::control::Control;
use crate::run::pods;

/// It tells nothing that `/metrics` does not.
pub(in crate::run) const PATH: &str = "/trafficz";
/// Anybody in the cluster may ask, so those who ask together share one answer.
const FRESH: Duration = Duration::from_millis(200);
const LIMITS: Limits = Limits {
    timeout: Duration::from_secs(1),
    max_body_bytes: 16 * 1024 * 1024,
    skip_body_of: None,
};

/// A proxy's end.
pub(in crate::run) struct Reporter {
    proxy: Arc<Proxy>,
    last: Mutex<Option<(Instant, Bytes)>>,
}

impl Reporter {
    pub fn new(proxy: Arc<Proxy>) -> Self {
        Self {
            proxy,
            last: Mutex::default(),
        }
    }

    pub fn answer(&self) -> Response {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|(made, _)| made.elapsed() > FRESH);
        let (_, body) = last.get_or_insert_with(|| {
            let json = serde_json::to_vec(&self.proxy.traffic());
            (Instant::now(), json.expect("a report is plain data").into())
        });
        let mut response = Response::new(body.clone());
        let json = HeaderValue::from_static("application/json");
        response.headers_mut().insert(CONTENT_TYPE, json);
        response
    }
}

/// Returns how many proxies there are, and the reports of those that answer.
pub(super) async fn gather(
    control: &Control,
    own: Option<&Proxy>,
) -> (usize, BTreeMap<Str, TrafficReport>) {
    let pods = control.read(|translator| {
        let is_from_files = translator.config().standalone;
        if is_from_files {
            return BTreeMap::new();
        }
        pods::ready(translator)
    });
    let pods = pods.await.unwrap_or_default();
    if let Some(own) = own.filter(|_| pods.is_empty()) {
        return (1, [(Str::new(), own.traffic())].into());
    }
    let asked = pods
        .iter()
        .map(async |(name, address)| Some((name.clone(), ask(*address).await?)));
    let reports = join_all(asked).await.into_iter().flatten();
    (pods.len(), reports.collect())
}

async fn ask(address: SocketAddr) -> Option<TrafficReport> {
    let request = Request::get(format!("http://{address}{PATH}")).body(Bytes::new());
    let response = Client::plain().send(request.ok()?, LIMITS).await.ok()?;
    serde_json::from_slice(response.body()).ok()
}
