//! Sending an HTTP request to an upstream, and judging whether a failed attempt may be repeated.

use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderValue;
use http::header::HOST;
use tombolo_model::{BackendProtocol, IoTimeouts, Retry};

use super::affinity::Affinity;
use super::attempts::{self, Attempt, AttemptError, History};
use super::balancer::Balancer;
use super::caller::Caller;
use super::connection::PooledConnection;
use super::deadline::{Deadline, after, earlier, overdue};
use super::download::{Download, Timer};
use super::health::Outcome;
use super::outgoing::{Outgoing, SendError};
use super::peers::Source;
use super::pool::Remote;
use super::state::UpstreamState;
use super::tries::Tries;
use crate::message::{Progress, ProxyError, Reason, RequestHead, ResponseHead, Upload, headers};
use crate::net::Alarms;
use crate::tls::{Identity, Trust};
use crate::trace::TRACEPARENT;

/// Keeps a call from repeating what a backend may have seen.
pub(super) static NO_RETRY: Retry = Retry {
    codes: Vec::new(),
    attempts: 0,
    backoff: Duration::ZERO,
};

/// A request that is ready to send.
pub struct Call<'a> {
    /// Without `Host`, the endpoint's address is sent.
    pub head: &'a RequestHead,
    pub upload: Option<&'a Upload>,
    pub upstream: &'a UpstreamState,
    pub affinity: &'a Affinity,
    pub options: &'a BackendOptions,
    pub timeouts: CallTimeouts,
    /// Where set, it alone decides whether a request that a backend may have seen is sent again.
    pub retry: Option<&'a Retry>,
    /// What a peer is told. Unset for a call that a policy makes.
    pub source: Option<Source<'a>>,
}

/// How to speak to a backend, as far as the route and the request say.
#[derive(Clone)]
pub struct BackendOptions {
    /// It counts before the upstream's.
    pub protocol: Option<BackendProtocol>,
    /// It counts after the upstream's.
    pub default_protocol: BackendProtocol,
    pub is_upgrade: bool,
    pub identity: Option<Arc<Identity>>,
    /// It counts where the upstream has no policy of its own.
    pub trust: Option<Arc<Trust>>,
}

#[derive(Clone, Copy, Default)]
pub struct CallTimeouts {
    pub deadline: Option<Instant>,
    pub attempt: Option<Duration>,
    /// These count before the upstream's.
    pub io: IoTimeouts,
}

/// An attempt at a call, with the timeouts that hold for it.
struct Sending<'a> {
    call: &'a Call<'a>,
    attempt: &'a Attempt<'a>,
    deadline: Deadline,
    io: IoTimeouts,
}

impl Call<'_> {
    /// Returns as soon as a backend has sent the head of its response.
    pub async fn send(
        &self,
        caller: &Caller,
        history: &mut History,
    ) -> Result<(ResponseHead, Download), ProxyError> {
        let (head, download) = match self.upstream.sharing() {
            None => self.send_to_endpoints(caller, history).await?,
            Some(sharing) => Box::pin(self.send_to_any_cluster(&sharing, caller, history)).await?,
        };
        if let Some(upload) = self.upload
            && self.is_last_call()
        {
            upload.commit();
        }
        self.upstream.responses.count(head.line.status.as_u16());
        Ok((head, download))
    }

    /// Tries the upstream's own endpoints. The upload can still be sent again afterwards.
    pub(super) async fn send_to_endpoints(
        &self,
        caller: &Caller,
        history: &mut History,
    ) -> Result<(ResponseHead, Download), AttemptError> {
        let try_once = async |attempt: &Attempt<'_>| {
            if attempt.is_retry {
                caller.totals.retries.add(1);
            }
            let sending = Sending::new(self, attempt);
            let mut connection = match sending.reuse(caller) {
                Some(connection) => connection,
                // Boxed, so that the common case does not carry the state of a TLS handshake.
                None => Box::pin(sending.open(caller)).await?,
            };
            let head = sending.send(&mut connection, &caller.alarms).await?;
            Ok((
                head,
                connection,
                Timer::new(sending.deadline, sending.io.read),
            ))
        };
        let ((head, connection, timer), endpoint) =
            attempts::run(caller, self.upstream, self.affinity, history, try_once).await?;
        Ok((head, Download::new(connection, endpoint, timer)))
    }

    pub(super) fn is_replayable(&self) -> bool {
        self.upload.is_none_or(Upload::is_replayable)
    }

    /// Whether no loop round this call may send the request again.
    pub(super) fn is_last_call(&self) -> bool {
        self.retry.is_none() && self.affinity.tried().is_none()
    }

    /// Whether the request may be sent again although a backend may have acted on it.
    pub(super) fn may_repeat(&self) -> bool {
        self.is_last_call() && self.head.line.method.is_idempotent() && self.is_replayable()
    }
}

