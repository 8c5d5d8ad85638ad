//! The read-only status page on the admin port, and the two calls behind it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;

use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, X_CONTENT_TYPE_OPTIONS,
};
use http::uri::Authority;
use http::{HeaderValue, StatusCode};
use kube::Client;
use serde_json::{Value, json};
use tombolo_inspect::explain::{self, Question};
use tombolo_inspect::overview::{Overview, Row};
use tombolo_model::UpstreamId;
use tombolo_process::{Request, Response, text_response};
use tombolo_proxy::Proxy;

use super::control::Control;

/// The most rows of one column that are sent. The worst come first, and searching finds the rest.
const MAX_ROWS: usize = 60;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";

#[derive(Clone)]
pub(super) struct Page {
    pub control: Option<Control>,
    pub proxy: Option<Arc<Proxy>>,
    /// Set where this process has the fleet role.
    pub hub: Option<Client>,
}

impl Page {
    /// `None` for a path that is not the page's.
    pub async fn answer(&self, request: &Request) -> Option<Response> {
        let query = request.uri().query().unwrap_or_default();
        let params: BTreeMap<String, String> = form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect();
        let (kind, body) = match request.uri().path() {
            "/" => (
                "text/html; charset=utf-8",
                include_str!("index.html").to_owned(),
            ),
            "/page.css" => ("text/css", include_str!("page.css").to_owned()),
            "/page.js" => ("text/javascript", include_str!("page.js").to_owned()),
            "/api/overview" | "/api/explain" if !is_addressed_directly(request) => {
                return Some(text_response(
                    StatusCode::FORBIDDEN,
                    "ask by IP address or as localhost\n",
                ));
            }
            "/api/overview" => ("application/json", self.overview(params).await?.to_string()),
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

    async fn overview(&self, params: BTreeMap<String, String>) -> Option<Value> {
        let members = match &self.hub {
            Some(hub) => tombolo_fleet::member::list(hub, None)
                .await
                .unwrap_or_default(),
            None => Vec::new(),
        };
        let Some(control) = &self.control else {
            return Some(columns(Overview::of_members(&members), &params));
        };
        let proxy = self.proxy.clone();
        // Searching too stays off this thread, which also runs the watches.
        let work = move |translation: &_| {
            columns(
                Overview::new(translation, &unhealthy(proxy), &members),
                &params,
            )
        };
        control.inspect(work).await.ok()
    }

    async fn explain(&self, params: BTreeMap<String, String>) -> Option<Value> {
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

/// The rows that the page's search and focus leave, by section.
fn columns(mut overview: Overview, params: &BTreeMap<String, String>) -> Value {
    let focus = params.get("focus").filter(|id| !id.is_empty());
    let related = focus.map(|id| related(&mut overview, id));
    let needle = params
        .get("q")
        .map(|text| text.trim().to_lowercase())
        .unwrap_or_default();
    let is_found = |row: &Row| {
        [&row.id, &row.detail]
            .into_iter()
            .chain(&row.problems)
            .any(|text| text.to_lowercase().contains(&needle))
    };
    let column = |(name, rows): (&str, &mut Vec<Row>)| {
        let total = rows.len();
        rows.retain(|row| {
            related.as_ref().is_none_or(|ids| ids.contains(&row.id)) && is_found(row)
        });
        rows.sort_by_key(|row| std::cmp::Reverse(row.health));
        let found = rows.len();
        rows.truncate(MAX_ROWS);
        for row in rows.iter_mut() {
            row.next.clear();
        }
        json!({ "name": name, "total": total, "found": found, "rows": rows })
    };
    overview.sections().into_iter().map(column).collect()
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

/// The rows that lead to `id`, and those that it leads to. Links only ever point to a later
/// section.
fn related(overview: &mut Overview, id: &str) -> BTreeSet<String> {
    let sections = overview.sections();
    let rows = || sections.iter().flat_map(|(_, rows)| rows.iter());
    let mut after = BTreeSet::from([id]);
    let mut before = BTreeSet::from([id]);
    for row in rows() {
        if after.contains(row.id.as_str()) {
            after.extend(row.next.iter().map(String::as_str));
        }
    }
    for row in rows().rev() {
        if row.next.iter().any(|next| before.contains(next.as_str())) {
            before.insert(&row.id);
        }
    }
    after.union(&before).map(|id| (*id).to_owned()).collect()
}
