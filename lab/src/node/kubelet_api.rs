//! The one part of the kubelet's API that the lab serves: container logs, with `sinceTime` and
//! `tailLines`.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Request, Response, StatusCode, Uri};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use k8s_openapi::jiff::Timestamp;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::Node;

pub fn acceptor(node: &Node) -> Result<TlsAcceptor> {
    Ok(node
        .lab
        .authority
        .issue(&[&node.name])?
        .server_config()?
        .into())
}

pub async fn serve(node: Arc<Node>, listener: TcpListener, acceptor: TlsAcceptor) {
    while let Ok((stream, _)) = listener.accept().await {
        let node = node.clone();
        let acceptor = acceptor.clone();
        tokio::spawn(async move {
            let service =
                service_fn(|request: Request<_>| std::future::ready(respond(&node, request.uri())));
            if let Ok(stream) = acceptor.accept(stream).await {
                let _ = http1::Builder::new()
                    .serve_connection(TokioIo::new(stream), service)
                    .await;
            }
        });
    }
}

fn respond(node: &Node, uri: &Uri) -> Result<Response<Full<Bytes>>, Infallible> {
    let (status, text) = match logs(node, uri) {
        Ok(text) => (StatusCode::OK, text),
        Err(error) => (StatusCode::BAD_REQUEST, error.to_string()),
    };
    let mut response = Response::new(text.into());
    *response.status_mut() = status;
    Ok(response)
}

fn logs(node: &Node, uri: &Uri) -> Result<String> {
    let key = uri
        .path()
        .strip_prefix("/containerLogs/")
        .context("the lab's node serves only logs")?;
    let log = node
        .container_logs
        .lock()
        .unwrap()
        .get(key)
        .cloned()
        .context("the container has not started")?;
    let mut since = Timestamp::MIN;
    let mut count = usize::MAX;
    for (name, value) in uri
        .query()
        .unwrap_or_default()
        .split('&')
        .filter_map(|pair| pair.split_once('='))
    {
        match name {
            "sinceTime" => since = value.replace("%3A", ":").replace("%2B", "+").parse()?,
            "sinceSeconds" => {
                since = Timestamp::now() - std::time::Duration::from_secs(value.parse()?)
            }
            "tailLines" => count = value.parse()?,
            _ => {}
        }
    }
    Ok(log.text(since, count))
}
