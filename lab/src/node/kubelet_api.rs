//! The parts of the kubelet's API that the lab serves: container logs, and `exec`.

use std::convert::Infallible;
use std::os::fd::OwnedFd;
use std::process::{Child, Command};
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Request, Response, StatusCode, Uri};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use k8s_openapi::jiff::Timestamp;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream, UnixStream};

use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tombolo_tools::{self as tools, Tool};

use super::{Node, Started};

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
            let result = async { answer(&node, acceptor.accept(stream).await?).await };
            if let Err(error) = result.await {
                node.report("the kubelet's API", &error);
            }
        });
    }
}

async fn answer(node: &Node, stream: TlsStream<TcpStream>) -> Result<()> {
    // The API server opens a connection for each `exec`.
    let mut stream = BufReader::new(stream);
    let start = String::from_utf8_lossy(stream.fill_buf().await?).into_owned();
    let path = start.split([' ', '?']).nth(1).unwrap_or_default();
    if let Some(key) = path.strip_prefix("/exec/") {
        let (mut helper, mut socket) = exec(node, key)?;
        _ = tokio::io::copy_bidirectional(&mut stream, &mut socket).await;
        helper.kill()?;
        helper.wait()?;
        return Ok(());
    }
    let service =
        service_fn(|request: Request<_>| std::future::ready(respond(node, request.uri())));
    _ = http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .await;
    Ok(())
}

/// Starts the program that serves one call, and returns it with the socket to it.
fn exec(node: &Node, key: &str) -> Result<(Child, UnixStream)> {
    let Started { process, env, .. } = started(node, key)?;
    let (ours, theirs) = UnixStream::pair()?;
    let helper = Command::new(tools::path(Tool::KubeletExec)?)
        .arg(tools::path(Tool::Nsenter)?)
        .args([
            "--net",
            "--mount",
            "--root",
            "--wd",
            "--target",
            &process.to_string(),
            "--",
        ])
        .env_clear()
        .envs(env)
        .stdin(OwnedFd::from(theirs.into_std()?))
        .spawn()?;
    Ok((helper, ours))
}

fn started(node: &Node, key: &str) -> Result<Started> {
    let started = node.containers.lock().unwrap().get(key).cloned();
    started.context("the container has not started")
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
        .context("the lab's node serves only logs and exec")?;
    let log = started(node, key)?.log;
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
