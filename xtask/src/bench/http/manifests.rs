//! What tombolo is given to serve.

use std::fmt::Write as _;

use anyhow::Result;

use super::policies;
use super::servers::{HOST, PREFIX, Site};
use crate::server::openssl;

#[derive(Clone, Copy)]
pub enum Routes {
    One,
    /// One, behind a token and a rate limit.
    Guarded,
    /// One, with a password, a rate limit and compression.
    WithPolicies,
    /// In place of HTTP and HTTPS, a tunnel for TCP and one for TLS that is passed through.
    Tunnels,
    Paths(u32),
    Hosts(u32),
}

pub fn write(site: &Site, http: u16, https: u16, routes: Routes) -> Result<String> {
    let encoded = |file| openssl(&site.folder, &format!("base64 -A -in {file}"));
    let certificate = encoded("site.crt")?;
    let key = encoded("site.crt.key")?;
    let ip = site.backend.ip();
    let port = site.backend.port();
    let secure_port = site.secure_backend.port();
    let mut text = format!(
        "apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {{name: tombolo}}
spec: {{controllerName: tombolo.dev/gateway}}
---
apiVersion: v1
kind: Secret
metadata: {{name: site}}
type: kubernetes.io/tls
data:
  tls.crt: {certificate}
  tls.key: {key}
---
apiVersion: v1
kind: Service
metadata: {{name: app}}
spec: {{ports: [{{name: http, port: 80}}, {{name: https, port: 443}}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {{name: app, labels: {{kubernetes.io/service-name: app}}}}
addressType: IPv4
ports: [{{name: http, port: {port}}}, {{name: https, port: {secure_port}}}]
endpoints: [{{addresses: [{ip}]}}]
"
    );
    match routes {
        Routes::Tunnels => return Ok(text + &tunnels(http, https)),
        Routes::Guarded => text += &super::token::policy(&site.folder)?,
        Routes::WithPolicies => text += &policies::manifests(&site.folder)?,
        Routes::One | Routes::Paths(_) | Routes::Hosts(_) => {}
    }
    text += &gateway([
        format!("name: http, protocol: HTTP, port: {http}"),
        format!(
            "name: https, protocol: HTTPS, port: {https}, tls: {{certificateRefs: [{{name: site}}]}}"
        ),
    ]);
    let routes: Vec<(String, String)> = match routes {
        Routes::Paths(count) => (0..count)
            .map(|n| (HOST.into(), format!("/app-{n}")))
            .collect(),
        Routes::Hosts(count) => (0..count)
            .map(|n| (format!("app-{n}.bench.test"), PREFIX.into()))
            .collect(),
        _ => vec![(HOST.into(), PREFIX.into())],
    };
    for (index, (host, prefix)) in routes.iter().enumerate() {
        writeln!(
            text,
            "---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: app-{index}}}
spec:
  parentRefs: [{{name: site}}]
  hostnames: [{host}]
  rules: [{{matches: [{{path: {{value: {prefix}}}}}], backendRefs: [{{name: app, port: 80}}]}}]"
        )?;
    }
    Ok(text)
}

fn gateway([plain, secure]: [String; 2]) -> String {
    format!(
        "---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {{name: site}}
spec:
  gatewayClassName: tombolo
  listeners: [{{{plain}}}, {{{secure}}}]
"
    )
}

fn tunnels(tcp: u16, tls: u16) -> String {
    let gateway = gateway([
        format!("name: tcp, protocol: TCP, port: {tcp}"),
        format!("name: tls, protocol: TLS, port: {tls}, tls: {{mode: Passthrough}}"),
    ]);
    format!(
        "{gateway}---
apiVersion: gateway.networking.k8s.io/v1alpha2
kind: TCPRoute
metadata: {{name: app}}
spec:
  parentRefs: [{{name: site, sectionName: tcp}}]
  rules: [{{backendRefs: [{{name: app, port: 80}}]}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {{name: app}}
spec:
  parentRefs: [{{name: site, sectionName: tls}}]
  hostnames: [{HOST}]
  rules: [{{backendRefs: [{{name: app, port: 443}}]}}]
"
    )
}
