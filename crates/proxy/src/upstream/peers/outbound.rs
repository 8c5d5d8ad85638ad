//! Calls and tunnels to an upstream that is shared, in whichever cluster takes them.

use std::time::Duration;

use http::header::HOST;
use http::{Method, StatusCode, Uri};
use tombolo_model::{BackendProtocol, IoTimeouts};

use super::envelope::{self, Envelope, Options, Source, TUNNEL, Unserved};
use super::failover;
use super::peer::{CONNECT_TIMEOUT, Peer};
use super::sharing::{Cluster, Sharing};
use crate::message::http2::STREAM_WINDOW;
use crate::message::{ProxyError, Reason, RequestHead, ResponseHead, Upload, headers};
use crate::net::Io;
use crate::upstream::attempts::AttemptError;
use crate::upstream::call::NO_RETRY;
use crate::upstream::{
    Affinity, BackendOptions, Call, CallTimeouts, Caller, Download, History, InFlight, StreamCall,
};

/// A peer reads nothing of a body until a backend takes it. So before it says "untried", we can have read
/// no more than a window, and the frames that wait for room in it.
const REPLAY_BYTES: usize = 3 * STREAM_WINDOW as usize;
/// How long a peer may look for an endpoint that takes a tunnel.
const TUNNEL_TIMEOUT: Duration = Duration::from_secs(15);

/// The way from this gateway to a peer's.
struct Hop<'a> {
    peer: &'a Peer,
    head: RequestHead,
    envelope: Envelope,
    upload: Option<&'a Upload>,
    is_upgrade: bool,
    timeouts: CallTimeouts,
}

impl Call<'_> {
    pub(in crate::upstream) async fn send_to_any_cluster(
        &self,
        sharing: &Sharing,
        caller: &Caller,
        history: &mut History,
    ) -> Result<(ResponseHead, Download), ProxyError> {
        let try_cluster = async |cluster: &Cluster, history: &mut History| {
            let Some(peer) = &cluster.peer else {
                return self.send_locally(sharing, caller, history).await;
            };
            let sent = Box::pin(self.hop(sharing, peer).send(caller, history)).await;
            let (mut head, mut download) = sent.map_err(|error| self.judge_hop(error))?;
            download.session = envelope::take_session(&mut head).unwrap_or(cluster.tag);
            Ok((head, download))
        };
        failover::run(
            caller,
            self.upstream,
            sharing,
            self.affinity,
            history,
            try_cluster,
        )
        .await
    }

    async fn send_locally(
        &self,
        sharing: &Sharing,
        caller: &Caller,
        history: &mut History,
    ) -> Result<(ResponseHead, Download), AttemptError> {
        let affinity = sharing.localize(&self.upstream.balancer(), self.affinity);
        let call = Call {
            affinity: &affinity,
            ..*self
        };
        let (head, mut download) = call.send_to_endpoints(caller, history).await?;
        // A session from before the upstream was shared keeps its token, and so its age.
        if self.affinity.session != Some(download.session) {
            download.session = sharing.session_on(download.session);
        }
        Ok((head, download))
    }

    fn hop<'a>(&'a self, sharing: &Sharing, peer: &'a Peer) -> Hop<'a> {
        let balancer = self.upstream.balancer();
        let options = Options {
            protocol: self.options.protocol,
            defaults_to_http2: self.options.default_protocol == BackendProtocol::Http2,
            is_verified: self
                .options
                .trust(&balancer)
                .is_some_and(|it| it.verifies()),
            is_hostless: self.head.get(HOST).is_none_or(<[u8]>::is_empty),
            is_sent_once: !self.is_last_call() || balancer.retries() == 0,
            ..Options::default()
        };
        Hop {
            peer,
            head: self.head.clone(),
            envelope: Envelope::new(&sharing.service, self.source, self.affinity, options),
            upload: self.upload,
            is_upgrade: self.options.is_upgrade,
            timeouts: self.timeouts,
        }
    }

    /// What a peer's backend has broken off may go on only as it would from a local one.
    fn judge_hop(&self, error: HopError) -> AttemptError {
        // The stream to the peer must read no more of the body, which the next cluster needs whole.
        if let Some(upload) = self.upload {
            upload.recall();
        }
        match error {
            HopError::Link(error) => error,
            HopError::Peer(Unserved::Untried(error)) if self.is_replayable() => {
                AttemptError::Elsewhere(Reason::NoCluster.with(error.reason.code()))
            }
            HopError::Peer(Unserved::Untried(_)) => AttemptError::Final(
                Reason::NoCluster.with("a peer declined a body that can no longer be sent again"),
            ),
            HopError::Peer(Unserved::Failed(error))
                if error.reason == Reason::BackendReset && self.may_repeat() =>
            {
                AttemptError::Elsewhere(error)
            }
            HopError::Peer(Unserved::Failed(error)) => AttemptError::Final(error),
        }
    }
}

