//! What we serve of the experimental channel.

use serde::Deserialize;
use serde_json::Value;

use super::{BackendRef, TargetRef};
use crate::decode::Reader;
use crate::{Str, syntax};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Retry {
    pub codes: Vec<u16>,
    pub attempts: Option<u32>,
    pub backoff: Option<Str>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SessionPersistence {
    pub session_name: Option<Str>,
    pub absolute_timeout: Option<Str>,
    /// Unset means `Cookie`.
    #[serde(rename = "type")]
    pub kind: Option<Str>,
    pub cookie_config: Option<CookieConfig>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CookieConfig {
    /// Unset means `Session`.
    pub lifetime_type: Option<Str>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExternalAuth {
    pub protocol: Str,
    pub backend_ref: BackendRef,
    pub grpc: Option<GrpcAuth>,
    pub http: Option<HttpAuth>,
    pub forward_body: Option<ForwardBody>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GrpcAuth {
    pub allowed_headers: Vec<Str>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HttpAuth {
    pub path: Str,
    pub allowed_headers: Vec<Str>,
    pub allowed_response_headers: Vec<Str>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ForwardBody {
    pub max_size: u16,
}

/// An XBackendTrafficPolicy.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackendTrafficPolicy {
    pub target_refs: Vec<TargetRef>,
    pub retry_constraint: Option<RetryConstraint>,
    pub session_persistence: Option<SessionPersistence>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RetryConstraint {
    pub budget: Budget,
    pub min_retry_rate: RequestRate,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Budget {
    pub percent: Option<u32>,
    pub interval: Option<Str>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct RequestRate {
    pub count: Option<u32>,
    pub interval: Option<Str>,
}

impl Retry {
    pub(super) fn validate(&self, field: &str, reader: &mut Reader) {
        for (at, code) in self.codes.iter().enumerate() {
            reader.range(*code, 400..=599, format_args!("{field}.codes[{at}]"));
        }
        reader.require(
            self.attempts != Some(0),
            format_args!("{field}.attempts"),
            "must be at least 1",
        );
        duration(&self.backoff, &format!("{field}.backoff"), reader);
    }
}

impl SessionPersistence {
    pub fn is_permanent(&self) -> bool {
        let lifetime = self
            .cookie_config
            .as_ref()
            .and_then(|it| it.lifetime_type.as_deref());
        lifetime == Some("Permanent")
    }

    pub(super) fn validate(&self, field: &str, reader: &mut Reader) {
        let kind = self.kind.as_deref().unwrap_or("Cookie");
        reader.one_of(kind, &["Cookie", "Header"], format_args!("{field}.type"));
        let name = self.session_name.as_deref().unwrap_or_default();
        reader.length(name, 0..=128, format_args!("{field}.sessionName"));
        duration(
            &self.absolute_timeout,
            &format!("{field}.absoluteTimeout"),
            reader,
        );
        if let Some(config) = &self.cookie_config {
            let field = format!("{field}.cookieConfig");
            reader.require(kind == "Cookie", &field, "is only for the type Cookie");
            let lifetime = config.lifetime_type.as_deref().unwrap_or("Session");
            reader.one_of(
                lifetime,
                &["Session", "Permanent"],
                format_args!("{field}.lifetimeType"),
            );
        }
        reader.require(
            !self.is_permanent() || self.absolute_timeout.is_some(),
            format_args!("{field}.absoluteTimeout"),
            "is required for a Permanent cookie",
        );
    }
}

impl ExternalAuth {
    pub(super) fn validate(&self, field: &str, reader: &mut Reader) {
        self.backend_ref
            .validate(&format!("{field}.backendRef"), reader);
        reader.require(
            matches!(
                (self.protocol.as_str(), &self.http, &self.grpc),
                ("HTTP", Some(_), None) | ("GRPC", None, Some(_))
            ),
            field,
            "needs either the protocol HTTP and http, or the protocol GRPC and grpc",
        );
    }
}

impl BackendTrafficPolicy {
    pub(crate) fn decode(reader: &mut Reader, body: &Value) -> Option<Self> {
        reader.spec(body, |policy: &Self, reader| {
            reader.count(policy.target_refs.len(), 1..=16, "spec.targetRefs");
            for (at, to) in policy.target_refs.iter().enumerate() {
                let field = format!("spec.targetRefs[{at}]");
                reader.group_and_kind(&to.group, &to.kind, &field);
                reader.require(to.section_name.is_none(), &field, "cannot name a port");
            }
            if let Some(session) = &policy.session_persistence {
                session.validate("spec.sessionPersistence", reader);
            }
            if let Some(RetryConstraint {
                budget,
                min_retry_rate,
            }) = &policy.retry_constraint
            {
                let field = "spec.retryConstraint";
                reader.range(
                    budget.percent.unwrap_or(0),
                    0..=100,
                    format_args!("{field}.budget.percent"),
                );
                duration(
                    &budget.interval,
                    &format!("{field}.budget.interval"),
                    reader,
                );
                let count = min_retry_rate.count.unwrap_or(1);
                reader.range(
                    count,
                    1..=1_000_000,
                    format_args!("{field}.minRetryRate.count"),
                );
                duration(
                    &min_retry_rate.interval,
                    &format!("{field}.minRetryRate.interval"),
                    reader,
                );
            }
        })
    }
}

fn duration(text: &Option<Str>, field: &str, reader: &mut Reader) {
    let is_valid = text
        .as_ref()
        .is_none_or(|text| syntax::parse_duration(text).is_some());
    reader.require(is_valid, field, "must be a duration such as 500ms or 1m30s");
}
