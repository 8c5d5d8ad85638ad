//! Calls and tunnels on a peer's behalf. They reach only local endpoints, so there are no loops.

use std::sync::Arc;

use http::StatusCode;
use http::header::HOST;
use tombolo_model::BackendProtocol;

use super::envelope::{self, Envelope, TUNNEL, Unserved};
use super::peer::Peer;
use super::sharing::Sharing;
use crate::message::{ProxyError, Reason, RequestHead, ResponseHead, Upload, headers};
use crate::net::Io;
use crate::tls::Identity;
use crate::upstream::attempts::AttemptError;
use crate::upstream::call::NO_RETRY;
use crate::upstream::{
    BackendOptions, Call, CallTimeouts, Caller, Download, History, InFlight, StreamCall,
    UpstreamState,
};

/// A peer's request that this cluster has agreed to take.
pub struct Inbound {
    envelope: Envelope,
    upstream: Arc<UpstreamState>,
    sharing: Arc<Sharing>,
    identity: Option<Arc<Identity>>,
}

impl Inbound {
    /// `upstream` is that of the envelope's Service, and `identity` that of its Gateway.
    pub fn admit(
        peer: &Peer,
        envelope: Envelope,
        upstream: Option<&Arc<UpstreamState>>,
        identity: Option<&Arc<Identity>>,
    ) -> Result<Self, ProxyError> {
        let service = || String::from_utf8_lossy(envelope.service.as_bytes());
        let sharing = upstream.and_then(|it| it.sharing());
        let sharing = sharing.filter(|it| it.failover.takes_from(&peer.name));
        let (Some(upstream), Some(sharing)) = (upstream, sharing) else {
            let why = format!("no FleetService shares {} with {}", service(), peer.name);
            return Err(Reason::NotShared.with(&why));
        };
        if envelope.options.is_verified && upstream.balancer().upstream.tls.is_none() {
            let why = format!(
                "{} verifies the backends of {}, which has no BackendTLSPolicy here",
                peer.name,
                service()
            );
            return Err(Reason::BackendTls.with(&why));
        }
        Ok(Self {
            envelope,
            upstream: upstream.clone(),
            sharing,
            identity: identity.cloned(),
        })
    }

    pub fn is_tunnel(&self) -> bool {
        self.envelope.options.is_tunnel
    }

    /// The head of the response is fit to send back.
    pub async fn send(
        &self,
        head: &mut RequestHead,
        upload: Option<&Upload>,
        is_upgrade: bool,
        caller: &Caller,
        history: &mut History,
    ) -> Result<(ResponseHead, Download), Unserved> {
        let Envelope {
            affinity, options, ..
        } = &self.envelope;
        if options.is_hostless {
            head.remove(HOST);
        }
        let affinity = self.sharing.localize(&self.upstream.balancer(), affinity);
        let call = Call {
            head,
            upload,
            upstream: &self.upstream,
            affinity: &affinity,
            options: &BackendOptions {
                protocol: options.protocol,
                default_protocol: if options.defaults_to_http2 {
                    BackendProtocol::Http2
                } else {
                    BackendProtocol::Http1
                },
                is_upgrade,
                identity: self.identity.clone(),
                trust: None,
            },
            // The sender keeps the rule's, and leaves when they run out.
            timeouts: CallTimeouts::default(),
            retry: options.is_sent_once.then_some(&NO_RETRY),
            source: None,
        };
        let (mut head, download) = match call.send_to_endpoints(caller, history).await {
            Ok(response) => response,
            Err(AttemptError::Elsewhere(error)) if error.reason.is_unsent() => {
                return Err(Unserved::Untried(error));
            }
            Err(error) if history.attempts == 0 => return Err(Unserved::Untried(error.into())),
            Err(error) => return Err(Unserved::Failed(error.into())),
        };
        if let Some(upload) = upload {
            upload.commit();
        }
        self.upstream.responses.count(head.line.status.as_u16());
        let switched_to = headers::switched_to(&head, is_upgrade).map_err(Unserved::Failed)?;
        // This also takes whatever a backend has put in the peers' headers.
        headers::clean_response(&mut head);
        if let Some(protocol) = switched_to {
            headers::set_upgrade(&mut head, protocol);
        }
        envelope::write_session(&mut head, self.sharing.session_on(download.session));
        Ok((head, download))
    }

    /// Returns the head that tells the peer that its tunnel is open.
    pub async fn connect(
        self,
        caller: &Caller,
        history: &mut History,
    ) -> Result<(ResponseHead, (Io, InFlight)), Unserved> {
        let call = StreamCall {
            upstream: self.upstream,
            affinity: self.envelope.affinity,
            is_passthrough: self.envelope.options.is_passthrough,
            identity: self.identity,
        };
        let connected = call.connect_to_endpoints(caller, history).await;
        let backend = connected.map_err(|error| Unserved::Untried(error.into()))?;
        let mut head = ResponseHead::new(StatusCode::SWITCHING_PROTOCOLS);
        headers::set_upgrade(&mut head, TUNNEL);
        Ok((head, backend))
    }
}
