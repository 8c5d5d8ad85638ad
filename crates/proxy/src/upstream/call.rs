//! Sending a request to an upstream, and trying again where that is safe.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{HOST, SET_COOKIE, UPGRADE};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, Uri};
use tombolo_model::{BackendProtocol, IoTimeouts};

use super::headers;
use super::record::Record;
use super::request_body::{Progress, Upload};
use super::response_body::{Content, Download};
use crate::reason::{Failure, Reason};
use crate::tls::Identity;
use crate::upstream::{
    Affinity, Balancer, Destination, InFlight, Lease, Outcome, Outgoing, SendError, Slot, Tried,
};
use crate::worker::Worker;

/// How often one request may meet a pooled connection that the backend had given up. These cost it
/// no retry.
const MAX_STALE: u16 = 3;

/// A request that is ready to forward.
pub(super) struct Call {
    pub method: Method,
    /// The path and query.
    pub uri: Uri,
    /// Without `Host`, the endpoint's address is sent.
    pub headers: HeaderMap,
    pub upload: Option<Upload>,
    pub upgrade: bool,
    pub slot: Arc<Slot>,
    pub affinity: Affinity,
    /// The route's word, which counts before the upstream's.
    pub protocol: Option<BackendProtocol>,
    pub grpc_route: bool,
    pub identity: Option<Arc<Identity>>,
    pub limits: Limits,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Limits {
    pub deadline: Option<Instant>,
    pub each_try: Option<Duration>,
    pub io: IoTimeouts,
}

/// When time runs out, and the reason that is then given.
pub(super) type Deadline = Option<(Instant, Reason)>;

/// How far a call got, for the logs.
#[derive(Default)]
pub(super) struct Trail {
    pub endpoint: Option<SocketAddr>,
    pub attempts: u16,
}

/// A try that failed, and what may follow it.
enum Setback {
    Final(Failure),
    /// The connection was at fault, not the endpoint.
    Stale(Failure),
    Elsewhere(Failure),
}

/// One try, on one endpoint.
struct Attempt<'a> {
    call: &'a Call,
    balancer: &'a Balancer,
    target: &'a InFlight,
    started: Instant,
    deadline: Deadline,
    io: IoTimeouts,
}

impl Call {
    /// Makes the call for a client, and turns the backend's response into ours.
    pub async fn forward(&mut self, record: &mut Record) -> Result<Response<Content>, Failure> {
        let mut response = self.run(&record.client.worker, &mut record.trail).await?;
        let protocol = match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => {
                let agreed = response
                    .headers()
                    .get(UPGRADE)
                    .filter(|_| self.upgrade)
                    .cloned();
                Some(agreed.ok_or_else(|| {
                    Reason::BadResponse.with("the backend switched protocols unasked")
                })?)
            }
            _ => None,
        };
        headers::clean_response(response.headers_mut());
        if let Some(cookie) = self
            .affinity
            .cookie_for(&self.slot.balancer(), &response.body().target)
        {
            response.headers_mut().append(SET_COOKIE, cookie);
        }
        let Some(protocol) = protocol else {
            return Ok(response.map(Content::Backend));
        };
        headers::set_upgrade(response.headers_mut(), protocol);
        let (head, Download { body, target, .. }) = response.into_parts();
        record
            .client
            .upgrade
            .set(Some((body.into_io().ok_or(Reason::BadResponse)?, target)));
        Ok(Response::from_parts(head, Content::Local(None)))
    }

    pub async fn run(
        &self,
        worker: &Worker,
        trail: &mut Trail,
    ) -> Result<Response<Download>, Failure> {
        let mut tried = Tried::new();
        let mut stale = 0;
        let mut last = None;
        loop {
            // Each try sees the latest endpoints, which matters most while pods are being replaced.
            let balancer = arc_swap::Guard::into_inner(self.slot.balancer());
            let target = balancer
                .pick(&self.slot, &self.affinity, &tried)
                .map_err(|failure| last.unwrap_or(failure))?;
            if trail.attempts > 0 {
                worker.shared.totals.retries.add(1);
            }
            *trail = Trail {
                endpoint: Some(target.address),
                attempts: trail.attempts + 1,
            };
            let attempt = Attempt::new(self, &balancer, &target);
            last = Some(match attempt.run(worker, stale == 0).await {
                Ok((response, lease)) => {
                    self.upload.iter().for_each(Upload::commit);
                    self.slot.responses.count(response.status().as_u16());
                    let deadline = attempt.deadline;
                    let read = attempt.io.read;
                    return Ok(response.map(|()| Download::new(lease, target, deadline, read)));
                }
                Err(Setback::Stale(failure)) if stale < MAX_STALE => {
                    stale += 1;
                    failure
                }
                Err(Setback::Stale(failure) | Setback::Elsewhere(failure))
                    if tried.len() < balancer.retries().into() =>
                {
                    tried.push(target.address);
                    failure
                }
                Err(
                    Setback::Final(failure) | Setback::Stale(failure) | Setback::Elsewhere(failure),
                ) => {
                    return Err(failure);
                }
            });
        }
    }

    fn is_replayable(&self) -> bool {
        self.upload.as_ref().is_none_or(Upload::is_replayable)
    }
}

