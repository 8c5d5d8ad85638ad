//! The first phase: checks that a request means one thing, settles its facts, and finds its rule.

use std::borrow::Cow;
use std::sync::Arc;

use http::header::HOST;
use http::{Method, StatusCode, Uri};
use tombolo_model::matching::{self, Candidate, NoListener, path};
use tombolo_model::{ListenerId, PlainHttp, Protocol, Session};

use super::client::Client;
use super::forwarded;
use super::log::Log;
use super::state::Exchange;
use crate::config::{Listener, RoutePlan, RulePlan, Snapshot, SocketConfig};
use crate::message::{Facts, Reason, Reply, Request, RequestHead, headers};
use crate::policy::RulePolicy;
use crate::tls::Identity;

/// All that later phases need of the snapshot.
pub(super) struct MatchedRule {
    pub candidate: Candidate<RoutePlan>,
    /// What the Gateway presents to backends.
    pub identity: Option<Arc<Identity>>,
    /// The listener's.
    pub port: u16,
    /// Kept only where some policy depends on it.
    listener: Option<Box<ListenerId>>,
}

impl MatchedRule {
    pub fn plan(&self) -> &RulePlan {
        RulePlan::of(&self.candidate)
    }

    pub fn listener(&self) -> Option<&ListenerId> {
        self.listener.as_deref()
    }

    pub fn session(&self) -> Option<&Session> {
        self.plan().policy.as_ref()?.session(self.listener())
    }

    pub fn policy(&self) -> &RulePolicy {
        static NONE: RulePolicy = RulePolicy::NONE;
        self.plan().policy.as_deref().unwrap_or(&NONE)
    }
}

pub(super) fn route(exchange: &mut Exchange) -> Result<MatchedRule, Reply> {
    let Exchange {
        client,
        request,
        log,
        ..
    } = exchange;
    let snapshot = client.worker.shared.snapshot.load();
    let socket = snapshot.sockets.get(&client.binding.socket);
    log.traffic = socket.map(|socket| socket.traffic.clone());

    check_framing(request)?;
    let Request { head, body, facts } = request;
    facts.authority = headers::authority(head)?;
    let host = match &facts.authority {
        Some(authority) => headers::host(authority).ok_or(Reason::BadHost)?,
        None => "",
    };
    let sent_path = head.line.target.path();
    // It asks about the server as a whole (RFC 9110, 9.3.7), so no route can take it.
    if head.line.method == Method::OPTIONS && sent_path == "*" {
        return Err(Reply::new(StatusCode::OK));
    }
    if let Cow::Owned(path) = path::normalize(sent_path).ok_or(Reason::BadPath)? {
        facts.normal_path = Some(path);
    }
    let socket = socket.ok_or(Reason::NoListener)?;
    let listener = listener(client, socket, host)?;

    if snapshot.hosts.has_locations() || socket.settings.is_some() {
        facts.claims = headers::claims(head);
    }
    let settings = socket
        .settings
        .as_deref()
        .map(|it| (it, forwarded::named_sender(client, it, head)));
    // Routes match on the headers that the backend will get.
    if let Some(protocol) = headers::clean_request(head, client.is_trusted)
        && body.is_none()
    {
        headers::set_upgrade(head, protocol);
        facts.is_upgrade = true;
    }
    (facts.sender, facts.is_secure) = forwarded::sender(client, head);
    if let Some((settings, sender)) = settings {
        facts.sender = sender.unwrap_or(facts.sender);
        forwarded::believe(client, settings, head, &facts.claims, &mut facts.is_secure);
        if settings.drops_underscores {
            headers::remove_underscored(head);
        }
    }

    // Behind a proxy that changed the scheme, the client did not dial the listener's port.
    facts.port = (facts.is_secure == client.tls.is_some()).then_some(listener.port);
    forwarded::add_hop(
        head,
        client,
        facts.authority.as_ref(),
        &listener.port_header,
    );
    if let (Some(authority), Some(_)) = (&facts.authority, head.line.target.authority()) {
        head.set(HOST, authority);
    }

    let place = Place {
        snapshot: &snapshot,
        socket,
        listener,
    };
    let question = question(client, head, host, facts);
    let (rule, has_certificate) = place.find(&question, log)?;
    facts.has_certificate = has_certificate;
    Ok(rule)
}

