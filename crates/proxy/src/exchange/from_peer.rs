//! A request on the peer listener. The first gateway has routed, guarded and edited it, so none of the
//! phases runs: it goes to a local endpoint of the Service that it names, or back as untried.

use std::sync::Arc;

use http::header::{CONNECTION, HOST};
use http::{HeaderValue, Method, StatusCode, Version};

use super::response_body::{Content, Response, ResponseBody};
use super::route::check_framing;
use super::state::Exchange;
use crate::config::Fleet;
use crate::message::{ProxyError, Reason, Request, ResponseHead, Upload, headers};
use crate::upstream::{Envelope, HEALTH_PATH, Inbound, Peer, Unserved};

pub(super) async fn serve(mut exchange: Box<Exchange>) -> (ResponseHead, ResponseBody) {
    let outcome = answer(&mut exchange).await;
    exchange.request.head.clear();
    exchange.request.body = None;
    let Response { mut head, content } = match outcome {
        Ok(response) => {
            exchange.log.status = response.head.line.status.as_u16();
            response
        }
        Err(unserved) => {
            let head = unserved.to_head();
            exchange.log.status = head.line.status.as_u16();
            exchange.log_error(unserved.error());
            Response {
                head,
                content: Content::Local(None),
            }
        }
    };
    // No ping shows whether an idle HTTP/1 connection still leads anywhere, so none is left to the peer.
    if exchange.request.head.line.version != Version::HTTP_2
        && head.line.status != StatusCode::SWITCHING_PROTOCOLS
    {
        head.set(CONNECTION, HeaderValue::from_static("close"));
    }
    if let Some(details) = &mut exchange.log.details {
        details.note_response(&head);
    }
    (head, ResponseBody::new(content, exchange))
}

async fn answer(exchange: &mut Exchange) -> Result<Response, Unserved> {
    let (peer, admitted) = {
        let snapshot = exchange.client.worker.shared.snapshot.load();
        let peer = identify(exchange, &snapshot.fleet).map_err(Unserved::Untried)?;
        let admitted = match Envelope::read(&exchange.request.head).transpose() {
            Some(envelope) => envelope.and_then(|it| admit(exchange, &snapshot.fleet, &peer, it)),
            None => return tell_health(exchange, &peer).map_err(Unserved::Untried),
        };
        (peer, admitted)
    };
    let outcome = match admitted {
        Ok(inbound) => forward(exchange, inbound).await,
        Err(error) => Err(Unserved::Untried(error)),
    };
    match &outcome {
        Ok(_) => peer.traffic.received.served.add(1),
        Err(unserved) => unserved.count(&peer.traffic.received),
    }
    outcome
}

/// The Model may have changed since the handshake, so the certificate is checked anew.
fn identify(exchange: &mut Exchange, fleet: &Fleet) -> Result<Arc<Peer>, ProxyError> {
    check_framing(&exchange.request)?;
    let session = exchange.client.peer_session.as_deref();
    let peer = session.and_then(|it| fleet.membership.as_ref()?.identify(it));
    let peer = peer.ok_or(Reason::UnknownPeer)?;
    exchange.log.from_peer = Some(peer.name.clone());
    Ok(peer.clone())
}

fn tell_health(exchange: &mut Exchange, peer: &Peer) -> Result<Response, ProxyError> {
    let head = &exchange.request.head;
    if head.line.method != Method::GET || head.line.target.path() != HEALTH_PATH {
        return Err(Reason::NoRoute.into());
    }
    exchange.log.is_wanted = false;
    let answers = exchange.client.worker.shared.health_answers.load();
    let answer = answers.get(&peer.name);
    let answer = answer.ok_or_else(|| Reason::Unhealthy.with("health has yet to be judged"))?;
    let (head, body) = answer.respond(head);
    Ok(Response {
        head,
        content: Content::Local(body),
    })
}

fn admit(
    exchange: &mut Exchange,
    fleet: &Fleet,
    peer: &Peer,
    envelope: Envelope,
) -> Result<Inbound, ProxyError> {
    exchange.work = Some(exchange.client.worker.workload.begin());
    let Request { head, body, facts } = &mut exchange.request;
    facts.sender = envelope.client.unwrap_or(facts.sender);
    facts.authority = headers::authority(head)?;
    if let Some(protocol) = headers::clean_request(head, true)
        && body.is_none()
    {
        headers::set_upgrade(head, protocol);
        facts.is_upgrade = true;
    }
    if let Some(authority) = &facts.authority {
        head.set(HOST, authority);
    }
    if envelope.is_tunnel() && !facts.is_upgrade {
        return Err(Reason::BadRequest.with("a tunnel starts with an HTTP/1.1 upgrade"));
    }

    let service = envelope.service.to_str().unwrap_or_default();
    let upstream = fleet.services.get(service);
    let gateway = envelope.gateway.as_ref().and_then(|it| it.to_str().ok());
    let identity = gateway.and_then(|name| fleet.backend_identities.get(name));
    exchange.log.trace_decision = envelope.trace;
    let admitted = Inbound::admit(peer, envelope, upstream, identity);
    if admitted.is_ok() {
        exchange.log.shared_upstream = upstream.cloned();
    }
    exchange.begin_trace();
    admitted
}

async fn forward(exchange: &mut Exchange, inbound: Inbound) -> Result<Response, Unserved> {
    let Exchange {
        client,
        request,
        log,
        ..
    } = exchange;
    let caller = &client.worker.caller;
    let history = &mut log.history;
    let (head, backend) = if inbound.is_tunnel() {
        Box::pin(inbound.connect(caller, history)).await?
    } else {
        let upload = request.body.take().map(Upload::new);
        let is_upgrade = request.facts.is_upgrade;
        let (head, download) = inbound
            .send(
                &mut request.head,
                upload.as_ref(),
                is_upgrade,
                caller,
                history,
            )
            .await?;
        if head.line.status != StatusCode::SWITCHING_PROTOCOLS {
            return Ok(Response {
                head,
                content: Content::Backend(download),
            });
        }
        let backend = download.into_tunnel();
        let backend = backend.ok_or_else(|| Unserved::Failed(Reason::BadResponse.into()))?;
        (head, backend)
    };
    // The peer's connection takes the backend's over, once this response has left.
    client.upgrade.set(Some(Box::new(backend)));
    Ok(Response {
        head,
        content: Content::Local(None),
    })
}
