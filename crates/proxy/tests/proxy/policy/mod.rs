//! Traffic policy, from manifests to requests.

use std::net::SocketAddr;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tombolo_api::Change;
use tombolo_translate::{Config, Translator};

use crate::support::*;

mod credentials;
mod external;
mod kong;
mod limits;
mod responses;
mod retries;
mod tokens;

/// A proxy that serves manifests. It has the Gateway `web`, and an echo server as the Service `app`.
struct Site {
    rig: Rig,
    translator: Translator,
}

impl Site {
    async fn new(manifests: &str) -> Self {
        let allowed = AllowedCallouts(vec!["127.0.0.1".into()]);
        let rig = Rig::with(|options| options.allowed_callouts = allowed.clone());
        let mut config = Config {
            allowed_callouts: allowed,
            ..Config::default()
        };
        config
            .controller_names
            .push("konghq.com/kic-gateway-controller".into());
        let mut site = Self {
            rig,
            translator: Translator::new(config),
        };
        let listeners = format!(
            "listeners: [{{name: http, protocol: HTTP, port: {}}}]",
            site.rig.address.port()
        );
        let base = gateway_api(
            "GatewayClass",
            "name: tombolo",
            "controllerName: tombolo.dev/gateway",
        ) + &gateway_api(
            "Gateway",
            "name: web",
            &format!("gatewayClassName: tombolo, {listeners}"),
        ) + &service("app", &[Server::echo().await.address]);
        site.apply(&(base + manifests)).await;
        site
    }

    /// With one route, `app`, and this policy on it.
    async fn with_policy(spec: &str, more: &str) -> Self {
        Self::new(
            &(http_route("app", &format!("{{{TO_APP}}}")) + &policy("own", ON_ROUTE, spec) + more),
        )
        .await
    }

    async fn apply(&mut self, manifests: &str) {
        let put = |object, _| self.translator.apply(Change::Put(object));
        tombolo_manifest::objects(Path::new("test"), manifests.as_bytes(), put).unwrap();
        self.translator.settle();
        let invalid: Vec<_> = self
            .translator
            .findings()
            .filter(|it| it.reason == "Invalid")
            .collect();
        assert!(invalid.is_empty(), "{invalid:?}");
        self.rig.model = self.translator.model().clone();
        self.rig.apply().await;
    }

    async fn get(&self, target: &str, headers: &[(&str, &str)]) -> Reply {
        self.rig.send(request("GET", target, headers)).await
    }

    async fn status(&self, target: &str, headers: &[(&str, &str)]) -> u16 {
        self.get(target, headers).await.status
    }
}

const TO_APP: &str = "backendRefs: [{name: app, port: 80}]";
const ON_ROUTE: &str = "{kind: HTTPRoute, name: app}";
const ON_GATEWAY: &str = "{kind: Gateway, name: web}";
const BROWSER: (&str, &str) = ("accept", "text/html,*/*");

fn object(api_version: &str, kind: &str, metadata: &str, rest: &str) -> String {
    format!("---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{{metadata}}}, {rest}}}\n")
}

fn gateway_api(kind: &str, metadata: &str, spec: &str) -> String {
    object(
        "gateway.networking.k8s.io/v1",
        kind,
        metadata,
        &format!("spec: {{{spec}}}"),
    )
}

fn http_route(name: &str, rules: &str) -> String {
    gateway_api(
        "HTTPRoute",
        &format!("name: {name}"),
        &format!("parentRefs: [{{name: web}}], rules: [{rules}]"),
    )
}

fn policy(name: &str, target: &str, spec: &str) -> String {
    let spec = format!("spec: {{targetRefs: [{target}], {spec}}}");
    object(
        "tombolo.dev/v1alpha1",
        "TrafficPolicy",
        &format!("name: {name}"),
        &spec,
    )
}

fn secret(name: &str, entries: &str) -> String {
    object(
        "v1",
        "Secret",
        &format!("name: {name}"),
        &format!("stringData: {{{entries}}}"),
    )
}

fn service(name: &str, endpoints: &[SocketAddr]) -> String {
    let mut manifests = object(
        "v1",
        "Service",
        &format!("name: {name}"),
        "spec: {ports: [{port: 80}]}",
    );
    for (at, address) in endpoints.iter().enumerate() {
        let metadata = format!("name: {name}-{at}, labels: {{kubernetes.io/service-name: {name}}}");
        let rest = format!(
            "addressType: IPv4, ports: [{{port: {}}}], endpoints: [{{addresses: [{}]}}]",
            address.port(),
            address.ip()
        );
        manifests += &object("discovery.k8s.io/v1", "EndpointSlice", &metadata, &rest);
    }
    manifests
}

fn basic(credentials: &str) -> String {
    format!("Basic {}", STANDARD.encode(credentials))
}

fn response(
    status: u16,
    headers: &[(&str, &str)],
    body: impl Into<bytes::Bytes>,
) -> http::Response<Payload> {
    let builder = headers
        .iter()
        .fold(http::Response::builder(), |it, (name, value)| {
            it.header(*name, *value)
        });
    builder.status(status).body(full(body)).unwrap()
}
