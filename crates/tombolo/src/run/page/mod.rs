//! The read-only status page on the admin port, and the calls behind it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, X_CONTENT_TYPE_OPTIONS,
};
use http::uri::Authority;
use http::{HeaderValue, StatusCode};
use kube::Client;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tombolo_inspect::explain::{self, Question};
use tombolo_inspect::overview::Overview;
use tombolo_model::UpstreamId;
use tombolo_process::{Request, Response, text_response};
use tombolo_proxy::Proxy;
use tombolo_translate::Translation;

use super::control::Control;

mod certificates;
mod columns;
mod picture;
pub(super) mod reports;
mod traffic;

use columns::Params;
use traffic::Traffic;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";

#[derive(Clone)]
pub(super) struct Page {
    pub control: Option<Control>,
    pub proxy: Option<Arc<Proxy>>,
    /// Set where this process has the fleet role.
    pub hub: Option<Client>,
    pub traffic: Arc<Mutex<Traffic>>,
}

impl Page {
    /// `None` for a path that is not the page's.
    pub async fn answer(&self, request: &Request) -> Option<Response> {
        let query = request.uri().query().unwrap_or_default();
        let params: Params = form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect();
        let (kind, body) = match request.uri().path() {
            "/" => (
                "text/html; charset=utf-8",
                include_str!("index.html").to_owned(),
            ),
            "/page.css" => ("text/css", include_str!("page.css").to_owned()),
            "/page.js" => ("text/javascript", include_str!("page.js").to_owned()),
            "/charts.js" => ("text/javascript", include_str!("charts.js").to_owned()),
            "/dom.js" => ("text/javascript", include_str!("dom.js").to_owned()),
            "/keys.js" => ("text/javascript", include_str!("keys.js").to_owned()),
            "/map.js" => ("text/javascript", include_str!("map.js").to_owned()),
            "/api/overview" | "/api/picture" | "/api/explain"
                if !is_addressed_directly(request) =>
            {
                return Some(text_response(
                    StatusCode::FORBIDDEN,
                    "ask by IP address or as localhost\n",
                ));
            }
            "/api/overview" => ("application/json", self.overview(params).await?.to_string()),
            "/api/picture" => ("application/json", self.picture(params).await?.to_string()),
            "/api/explain" => ("application/json", self.explain(params).await?.to_string()),
            _ => return None,
        };
        let mut response = Response::new(body.into());
        for (name, value) in [
            (CONTENT_TYPE, kind),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (CACHE_CONTROL, "no-store"),
        ] {
            response
                .headers_mut()
                .insert(name, HeaderValue::from_static(value));
        }
        Some(response)
    }

    async fn overview(&self, params: Params) -> Option<Value> {
        self.with_overview(move |mut overview, _| {
            columns::of(overview.sections().into(), &params, |row| json!(row))
        })
        .await
    }

    async fn picture(&self, params: Params) -> Option<Value> {
        let mut traffic = self.traffic.clone().lock_owned().await;
        if let Some(control) = &self.control
            && traffic.is_due()
        {
            let asked = Instant::now();
            let (proxies, reports) = reports::gather(control, self.proxy.as_deref()).await;
            traffic.proxies = proxies;
            traffic.take(reports, asked);
        }
        self.with_overview(move |overview, translation| {
            picture::of(overview, translation, &traffic, &params)
        })
        .await
    }

    async fn with_overview(
        &self,
        show: impl FnOnce(Overview, Option<&Translation>) -> Value + Send + 'static,
    ) -> Option<Value> {
        let members = match &self.hub {
            Some(hub) => tombolo_fleet::member::list(hub, None)
                .await
                .unwrap_or_default(),
            None => Vec::new(),
        };
        let Some(control) = &self.control else {
            return Some(show(Overview::of_members(&members), None));
        };
        let proxy = self.proxy.clone();
        // Searching too stays off this thread, which also runs the watches.
        let work = move |translation: &_| {
            let overview = Overview::new(translation, &unhealthy(proxy), &members);
            show(overview, Some(translation))
        };
        control.inspect(work).await.ok()
    }

    async fn explain(&self, params: Params) -> Option<Value> {
        let param = |name: &str| params.get(name).map_or("", |value| value.trim());
        let method = Some(param("method"))
            .filter(|method| !method.is_empty())
            .unwrap_or("GET");
        let question = match Question::new(
            param("url"),
            method,
            param("headers")
                .lines()
                .filter(|line| !line.trim().is_empty()),
        ) {
            Ok(question) => question,
            Err(error) => return Some(json!({ "error": error.to_string() })),
        };
        let Some(control) = &self.control else {
            return Some(
                json!({ "error": "this process translates nothing; ask a controller, or use tombolo explain" }),
            );
        };
        let proxy = self.proxy.clone();
        control
            .inspect(move |translation| {
                let steps = explain::trace(translation, &unhealthy(proxy), &question);
                json!({ "steps": steps })
            })
            .await
            .ok()
    }
}

fn unhealthy(proxy: Option<Arc<Proxy>>) -> impl Fn(&UpstreamId) -> Vec<SocketAddr> {
    move |id| {
        let endpoints = proxy.iter().flat_map(|proxy| proxy.health(id));
        endpoints
            .filter(|endpoint| !endpoint.healthy)
            .map(|endpoint| endpoint.address)
            .collect()
    }
}

/// Another site could point a name of its own at this port, and so read the answers from a
/// visitor's browser.
fn is_addressed_directly(request: &Request) -> bool {
    let authority = request
        .headers()
        .get(HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|it| {
        it.host() == "localhost"
            || it
                .host()
                .trim_matches(['[', ']'])
                .parse::<std::net::IpAddr>()
                .is_ok()
    })
}