impl BackendOptions {
    fn protocol(&self, balancer: &Balancer) -> BackendProtocol {
        self.protocol
            .or(balancer.upstream.protocol)
            .unwrap_or(self.default_protocol)
    }

    /// Unset where the backend is called without TLS.
    pub(super) fn trust<'a>(&'a self, balancer: &'a Balancer) -> Option<&'a Arc<Trust>> {
        use BackendProtocol::{Http1Tls, Http2Tls};
        if balancer.upstream.tls.is_some() {
            return Some(balancer.trust());
        }
        matches!(self.protocol(balancer), Http1Tls | Http2Tls)
            .then(|| self.trust.as_ref().unwrap_or_else(|| balancer.trust()))
    }
}

impl<'a> Sending<'a> {
    fn new(call: &'a Call<'a>, attempt: &'a Attempt<'a>) -> Self {
        let ours = call.timeouts.io;
        let theirs = attempt.balancer.timeouts();
        let either =
            |ours: Option<Duration>, theirs| ours.or(theirs).filter(|time| !time.is_zero());
        let io = IoTimeouts {
            connect: either(ours.connect, theirs.connect),
            read: either(ours.read, theirs.read),
            write: either(ours.write, theirs.write),
        };
        let whole = call
            .timeouts
            .deadline
            .map(|at| (at, Reason::RequestTimeout));
        let deadline = earlier(whole, after(attempt.started, call.timeouts.attempt));
        Self {
            call,
            attempt,
            deadline,
            io,
        }
    }

