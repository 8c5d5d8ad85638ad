//! TrafficPolicy.
//!
//! One unit resolves a policy's references. Each listener and route then [finds](attachment) the
//! policies on it, and last comes the policy's [status].

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tombolo_api::traffic_policy::{self as api, TrafficPolicy};
use tombolo_api::{ObjectRef, Record, Str, syntax};
use tombolo_model::{self as model, Feature, Sources};

use crate::annotations::ranges;
use crate::engine::Context;
use crate::fault::Fault;
use crate::references::origin;

pub(crate) mod attachment;
mod authentication;
pub(crate) mod callouts;
pub(crate) mod external;
pub(crate) mod status;

const MAX_PERIOD: Duration = Duration::from_secs(366 * 24 * 3600);

#[derive(PartialEq)]
pub(crate) struct ResolvedPolicy {
    pub policy: Arc<model::TrafficPolicy>,
    /// What is wrong with the policy itself.
    invalid: Option<Fault>,
    /// What is wrong with what it refers to.
    unresolved: Option<Fault>,
}

/// Reads one policy, and gathers what is wrong with it but closes nothing.
struct Reading<'a, 'w> {
    cx: &'a mut Context<'w>,
    id: &'a ObjectRef,
    harmless: Vec<Fault>,
}

pub(crate) fn translate(cx: &mut Context<'_>, id: &ObjectRef) {
    let resolved = cx
        .get::<TrafficPolicy>(id)
        .map(|declared| resolve(cx, declared));
    cx.put_policy(origin(id), resolved.as_ref().map(|it| it.policy.clone()));
    if let Some(resolved) = resolved {
        cx.derive(resolved);
    }
}

fn resolve(cx: &mut Context<'_>, declared: &Record<TrafficPolicy>) -> ResolvedPolicy {
    let id = &declared.meta.id;
    let mut policy = model::TrafficPolicy::new(origin(id));
    let support = cx.config.data_plane().supports(Feature::TrafficPolicy);
    let mut reading = Reading {
        cx,
        id,
        harmless: Vec::new(),
    };
    let fault = support
        .map_err(invalid)
        .and_then(|()| reading.fill(&mut policy, declared))
        .err();
    if let Some(fault) = &fault {
        // What Kong merely cannot add to a route, such as compression, need not close it.
        let closes = support.is_ok() || declared.restricts_access();
        policy = model::TrafficPolicy {
            failure: closes.then(|| fault.clone().within(id).message.into()),
            except_paths: policy.except_paths,
            unread_credentials: authentication::key_headers(declared),
            ..model::TrafficPolicy::new(policy.origin)
        };
    }
    let uid = declared.meta.uid.as_deref().unwrap_or_default();
    let version = format!(
        "{id} {uid} {} {}",
        declared.meta.generation,
        fault.is_some()
    );
    policy.revision = syntax::digest(version.as_bytes());

    let mut unresolved = reading.harmless;
    let invalid = match fault {
        Some(fault) if fault.reason != INVALID => {
            unresolved.insert(0, fault);
            None
        }
        other => other,
    };
    ResolvedPolicy {
        policy: Arc::new(policy),
        invalid,
        unresolved: Fault::join(unresolved),
    }
}

impl Reading<'_, '_> {
    fn fill(
        &mut self,
        policy: &mut model::TrafficPolicy,
        declared: &TrafficPolicy,
    ) -> Result<(), Fault> {
        let TrafficPolicy {
            target_refs: _,
            sources,
            authentication,
            identity_header,
            required_claims,
            except_paths,
            rate_limits,
            max_body_bytes,
            affinity,
            error_pages,
            compression,
            forward_path,
        } = declared;
        policy.except_paths = each(except_paths, "spec.exceptPaths", |text, field| {
            path(text, field)
        })?;
        policy.sources = sources.as_ref().map(self::sources).transpose()?;
        policy.authentication = each(authentication, "spec.authentication", |method, field| {
            self.method(method, field)
        })?;
        authentication::check_together(&policy.authentication)?;
        if let Some(name) = identity_header {
            policy.identity_header = Some(settable_header(name, "spec.identityHeader")?);
        }
        policy.required_claims = claims(required_claims)?;
        policy.rate_limits = each(rate_limits, "spec.rateLimits", rate_limit)?;
        policy.max_body_bytes = *max_body_bytes;
        policy.session = affinity.as_ref().map(session).transpose()?;
        policy.error_pages = error_pages
            .as_ref()
            .and_then(|pages| self.error_pages(pages));
        policy.compression = compression.as_ref().map(self::compression);
        policy.forward_path = forward_path.map(|it| match it {
            api::ForwardPath::Normalized => model::ForwardPath::Normalized,
            api::ForwardPath::AsSent => model::ForwardPath::AsSent,
        });
        Ok(())
    }

    /// Without its Service, errors keep their own bodies.
    fn error_pages(&mut self, pages: &api::ErrorPages) -> Option<model::ErrorPages> {
        match callouts::service(self.cx, self.id, &pages.backend_ref) {
            Ok(upstream) => Some(model::ErrorPages {
                statuses: pages.statuses.clone(),
                upstream,
            }),
            Err(fault) => {
                self.harmless.push(fault.at("spec.errorPages.backendRef"));
                None
            }
        }
    }
}

