//! Ingresses and their classes.

use std::net::IpAddr;

use k8s_openapi::api::networking::v1;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use crate::core::Address;
use crate::decode::{Reader, annotation, annotations, intern};
use crate::gateway::Reference;
use crate::{Map, Str, keys};

#[derive(Clone, Debug, PartialEq)]
pub struct IngressClass {
    pub controller: Str,
    pub is_default: bool,
    pub default_certificate: Option<Str>,
    pub parameters: Option<Reference>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ingress {
    /// The old class annotation, or else `spec.ingressClassName`.
    pub class: Option<Str>,
    pub annotations: Map,
    pub default_backend: Option<Backend>,
    pub rules: Box<[Rule]>,
    pub tls: Box<[Tls]>,
    /// The addresses in its status.
    pub published: Box<[Address]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub host: Option<Str>,
    pub paths: Box<[Path]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    pub path: Str,
    pub kind: PathType,
    pub backend: Backend,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathType {
    Exact,
    Prefix,
    ImplementationSpecific,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Backend {
    Service { name: Str, port: Port },
    Resource(Reference),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Port {
    Number(u16),
    Name(Str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tls {
    pub hosts: Box<[Str]>,
    pub secret: Option<Str>,
}

impl IngressClass {
    pub(crate) fn decode(reader: &mut Reader, metadata: &ObjectMeta, body: &Value) -> Option<Self> {
        let spec = reader
            .read::<v1::IngressClass>(body)?
            .spec
            .unwrap_or_default();
        Some(Self {
            controller: spec.controller.unwrap_or_default().into(),
            is_default: annotation(metadata, keys::DEFAULT_INGRESS_CLASS) == Some("true"),
            default_certificate: annotation(metadata, keys::DEFAULT_CERTIFICATE).map(Str::from),
            parameters: spec.parameters.map(|to| Reference {
                group: to.api_group.unwrap_or_default().into(),
                kind: to.kind.into(),
                name: to.name.into(),
                namespace: to.namespace.map(Str::from),
            }),
        })
    }
}

impl Ingress {
    pub(crate) fn decode(reader: &mut Reader, metadata: &ObjectMeta, body: &Value) -> Option<Self> {
        let ingress: v1::Ingress = reader.read(body)?;
        let spec = ingress.spec.unwrap_or_default();
        let published = ingress
            .status
            .and_then(|status| status.load_balancer?.ingress)
            .unwrap_or_default();
        let rules = spec.rules.unwrap_or_default();
        reader.require(
            !rules.is_empty() || spec.default_backend.is_some(),
            "spec",
            "needs rules or a defaultBackend",
        );
        let tls = (spec.tls.into_iter().flatten())
            .map(|tls| Tls {
                hosts: tls.hosts.iter().flatten().map(Str::from).collect(),
                secret: tls
                    .secret_name
                    .filter(|name| !name.is_empty())
                    .map(Str::from),
            })
            .collect();
        Some(Self {
            class: annotation(metadata, keys::INGRESS_CLASS)
                .or(spec.ingress_class_name.as_deref())
                .map(intern),
            annotations: annotations(metadata, |key| !key.starts_with("kubectl.kubernetes.io/")),
            default_backend: spec
                .default_backend
                .and_then(|to| Backend::decode(reader, to, "spec.defaultBackend")),
            rules: rules
                .into_iter()
                .enumerate()
                .map(|(at, rule)| Rule::decode(reader, rule, at))
                .collect(),
            tls,
            published: published
                .iter()
                .filter_map(|at| at.ip.as_deref().or(at.hostname.as_deref()))
                .map(Address::parse)
                .collect(),
        })
    }
}

impl Rule {
    fn decode(reader: &mut Reader, rule: v1::IngressRule, at: usize) -> Self {
        let host = rule.host.filter(|host| !host.is_empty());
        if let Some(host) = &host {
            let field = format!("spec.rules[{at}].host");
            reader.hostname(host, &field);
            reader.require(
                !reader.is_strict() || host.parse::<IpAddr>().is_err(),
                &field,
                "must be a name, not an address",
            );
        }
        let paths = (rule
            .http
            .into_iter()
            .flat_map(|http| http.paths)
            .enumerate())
        .filter_map(|(index, path)| {
            let field = format!("spec.rules[{at}].http.paths[{index}]");
            reader.one_of(
                &path.path_type,
                &["Exact", "Prefix", "ImplementationSpecific"],
                format_args!("{field}.pathType"),
            );
            let kind = match path.path_type.as_str() {
                "Exact" => PathType::Exact,
                "Prefix" => PathType::Prefix,
                _ => PathType::ImplementationSpecific,
            };
            let text = path.path.unwrap_or_default();
            let absolute = text.starts_with('/')
                || (text.is_empty() && kind == PathType::ImplementationSpecific);
            reader.require(
                absolute,
                format_args!("{field}.path"),
                "must start with '/'",
            );
            let backend = Backend::decode(reader, path.backend, &format!("{field}.backend"))?;
            Some(Path {
                path: if text.is_empty() {
                    arcstr::literal!("/")
                } else {
                    text.into()
                },
                kind,
                backend,
            })
        })
        .collect();
        Self {
            host: host.map(Str::from),
            paths,
        }
    }
}

impl Backend {
    fn decode(reader: &mut Reader, backend: v1::IngressBackend, field: &str) -> Option<Self> {
        match (backend.service, backend.resource) {
            (Some(service), None) => {
                let port = service.port.unwrap_or_default();
                let port = match (
                    port.number.and_then(|number| u16::try_from(number).ok()),
                    port.name,
                ) {
                    (Some(number @ 1..), None) => Port::Number(number),
                    (None | Some(0), Some(name)) => Port::Name(name.into()),
                    _ => {
                        reader.fail(
                            format_args!("{field}.service.port"),
                            "needs either a number from 1 to 65535 or a name",
                        );
                        return None;
                    }
                };
                Some(Self::Service {
                    name: service.name.into(),
                    port,
                })
            }
            (None, Some(to)) => Some(Self::Resource(Reference {
                group: to.api_group.unwrap_or_default().into(),
                kind: to.kind.into(),
                name: to.name.into(),
                namespace: None,
            })),
            _ => {
                reader.fail(field, "needs either a service or a resource");
                None
            }
        }
    }
}
