//! What the admin and probe ports serve beside health and metrics.

use std::future::ready;
use std::sync::Arc;

use http::StatusCode;
use tombolo_process::{Request, Response, Server, text_response};
use tombolo_proxy::Proxy;

use super::page::Page;
use super::{Parts, pods};

/// The probe port may be open to the cluster, so it tells nothing of the configuration but port
/// numbers.
pub(super) fn for_probes(server: Server, parts: &Parts) -> Server {
    let proxy = parts.proxy.clone();
    with_liveness(server, parts)
        .with_handler(move |request| ready(listening(&request, proxy.as_ref())))
}

pub(super) fn for_operators(server: Server, parts: &Parts) -> Server {
    let page = Page {
        control: parts.control.clone(),
        proxy: parts.proxy.clone(),
        hub: parts.hub.clone(),
    };
    with_liveness(server, parts).with_handler(move |request| {
        let page = page.clone();
        async move {
            page.answer(&request)
                .await
                .unwrap_or_else(|| listening(&request, page.proxy.as_ref()))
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

fn listening(request: &Request, proxy: Option<&Arc<Proxy>>) -> Response {
    match proxy {
        Some(proxy) if request.uri().path() == pods::PATH => text_response(
            StatusCode::OK,
            pods::render(&proxy.binds().borrow(), &proxy.policies().borrow()),
        ),
        _ => text_response(StatusCode::NOT_FOUND, "not found\n"),
    }
}