fn sources(declared: &api::Sources) -> Result<Arc<Sources>, Fault> {
    let list = |items: &Option<Vec<String>>, name: &str| {
        let parsed = items
            .as_ref()
            .map(|items| ranges(&items.join(",")))
            .transpose();
        parsed.map_err(|why| invalid(why).at(format_args!("spec.sources.{name}")))
    };
    Ok(Arc::new(Sources {
        allow: list(&declared.allow, "allow")?,
        deny: list(&declared.deny, "deny")?.unwrap_or_default(),
    }))
}

fn claims(
    declared: &Option<BTreeMap<String, Vec<String>>>,
) -> Result<BTreeMap<Str, Vec<Str>>, Fault> {
    let mut claims = BTreeMap::new();
    for (name, values) in declared.iter().flatten() {
        let field = format!("spec.requiredClaims.{name}");
        require(!values.is_empty(), &field, "needs at least one value")?;
        claims.insert(name.into(), values.iter().map(Str::from).collect());
    }
    Ok(claims)
}

fn rate_limit(declared: &api::RateLimit, field: &str) -> Result<model::RateLimit, Fault> {
    use api::LimitKey::{Address, Header, Identity, Route};
    let by = match (declared.by.unwrap_or(Address), &declared.header) {
        (Header, Some(name)) => model::LimitKey::Header(header(name, &format!("{field}.header"))?),
        (Header, None) | (_, Some(_)) => {
            return Err(invalid("must be set if, and only if, by is Header")
                .at(format_args!("{field}.header")));
        }
        (Address, None) => model::LimitKey::Address,
        (Identity, None) => model::LimitKey::Identity,
        (Route, None) => model::LimitKey::Route,
    };
    let burst = declared.burst.unwrap_or(declared.requests);
    require(
        declared.requests > 0 && burst > 0,
        field,
        "needs requests and burst of at least 1",
    )?;
    let per = duration(&declared.per, &format!("{field}.per"))?;
    let refill = per.as_secs_f64() * f64::from(burst) / f64::from(declared.requests);
    require(
        refill <= MAX_PERIOD.as_secs_f64(),
        field,
        "must earn its burst back within a year",
    )?;
    Ok(model::RateLimit {
        requests: declared.requests,
        per,
        burst,
        by,
    })
}

fn session(api::Affinity { cookie }: &api::Affinity) -> Result<Arc<model::Session>, Fault> {
    let field = |name: &str| format!("spec.affinity.cookie.{name}");
    require(
        syntax::is_token(&cookie.name),
        &field("name"),
        "is not the name of a cookie",
    )?;
    let timeout = cookie
        .max_age
        .as_ref()
        .map(|it| duration(it, &field("maxAge")));
    Ok(Arc::new(model::Session {
        name: cookie.name.as_str().into(),
        carrier: model::SessionCarrier::Cookie {
            path: path(cookie.path.as_deref().unwrap_or("/"), &field("path"))?,
            is_permanent: timeout.is_some(),
        },
        timeout: timeout.transpose()?,
    }))
}

fn compression(declared: &api::Compression) -> model::Compression {
    use api::Encoding::{Brotli, Gzip, Zstd};
    let encodings = declared
        .encodings
        .as_deref()
        .unwrap_or(&[Zstd, Brotli, Gzip]);
    let encoding = |it: &api::Encoding| match it {
        Zstd => model::Encoding::Zstd,
        Brotli => model::Encoding::Brotli,
        Gzip => model::Encoding::Gzip,
    };
    model::Compression {
        encodings: encodings.iter().map(encoding).collect(),
        min_bytes: declared.min_bytes.unwrap_or(1024),
    }
}

const INVALID: &str = "Invalid";

fn invalid(why: impl Into<String>) -> Fault {
    Fault::new(INVALID, why)
}

fn require(holds: bool, field: &str, why: &str) -> Result<(), Fault> {
    if holds {
        Ok(())
    } else {
        Err(invalid(why).at(field))
    }
}

/// Reads each item of a list, given its field.
fn each<T, U>(
    list: &Option<Vec<T>>,
    field: &str,
    mut read: impl FnMut(&T, &str) -> Result<U, Fault>,
) -> Result<Vec<U>, Fault> {
    let items = list.iter().flatten().enumerate();
    items
        .map(|(at, item)| read(item, &format!("{field}[{at}]")))
        .collect()
}

fn duration(text: &str, field: &str) -> Result<Duration, Fault> {
    syntax::parse_duration(text)
        .filter(|time| !time.is_zero())
        .ok_or_else(|| invalid("must be a duration above zero, such as 500ms, 1m or 24h").at(field))
}

/// In the form in which requests' paths are compared.
fn path(text: &str, field: &str) -> Result<Str, Fault> {
    let is_valid =
        text.starts_with('/') && syntax::is_path_text(text) && !text.contains([';', '*']);
    let normal = model::matching::path::normalize(text).filter(|_| is_valid);
    let why = "must be a path that starts with '/', with no pattern, query or ';'";
    normal
        .map(|it| Str::from(&*it))
        .ok_or_else(|| invalid(why).at(field))
}

fn header(name: &str, field: &str) -> Result<Str, Fault> {
    require(
        syntax::is_token(name) && name.len() <= 256,
        field,
        "is not the name of a header",
    )?;
    Ok(name.to_ascii_lowercase().into())
}

/// One that a policy may set for the backend.
fn settable_header(name: &str, field: &str) -> Result<Str, Fault> {
    let name = header(name, field)?;
    require(
        !model::is_structural_header(&name),
        field,
        "frames or addresses the request, and cannot be set",
    )?;
    Ok(name)
}