impl StreamCall {
    pub(in crate::upstream) async fn connect_to_any_cluster(
        &self,
        sharing: &Sharing,
        source: Source<'_>,
        caller: &Caller,
        history: &mut History,
    ) -> Result<(Io, InFlight), ProxyError> {
        let try_cluster = async |cluster: &Cluster, history: &mut History| {
            let Some(peer) = &cluster.peer else {
                return self.connect_to_endpoints(caller, history).await;
            };
            let sent = self.hop(sharing, source, peer).send(caller, history).await;
            // No byte has left the client's side yet, so whatever went wrong, another may be tried.
            let declined = |cause: &str| AttemptError::Elsewhere(Reason::NoCluster.with(cause));
            match sent {
                Ok((head, download)) if head.line.status == StatusCode::SWITCHING_PROTOCOLS => {
                    let tunnel = download.into_tunnel();
                    tunnel.ok_or_else(|| declined(Reason::BadResponse.code()))
                }
                Ok(_) => Err(declined(Reason::BadResponse.code())),
                Err(HopError::Link(error)) => Err(declined(ProxyError::from(error).reason.code())),
                Err(HopError::Peer(unserved)) => Err(declined(unserved.error().reason.code())),
            }
        };
        failover::run(
            caller,
            &self.upstream,
            sharing,
            &self.affinity,
            history,
            try_cluster,
        )
        .await
    }

    fn hop<'a>(&self, sharing: &Sharing, source: Source<'_>, peer: &'a Peer) -> Hop<'a> {
        let options = Options {
            is_tunnel: true,
            is_passthrough: self.is_passthrough,
            is_verified: self.upstream.balancer().upstream.tls.is_some() && !self.is_passthrough,
            ..Options::default()
        };
        let mut head = RequestHead::new(Method::GET, Uri::from_static("/"));
        headers::set_upgrade(&mut head, TUNNEL);
        Hop {
            peer,
            head,
            envelope: Envelope::new(&sharing.service, Some(source), &self.affinity, options),
            upload: None,
            is_upgrade: true,
            timeouts: CallTimeouts {
                attempt: Some(TUNNEL_TIMEOUT),
                ..CallTimeouts::default()
            },
        }
    }
}

enum HopError {
    /// The peer has not answered.
    Link(AttemptError),
    Peer(Unserved),
}

impl Hop<'_> {
    async fn send(
        mut self,
        caller: &Caller,
        history: &mut History,
    ) -> Result<(ResponseHead, Download), HopError> {
        let peer = self.peer;
        let Some(credentials) = peer.credentials.load_full() else {
            let error = Reason::BackendTls.with("this cluster has no certificate");
            return Err(HopError::Link(AttemptError::Elsewhere(error)));
        };
        let is_sent_once = self.envelope.options.is_sent_once;
        self.envelope.write(&mut self.head);
        if let Some(upload) = self.upload {
            upload.keep_up_to(REPLAY_BYTES);
        }
        let call = Call {
            head: &self.head,
            upload: self.upload,
            upstream: &peer.upstream,
            affinity: &Affinity::default(),
            options: &BackendOptions {
                protocol: None,
                default_protocol: BackendProtocol::Http2Tls,
                is_upgrade: self.is_upgrade,
                identity: Some(credentials.identity.clone()),
                trust: Some(credentials.trust.clone()),
            },
            timeouts: CallTimeouts {
                io: IoTimeouts {
                    connect: Some(CONNECT_TIMEOUT),
                    ..self.timeouts.io
                },
                ..self.timeouts
            },
            retry: is_sent_once.then_some(&NO_RETRY),
            source: None,
        };
        let sent = &peer.traffic.sent;
        let (head, download) = match call.send_to_endpoints(caller, history).await {
            Ok(response) => response,
            Err(error) => {
                sent.failed.add(1);
                return Err(HopError::Link(error));
            }
        };
        peer.upstream.responses.count(head.line.status.as_u16());
        match Unserved::read(&head) {
            Some(unserved) => {
                unserved.count(sent);
                Err(HopError::Peer(unserved))
            }
            None => {
                sent.served.add(1);
                Ok((head, download))
            }
        }
    }
}