    fn remote(&self) -> Remote<'a> {
        use BackendProtocol::{Http2, Http2Tls};
        let options = self.call.options;
        let balancer = self.attempt.balancer;
        Remote {
            address: self.attempt.endpoint.address,
            // Only HTTP/1.1 can upgrade.
            http2: matches!(options.protocol(balancer), Http2 | Http2Tls) && !options.is_upgrade,
            trust: options.trust(balancer),
            identity: options.identity.as_deref(),
        }
    }

    fn reuse(&self, caller: &Caller) -> Option<PooledConnection> {
        if !self.attempt.may_reuse {
            return None;
        }
        caller.pool.to(&self.remote()).reuse()
    }

    async fn open(&self, caller: &Caller) -> Result<PooledConnection, AttemptError> {
        let mut patience = self.io.connect.unwrap_or(caller.connect_timeout);
        if let Some((at, _)) = self.deadline {
            patience = patience.min(at - self.attempt.started);
        }
        let descriptor = caller.descriptor_for(self.call.upstream)?;
        let connections = caller.pool.to(&self.remote());
        connections
            .open(patience, descriptor)
            .await
            .map_err(|error| self.unreachable(error))
    }

    async fn send(
        &self,
        connection: &mut PooledConnection,
        alarms: &Rc<Alarms>,
    ) -> Result<ResponseHead, AttemptError> {
        let own_name;
        let host = match self.call.head.get(HOST) {
            // HTTP/2 has no way to say that there is no host.
            Some(host) if !(host.is_empty() && connection.is_http2()) => host,
            _ => {
                own_name = self.endpoint_name();
                own_name.as_bytes()
            }
        };
        let traced = self.attempt.tries.and_then(|it| self.traced_head(it));
        let sent = {
            let request = Outgoing {
                head: traced.as_deref().unwrap_or(self.call.head),
                host,
                body: self.call.upload.map(Upload::replay),
            };
            let mut sending = pin!(connection.send(request));
            match (self.deadline, self.io.read.or(self.io.write)) {
                (None, None) => sending.await,
                _ => Box::pin(self.in_time(&mut sending, alarms)).await?,
            }
        };
        let head = sent.map_err(|error| self.broken(error, connection.is_reused))?;
        let status = head.line.status.as_u16();
        self.attempt.observe(Outcome::Status(status));
        if let Some(tries) = self.attempt.tries {
            tries.answer(status);
        }
        Ok(head)
    }

    /// Notes that the try has its connection. One that is a span gets a head that names it.
    #[cold]
    fn traced_head(&self, tries: &Tries) -> Option<Box<RequestHead>> {
        let parent = tries.connect()?;
        let mut head = Box::new(self.call.head.clone());
        head.set(TRACEPARENT, parent);
        Some(head)
    }

    fn endpoint_name(&self) -> HeaderValue {
        let external = self.attempt.balancer.upstream.external_name.as_ref();
        external
            .and_then(|name| name.parse().ok())
            .unwrap_or_else(|| headers::address(self.attempt.endpoint.address))
    }

    /// Waits for the response head. Time spent waiting for the client counts against no read or
    /// write timeout.
    async fn in_time<T>(
        &self,
        mut sending: impl Future<Output = T> + Unpin,
        alarms: &Rc<Alarms>,
    ) -> Result<T, AttemptError> {
        let begun = Instant::now();
        let IoTimeouts { read, write, .. } = self.io;
        // Most responses come within a tick, and then no timer is started.
        let soonest = earlier(
            self.deadline,
            earlier(after(begun, read), after(begun, write)),
        );
        if soonest.is_none_or(|(at, _)| at > begun + Alarms::TICK * 2)
            && let Some(sent) = alarms.until_next_tick(&mut sending).await
        {
            return Ok(sent);
        }
        loop {
            let now = Instant::now();
            let step = match self
                .call
                .upload
                .map_or(Progress::Done(begun), Upload::progress)
            {
                Progress::Done(since) => after(since.max(begun), read),
                Progress::Writing(since) => after(since.max(begun), write),
                Progress::Waiting => None,
            };
            if let Some((at, reason)) = earlier(self.deadline, step)
                && at <= now
            {
                return Err(self.timed_out(reason));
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

    fn timed_out(&self, reason: Reason) -> AttemptError {
        self.attempt.observe(Outcome::Timeout);
        // Waiting again multiplies the client's wait, so it takes an explicit number of retries.
        let options = self.attempt.balancer.upstream.options.as_ref();
        let is_asked_for = options.is_some_and(|options| options.retries.is_some());
        if is_asked_for && overdue(self.deadline).is_none() && self.call.may_repeat() {
            AttemptError::Elsewhere(reason.into())
        } else {
            AttemptError::Final(reason.into())
        }
    }

    fn unreachable(&self, error: ProxyError) -> AttemptError {
        self.attempt.observe_unreachable(error.reason);
        match overdue(self.deadline) {
            Some(reason) => AttemptError::Final(reason.into()),
            None => AttemptError::Elsewhere(error),
        }
    }

    fn broken(
        &self,
        SendError {
            error,
            is_untouched,
        }: SendError,
        was_reused: bool,
    ) -> AttemptError {
        // What went wrong on the client's side says nothing of the endpoint.
        if let Some(error) = self.call.upload.and_then(Upload::error) {
            return AttemptError::Final(error);
        }
        if error.reason == Reason::BadResponse {
            self.attempt.observe(Outcome::HttpFailure);
        }
        if error.reason != Reason::BackendReset {
            return AttemptError::Final(error);
        }
        // A backend may have read the request before it closed, so that takes leave to retry.
        let may_be_stale =
            was_reused && self.call.may_repeat() && self.attempt.balancer.retries() > 0;
        if (is_untouched && self.call.is_replayable()) || may_be_stale {
            return AttemptError::Stale(error);
        }
        self.attempt.observe(Outcome::TcpFailure);
        if self.call.may_repeat() {
            AttemptError::Elsewhere(error)
        } else {
            AttemptError::Final(error)
        }
    }
}