impl<'a> Attempt<'a> {
    fn new(call: &'a Call, balancer: &'a Balancer, target: &'a InFlight) -> Self {
        let started = Instant::now();
        let ours = call.limits.io;
        let theirs = balancer.timeouts();
        let either =
            |ours: Option<Duration>, theirs| ours.or(theirs).filter(|time| !time.is_zero());
        let io = IoTimeouts {
            connect: either(ours.connect, theirs.connect),
            read: either(ours.read, theirs.read),
            write: either(ours.write, theirs.write),
        };
        let whole = call.limits.deadline.map(|at| (at, Reason::RequestTimeout));
        let deadline = earlier(whole, after(started, call.limits.each_try));
        Self {
            call,
            balancer,
            target,
            started,
            deadline,
            io,
        }
    }

    async fn run(
        &self,
        worker: &Worker,
        may_reuse: bool,
    ) -> Result<(Response<()>, Lease), Setback> {
        let Self { call, balancer, .. } = self;
        let default = if call.grpc_route {
            BackendProtocol::Http2
        } else {
            BackendProtocol::Http1
        };
        let protocol = call
            .protocol
            .or(balancer.upstream.protocol)
            .unwrap_or(default);
        let tls = balancer.upstream.tls.is_some()
            || matches!(
                protocol,
                BackendProtocol::Http1Tls | BackendProtocol::Http2Tls
            );
        // Only HTTP/1.1 can upgrade.
        let http2 =
            matches!(protocol, BackendProtocol::Http2 | BackendProtocol::Http2Tls) && !call.upgrade;
        let destination = Destination {
            address: self.target.address,
            http2,
            trust: tls.then(|| balancer.trust()),
            identity: call.identity.as_deref(),
        };
        let connections = worker.pool.to(&destination);
        let mut lease = match may_reuse.then(|| connections.reuse()).flatten() {
            Some(lease) => lease,
            None => {
                let patience = self.io.connect.unwrap_or(worker.limits().connect_timeout);
                let patience = self
                    .deadline
                    .map_or(patience, |(at, _)| patience.min(at - self.started));
                Box::pin(connections.open(patience))
                    .await
                    .map_err(|failure| self.unreachable(failure))?
            }
        };

        let sent = {
            let own_host = call
                .headers
                .get(HOST)
                .filter(|host| !(http2 && host.is_empty()));
            let host = own_host.map_or_else(|| Cow::Owned(self.default_host()), Cow::Borrowed);
            let Call {
                method,
                uri,
                headers,
                ..
            } = call;
            let body = call.upload.as_ref().map(Upload::replay);
            let mut sending = pin!(lease.send(Outgoing {
                method,
                uri,
                host: &host,
                headers,
                body
            }));
            match (self.deadline, self.io.read.or(self.io.write)) {
                (None, None) => sending.await,
                _ => Box::pin(self.in_time(&mut sending)).await?,
            }
        };
        let response = sent.map_err(|error| self.broken(error, lease.reused))?;
        self.observe(Outcome::Status(response.status().as_u16()));
        Ok((response, lease))
    }

