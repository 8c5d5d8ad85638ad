//! ReferenceGrant and BackendTLSPolicy.

use serde::Deserialize;
use serde_json::Value;

use super::LocalReference;
use crate::decode::Reader;
use crate::{Map, ObjectRef, Str, syntax};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ReferenceGrant {
    from: Vec<GrantFrom>,
    to: Vec<GrantTo>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct GrantFrom {
    group: Str,
    kind: Str,
    namespace: Str,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct GrantTo {
    group: Str,
    kind: Str,
    name: Option<Str>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackendTlsPolicy {
    pub target_refs: Vec<TargetRef>,
    pub validation: BackendValidation,
    #[serde(default)]
    pub options: Map,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TargetRef {
    pub group: Str,
    pub kind: Str,
    pub name: Str,
    pub section_name: Option<Str>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackendValidation {
    pub hostname: Str,
    #[serde(default)]
    pub ca_certificate_refs: Vec<LocalReference>,
    #[serde(rename = "wellKnownCACertificates")]
    pub well_known: Option<Str>,
    #[serde(default)]
    pub subject_alt_names: Vec<SubjectAltName>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct SubjectAltName {
    #[serde(rename = "type")]
    pub kind: Str,
    pub hostname: Option<Str>,
    pub uri: Option<Str>,
}

impl ReferenceGrant {
    pub(crate) fn decode(reader: &mut Reader, body: &Value) -> Option<Self> {
        reader.spec(body, |grant: &Self, reader| {
            reader.count(grant.from.len(), 1..=16, "spec.from");
            reader.count(grant.to.len(), 1..=16, "spec.to");
            for (at, from) in grant.from.iter().enumerate() {
                let field = format_args!("spec.from[{at}].namespace");
                reader.require(
                    syntax::is_label(&from.namespace),
                    field,
                    "must name one namespace",
                );
                reader.group_and_kind(&from.group, &from.kind, format_args!("spec.from[{at}]"));
            }
            for (at, to) in grant.to.iter().enumerate() {
                reader.group_and_kind(&to.group, &to.kind, format_args!("spec.to[{at}]"));
            }
        })
    }

    /// Whether `from` may refer to `to`, which lies in this grant's namespace.
    pub fn allows(&self, from: &ObjectRef, to: &ObjectRef) -> bool {
        self.from.iter().any(|entry| {
            from.kind.is(&entry.group, &entry.kind) && entry.namespace == from.namespace
        }) && (self.to.iter()).any(|entry| {
            to.kind.is(&entry.group, &entry.kind)
                && entry.name.as_ref().is_none_or(|name| *name == to.name)
        })
    }
}

impl BackendTlsPolicy {
    pub(crate) fn decode(reader: &mut Reader, body: &Value) -> Option<Self> {
        reader.spec(body, |policy: &Self, reader| {
            let validation = &policy.validation;
            reader.count(policy.target_refs.len(), 1..=16, "spec.targetRefs");
            for (at, to) in policy.target_refs.iter().enumerate() {
                reader.group_and_kind(&to.group, &to.kind, format_args!("spec.targetRefs[{at}]"));
            }
            let targets = policy
                .target_refs
                .iter()
                .map(|to| ((&to.group, &to.kind, &to.name), to.section_name.as_deref()));
            reader.distinct_sections(&targets.collect::<Vec<_>>(), "spec.targetRefs");
            reader.count(
                validation.ca_certificate_refs.len(),
                0..=8,
                "spec.validation.caCertificateRefs",
            );
            reader.count(
                validation.subject_alt_names.len(),
                0..=5,
                "spec.validation.subjectAltNames",
            );
            reader.require(
                syntax::is_subdomain(&validation.hostname),
                "spec.validation.hostname",
                "must be a lower-case DNS name",
            );
            reader.require(
                validation.ca_certificate_refs.is_empty() == validation.well_known.is_some(),
                "spec.validation",
                "needs either caCertificateRefs or wellKnownCACertificates",
            );
            for (at, name) in validation.subject_alt_names.iter().enumerate() {
                reader.require(
                    matches!(
                        (name.kind.as_str(), &name.hostname, &name.uri),
                        ("Hostname", Some(_), None) | ("URI", None, Some(_))
                    ),
                    format_args!("spec.validation.subjectAltNames[{at}]"),
                    "needs either the type Hostname and a hostname, or the type URI and a uri",
                );
            }
        })
    }
}
