//! Brings what the proxies know of the fleet to translation: from this process, or from the pods' probe ports.
//!
//! A view names hosts and Services, and a probe port may be open to the cluster. So it takes a password, which
//! both sides derive from the key that they hold for peers.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::{constant_time, hmac};
use bytes::Bytes;
use futures::future::join_all;
use http::header::{AUTHORIZATION, ETAG, IF_NONE_MATCH};
use http::{HeaderValue, StatusCode};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tombolo_api::{Str, syntax};
use tombolo_http_client::{Client, Limits};
use tombolo_model::Model;
use tombolo_model::peers::View;
use tombolo_process::{Request, Response, text_response};
use tombolo_proxy::Proxy;

use crate::run::control::{Control, Input};
use crate::run::{Parts, pods};

pub(in crate::run) const PATH: &str = "/peerz";
const INTERVAL: Duration = Duration::from_millis(300);
/// A pod that has not answered for so long no longer counts.
const SILENCE: Duration = Duration::from_millis(1500);
const LIMITS: Limits = Limits {
    timeout: Duration::from_secs(1),
    max_body_bytes: 64 * 1024 * 1024,
    skip_body_of: None,
};

/// A proxy's end.
pub(in crate::run) struct Teller {
    models: watch::Receiver<Option<Arc<Model>>>,
    views: watch::Receiver<Option<Arc<View>>>,
    /// Every controller asks several times a second, and a view seldom changes.
    last: Mutex<Option<Rendered>>,
}

struct Rendered {
    view: Arc<View>,
    tag: HeaderValue,
    body: Bytes,
}

/// What one pod last said.
struct Report {
    view: Arc<View>,
    tag: HeaderValue,
    heard: Instant,
}

impl Teller {
    pub fn new(proxy: &Proxy, parts: &Parts) -> Self {
        Self {
            models: parts.models.subscribe(),
            views: proxy.view(),
            last: Mutex::default(),
        }
    }

    pub fn answer(&self, request: &Request) -> Response {
        let expected = self.models.borrow().as_deref().and_then(password);
        let given = request.headers().get(AUTHORIZATION);
        let is_welcome = expected.zip(given).is_some_and(|(expected, given)| {
            constant_time::verify_slices_are_equal(expected.as_bytes(), given.as_bytes()).is_ok()
        });
        if !is_welcome {
            return text_response(StatusCode::FORBIDDEN, "only for the controller\n");
        }
        let view = self.views.borrow().clone();
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if last.as_ref().map(|it| Arc::as_ptr(&it.view)) != view.as_ref().map(Arc::as_ptr) {
            *last = view.and_then(|it| Rendered::new(it).ok());
        }
        let Some(Rendered { tag, body, .. }) = &*last else {
            return text_response(StatusCode::SERVICE_UNAVAILABLE, "not ready\n");
        };
        if request.headers().get(IF_NONE_MATCH) == Some(tag) {
            return text_response(StatusCode::NOT_MODIFIED, "");
        }
        let mut response = text_response(StatusCode::OK, body.clone());
        response.headers_mut().insert(ETAG, tag.clone());
        response
    }
}

impl Rendered {
    fn new(view: Arc<View>) -> Result<Self> {
        let body = serde_json::to_vec(&view)?;
        let tag = format!("\"{:x}\"", syntax::digest(&body)).try_into()?;
        Ok(Self {
            view,
            tag,
            body: body.into(),
        })
    }
}

pub(in crate::run) fn follow_own_proxy(parts: &Parts) {
    let Some(mut views) = parts.proxy.as_ref().map(|it| it.view()) else {
        return;
    };
    let inputs = parts.inputs.clone();
    tokio::spawn(async move {
        loop {
            let current = views.borrow_and_update().clone();
            if let Some(view) = current {
                inputs.send(Input::Fleet(view)).await.ok()?;
            }
            if views.changed().await.is_err() {
                return Some(());
            }
        }
    });
}

pub(in crate::run) fn follow_pods(control: Control, parts: &mut Parts) {
    let inputs = parts.inputs.clone();
    parts.tasks.spawn(async move {
        control.synced().await;
        let mut reports = BTreeMap::new();
        let mut told = None::<Arc<View>>;
        loop {
            sleep(INTERVAL).await;
            let (pods, password) = control
                .read(|it| (pods::ready(it), password(it.model())))
                .await?;
            let Some(password) = password else { continue };
            if !refresh(&mut reports, &pods, &password).await {
                continue;
            }
            let merged = View::merge(reports.values().map(|it| &*it.view));
            if let Some(view) = merged.or_else(|| Some(told.as_ref()?.without_proxies())) {
                let view = told.insert(Arc::new(view)).clone();
                inputs
                    .send(Input::Fleet(view))
                    .await
                    .context("translation stopped")?;
            }
        }
    });
}

/// Returns whether any view has come, changed or gone.
async fn refresh(
    reports: &mut BTreeMap<Str, Report>,
    pods: &BTreeMap<Str, SocketAddr>,
    password: &str,
) -> bool {
    let known = &*reports;
    let asked = pods.iter().map(|(name, address)| async move {
        Some((
            name.clone(),
            ask(*address, password, known.get(name)).await.ok()?,
        ))
    });
    let mut is_changed = false;
    for (name, report) in join_all(asked).await.into_iter().flatten() {
        is_changed |= reports.get(&name).is_none_or(|old| old.tag != report.tag);
        reports.insert(name, report);
    }
    let count = reports.len();
    reports.retain(|name, report| pods.contains_key(name) && report.heard.elapsed() < SILENCE);
    is_changed || reports.len() != count
}

async fn ask(address: SocketAddr, password: &str, last: Option<&Report>) -> Result<Report> {
    let mut request =
        http::Request::get(format!("http://{address}{PATH}")).header(AUTHORIZATION, password);
    if let Some(last) = last {
        request = request.header(IF_NONE_MATCH, &last.tag);
    }
    let response = Client::plain()
        .send(request.body(Bytes::new())?, LIMITS)
        .await?;
    let heard = Instant::now();
    if let Some(last) = last.filter(|_| response.status() == StatusCode::NOT_MODIFIED) {
        return Ok(Report {
            view: last.view.clone(),
            tag: last.tag.clone(),
            heard,
        });
    }
    ensure!(
        response.status().is_success(),
        "the pod answered {}",
        response.status()
    );
    Ok(Report {
        view: serde_json::from_slice(response.body())?,
        tag: response
            .headers()
            .get(ETAG)
            .context("the answer has no ETag")?
            .clone(),
        heard,
    })
}

fn password(model: &Model) -> Option<String> {
    let certificate = model.peering.as_ref()?.certificate.as_ref()?;
    let key = hmac::Key::new(hmac::HMAC_SHA256, certificate.key.expose());
    let signature = hmac::sign(&key, PATH.as_bytes());
    let digits: String = signature
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    Some(format!("Bearer {digits}"))
}
