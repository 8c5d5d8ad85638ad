//! External authorisation, from a TrafficPolicy or from Gateway API's ExternalAuth filter.

use std::time::Duration;

use tombolo_api::gateway::ExternalAuth;
use tombolo_api::{ObjectRef, Str, syntax, traffic_policy as api};
use tombolo_model::{
    Authentication, External, Feature, Question, TrafficPolicy, VerdictCache, is_structural_header,
};

use super::{callouts, duration, each, header, invalid, path, require, settable_header};
use crate::engine::Context;
use crate::fault::Fault;
use crate::references::origin;
use crate::route::backends;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn of_policy(
    cx: &mut Context<'_>,
    policy: &ObjectRef,
    declared: &api::External,
    field: &str,
) -> Result<External, Fault> {
    let within = |name: &str| format!("{field}.{name}");
    let question = match (declared.protocol, &declared.path) {
        (Some(api::Protocol::Grpc), None) => Question::Grpc,
        (Some(api::Protocol::Grpc), Some(_)) => {
            return Err(invalid("is only for the protocol HTTP").at(within("path")));
        }
        (_, target) => {
            let target = target.as_deref().unwrap_or("/");
            let is_valid =
                target.starts_with('/') && target.splitn(2, '?').all(syntax::is_path_text);
            require(
                is_valid,
                &within("path"),
                "must start with '/', and percent-encode what a URL cannot hold",
            )?;
            Question::Described(target.into())
        }
    };
    if let Some(url) = &declared.sign_in_url
        && !(url.starts_with('/') && url.parse::<http::Uri>().is_ok())
    {
        callouts::absolute(url).map_err(|fault| fault.at(within("signInURL")))?;
    }
    let request_headers = each(
        &declared.request_headers,
        &within("requestHeaders"),
        |name, field| header(name, field),
    )?;
    let response_headers = each(
        &declared.response_headers,
        &within("responseHeaders"),
        |name, field| settable_header(name, field),
    )?;
    let timeout = declared
        .timeout
        .as_ref()
        .map(|it| duration(it, &within("timeout")));
    Ok(External {
        question,
        request_headers: declared
            .request_headers
            .is_some()
            .then_some(request_headers),
        response_headers: Some(response_headers),
        max_body_bytes: None,
        sign_in_url: declared.sign_in_url.as_ref().map(Str::from),
        timeout: timeout.transpose()?.unwrap_or(DEFAULT_TIMEOUT),
        cache: declared
            .cache
            .as_ref()
            .map(|it| cache(it, &within("cache")))
            .transpose()?,
        upstream: callouts::service(cx, policy, &declared.backend_ref)
            .map_err(|it| it.at(within("backendRef")))?,
    })
}

fn cache(declared: &api::Cache, field: &str) -> Result<VerdictCache, Fault> {
    let mut key_headers = each(
        &declared.key_headers,
        &format!("{field}.keyHeaders"),
        |name, field| header(name, field),
    )?;
    if key_headers.is_empty() {
        key_headers = vec!["authorization".into(), "cookie".into()];
    }
    Ok(VerdictCache {
        ttl: duration(&declared.ttl, &format!("{field}.ttl"))?,
        key_headers,
        is_for_any_path: declared.any_path.unwrap_or(false),
    })
}

/// The filter, as a policy of its rule alone.
pub(crate) fn of_filter(
    cx: &mut Context<'_>,
    route: &ObjectRef,
    declared: &ExternalAuth,
    field: &str,
) -> Result<TrafficPolicy, Fault> {
    let unsupported = |why| Fault::new("UnsupportedValue", why).at(field);
    cx.config
        .data_plane()
        .supports(Feature::ExternalAuth)
        .map_err(unsupported)?;
    let names = |list: &[Str]| -> Result<Vec<Str>, Fault> {
        list.iter().map(|name| header(name, field)).collect()
    };
    let (question, request_headers, response_headers) =
        match (declared.protocol.as_str(), &declared.http) {
            ("HTTP", http) => {
                let http = http.clone().unwrap_or_default();
                let prefix = path(&format!("/{}", http.path), field)?;
                let mut sent = names(&http.allowed_headers)?;
                sent.push("authorization".into());
                let mut copied = names(&http.allowed_response_headers)?;
                let is_listed = !copied.is_empty();
                copied.retain(|name| !is_structural_header(name));
                (
                    Question::Repeated(prefix.trim_end_matches('/').into()),
                    Some(sent),
                    is_listed.then_some(copied),
                )
            }
            ("GRPC", _) => {
                let sent = names(declared.grpc.as_ref().map_or(&[], |it| &it.allowed_headers))?;
                (Question::Grpc, (!sent.is_empty()).then_some(sent), None)
            }
            _ => return Err(unsupported("the protocol must be HTTP or GRPC")),
        };
    let max_body = declared.forward_body.as_ref().map_or(0, |it| it.max_size);
    let external = External {
        upstream: backends::resolve(cx, route, &declared.backend_ref).map_err(|it| it.at(field))?,
        question,
        request_headers,
        response_headers,
        max_body_bytes: (max_body > 0).then_some(max_body.into()),
        sign_in_url: None,
        timeout: DEFAULT_TIMEOUT,
        cache: None,
    };
    Ok(TrafficPolicy {
        authentication: vec![Authentication::External(external)],
        ..TrafficPolicy::new(origin(route))
    })
}
