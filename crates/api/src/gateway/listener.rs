//! GatewayClass, Gateway and ListenerSet.

use std::net::IpAddr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::{ParentRef, Reference};
use crate::core::Address;
use crate::decode::{Reader, labels};
use crate::{Map, Selector, Str, syntax};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GatewayClass {
    pub controller_name: Str,
    pub description: Option<Str>,
    pub parameters_ref: Option<Reference>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gateway {
    pub gateway_class_name: Str,
    pub listeners: Vec<Listener>,
    #[serde(default)]
    pub addresses: Vec<GatewayAddress>,
    #[serde(default)]
    pub infrastructure: Infrastructure,
    #[serde(default)]
    pub allowed_listeners: AllowedListeners,
    #[serde(default)]
    pub tls: GatewayTls,
    /// The addresses in its status.
    #[serde(skip)]
    pub published: Vec<Address>,
    /// The message of a `Programmed=False` in its status.
    #[serde(skip)]
    pub published_fault: Option<Str>,
    #[serde(skip)]
    pub labels: Map,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListenerSet {
    pub parent_ref: ParentRef,
    pub listeners: Vec<Listener>,
    #[serde(skip)]
    pub labels: Map,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct GatewayAddress {
    /// Unset means `IPAddress`.
    #[serde(rename = "type")]
    pub kind: Option<Str>,
    #[serde(default)]
    pub value: Str,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Infrastructure {
    pub labels: Map,
    pub annotations: Map,
    pub parameters_ref: Option<LocalReference>,
}

/// A reference that cannot leave its namespace.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct LocalReference {
    pub group: Str,
    pub kind: Str,
    pub name: Str,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AllowedListeners {
    pub namespaces: Namespaces,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Namespaces {
    /// Unset means `Same` for routes and `None` for ListenerSets.
    pub from: Option<FromNamespaces>,
    pub selector: Option<Selector>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum FromNamespaces {
    All,
    Selector,
    Same,
    None,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct GatewayTls {
    pub backend: BackendTls,
    pub frontend: Option<FrontendTls>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackendTls {
    pub client_certificate_ref: Option<SecretRef>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FrontendTls {
    pub default: FrontendConfig,
    #[serde(default)]
    pub per_port: Vec<PortTls>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct PortTls {
    pub port: u16,
    pub tls: FrontendConfig,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct FrontendConfig {
    pub validation: Option<FrontendValidation>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FrontendValidation {
    pub ca_certificate_refs: Vec<Reference>,
    #[serde(default)]
    pub mode: ValidationMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum ValidationMode {
    #[default]
    AllowValidOnly,
    AllowInsecureFallback,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listener {
    pub name: Str,
    pub hostname: Option<Str>,
    pub port: u16,
    pub protocol: Str,
    pub tls: Option<ListenerTls>,
    #[serde(default)]
    pub allowed_routes: AllowedRoutes,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ListenerTls {
    pub mode: TlsMode,
    pub certificate_refs: Vec<SecretRef>,
    pub options: Map,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum TlsMode {
    #[default]
    Terminate,
    Passthrough,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct SecretRef {
    #[serde(default)]
    pub group: Str,
    #[serde(default = "secret_kind")]
    pub kind: Str,
    pub name: Str,
    pub namespace: Option<Str>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AllowedRoutes {
    pub namespaces: Namespaces,
    pub kinds: Vec<RouteKind>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct RouteKind {
    #[serde(default = "super::gateway_group")]
    pub group: Str,
    pub kind: Str,
}

fn secret_kind() -> Str {
    arcstr::literal!("Secret")
}

impl GatewayClass {
    pub(crate) fn decode(reader: &mut Reader, body: &Value) -> Option<Self> {
        reader.spec(body, |class: &Self, reader| {
            let parts = class.controller_name.split_once('/');
            let valid = parts
                .is_some_and(|(domain, path)| syntax::is_subdomain(domain) && !path.is_empty());
            reader.require(
                valid,
                "spec.controllerName",
                "must be a domain and a path, such as tombolo.dev/gateway",
            );
            reader.length(
                class.description.as_deref().unwrap_or_default(),
                0..=64,
                "spec.description",
            );
        })
    }
}

impl Gateway {
    pub(crate) fn decode(reader: &mut Reader, metadata: &ObjectMeta, body: &Value) -> Option<Self> {
        let addresses = body["status"]["addresses"].as_array().into_iter().flatten();
        let published = addresses
            .filter_map(|address| address["value"].as_str())
            .map(Address::parse)
            .collect();
        let mut conditions = body["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        let fault = conditions
            .find(|condition| condition["type"] == "Programmed" && condition["status"] == "False");
        let published_fault = fault
            .and_then(|condition| condition["message"].as_str())
            .map(Str::from);
        Some(Self {
            published,
            published_fault,
            labels: labels(metadata),
            ..reader.spec(body, Self::validate)?
        })
    }

    fn validate(&self, reader: &mut Reader) {
        validate_listeners(&self.listeners, reader);
        reader.length(&self.gateway_class_name, 1..=253, "spec.gatewayClassName");
        reader.count(
            self.infrastructure.labels.len(),
            0..=8,
            "spec.infrastructure.labels",
        );
        reader.count(
            self.infrastructure.annotations.len(),
            0..=16,
            "spec.infrastructure.annotations",
        );
        reader.count(self.addresses.len(), 0..=16, "spec.addresses");
        let values = self
            .addresses
            .iter()
            .enumerate()
            .map(|(at, it)| (&it.value, it.value.is_empty().then_some(at)));
        reader.distinct(values, "spec.addresses", "value");
        for (at, address) in self
            .addresses
            .iter()
            .enumerate()
            .filter(|(_, address)| address.is_ip())
        {
            let valid = address.value.is_empty() || address.value.parse::<IpAddr>().is_ok();
            reader.require(
                valid,
                format_args!("spec.addresses[{at}].value"),
                "must be an IP address",
            );
        }
        if let Some(frontend) = &self.tls.frontend {
            reader.distinct(
                frontend.per_port.iter().map(|entry| entry.port),
                "spec.tls.frontend.perPort",
                "port",
            );
            for validation in frontend.validations() {
                reader.count(
                    validation.ca_certificate_refs.len(),
                    1..=16,
                    "spec.tls.frontend",
                );
            }
        }
    }
}

impl ListenerSet {
    pub(crate) fn decode(reader: &mut Reader, metadata: &ObjectMeta, body: &Value) -> Option<Self> {
        let set = reader.spec(body, |set: &Self, reader| {
            let whole = set.parent_ref.section_name.is_none() && set.parent_ref.port.is_none();
            reader.require(whole, "spec.parentRef", "takes no sectionName or port");
            set.parent_ref.validate("spec.parentRef", reader);
            validate_listeners(&set.listeners, reader);
        })?;
        Some(Self {
            labels: labels(metadata),
            ..set
        })
    }
}

impl GatewayAddress {
    pub fn is_ip(&self) -> bool {
        self.kind.as_ref().is_none_or(|kind| kind == "IPAddress")
    }
}

impl FrontendTls {
    /// The validation that applies to HTTPS listeners on a port.
    pub fn on_port(&self, port: u16) -> Option<&FrontendValidation> {
        self.per_port
            .iter()
            .find(|entry| entry.port == port)
            .map_or(&self.default, |entry| &entry.tls)
            .validation
            .as_ref()
    }

    pub fn validations(&self) -> impl Iterator<Item = &FrontendValidation> {
        let configs = self
            .per_port
            .iter()
            .map(|entry| &entry.tls)
            .chain([&self.default]);
        configs.filter_map(|config| config.validation.as_ref())
    }
}

impl From<&SecretRef> for Reference {
    fn from(to: &SecretRef) -> Self {
        Self {
            group: to.group.clone(),
            kind: to.kind.clone(),
            name: to.name.clone(),
            namespace: to.namespace.clone(),
        }
    }
}

impl From<&LocalReference> for Reference {
    fn from(to: &LocalReference) -> Self {
        Self {
            group: to.group.clone(),
            kind: to.kind.clone(),
            name: to.name.clone(),
            namespace: None,
        }
    }
}

fn validate_listeners(listeners: &[Listener], reader: &mut Reader) {
    reader.count(listeners.len(), 1..=64, "spec.listeners");
    reader.distinct(
        listeners.iter().map(|listener| &listener.name),
        "spec.listeners",
        "name",
    );
    let keys = listeners
        .iter()
        .map(|listener| (listener.port, &listener.protocol, &listener.hostname));
    reader.distinct(keys, "spec.listeners", "port, protocol and hostname");
    for (at, listener) in listeners.iter().enumerate() {
        let field = |name: &str| format!("spec.listeners[{at}].{name}");
        let protocol = listener.protocol.as_str();
        reader.section(Some(&listener.name), field("name"));
        reader.count(
            listener.allowed_routes.kinds.len(),
            0..=8,
            field("allowedRoutes.kinds"),
        );
        for (at, to) in listener.allowed_routes.kinds.iter().enumerate() {
            reader.group_and_kind(
                &to.group,
                &to.kind,
                field(&format!("allowedRoutes.kinds[{at}]")),
            );
        }
        reader.range(listener.port, 1..=65535, field("port"));
        if let Some(hostname) = &listener.hostname {
            reader.hostname(hostname, field("hostname"));
            reader.require(
                !matches!(protocol, "TCP" | "UDP"),
                field("hostname"),
                "must not be set for TCP or UDP",
            );
        }
        let from = listener.allowed_routes.namespaces.from;
        reader.require(
            from != Some(FromNamespaces::None),
            field("allowedRoutes.namespaces.from"),
            "must be All, Selector or Same",
        );
        let Some(tls) = &listener.tls else {
            reader.require(
                protocol != "TLS",
                field("tls"),
                "is required for the protocol TLS",
            );
            continue;
        };
        reader.require(
            !matches!(protocol, "HTTP" | "TCP" | "UDP"),
            field("tls"),
            "must not be set for HTTP, TCP or UDP",
        );
        reader.count(
            tls.certificate_refs.len(),
            0..=64,
            field("tls.certificateRefs"),
        );
        for (at, to) in tls.certificate_refs.iter().enumerate() {
            let field = field(&format!("tls.certificateRefs[{at}]"));
            reader.reference(&to.name, to.namespace.as_deref(), &field);
            reader.group_and_kind(&to.group, &to.kind, &field);
        }
        let terminates = tls.mode == TlsMode::Terminate;
        reader.require(
            terminates || protocol != "HTTPS",
            field("tls.mode"),
            "must be Terminate for HTTPS",
        );
        let has_source = !tls.certificate_refs.is_empty() || !tls.options.is_empty();
        reader.require(
            !terminates || has_source,
            field("tls"),
            "needs certificateRefs to terminate TLS",
        );
    }
}
