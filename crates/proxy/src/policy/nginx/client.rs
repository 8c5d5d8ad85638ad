//! What is asked of the client itself: the ConfigMap's block lists, and its certificate.

use http::header::{REFERER, USER_AGENT};
use http::{HeaderName, HeaderValue, Method};
use tombolo_model::nginx::{Blocked, ClientCertificate, Demand, Global, Variable};

use super::variables::Scope;
use super::{Location, State, redirects};
use crate::message::{Reason, Reply, Request};
use crate::policy::headers::remove_spellings;
use crate::policy::redirect;
use crate::tls::Verdict;

const TOLD: [HeaderName; 4] = [
    HeaderName::from_static("ssl-client-verify"),
    HeaderName::from_static("ssl-client-subject-dn"),
    HeaderName::from_static("ssl-client-issuer-dn"),
    HeaderName::from_static("ssl-client-cert"),
];

pub(super) fn check(
    location: &Location,
    request: &mut Request,
    state: &mut State,
) -> Result<(), Reply> {
    if let Some(global) = location.global() {
        check_request_line(request)?;
        check_block_lists(global, request)?;
    }
    let access = &location.access;
    if access.certificates.is_empty() {
        return Ok(());
    }
    remove_spellings(&mut request.head, &TOLD);
    for (declared, check) in access
        .declared
        .certificates
        .iter()
        .zip(&access.certificates)
    {
        let Some(session) = state.connection.tls.clone() else {
            if declared.is_required() && !access.declared.is_open_to_plain_http {
                return Err(without_tls(location, request, state));
            }
            continue;
        };
        // The connection was made for another host, or before this one asked for certificates.
        if !session.was_asked_for_certificate && declared.is_required() {
            return Err(Reason::Misdirected.into());
        }
        state.certificate = Some(session.verdict(check));
        judge(declared, Scope::new(location, request, state))?;
    }
    tell_backend(location, request, state);
    Ok(())
}

/// Behind a proxy that has ended TLS, a redirect would only bring the request back.
fn without_tls(location: &Location, request: &Request, state: &State) -> Reply {
    if request.facts.is_secure {
        return absent();
    }
    location.to_https(redirect::to_https(308, request), request, state)
}

fn absent() -> Reply {
    Reason::BadCertificate
        .with("the client has shown none")
        .into()
}

/// nginx lets neither through, so its backends have never had to be safe against them.
fn check_request_line(request: &Request) -> Result<(), Reason> {
    if request.head.line.method == Method::TRACE {
        return Err(Reason::MethodNotAllowed);
    }
    if request.path().contains("%00") {
        return Err(Reason::BadPath);
    }
    Ok(())
}

fn check_block_lists(global: &Global, request: &Request) -> Result<(), Reply> {
    if global
        .blocked_ranges
        .iter()
        .any(|it| it.contains(&request.facts.sender))
    {
        return Err(Reason::SourceDenied.into());
    }
    let blocks = |list: &[Blocked], name: HeaderName| {
        !list.is_empty()
            && request.head.get_all(name).any(|value| {
                let value = String::from_utf8_lossy(value);
                list.iter().any(|it| it.covers(&value))
            })
    };
    if blocks(&global.blocked_user_agents, USER_AGENT) || blocks(&global.blocked_referers, REFERER)
    {
        return Err(Reason::Forbidden
            .with("the ConfigMap blocks its User-Agent or Referer")
            .into());
    }
    Ok(())
}

fn judge(declared: &ClientCertificate, scope: Scope<'_>) -> Result<(), Reply> {
    let refusal = match (&scope.state.certificate, declared.demand) {
        (Some(Verdict::Bad(why)), Demand::Required | Demand::Optional) => {
            Some(Reason::BadCertificate.with(why).into())
        }
        (Some(Verdict::Absent), Demand::Required) => Some(absent()),
        _ => None,
    };
    match (refusal, &declared.error_page) {
        (Some(_), Some(page)) => return Err(redirects::to(scope, 302, scope.expand(page)?)?),
        (Some(refusal), None) => return Err(refusal),
        (None, _) => {}
    }
    let subject = scope.value(&Variable::ClientSubject);
    // Anybody can write any subject into a certificate of their own.
    let is_vouched_for = scope.state.certificate == Some(Verdict::Good);
    match &declared.subject {
        Some(pattern)
            if !is_vouched_for || !pattern.is_match(&String::from_utf8_lossy(&subject)) =>
        {
            Err(Reason::Forbidden
                .with("the certificate's subject does not match")
                .into())
        }
        _ => Ok(()),
    }
}

fn tell_backend(location: &Location, request: &mut Request, state: &State) {
    let is_passed_on = location
        .declared
        .access
        .certificates
        .iter()
        .any(|it| it.is_passed_on);
    let variables = [
        Variable::ClientVerify,
        Variable::ClientSubject,
        Variable::ClientIssuer,
    ]
    .into_iter()
    .chain(is_passed_on.then_some(Variable::ClientCertificate));
    for (name, variable) in TOLD.into_iter().zip(variables) {
        let value = HeaderValue::from_bytes(&Scope::new(location, request, state).value(&variable));
        if let Some(value) = value.ok().filter(|it| !it.is_empty()) {
            request.head.set(name, value);
        }
    }
}
