//! `tombolo demo`: sample backends and manifests on free loopback ports.

use std::fmt::Write;
use std::future::ready;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Parser;
use http::StatusCode;
use tokio_util::sync::CancellationToken;
use tombolo_process::{Readiness, Server, text_response};

use crate::run;

mod fleet;

const MANIFESTS: &str = include_str!("manifests.yaml");

/// Each backend's Service, its own name, and whether it passes its health check.
const BACKENDS: [(&str, &str, bool); 5] = [
    ("web", "web", true),
    ("web-canary", "web-canary", true),
    ("cart", "cart-1", true),
    ("cart", "cart-2", true),
    ("cart", "cart-3", false),
];

#[derive(clap::Args)]
pub struct Args {
    /// Run three clusters that fail over to each other
    #[arg(long, env = "TOMBOLO_FLEET")]
    fleet: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let folder = tempfile::Builder::new()
        .prefix("tombolo-demo-")
        .tempdir()
        .context("cannot make a temporary folder")?;
    if args.fleet {
        fleet::run(folder.path()).await
    } else {
        run_alone(folder.path()).await
    }
}

async fn run_alone(folder: &Path) -> Result<()> {
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let mut manifests = MANIFESTS.replace("$GATEWAY_PORT", &port.local_addr()?.port().to_string());
    for (service, name, is_healthy) in BACKENDS {
        write!(
            manifests,
            "{}",
            slice(service, name, start_backend(name, is_healthy).await?)
        )?;
    }
    let file = folder.join("demo.yaml");
    std::fs::write(&file, manifests)?;

    let flags = [
        "demo",
        "--roles=gateway,dns",
        "--admin-listen=127.0.0.1:0",
        "--dns-listen=127.0.0.1:0",
        "--drain-timeout=1s",
        "--files",
    ];
    let args = run::Args::try_parse_from(
        flags
            .iter()
            .map(std::ffi::OsStr::new)
            .chain([file.as_os_str()]),
    )?;
    let gateway = { port }.local_addr()?;
    let running = run::start(args, None).await?;
    let dns = running.dns_address.context("no DNS server")?;
    let admin = running.admin_address;
    let readiness = running.readiness.clone();
    let curl = "curl -s -H 'Host: shop.xcc.test'";
    let guide = format!(
        "
tombolo is serving {file}
Edit that file while it runs, and stop with Ctrl-C. In another terminal, try:

  # The name resolves to the gateway.
  dig @{dns_ip} -p {dns_port} shop.xcc.test +short

  # One request in five goes to the canary.
  {curl} http://{gateway}/

  # One user always gets one cart, and never cart-3, which fails its health check.
  {curl} -H 'X-User: ada' http://{gateway}/cart

  # /admin answers 401 without the password, and 429 to the fourth request of a minute.
  {curl} -u admin:demo http://{gateway}/admin

  # Why a request goes where it goes.
  {program} explain http://shop.xcc.test:{port}/cart --files {file}

  # The status page is at http://{admin}/ and these are the metrics.
  curl -s http://{admin}/metrics

",
        program = program(),
        port = gateway.port(),
        file = file.display(),
        dns_ip = dns.ip(),
        dns_port = dns.port(),
    );
    tokio::spawn(async move {
        readiness.ready().await;
        crate::print(&guide)
    });
    running.serve().await
}

/// As the user typed it.
fn program() -> String {
    std::env::args()
        .next()
        .unwrap_or_else(|| "tombolo".to_owned())
}

/// Returns the backend's port.
async fn start_backend(name: &'static str, is_healthy: bool) -> Result<u16> {
    let server = Server::bind((Ipv4Addr::LOCALHOST, 0).into())
        .await?
        .with_handler(move |request| {
            let path = request.uri().path();
            let status = if path == "/health" && !is_healthy {
                StatusCode::INTERNAL_SERVER_ERROR
            } else {
                StatusCode::OK
            };
            ready(text_response(
                status,
                format!("Hello from {name}: {} {path}\n", request.method()),
            ))
        });
    let port = server.local_addr().port();
    tokio::spawn(server.serve(
        Readiness::default(),
        Arc::default(),
        CancellationToken::new(),
    ));
    Ok(port)
}

fn slice(service: &str, name: &str, port: u16) -> String {
    format!(
        "---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: {name}
  labels:
    kubernetes.io/service-name: {service}
addressType: IPv4
ports:
  - port: {port}
endpoints:
  - addresses: [127.0.0.1]
    conditions:
      ready: true
"
    )
}
