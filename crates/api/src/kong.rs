//! Kong Ingress Controller's kinds.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use crate::decode::{Reader, annotation, annotations};
use crate::{Map, Str, keys};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceFacade {
    pub backend_ref: FacadeBackend,
    #[serde(skip)]
    pub class: Option<Str>,
    /// Kong's annotations.
    #[serde(skip)]
    pub annotations: Map,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct FacadeBackend {
    pub name: Str,
    pub port: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UpstreamPolicy {
    pub algorithm: Option<Algorithm>,
    pub slots: Option<u32>,
    pub hash_on: Option<Hash>,
    pub hash_on_fallback: Option<Hash>,
    pub sticky_sessions: Option<StickySessions>,
    pub healthchecks: Option<HealthChecks>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Algorithm {
    RoundRobin,
    ConsistentHashing,
    LeastConnections,
    Latency,
    StickySessions,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hash {
    pub input: Option<HashInput>,
    pub header: Option<Str>,
    pub cookie: Option<Str>,
    pub cookie_path: Option<Str>,
    pub query_arg: Option<Str>,
    pub uri_capture: Option<Str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HashInput {
    Ip,
    Consumer,
    Path,
    None,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StickySessions {
    pub cookie: Str,
    #[serde(default = "crate::gateway::root_path")]
    pub cookie_path: Str,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct HealthChecks {
    pub active: Option<ActiveCheck>,
    pub passive: Option<PassiveCheck>,
    pub threshold: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ActiveCheck {
    #[serde(rename = "type")]
    pub kind: Option<CheckKind>,
    pub timeout: Option<u32>,
    pub concurrency: Option<u32>,
    pub http_path: Option<Str>,
    pub https_sni: Option<Str>,
    pub https_verify_certificate: Option<bool>,
    pub headers: BTreeMap<Str, Vec<Str>>,
    pub healthy: Healthy,
    pub unhealthy: Unhealthy,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PassiveCheck {
    #[serde(rename = "type")]
    pub kind: Option<CheckKind>,
    pub healthy: Healthy,
    pub unhealthy: Unhealthy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckKind {
    Http,
    Https,
    Tcp,
    Grpc,
    Grpcs,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Healthy {
    pub interval: Option<u32>,
    pub successes: Option<u32>,
    pub http_statuses: Option<Vec<u16>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Unhealthy {
    pub interval: Option<u32>,
    pub http_failures: Option<u32>,
    pub tcp_failures: Option<u32>,
    pub timeouts: Option<u32>,
    pub http_statuses: Option<Vec<u16>>,
}

pub(crate) fn is_annotation(key: &str) -> bool {
    key.starts_with("konghq.com/")
}

impl ServiceFacade {
    pub(crate) fn decode(reader: &mut Reader, metadata: &ObjectMeta, body: &Value) -> Option<Self> {
        Some(Self {
            class: annotation(metadata, keys::INGRESS_CLASS).map(Str::from),
            annotations: annotations(metadata, is_annotation),
            ..reader.spec(body, |_, _| {})?
        })
    }
}

impl UpstreamPolicy {
    pub(crate) fn decode(reader: &mut Reader, body: &Value) -> Option<Self> {
        if body.get("spec").is_none() {
            return reader.read::<Empty>(body).map(|_| Self::default());
        }
        reader.spec(body, Self::validate)
    }

    fn validate(&self, reader: &mut Reader) {
        let is = |algorithm| self.algorithm == Some(algorithm);
        if let Some(slots) = self.slots {
            reader.range(slots, 10..=65536, "spec.slots");
        }
        for (hash, field) in [
            (&self.hash_on, "spec.hashOn"),
            (&self.hash_on_fallback, "spec.hashOnFallback"),
        ] {
            let Some(hash) = hash else { continue };
            let named = [
                &hash.header,
                &hash.cookie,
                &hash.query_arg,
                &hash.uri_capture,
            ]
            .into_iter()
            .flatten()
            .count();
            let message = "takes only one of input, header, cookie, queryArg and uriCapture";
            reader.require(
                named + usize::from(hash.input.is_some()) <= 1,
                field,
                message,
            );
        }
        if let Some(hash) = &self.hash_on {
            reader.require(
                hash.cookie.is_some() == hash.cookie_path.is_some(),
                "spec.hashOn",
                "needs cookie and cookiePath together",
            );
            let hashing = is(Algorithm::ConsistentHashing) || is(Algorithm::StickySessions);
            reader.require(
                hashing,
                "spec.algorithm",
                "must be consistent-hashing or sticky-sessions where hashOn is set",
            );
            let after_cookie = hash.cookie.is_some() && self.hash_on_fallback.is_some();
            reader.require(
                !after_cookie,
                "spec.hashOnFallback",
                "must not be set where hashOn has a cookie",
            );
        }
        if self.hash_on_fallback.is_some() {
            let message = "must be consistent-hashing where hashOnFallback is set";
            reader.require(is(Algorithm::ConsistentHashing), "spec.algorithm", message);
        }
        if self.sticky_sessions.is_some() {
            reader.require(
                is(Algorithm::StickySessions),
                "spec.algorithm",
                "must be sticky-sessions where stickySessions is set",
            );
            let no_hash = self
                .hash_on
                .as_ref()
                .is_some_and(|hash| hash.input == Some(HashInput::None));
            reader.require(
                no_hash,
                "spec.hashOn",
                "must have `input: none` where stickySessions is set",
            );
        }
        if let Some(checks) = &self.healthchecks {
            checks.validate(reader);
        }
    }
}

#[derive(Deserialize)]
struct Empty {}

impl HealthChecks {
    fn validate(&self, reader: &mut Reader) {
        let mut statuses = |healthy: &Healthy, unhealthy: &Unhealthy, check: &str| {
            for (list, state) in [
                (&healthy.http_statuses, "healthy"),
                (&unhealthy.http_statuses, "unhealthy"),
            ] {
                for status in list.iter().flatten() {
                    reader.range(
                        *status,
                        100..=599,
                        format_args!("spec.healthchecks.{check}.{state}.httpStatuses"),
                    );
                }
            }
        };
        for check in self.active.iter() {
            statuses(&check.healthy, &check.unhealthy, "active");
        }
        for check in self.passive.iter() {
            statuses(&check.healthy, &check.unhealthy, "passive");
        }
        if let Some(active) = &self.active {
            reader.require(
                active.concurrency != Some(0),
                "spec.healthchecks.active.concurrency",
                "must be at least 1",
            );
            let absolute = active
                .http_path
                .as_ref()
                .is_none_or(|path| path.starts_with('/'));
            reader.require(
                absolute,
                "spec.healthchecks.active.httpPath",
                "must start with '/'",
            );
        }
        if let Some(passive) = &self.passive {
            let timed = passive.healthy.interval.is_some() || passive.unhealthy.interval.is_some();
            reader.require(
                !timed,
                "spec.healthchecks.passive",
                "takes no interval; only active checks have one",
            );
        }
    }
}
