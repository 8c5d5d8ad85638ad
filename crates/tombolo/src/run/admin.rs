//! What the admin and probe ports serve beside health and metrics.

use std::future::ready;
use std::sync::Arc;

use http::StatusCode;
use tombolo_process::{Readiness, Request, Response, Server, text_response};
use tombolo_proxy::Proxy;

use super::page::Page;
use super::page::reports::{self, Reporter};
use super::peers::views::{self, Teller};
use super::{Parts, pods};

/// The probe port may be open to the cluster, so it tells a stranger nothing of the configuration but port
/// numbers and the labels of metrics.
pub(super) fn for_probes(server: Server, parts: &Parts) -> Server {
    let proxy = parts.proxy.clone();
    let readiness = parts.readiness.clone();
    let teller = proxy.as_ref().map(|proxy| Teller::new(proxy, parts));
    let reporter = proxy.clone().map(Reporter::new);
    with_liveness(server, parts).with_handler(move |request| {
        ready(match (request.uri().path(), &teller, &reporter) {
            (views::PATH, Some(teller), _) => teller.answer(&request),
            (reports::PATH, _, Some(reporter)) => reporter.answer(),
            _ => listening(&request, proxy.as_ref(), &readiness),
        })
    })
}

pub(super) fn for_operators(server: Server, parts: &Parts) -> Server {
    let page = Page {
        control: parts.control.clone(),
        proxy: parts.proxy.clone(),
        hub: parts.hub.clone(),
        traffic: Arc::default(),
    };
    let readiness = parts.readiness.clone();
    with_liveness(server, parts).with_handler(move |request| {
        let page = page.clone();
        let readiness = readiness.clone();
        async move {
            page.answer(&request)
                .await
                .unwrap_or_else(|| listening(&request, page.proxy.as_ref(), &readiness))
        }
    })
}

fn with_liveness(server: Server, parts: &Parts) -> Server {
    let Some(proxy) = parts.proxy.clone() else {
        return server;
    };
    server.with_liveness(move || match proxy.stuck_worker() {
        Some(number) => Err(format!("proxy worker {number} is stuck")),
        None => Ok(()),
    })
}

fn listening(request: &Request, proxy: Option<&Arc<Proxy>>, readiness: &Readiness) -> Response {
    let Some(proxy) = proxy.filter(|_| request.uri().path() == pods::PATH) else {
        return text_response(StatusCode::NOT_FOUND, "not found\n");
    };
    // Read first, so that a proxy which turns ready meanwhile gives no list from before.
    let is_ready = readiness.pending().is_empty();
    let list = pods::render(&proxy.binds().borrow(), &proxy.policies().borrow());
    // Its Pod is still marked as ready just after a restart, and an empty list would have the
    // controller take every Gateway for unprogrammed.
    if list.is_empty() && !is_ready {
        return text_response(StatusCode::SERVICE_UNAVAILABLE, "not ready\n");
    }
    text_response(StatusCode::OK, list)
}
