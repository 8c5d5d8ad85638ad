//! The guards that need Secrets or other servers: passwords, certificates on both sides, and external
//! authentication. No fault quotes a Secret.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;
use tombolo_api::core::OpaqueSecret;
use tombolo_api::{ObjectRef, Str};
use tombolo_model::nginx::{
    self as model, AuthCache, ClientCertificate, ExternalAuth, FieldName, Part, Template, Variable,
};
use tombolo_model::{BackendProtocol, Basic, Secret, passwords};

use super::bundle::Bundle;
use super::declared::{Auth, Declared};
use super::variables::Names;
use crate::annotations::nginx::{PREFIX, field};

use crate::engine::Context;
use crate::fault::Fault;
use crate::references::missing;

const INVALID_SECRET: &str = "InvalidSecret";

/// A fault, and the annotation that it is about.
pub(crate) type Refusal = (&'static str, Fault);

pub(super) fn password(
    cx: &mut Context<'_>,
    ingress: &ObjectRef,
    declared: &Declared,
) -> Result<Option<Arc<Basic>>, Refusal> {
    let password = &declared.password;
    if !password.is_wanted {
        if password.secret.is_some() {
            cx.warn(
                ingress,
                "IgnoredAnnotation",
                field("auth-secret"),
                format_args!("asks for no password without {PREFIX}auth-type: basic"),
            );
        }
        return Ok(None);
    }
    let Some(id) = &password.secret else {
        return Err((
            "auth-type",
            Fault::new(
                INVALID_SECRET,
                "needs auth-secret, which names the Secret with the passwords",
            ),
        ));
    };
    let refuse = |why: &str| {
        (
            "auth-secret",
            Fault::new(INVALID_SECRET, format!("names {id}, which {why}")),
        )
    };
    let Some(secret) = cx.get::<OpaqueSecret>(id) else {
        let fault = missing(cx, id, INVALID_SECRET);
        return Err((
            "auth-secret",
            fault.map_message(|why| {
                format!("cannot be applied: {why}, or is not of the type Opaque")
            }),
        ));
    };
    let text = if password.is_map {
        secret
            .entries
            .iter()
            .map(|(user, hash)| format!("{user}:{}\n", hash.trim()))
            .collect()
    } else {
        secret
            .entries
            .get("auth")
            .ok_or_else(|| refuse("has no key auth"))?
            .to_string()
    };
    let (users, problems) = passwords::parse(&text);
    match problems.first() {
        Some(problem) if users.is_empty() => {
            return Err(refuse(&format!("has no user: {problem}")));
        }
        None if users.is_empty() => return Err(refuse("has no user")),
        Some(problem) => cx.warn(
            ingress,
            INVALID_SECRET,
            field("auth-secret"),
            format_args!("{id}: {problem}, so that user cannot log in"),
        ),
        None => {}
    }
    Ok(Some(Arc::new(Basic {
        realm: password.realm.clone(),
        users: Secret::new(users),
    })))
}

pub(super) fn client_certificate(
    cx: &mut Context<'_>,
    declared: &Declared,
) -> Result<Option<Arc<ClientCertificate>>, Refusal> {
    let wanted = &declared.certificate;
    let Some(id) = &wanted.secret else {
        if wanted.subject.is_some() || wanted.demand == Some(model::Demand::Required) {
            let name = if wanted.subject.is_some() {
                "auth-tls-match-cn"
            } else {
                "auth-tls-verify-client"
            };
            return Err((
                name,
                Fault::new(
                    INVALID_SECRET,
                    "needs auth-tls-secret, which names the Secret with ca.crt",
                ),
            ));
        }
        return Ok(None);
    };
    if wanted.is_off && wanted.subject.is_none() {
        return Ok(None);
    }
    let unusable = |fault: Fault| {
        (
            "auth-tls-secret",
            fault.map_message(|why| format!("cannot be applied: {why}")),
        )
    };
    let bundle = Bundle::of(cx, id).map_err(unusable)?;
    Ok(Some(Arc::new(ClientCertificate {
        authorities: bundle.authorities().map_err(unusable)?,
        revocations: bundle.revocations().map_err(unusable)?,
        demand: wanted.demand.unwrap_or_default(),
        depth: wanted.depth.unwrap_or(1),
        subject: wanted.subject.clone(),
        error_page: wanted.error_page.clone(),
        is_passed_on: wanted.is_passed_on,
    })))
}

pub(super) fn backend_tls(
    cx: &mut Context<'_>,
    declared: &Declared,
) -> Result<Option<Arc<model::BackendTls>>, Refusal> {
    let wanted = &declared.backend_tls;
    let is_tls = matches!(
        declared.protocol,
        Some(BackendProtocol::Http1Tls | BackendProtocol::Http2Tls)
    );
    if wanted.verifies && (wanted.secret.is_none() || !is_tls) {
        let why = "needs backend-protocol HTTPS or GRPCS, and a proxy-ssl-secret with ca.crt";
        return Err(("proxy-ssl-verify", Fault::new(INVALID_SECRET, why)));
    }
    if *wanted == Default::default() {
        return Ok(None);
    }
    let unusable = |fault: Fault| {
        (
            "proxy-ssl-secret",
            fault.map_message(|why| format!("cannot be applied: {why}")),
        )
    };
    // The name that nginx has for every backend.
    let name = wanted.name.clone().unwrap_or("upstream_balancer".into());
    let mut tls = model::BackendTls {
        server_name: wanted.sends_name.then(|| name.clone()),
        depth: Some(wanted.depth.unwrap_or(1)),
        choices: wanted.choices.clone(),
        ..model::BackendTls::default()
    };
    if let Some(id) = &wanted.secret {
        let bundle = Bundle::of(cx, id).map_err(unusable)?;
        tls.certificate = bundle.certificate().map_err(unusable)?;
        if wanted.verifies {
            let authorities = Some(bundle.authorities().map_err(unusable)?);
            tls.verification = Some(tombolo_model::BackendTls {
                hostname: name,
                subject_alt_names: Vec::new(),
                authorities,
            });
        }
    }
    Ok(Some(Arc::new(tls)))
}

/// `from` is the object that asks for it.
pub(super) fn external(
    cx: &mut Context<'_>,
    from: &ObjectRef,
    auth: &Auth,
    host: Option<&Str>,
) -> Result<Option<Arc<ExternalAuth>>, Fault> {
    let Some(url) = &auth.url else {
        return Ok(None);
    };
    let lifetimes = match &auth.cache_lifetimes[..] {
        [] => [200, 202, 401]
            .map(|status| (status, Duration::from_secs(300)))
            .to_vec(),
        given => given.to_vec(),
    };
    Ok(Some(Arc::new(ExternalAuth {
        remote: url
            .resolve(cx, from, host)
            .map_err(|fault| fault.map_message(|why| format!("cannot be called: {why}")))?,
        method: auth.method.clone(),
        headers: question(auth),
        response_headers: auth.response_headers.clone(),
        sign_in: auth
            .sign_in
            .as_ref()
            .and_then(|url| sign_in(url, auth.sign_in_parameter.as_deref().unwrap_or("rd"))),
        always_sets_cookies: auth.always_sets_cookies,
        cache: auth
            .cache_key
            .clone()
            .map(|key| AuthCache { key, lifetimes }),
    })))
}

/// The headers that tell the server about the request. Those with no value are ones that a client must
/// not supply.
fn question(auth: &Auth) -> Vec<(FieldName, Template)> {
    let variable = |variable| Template(vec![Part::Variable(variable)]);
    let with_method = |value| {
        if auth.method.is_some() {
            variable(value)
        } else {
            Template::default()
        }
    };
    let url = [
        Part::Variable(Variable::Scheme),
        Part::Text("://".into()),
        Part::Variable(Variable::Header("host".into())),
        Part::Variable(Variable::RequestUri),
    ];
    let described = [
        ("x-original-url", Template(url.to_vec())),
        ("x-original-method", variable(Variable::Method)),
        ("x-original-uri", with_method(Variable::RequestUri)),
        ("x-scheme", with_method(Variable::ForwardedScheme)),
        ("x-sent-from", Template::text("nginx-ingress-controller")),
        ("x-real-ip", variable(Variable::RemoteAddress)),
        ("x-request-id", variable(Variable::RequestId)),
        (
            "x-auth-request-redirect",
            auth.request_redirect
                .clone()
                .unwrap_or(variable(Variable::RequestUri)),
        ),
    ];
    let described =
        described.map(|(name, value)| (FieldName(HeaderName::from_static(name)), value));
    described
        .into_iter()
        .chain(auth.headers.iter().cloned())
        .collect()
}

/// The URL, with the way back in `parameter` unless it has that already.
fn sign_in(url: &str, parameter: &str) -> Option<Template> {
    let query = url.split_once('?').map(|(_, query)| query);
    let mut pairs = query
        .into_iter()
        .flat_map(|query| query.split('&'))
        .filter_map(|pair| pair.split_once('='));
    let whole = if pairs.any(|(name, value)| name == parameter && !value.is_empty()) {
        url.to_owned()
    } else {
        let separator = if query.is_some() { '&' } else { '?' };
        format!("{url}{separator}{parameter}=$pass_access_scheme://$http_host$escaped_request_uri")
    };
    // Its variables were noted when the annotation was read.
    Names::default().template(&whole).ok()
}
