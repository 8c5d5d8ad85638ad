//! The five kinds of route, in one form. Validation holds each kind to its own fields.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Filter, Retry, SessionPersistence};
use crate::decode::{Reader, annotation, annotations, interned, labels};
use crate::{Kind, Map, ObjectRef, Str, kong, syntax};

pub(super) const METHODS: [&str; 9] = [
    "GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH",
];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Route {
    pub parent_refs: Box<[ParentRef]>,
    pub hostnames: Box<[Str]>,
    pub rules: Box<[Rule]>,
    /// Kong's annotations.
    #[serde(skip)]
    pub annotations: Map,
    #[serde(skip)]
    pub labels: Map,
    #[serde(skip)]
    pub is_draining: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ParentRef {
    #[serde(default = "super::gateway_group", deserialize_with = "interned")]
    pub group: Str,
    #[serde(default = "gateway_kind", deserialize_with = "interned")]
    pub kind: Str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Str>,
    #[serde(deserialize_with = "interned")]
    pub name: Str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section_name: Option<Str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Rule {
    pub name: Option<Str>,
    /// Empty matches every request.
    pub matches: Box<[Match]>,
    pub filters: Box<[Filter]>,
    pub backend_refs: Box<[BackendRef]>,
    pub timeouts: Option<Timeouts>,
    pub retry: Option<Box<Retry>>,
    pub session_persistence: Option<Box<SessionPersistence>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Match {
    pub path: Option<PathMatch>,
    pub method: Option<Method>,
    pub headers: Box<[FieldMatch]>,
    pub query_params: Box<[FieldMatch]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct PathMatch {
    /// Unset means `PathPrefix`.
    #[serde(rename = "type")]
    pub kind: Option<Str>,
    #[serde(default = "super::root_path")]
    pub value: Str,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(
    untagged,
    expecting = "an HTTP method, or for gRPC a map of type, service and method"
)]
pub enum Method {
    Http(Str),
    Grpc(Box<GrpcMethod>),
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GrpcMethod {
    /// Unset means `Exact`.
    #[serde(rename = "type")]
    pub kind: Option<Str>,
    pub service: Option<Str>,
    pub method: Option<Str>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct FieldMatch {
    /// Unset means `Exact`.
    #[serde(rename = "type")]
    pub kind: Option<Str>,
    pub name: Str,
    pub value: Str,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct BackendRef {
    #[serde(default)]
    pub group: Str,
    #[serde(default = "service_kind", deserialize_with = "interned")]
    pub kind: Str,
    pub name: Str,
    pub namespace: Option<Str>,
    pub port: Option<u16>,
    /// Unset means 1.
    pub weight: Option<u32>,
    #[serde(default)]
    pub filters: Box<[Filter]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeouts {
    pub request: Option<Str>,
    pub backend_request: Option<Str>,
}

fn gateway_kind() -> Str {
    arcstr::literal!("Gateway")
}

fn service_kind() -> Str {
    arcstr::literal!("Service")
}

impl Route {
    pub(crate) fn decode(
        reader: &mut Reader,
        kind: Kind,
        metadata: &ObjectMeta,
        body: &Value,
    ) -> Option<Self> {
        let mut route = reader.spec(body, |route: &Self, reader| route.validate(kind, reader))?;
        if kind == Kind::HttpRoute && route.rules.is_empty() {
            route.rules = Box::new([Rule::default()]);
        }
        route.annotations = annotations(metadata, kong::is_annotation);
        route.labels = labels(metadata);
        route.is_draining = annotation(metadata, crate::keys::DRAINING) == Some("true");
        Some(route)
    }

    /// What the versions after `v1alpha2` add for TLS, TCP and UDP.
    pub(crate) fn validate_stream(kind: Kind, body: &Value, reader: &mut Reader) {
        let count = |field: &str| body["spec"][field].as_array().map_or(0, Vec::len);
        reader.require(count("rules") <= 1, "spec.rules", "may have only one item");
        let has_hostnames = kind != Kind::TlsRoute || count("hostnames") > 0;
        reader.require(has_hostnames, "spec.hostnames", "is required");
    }

    fn validate(&self, kind: Kind, reader: &mut Reader) {
        reader.count(self.parent_refs.len(), 0..=32, "spec.parentRefs");
        reader.distinct(&self.parent_refs, "spec.parentRefs", "parent and section");
        for (at, parent) in self.parent_refs.iter().enumerate() {
            parent.validate(&format!("spec.parentRefs[{at}]"), reader);
        }
        let most_hostnames = match kind {
            Kind::HttpRoute | Kind::GrpcRoute => 16,
            Kind::TlsRoute => 1024,
            _ => 0,
        };
        reader.count(self.hostnames.len(), 0..=most_hostnames, "spec.hostnames");
        for (at, hostname) in self.hostnames.iter().enumerate() {
            reader.hostname(hostname, format_args!("spec.hostnames[{at}]"));
        }
        let is_http = matches!(kind, Kind::HttpRoute | Kind::GrpcRoute);
        reader.count(self.rules.len(), usize::from(!is_http)..=16, "spec.rules");
        let matches: usize = self.rules.iter().map(|rule| rule.matches.len()).sum();
        reader.require(
            matches <= 128,
            "spec.rules",
            "may have at most 128 matches in all",
        );
        for (at, rule) in self.rules.iter().enumerate() {
            let field = format!("spec.rules[{at}]");
            rule.validate(kind, &field, reader);
            let plain = rule.matches.is_empty() && rule.all_filters().next().is_none();
            reader.require(
                is_http || plain,
                &field,
                format_args!("a {kind} has no matches or filters"),
            );
            reader.require(
                kind == Kind::HttpRoute || rule.timeouts.is_none(),
                &field,
                format_args!("a {kind} has no timeouts"),
            );
        }
    }
}

impl ParentRef {
    /// Refers to an object in full.
    pub fn to(id: &ObjectRef) -> Self {
        Self {
            group: id.kind.group().into(),
            kind: id.kind.name().into(),
            namespace: id.kind.is_namespaced().then(|| id.namespace.clone()),
            name: id.name.clone(),
            section_name: None,
            port: None,
        }
    }

    pub(super) fn validate(&self, field: &str, reader: &mut Reader) {
        reader.reference(&self.name, self.namespace.as_deref(), field);
        reader.group_and_kind(&self.group, &self.kind, field);
        reader.section(
            self.section_name.as_deref(),
            format_args!("{field}.sectionName"),
        );
        reader.range(
            self.port.unwrap_or(1),
            1..=65535,
            format_args!("{field}.port"),
        );
    }

    /// The Gateway or ListenerSet that this means when `from` holds it.
    pub fn resolve(&self, from: &ObjectRef) -> Option<ObjectRef> {
        let kind = [Kind::Gateway, Kind::ListenerSet]
            .into_iter()
            .find(|kind| kind.is(&self.group, &self.kind))?;
        Some(ObjectRef::new(
            kind,
            self.namespace.as_ref().unwrap_or(&from.namespace),
            &self.name,
        ))
    }
}

impl Rule {
    /// The rule's own filters, then those of its backends.
    pub fn all_filters(&self) -> impl Iterator<Item = &Filter> {
        self.filters.iter().chain(
            self.backend_refs
                .iter()
                .flat_map(|backend| &backend.filters),
        )
    }

    fn validate(&self, kind: Kind, field: &str, reader: &mut Reader) {
        reader.section(self.name.as_deref(), format_args!("{field}.name"));
        reader.count(self.matches.len(), 0..=64, format_args!("{field}.matches"));
        for (at, matcher) in self.matches.iter().enumerate() {
            matcher.validate(kind, &format!("{field}.matches[{at}]"), reader);
        }
        Filter::validate_all(&self.filters, kind, &format!("{field}.filters"), reader);
        let least = usize::from(!matches!(kind, Kind::HttpRoute | Kind::GrpcRoute));
        reader.count(
            self.backend_refs.len(),
            least..=16,
            format_args!("{field}.backendRefs"),
        );
        for (at, backend) in self.backend_refs.iter().enumerate() {
            let field = format!("{field}.backendRefs[{at}]");
            backend.validate(&field, reader);
            Filter::validate_all(&backend.filters, kind, &format!("{field}.filters"), reader);
        }
        let redirects = self
            .filters
            .iter()
            .any(|filter| filter.request_redirect.is_some());
        reader.require(
            !redirects || self.backend_refs.is_empty(),
            field,
            "a rule that redirects takes no backendRefs",
        );
        if self
            .all_filters()
            .filter_map(Filter::path)
            .any(|path| path.replace_prefix_match.is_some())
        {
            let is_prefix = |m: &Match| {
                m.path
                    .as_ref()
                    .and_then(|path| path.kind.as_ref())
                    .is_none_or(|kind| kind == "PathPrefix")
            };
            let one_prefix = self.matches.len() <= 1 && self.matches.iter().all(is_prefix);
            reader.require(
                one_prefix,
                field,
                "ReplacePrefixMatch needs exactly one match, of type PathPrefix",
            );
        }
        if let Some(retry) = &self.retry {
            let field = format!("{field}.retry");
            reader.require(kind == Kind::HttpRoute, &field, "is only for an HTTPRoute");
            retry.validate(&field, reader);
        }
        if let Some(session) = &self.session_persistence {
            let field = format!("{field}.sessionPersistence");
            reader.require(
                least == 0,
                &field,
                "is only for an HTTPRoute or a GRPCRoute",
            );
            session.validate(&field, reader);
        }
        if let Some(timeouts) = &self.timeouts {
            let [request, backend] = [
                ("request", &timeouts.request),
                ("backendRequest", &timeouts.backend_request),
            ]
            .map(|(name, text)| {
                let duration = syntax::parse_duration(text.as_ref()?);
                reader.require(
                    duration.is_some(),
                    format_args!("{field}.timeouts.{name}"),
                    "must be a duration such as 500ms or 1m30s",
                );
                duration
            });
            let fits = request.is_none_or(|request| request.is_zero() || backend <= Some(request));
            reader.require(
                fits,
                format_args!("{field}.timeouts.backendRequest"),
                "must not be longer than request",
            );
        }
    }
}

impl Match {
    fn validate(&self, kind: Kind, field: &str, reader: &mut Reader) {
        let is_grpc = kind == Kind::GrpcRoute;
        let http_only = self.path.is_some() || !self.query_params.is_empty();
        reader.require(
            !(is_grpc && http_only),
            field,
            "a GRPCRoute matches only on method and headers",
        );
        if let Some(path) = &self.path {
            let kind = path.kind.as_deref().unwrap_or("PathPrefix");
            reader.one_of(
                kind,
                &["Exact", "PathPrefix", "RegularExpression"],
                format_args!("{field}.path.type"),
            );
            let value = &path.value;
            let field = format!("{field}.path.value");
            reader.length(value, 0..=1024, &field);
            if kind != "RegularExpression" {
                let odd = ["//", "%2f", "%2F"].iter().any(|part| value.contains(part))
                    || value
                        .split('/')
                        .any(|segment| matches!(segment, "." | ".."));
                reader.require(value.starts_with('/'), &field, "must start with '/'");
                reader.require(
                    !odd,
                    &field,
                    "must not contain '//', '%2F' or a dot segment",
                );
                reader.require(
                    syntax::is_path_text(value),
                    &field,
                    "has a character that a URL path must percent-encode",
                );
            }
        }
        match &self.method {
            None => {}
            Some(Method::Http(method)) if !is_grpc => {
                reader.one_of(method, &METHODS, format_args!("{field}.method"))
            }
            Some(Method::Grpc(method)) if is_grpc => {
                let kind = method.kind.as_deref().unwrap_or("Exact");
                reader.one_of(
                    kind,
                    &["Exact", "RegularExpression"],
                    format_args!("{field}.method.type"),
                );
                let named = method.service.is_some() || method.method.is_some();
                reader.require(
                    named,
                    format_args!("{field}.method"),
                    "needs a service, a method or both",
                );
                for (name, value, dots) in [
                    ("service", &method.service, "."),
                    ("method", &method.method, ""),
                ] {
                    let (Some(value), field) = (value, format!("{field}.method.{name}")) else {
                        continue;
                    };
                    let is_name =
                        |c: char| c.is_ascii_alphanumeric() || c == '_' || dots.contains(c);
                    reader.length(value, 0..=1024, &field);
                    reader.require(
                        kind != "Exact" || value.chars().all(is_name),
                        &field,
                        "is not a name of gRPC's",
                    );
                }
            }
            Some(_) => reader.fail(
                format_args!("{field}.method"),
                "is a string in an HTTPRoute, and a map in a GRPCRoute",
            ),
        }
        for (list, name, longest) in [
            (&self.headers, "headers", 4096),
            (&self.query_params, "queryParams", 1024),
        ] {
            reader.count(list.len(), 0..=16, format_args!("{field}.{name}"));
            reader.distinct(
                list.iter().map(|item| &item.name),
                format_args!("{field}.{name}"),
                "name",
            );
            for (at, item) in list.iter().enumerate() {
                let kind = item.kind.as_deref().unwrap_or("Exact");
                reader.one_of(
                    kind,
                    &["Exact", "RegularExpression"],
                    format_args!("{field}.{name}[{at}].type"),
                );
                reader.header_name(&item.name, format_args!("{field}.{name}[{at}].name"));
                reader.length(
                    &item.value,
                    1..=longest,
                    format_args!("{field}.{name}[{at}].value"),
                );
            }
        }
    }
}

impl BackendRef {
    pub(super) fn validate(&self, field: &str, reader: &mut Reader) {
        reader.reference(&self.name, self.namespace.as_deref(), field);
        reader.group_and_kind(&self.group, &self.kind, field);
        match self.port {
            Some(port) => reader.range(port, 1..=65535, format_args!("{field}.port")),
            None => reader.require(
                !Kind::Service.is(&self.group, &self.kind),
                format_args!("{field}.port"),
                "is required for a Service",
            ),
        }
        reader.range(
            self.weight.unwrap_or(1),
            0..=1_000_000,
            format_args!("{field}.weight"),
        );
    }
}