    fn default_host(&self) -> HeaderValue {
        let name = self
            .balancer
            .upstream
            .external_name
            .as_ref()
            .and_then(|name| name.parse().ok());
        name.unwrap_or_else(|| headers::address(self.target.address))
    }

    /// Waits for the response head. Time spent waiting for the client counts against no read or
    /// write timeout.
    async fn in_time<T>(&self, mut sending: impl Future<Output = T> + Unpin) -> Result<T, Setback> {
        let begun = Instant::now();
        let IoTimeouts { read, write, .. } = self.io;
        loop {
            let now = Instant::now();
            let step = match self
                .call
                .upload
                .as_ref()
                .map_or(Progress::Done(begun), Upload::progress)
            {
                Progress::Done(since) => after(since.max(begun), read),
                Progress::Writing(since) => after(since.max(begun), write),
                Progress::Waiting => None,
            };
            if let Some((_, reason)) = earlier(self.deadline, step).filter(|&(at, _)| at <= now) {
                self.observe(Outcome::Timeout);
                // Waiting again multiplies the client's wait, so it takes an explicit number of
                // retries.
                let asked = self
                    .balancer
                    .upstream
                    .options
                    .as_ref()
                    .is_some_and(|options| options.retries.is_some());
                let again = asked && self.overdue().is_none() && self.may_repeat();
                return Err(if again {
                    Setback::Elsewhere(reason.into())
                } else {
                    Setback::Final(reason.into())
                });
            }
            // The upload may move on to another step meanwhile, and no step ends sooner than this.
            let next_step = earlier(after(now, read), after(now, write));
            let Some((wake, _)) = earlier(self.deadline, earlier(step, next_step)) else {
                return Ok(sending.await);
            };
            if let Ok(sent) = tokio::time::timeout_at(wake.into(), &mut sending).await {
                return Ok(sent);
            }
        }
    }

    fn unreachable(&self, failure: Failure) -> Setback {
        self.balancer.observe_unreachable(
            &self.call.slot,
            self.target,
            failure.reason,
            self.started,
        );
        self.overdue()
            .map_or(Setback::Elsewhere(failure), |reason| {
                Setback::Final(reason.into())
            })
    }

    fn broken(&self, SendError { failure, untouched }: SendError, reused: bool) -> Setback {
        if let Some(reason) = self.call.upload.as_ref().and_then(Upload::failure) {
            return Setback::Final(reason.into());
        }
        if failure.reason == Reason::BadResponse {
            self.observe(Outcome::HttpFailure);
        }
        if failure.reason != Reason::BackendReset {
            return Setback::Final(failure);
        }
        if (untouched && self.call.is_replayable()) || (reused && self.may_repeat()) {
            return Setback::Stale(failure);
        }
        self.observe(Outcome::TcpFailure);
        if self.may_repeat() {
            Setback::Elsewhere(failure)
        } else {
            Setback::Final(failure)
        }
    }

    /// Whether the request may be sent again although a backend may have acted on it.
    fn may_repeat(&self) -> bool {
        self.call.method.is_idempotent() && self.call.is_replayable()
    }

    fn overdue(&self) -> Option<Reason> {
        self.deadline
            .filter(|&(at, _)| at <= Instant::now())
            .map(|(_, reason)| reason)
    }

    fn observe(&self, outcome: Outcome) {
        self.balancer
            .observe(&self.call.slot, self.target, outcome, self.started);
    }
}

/// The end of a wait for the backend.
pub(super) fn after(start: Instant, time: Option<Duration>) -> Deadline {
    Some((start.checked_add(time?)?, Reason::BackendTimeout))
}

pub(super) fn earlier(a: Deadline, b: Deadline) -> Deadline {
    a.into_iter().chain(b).min_by_key(|&(at, _)| at)
}
