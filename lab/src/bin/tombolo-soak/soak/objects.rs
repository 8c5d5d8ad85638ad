//! The soak's objects, and the administrator's calls on them, which no relay disturbs.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};
use tokio::runtime::Handle;

/// The response header in which a route tells which edit made it.
pub const EDIT_HEADER: &str = "x-edit";
/// What routes allow a request.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// A kind, and the namespace in which the soak keeps it.
#[derive(Clone, Copy)]
pub struct Kind {
    api_version: &'static str,
    name: &'static str,
    pub plural: &'static str,
    namespace: &'static str,
}

const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
const COMPONENTS: &str = "components.eks.amazonaws.com/v1alpha1";

pub const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap", "configmaps");
pub const POD: Kind = Kind {
    namespace: "tombolo-system",
    ..Kind::new("v1", "Pod", "pods")
};
pub const SECRET: Kind = Kind::new("v1", "Secret", "secrets");
pub const SERVICE: Kind = Kind::new("v1", "Service", "services");
pub const SLICE: Kind = Kind::new("discovery.k8s.io/v1", "EndpointSlice", "endpointslices");
pub const DNS_SLICE: Kind = Kind {
    namespace: "xcc-dns",
    ..SLICE
};
pub const GATEWAY: Kind = Kind::new(GATEWAY_API, "Gateway", "gateways");
pub const ROUTE: Kind = Kind::new(GATEWAY_API, "HTTPRoute", "httproutes");
pub const GRPC_ROUTE: Kind = Kind::new(GATEWAY_API, "GRPCRoute", "grpcroutes");
pub const PLACED_ROUTE: Kind = Kind {
    api_version: COMPONENTS,
    ..ROUTE
};
pub const PLACED_MAP: Kind = Kind {
    api_version: COMPONENTS,
    ..CONFIG_MAP
};
pub const GATEWAY_DNS: Kind = Kind::new(
    "connectivity.tanzu.vmware.com/v1alpha1",
    "GatewayDNS",
    "gatewaydns",
);

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    runtime: Handle,
}

impl Kind {
    const fn new(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self {
            api_version,
            name,
            plural,
            namespace: "default",
        }
    }

    /// The name of its CRD.
    pub fn definition(self) -> String {
        format!(
            "{}.{}",
            self.plural,
            self.api_version.split('/').next().unwrap_or_default()
        )
    }

    fn path(self) -> String {
        let root = if self.api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        format!(
            "/{root}/{}/namespaces/{}/{}",
            self.api_version, self.namespace, self.plural
        )
    }
}

impl Api {
    pub fn new(client: kube::Client) -> Self {
        Self {
            client,
            runtime: Handle::current(),
        }
    }

    pub fn apply(&self, kind: Kind, name: &str, mut object: Value) -> Result<()> {
        (object["apiVersion"], object["kind"]) = (json!(kind.api_version), json!(kind.name));
        object["metadata"]["name"] = json!(name);
        let path = format!("{}/{name}?fieldManager=soak&force=true", kind.path());
        self.call(
            Method::PATCH,
            &path,
            "application/apply-patch+yaml",
            &object,
        )
        .map(drop)
    }

    /// `name` may end in a subresource.
    pub fn merge(&self, kind: Kind, name: &str, patch: Value) -> Result<()> {
        self.call(
            Method::PATCH,
            &format!("{}/{name}", kind.path()),
            "application/merge-patch+json",
            &patch,
        )
        .map(drop)
    }

    pub fn delete(&self, kind: Kind, name: &str) -> Result<()> {
        self.call(
            Method::DELETE,
            &format!("{}/{name}", kind.path()),
            "application/json",
            &json!({}),
        )
        .map(drop)
    }

    /// The objects by name.
    pub fn list(&self, kind: Kind) -> Result<BTreeMap<String, Value>> {
        let mut list = self.call(Method::GET, &kind.path(), "application/json", &Value::Null)?;
        let items: Vec<Value> = serde_json::from_value(list["items"].take())?;
        Ok(items
            .into_iter()
            .map(|item| (text(&item["metadata"]["name"]).to_owned(), item))
            .collect())
    }

    fn call(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Value> {
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", content_type);
        let request = request.body(if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into_bytes()
        })?;
        Ok(self.runtime.block_on(async {
            tokio::time::timeout(CALL_TIMEOUT, self.client.request(request)).await
        })??)
    }
}

/// A route to the backends, for the host `NAME.fleet.test`.
pub fn route(name: &str, edit: u64) -> Value {
    let header = json!({ "set": [{ "name": EDIT_HEADER, "value": edit.to_string() }] });
    let rule = json!({
        "filters": [{ "type": "ResponseHeaderModifier", "responseHeaderModifier": header }],
        "backendRefs": [{ "name": "shop", "port": 80 }],
        "timeouts": { "request": format!("{REQUEST_TIMEOUT:?}") },
    });
    json!({ "spec": { "parentRefs": [{ "name": "edge" }], "hostnames": [hostname(name)], "rules": [rule] } })
}

pub fn hostname(route: &str) -> String {
    format!("{route}.fleet.test")
}

pub fn grpc_route(edit: u64) -> Value {
    json!({ "spec": { "parentRefs": [{ "name": "edge" }], "hostnames": [format!("edit-{edit}.grpc.test")] } })
}

pub fn gateway(port: u16) -> Value {
    let listener = json!({ "name": "http", "protocol": "HTTP", "port": port });
    json!({ "spec": { "gatewayClassName": "tombolo", "listeners": [listener] } })
}

/// A hub object's content for a ConfigMap.
pub fn map(edit: u64) -> Value {
    json!({ "spec": { "data": { "edit": edit.to_string() } } })
}

/// Makes a hub object whose copy has the same name, on one member or on all.
pub fn placed(name: &str, member: Option<&str>, mut object: Value) -> Value {
    let spec = &mut object["spec"];
    (spec["name"], spec["namespace"]) = (json!(name), json!("default"));
    match member {
        Some(member) => spec["cluster"] = json!(member),
        None => spec["clusterSelector"] = json!({}),
    }
    object
}

/// The slice of the Service `shop`.
pub fn backend_slice(addresses: impl IntoIterator<Item = std::net::SocketAddr>) -> Value {
    let endpoints: Value = addresses
        .into_iter()
        .map(|address| json!({ "addresses": [address.ip()] }))
        .collect();
    json!({
        "metadata": { "labels": { "kubernetes.io/service-name": "shop" } },
        "addressType": "IPv4", "ports": [{ "name": "http", "port": super::backends::PORT }], "endpoints": endpoints,
    })
}

/// The slice of the name `NAME.xcc.test`.
pub fn dns_slice(name: &str, edit: u64) -> Value {
    json!({
        "metadata": { "annotations": { "connectivity.tanzu.vmware.com/dns-hostname": format!("{name}.xcc.test") } },
        "addressType": "IPv4", "endpoints": [{ "addresses": [format!("192.0.2.{}", 1 + edit % 250)] }],
    })
}

/// The edit that made a route or a ConfigMap, or the hub object of one.
pub fn edit_of(object: &Value) -> &str {
    let places = [
        "/spec/rules/0/filters/0/responseHeaderModifier/set/0/value",
        "/spec/data/edit",
        "/data/edit",
    ];
    places
        .into_iter()
        .find_map(|place| object.pointer(place))
        .map_or("", text)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
