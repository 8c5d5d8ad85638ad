//! The objects that are served. Service `n` has route `n`, on a host of its own, and one slice of
//! two endpoints.

use std::net::Ipv4Addr;
use std::ops::Range;

use super::traffic::BACKEND_PORT;

pub const TOMBOLO: &str = "tombolo.dev/gateway";
/// Every route's path prefix.
pub const PATH: &str = "/api/v1";

pub fn class(controller: &str) -> String {
    format!(
        "apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: bench
spec:
  controllerName: {controller}
"
    )
}

pub fn gateway(namespace: &str, port: u16) -> String {
    format!(
        "apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: bench
  namespace: {namespace}
spec:
  gatewayClassName: bench
  listeners:
    - name: http
      protocol: HTTP
      port: {port}
"
    )
}

pub fn host(name: &str) -> String {
    format!("{name}.example.com")
}

pub fn name(n: usize) -> String {
    format!("app-{n}")
}

/// A route on the host of its name, with a rule for each of the Services, at [`path`].
pub fn route(namespace: &str, route: &str, services: Range<usize>) -> String {
    let rule = |n| {
        format!(
            "    - matches:
        - path:
            type: PathPrefix
            value: {}
      backendRefs:
        - name: {}
          port: 80
",
            path(n),
            name(n)
        )
    };
    format!(
        "apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: {route}
  namespace: {namespace}
spec:
  parentRefs:
    - name: bench
  hostnames:
    - {}
  rules:
{}",
        host(route),
        services.map(rule).collect::<String>()
    )
}

pub fn path(n: usize) -> String {
    format!("{PATH}/{n}")
}

/// Headless, because the API server takes long to find each cluster IP.
pub fn service(namespace: &str, n: usize) -> String {
    let name = name(n);
    format!(
        "apiVersion: v1
kind: Service
metadata:
  name: {name}
  namespace: {namespace}
  labels:
    app: {name}
spec:
  clusterIP: None
  selector:
    app: {name}
  ports:
    - name: http
      port: 80
      targetPort: {BACKEND_PORT}
"
    )
}

/// As the controller manager would write it. A slice that has `moved` has other addresses.
pub fn slice(namespace: &str, n: usize, moved: bool) -> String {
    let name = name(n);
    let endpoint = |(at, address)| {
        format!(
            "  - addresses:
      - {address}
    conditions:
      ready: true
      serving: true
      terminating: false
    nodeName: node-{at}
    targetRef:
      kind: Pod
      name: {name}-6f7b9c8d5-{at}
      namespace: {namespace}
"
        )
    };
    format!(
        "apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: {name}
  namespace: {namespace}
  labels:
    kubernetes.io/service-name: {name}
addressType: IPv4
ports:
  - name: http
    port: {BACKEND_PORT}
endpoints:
{}",
        addresses(n, moved)
            .into_iter()
            .enumerate()
            .map(endpoint)
            .collect::<String>()
    )
}

/// These lie in the range that the lab lets us bind, and repeat after 16,000 Services.
pub fn addresses(n: usize, moved: bool) -> [Ipv4Addr; 2] {
    let first =
        Ipv4Addr::new(10, 245, 1, 0).to_bits() + (n % 16_000) as u32 * 4 + u32::from(moved) * 2;
    [first, first + 1].map(Ipv4Addr::from_bits)
}
