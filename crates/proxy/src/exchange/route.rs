//! One request: checking it, finding its rule, and answering it or making a call of it.

use std::convert::Infallible;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use http::header::{HOST, LOCATION};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::{Body, Incoming};
use tombolo_model::matching::{self, Candidate, NoListener, path};
use tombolo_model::{Guards, OriginKind, PathEdit, PlainHttp, Protocol, Redirect, Str};

use super::call::{Call, Limits};
use super::connection::Client;
use super::filters::Filters;
use super::headers::{self, Sender};
use super::record::Record;
use super::request_body::{ClientBody, Upload};
use super::response_body::{Content, ResponseBody};
use super::rewrite::{Reached, Target};
use crate::reason::{Failure, Reason};
use crate::routing::{RoutePlan, RulePlan};
use crate::snapshot::{Listener, Site, Snapshot};
use crate::upstream::Subject;

enum Action {
    Answer(StatusCode, HeaderMap),
    Forward(Box<Call>),
}

pub(super) fn handle(
    client: &Rc<Client>,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Response<ResponseBody>, Infallible>> + use<> {
    let (head, body) = request.into_parts();
    let mut record = Record::new(client, &head);
    let action = decide(client, &mut record, head, ClientBody::new(client, body));
    async move {
        let response = match action {
            Ok(Action::Forward(mut call)) => call.forward(&mut record).await,
            Ok(Action::Answer(status, headers)) => {
                let mut response = Response::new(Content::Local(None));
                (*response.status_mut(), *response.headers_mut()) = (status, headers);
                Ok(response)
            }
            Err(failure) => Err(failure),
        };
        Ok(record.respond(response))
    }
}

/// Everything up to the first wait, so that no request holds on to a snapshot.
fn decide(
    client: &Client,
    record: &mut Record,
    mut head: Parts,
    body: Option<ClientBody>,
) -> Result<Action, Failure> {
    let snapshot = client.worker.shared.snapshot.load();
    let site = snapshot.sites.get(&client.binding.socket);
    record.traffic = site.map(|site| site.traffic.clone());
    if client
        .activity
        .take_head(|raw| body.is_some() && headers::has_ambiguous_framing(&head.headers, raw))
    {
        return Err(Reason::AmbiguousFraming.into());
    }
    if head.method == Method::CONNECT {
        return Err(Reason::MethodNotAllowed.into());
    }
    let authority = headers::authority(&head)?;
    record.authority = authority.clone();
    let host = authority
        .as_ref()
        .map_or(Some(""), headers::host)
        .ok_or(Reason::BadHost)?;
    let uri = std::mem::take(&mut head.uri);
    // It asks about the server as a whole (RFC 9110, 9.3.7), so no route can take it.
    if head.method == Method::OPTIONS && uri.path() == "*" {
        return Ok(Action::Answer(StatusCode::OK, HeaderMap::new()));
    }
    let path = path::normalize(uri.path()).ok_or(Reason::BadPath)?;
    let site = site.ok_or(Reason::NoListener)?;
    let listener = listener(client, site, host)?;

    // Routes match on the headers that the backend will get.
    let upgrade = headers::clean_request(&mut head, client.trusted).filter(|_| body.is_none());
    if let Some(protocol) = &upgrade {
        headers::set_upgrade(&mut head.headers, protocol.clone());
    }
    let sender = Sender::of(client, &head.headers);
    record.sender = sender.address;
    headers::add_forwarded(
        &mut head.headers,
        client,
        authority.as_ref(),
        &listener.port_header,
    );
    if let (Some(authority), Some(_)) = (&authority, uri.authority()) {
        head.headers.insert(HOST, authority.clone());
    }
    let request = matching::Request {
        host,
        path: &path,
        query: uri.query().unwrap_or_default(),
        method: head.method.as_str(),
        headers: &head.headers,
        tls: sender.secure,
        server_name: client.tls.as_ref().map(|tls| &*tls.server_name),
    };
    let candidate = snapshot
        .router
        .find(&listener.id, &request)
        .ok_or(Reason::NoRoute)?;
    record.route = Some((candidate.entry().clone(), candidate.rule().index));
    let route = candidate.route();
    let rule = candidate.rule();
    let plan = RulePlan::of(candidate);
    let policy = rule.policy();
    if let Some(why) = &rule.failure {
        return Err(Reason::FailedClosed.with(why));
    }

    let target = Target {
        path: &path,
        query: uri.query(),
        candidate,
    };
    // Behind a proxy that changed the scheme, the listener's port is not the one that the client
    // dialled.
    let port = (sender.secure == client.tls.is_some()).then_some(listener.port);
    let reached = Reached {
        secure: sender.secure,
        host,
        port,
    };
    if rule.policy.is_some() {
        admit(&policy.guards, sender.address, body.as_ref())?;
        if let Some(status) = https_redirect(&policy.guards, &snapshot, listener, &request)? {
            let redirect = Redirect {
                scheme: Some("https".into()),
                hostname: None,
                port: None,
                path: None,
                status,
            };
            return answer_redirect(&redirect, &target, &reached);
        }
    }
    if let Some(answer) = enter(&plan.filters, record, &head, &target, &reached) {
        return answer;
    }
    let (backend, affinity) = plan.choose(&Subject {
        client: sender.address,
        request: Some((&request, candidate)),
        headers: &head.headers,
    })?;
    let slot = backend.upstream.clone().ok_or(Reason::InvalidBackend)?;
    if let Some(answer) = enter(&backend.filters, record, &head, &target, &reached) {
        return answer;
    }

    let balancer = slot.balancer();
    let upstream_options = balancer.upstream.options.as_deref();
    let filters = || plan.filters.iter().chain(&backend.filters);
    let strip = PathEdit::Prefix(Str::new());
    let strip = policy.strip_path.then_some(&strip);
    let edit = filters()
        .rev()
        .find_map(|filters| filters.path.as_ref())
        .or(strip);
    let base = upstream_options
        .and_then(|options| options.path.as_deref())
        .filter(|_| !record.grpc);
    let forwarded = target.forwarded(&uri, edit, base)?;
    head.uri = forwarded.unwrap_or(uri);
    if policy.replace_host {
        match upstream_options
            .and_then(|options| options.host_header.as_ref()?.parse::<HeaderValue>().ok())
        {
            Some(host) => head.headers.insert(HOST, host),
            None => head.headers.remove(HOST),
        };
    }
    if route.origin.kind == OriginKind::Ingress {
        headers::add_real_ip(&mut head.headers, client, sender.address);
    }
    if let Some(id) = &record.id {
        head.headers
            .entry(headers::X_REQUEST_ID)
            .or_insert_with(|| id.clone());
    }
    for filters in filters() {
        if let Some(host) = &filters.host {
            head.headers.insert(HOST, host.clone());
        }
        filters.request.apply(&mut head.headers);
    }

    let mut call = Box::new(Call {
        method: head.method,
        uri: head.uri,
        headers: head.headers,
        upload: None,
        upgrade: upgrade.is_some(),
        slot,
        affinity,
        protocol: policy.protocol,
        grpc_route: route.origin.kind == OriginKind::GrpcRoute,
        identity: site.backend_identity.clone(),
        limits: limits(candidate, record),
    });
    let mut body = body.map(|body| body.limited(policy.guards.max_body_bytes));
    for mirror in filters().flat_map(|filters| &filters.mirrors) {
        mirror.start(&client.worker, &call, body.as_mut());
    }
    call.upload = body.map(Upload::new);
    Ok(Action::Forward(call))
}

/// The listener for a request. The Model may have changed since the connection was made, so its TLS
/// is checked anew.
fn listener<'s>(client: &Client, site: &'s Site, host: &str) -> Result<&'s Listener, Reason> {
    let server_name = client.tls.as_ref().map(|tls| &*tls.server_name);
    let listener = site
        .listeners
        .for_request(host, server_name)
        .map_err(|why| match why {
            NoListener::UnknownHost => Reason::NoListener,
            NoListener::Misdirected => Reason::Misdirected,
        })?;
    match (listener.protocol, &client.tls) {
        (Protocol::Http, None) => Ok(listener),
        (Protocol::Https, Some(session)) if session.satisfies(listener) => Ok(listener),
        _ => Err(Reason::Misdirected),
    }
}

