//! `ip-restriction`, `request-size-limiting`, `acl` and `request-termination`.

use std::net::IpAddr;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderName, StatusCode};
use ipnet::IpNet;
use serde_json::json;
use tombolo_model::kong::CredentialKind;
use tombolo_model::kong::builtin::{
    Acl, IpRestriction, RequestSizeLimiting, RequestTermination, SizeUnit,
};

use super::{Client, answer, arguments, refusal};
use crate::message::{Reason, Reply, Request};
use crate::policy::{body_size, headers};

pub(super) fn by_address(config: &IpRestriction, client: IpAddr) -> Result<(), Reply> {
    let is_among = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&client));
    if !is_among(&config.deny) && (config.allow.is_empty() || is_among(&config.allow)) {
        return Ok(());
    }
    let usual = format!("IP address not allowed: {client}");
    Err(refusal(
        Reason::SourceDenied,
        config.status,
        config.message.as_deref().unwrap_or(&usual),
    ))
}

pub(super) fn by_size(config: &RequestSizeLimiting, request: &mut Request) -> Result<(), Reply> {
    if config.require_content_length
        && request.body.is_none()
        && !request.head.contains(CONTENT_LENGTH)
    {
        return Err(refusal(
            Reason::BadRequest,
            411,
            "A valid Content-Length header is required",
        ));
    }
    let unit = match config.size_unit {
        SizeUnit::Bytes => 1,
        SizeUnit::Kilobytes => 1 << 10,
        SizeUnit::Megabytes => 1 << 20,
    };
    body_size::check(config.allowed_payload_size.saturating_mul(unit), request)
        .map_err(|_| refusal(Reason::BodyTooLarge, 413, "Request size limit exceeded"))
}

pub(super) fn by_group(
    config: &Acl,
    request: &mut Request,
    client: Option<&Client>,
) -> Result<(), Reply> {
    let unauthorized = || refusal(Reason::Unauthenticated, 401, "Unauthorized");
    let client = client.ok_or_else(unauthorized)?;
    let memberships = client
        .consumer
        .credentials
        .iter()
        .filter(|it| it.kind == CredentialKind::Acl);
    let groups: Vec<&str> = memberships
        .filter_map(|it| Some(it.field("group")?.as_str()))
        .collect();
    let is_in =
        |listed: &[tombolo_model::Str]| listed.iter().any(|it| groups.contains(&it.as_str()));
    if is_in(&config.deny) || !(config.allow.is_empty() || is_in(&config.allow)) {
        if groups.is_empty() && client.credential().is_none() {
            return Err(unauthorized());
        }
        return Err(refusal(
            Reason::Forbidden,
            403,
            "You cannot consume this service",
        ));
    }
    if let Some(value) =
        headers::value_of(&groups.join(", ")).filter(|_| !config.hide_groups_header)
    {
        request
            .head
            .set(HeaderName::from_static("x-consumer-groups"), value);
    }
    Ok(())
}

pub(super) fn terminate(config: &RequestTermination, request: &Request) -> Result<(), Reply> {
    let is_present =
        |name: &str| request.head.contains(name) || !arguments(request, name).is_empty();
    if config
        .trigger
        .as_deref()
        .is_some_and(|name| !is_present(name))
    {
        return Ok(());
    }
    let status = config.status_code;
    let usual = match status {
        401 => Some("Unauthorized"),
        404 => Some("Not found"),
        405 => Some("Method not allowed"),
        500 => Some("An unexpected error occurred"),
        502 => Some("Bad Gateway"),
        503 => Some("Service unavailable"),
        _ => None,
    };
    if let (None, Some(message)) = (&config.body, config.message.as_deref().or(usual)) {
        return Err(answer(status, &json!({ "message": message })));
    }
    let mut reply =
        Reply::new(StatusCode::from_u16(status).unwrap_or(StatusCode::SERVICE_UNAVAILABLE));
    reply.body = config.body.as_ref().map(|body| body.to_string().into());
    let content_type = config.content_type.as_deref().and_then(headers::value_of);
    reply
        .headers
        .extend(content_type.map(|it| (CONTENT_TYPE, it)));
    Err(reply)
}