/// Finds the rule for the target that a rewrite has given a request.
pub(super) fn route_again(exchange: &mut Exchange, target: Uri) -> Result<MatchedRule, Reply> {
    let Exchange {
        client,
        request,
        log,
        ..
    } = exchange;
    let normal = path::normalize(target.path()).ok_or(Reason::BadPath)?;
    request.facts.normal_path = Some(normal.into_owned());
    request.head.line.target = target;
    let snapshot = client.worker.shared.snapshot.load();
    let socket = snapshot
        .sockets
        .get(&client.binding.socket)
        .ok_or(Reason::NoListener)?;
    let place = Place {
        snapshot: &snapshot,
        socket,
        listener: listener(client, socket, request.host())?,
    };
    let question = question(client, &request.head, request.host(), &request.facts);
    let (rule, has_certificate) = place.find(&question, log)?;
    request.facts.has_certificate = has_certificate;
    Ok(rule)
}

#[inline(always)]
fn question<'a>(
    client: &'a Client,
    head: &'a RequestHead,
    host: &'a str,
    facts: &'a Facts,
) -> matching::Request<'a> {
    matching::Request {
        host,
        path: facts
            .normal_path
            .as_deref()
            .unwrap_or_else(|| head.line.target.path()),
        query: head.line.target.query().unwrap_or_default(),
        method: head.line.method.as_str(),
        headers: head,
        tls: facts.is_secure,
        server_name: client.server_name(),
    }
}

/// Where a request has arrived.
#[derive(Clone, Copy)]
struct Place<'s> {
    snapshot: &'s Snapshot,
    socket: &'s SocketConfig,
    listener: &'s Listener,
}

impl Place<'_> {
    /// Returns the rule, and what [`Facts::has_certificate`] is to be.
    #[inline(always)]
    fn find(
        self,
        question: &matching::Request<'_>,
        log: &mut Log,
    ) -> Result<(MatchedRule, bool), Reply> {
        let Self {
            snapshot,
            socket,
            listener,
        } = self;
        let candidate = snapshot
            .router
            .find(&listener.id, question)
            .ok_or(Reason::NoRoute)?;
        log.rule = Some((candidate.entry().clone(), candidate.rule_position()));
        if let Some(guarded) = snapshot
            .router
            .evaded_guard(&listener.id, question, candidate)
        {
            let why = format!(
                "a backend could read it as a path that {} guards",
                guarded.route().origin
            );
            return Err(Reason::BadPath.with(&why).into());
        }
        let mut rule = MatchedRule {
            listener: None,
            port: listener.port,
            candidate: candidate.clone(),
            identity: socket.backend_identity.clone(),
        };
        let Some(policy) = &RulePlan::of(candidate).policy else {
            return Ok((rule, false));
        };
        if policy.checks.depend_on_listener() {
            rule.listener = Some(Box::new(listener.id.clone()));
        }
        let has_certificate = !question.tls
            && policy.guards.plain_http == Some(PlainHttp::RedirectIfCertificate)
            && snapshot
                .route_certificates
                .find(&listener.id.owner, &question.host.to_ascii_lowercase())
                .is_some();
        Ok((rule, has_certificate))
    }
}

/// Refuses what would leave us and a backend in doubt about where the next request starts.
pub(super) fn check_framing(request: &Request) -> Result<(), Reason> {
    if headers::has_ambiguous_framing(&request.head) {
        return Err(Reason::AmbiguousFraming);
    }
    if request.head.line.method == Method::CONNECT {
        return Err(Reason::MethodNotAllowed);
    }
    Ok(())
}

/// The listener for a request. The Model may have changed since the connection was made, so its TLS
/// is checked anew.
fn listener<'s>(
    client: &Client,
    socket: &'s SocketConfig,
    host: &str,
) -> Result<&'s Listener, Reason> {
    let listener = socket
        .listeners
        .for_request(host, client.server_name())
        .map_err(|why| match why {
            NoListener::UnknownHost => Reason::NoListener,
            NoListener::Misdirected => Reason::Misdirected,
        })?;
    match (listener.protocol, &client.tls) {
        (Protocol::Http, None) => Ok(listener),
        (Protocol::Https, Some(session)) if session.satisfies(&listener.tls) => Ok(listener),
        _ => Err(Reason::Misdirected),
    }
}