fn admit(options: &Guards, sender: IpAddr, body: Option<&ClientBody>) -> Result<(), Reason> {
    let among = |ranges: &[ipnet::IpNet]| ranges.iter().any(|range| range.contains(&sender));
    if let Some(sources) = &options.sources
        && (among(&sources.deny) || !sources.allow.as_deref().is_none_or(among))
    {
        return Err(Reason::SourceDenied);
    }
    match (options.max_body_bytes, body) {
        (Some(limit), Some(body)) if body.size_hint().lower() > limit => Err(Reason::BodyTooLarge),
        _ => Ok(()),
    }
}

/// The status with which a request must be sent to HTTPS, if it must.
fn https_redirect(
    options: &Guards,
    snapshot: &Snapshot,
    listener: &Listener,
    request: &matching::Request,
) -> Result<Option<u16>, Reason> {
    match options
        .plain_http
        .filter(|_| PlainHttp::applies(request.tls, request.path))
    {
        None => Ok(None),
        Some(PlainHttp::Refuse) => Err(Reason::TlsRequired),
        Some(PlainHttp::Redirect(status)) => Ok(Some(status)),
        Some(PlainHttp::RedirectIfCertificate) => Ok(snapshot
            .route_certificates
            .find(&listener.id.owner, &request.host.to_ascii_lowercase())
            .map(|_| 308)),
    }
}

/// Notes filters for the response, and returns the answer if one of them gives it.
fn enter(
    filters: &Option<Arc<Filters>>,
    record: &mut Record,
    head: &Parts,
    target: &Target,
    reached: &Reached,
) -> Option<Result<Action, Failure>> {
    let filters = filters.as_ref()?;
    let origin = filters
        .cors
        .as_ref()
        .and_then(|cors| cors.allowed_origin(&head.headers));
    let preflight = filters
        .cors
        .as_ref()
        .and_then(|cors| cors.preflight(head, origin.is_some()));
    record.filters.push((filters.clone(), origin));
    match preflight {
        Some(headers) => Some(Ok(Action::Answer(StatusCode::NO_CONTENT, headers))),
        None => filters
            .redirect
            .as_ref()
            .map(|redirect| answer_redirect(redirect, target, reached)),
    }
}

fn answer_redirect(
    redirect: &Redirect,
    target: &Target,
    reached: &Reached,
) -> Result<Action, Failure> {
    let status = StatusCode::from_u16(redirect.status).unwrap_or(StatusCode::FOUND);
    Ok(Action::Answer(
        status,
        HeaderMap::from_iter([(LOCATION, target.location(redirect, reached)?)]),
    ))
}

fn limits(candidate: &Candidate<RoutePlan>, record: &Record) -> Limits {
    let rule = candidate.rule();
    let set = |time: &std::time::Duration| !time.is_zero();
    Limits {
        deadline: rule
            .policy()
            .timeouts
            .request
            .filter(set)
            .and_then(|time| record.started.checked_add(time)),
        each_try: rule.policy().timeouts.attempt.filter(set),
        io: rule.policy().timeouts.io,
    }
}
