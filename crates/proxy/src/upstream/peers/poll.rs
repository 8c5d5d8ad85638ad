//! Asking one address of a peer for its health, on the control thread. Silence counts as failure.

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{ETAG, IF_NONE_MATCH};
use http::{HeaderValue, Method, StatusCode, Uri};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tombolo_model::peers::{ClusterHealth, Link, PeerView};

use super::answer::HEALTH_PATH;
use super::peer::{CONNECT_TIMEOUT, Credentials, Peer};
use crate::message::RequestHead;
use crate::net::{Tcp, await_bytes};
use crate::tls::{Connector, Rejected};
use crate::upstream::http2::Connection;
use crate::upstream::outgoing::Outgoing;

const INTERVAL: Duration = Duration::from_millis(400);
/// A question may go unanswered for this many steps, which with the interval makes 1.5 s.
const STEPS: u32 = 11;
const STEP: Duration = Duration::from_millis(100);
/// A failed handshake costs both sides, and is not mended in a moment.
const AFTER_REJECTION: Duration = Duration::from_secs(1);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: usize = 8 * 1024 * 1024;

#[derive(Clone, Copy)]
enum Cause {
    Silent,
    Unreachable(io::ErrorKind),
    Closed,
    RejectsOurs,
    Untrusted,
    TooLarge,
    Unintelligible,
}

struct Poller {
    peer: Arc<Peer>,
    address: SocketAddr,
    /// With the fingerprints of the credentials that opened it.
    connection: Option<(Rc<Connection>, (u64, u64))>,
    etag: Option<HeaderValue>,
    health: Arc<ClusterHealth>,
}

pub(super) async fn run(peer: Arc<Peer>, address: SocketAddr, report: impl Fn(PeerView)) {
    let mut poller = Poller {
        peer,
        address,
        connection: None,
        etag: None,
        health: Arc::default(),
    };
    let report_down = |cause: Cause| {
        report(PeerView {
            link: Link::Down(cause.describe(address).into()),
            health: Arc::default(),
        });
    };
    loop {
        poller.await_answer(report_down).await;
        report(PeerView {
            link: Link::Up,
            health: poller.health.clone(),
        });
        sleep(INTERVAL).await;
    }
}

impl Poller {
    /// Asks until it is answered. Failures are reported once they have lasted too long.
    async fn await_answer(&mut self, report_down: impl Fn(Cause)) {
        let last_cause = Cell::new(Cause::Silent);
        let is_down = Cell::new(false);
        let mut answered = pin!(async {
            while let Err(cause) = self.ask().await {
                self.connection = None;
                last_cause.set(cause);
                if is_down.get() {
                    report_down(cause);
                }
                let pause = match cause {
                    _ if !is_down.get() => STEP,
                    Cause::RejectsOurs | Cause::Untrusted => AFTER_REJECTION,
                    _ => INTERVAL,
                };
                sleep(pause).await;
            }
        });
        // In steps, so that a pause of this thread is not taken for the peer's silence.
        for _ in 0..STEPS {
            if timeout(STEP, &mut answered).await.is_ok() {
                return;
            }
        }
        is_down.set(true);
        report_down(last_cause.get());
        answered.await;
    }

    async fn ask(&mut self) -> Result<(), Cause> {
        let connection = self.connection().await?;
        timeout(ANSWER_TIMEOUT, self.fetch(&connection))
            .await
            .map_err(|_| Cause::Silent)?
    }

    /// New credentials get a new connection, so that the link shows what requests will meet.
    async fn connection(&mut self) -> Result<Rc<Connection>, Cause> {
        let credentials = self.peer.credentials.load_full();
        let credentials = credentials.ok_or(Cause::RejectsOurs)?;
        let wanted = (
            credentials.trust.fingerprint,
            credentials.identity.fingerprint,
        );
        if let Some((connection, opened_with)) = &self.connection
            && *opened_with == wanted
            && !connection.is_spent()
        {
            return Ok(connection.clone());
        }
        let connection = timeout(CONNECT_TIMEOUT, connect(self.address, &credentials))
            .await
            .map_err(|_| Cause::Silent)??;
        self.connection = Some((connection.clone(), wanted));
        Ok(connection)
    }

    async fn fetch(&mut self, connection: &Connection) -> Result<(), Cause> {
        let mut head = RequestHead::new(Method::GET, Uri::from_static(HEALTH_PATH));
        if let Some(etag) = &self.etag {
            head.set(IF_NONE_MATCH, etag.clone());
        }
        let request = Outgoing {
            head: &head,
            host: self.peer.name.as_bytes(),
            body: None,
        };
        let asked = Instant::now();
        let (head, exchange) = connection.send(request).await.map_err(|_| Cause::Closed)?;
        self.peer.sample_round_trip(asked.elapsed());
        match head.line.status {
            StatusCode::OK => {}
            StatusCode::NOT_MODIFIED if self.etag.is_some() => return Ok(()),
            StatusCode::FORBIDDEN => return Err(Cause::RejectsOurs),
            _ => return Err(Cause::Unintelligible),
        }
        let json = match Limited::new(exchange.body, MAX_ANSWER_BYTES)
            .collect()
            .await
        {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => return Err(Cause::TooLarge),
            Err(_) => return Err(Cause::Closed),
        };
        self.health = serde_json::from_slice(&json).map_err(|_| Cause::Unintelligible)?;
        self.etag = head.get_owned(ETAG);
        Ok(())
    }
}

async fn connect(address: SocketAddr, credentials: &Credentials) -> Result<Rc<Connection>, Cause> {
    let stream = TcpStream::connect(address)
        .await
        .map_err(|error| Cause::Unreachable(error.kind()))?;
    let tls = Connector::new(&credentials.trust, Some(&credentials.identity), Some("h2"));
    let greeted = async {
        let io = tls.connect(Tcp::new(stream, None), address.ip()).await?;
        await_bytes(io).await
    };
    let io = greeted.await.map_err(|error| match Rejected::by(&error) {
        Some(Rejected::Ours) => Cause::RejectsOurs,
        Some(Rejected::Theirs) => Cause::Untrusted,
        None if error.kind() == io::ErrorKind::InvalidData => Cause::Unintelligible,
        None => Cause::Closed,
    })?;
    Connection::to_peer(io).await.map_err(|_| Cause::Closed)
}

impl Cause {
    fn describe(self, address: SocketAddr) -> String {
        match self {
            Self::Silent => format!(
                "{address} does not answer; check that its gateway runs and that no firewall drops the port"
            ),
            Self::Unreachable(why) => format!(
                "cannot connect to {address}: {why}; check its Peer's spec.addresses, and that its gateway runs with --peer-listen"
            ),
            Self::Closed => format!(
                "{address} closes the connection; check that it leads to a running gateway's --peer-listen"
            ),
            Self::RejectsOurs => format!(
                "{address} refuses this cluster's certificate; that cluster needs a Peer with this one's name and caBundle"
            ),
            Self::Untrusted => format!(
                "the certificate of {address} has expired, lacks the peer's name or is from another authority; check its Peer's spec.caBundle and spec.addresses"
            ),
            Self::TooLarge => format!(
                "the health report of {address} is over {} MiB; serve fewer names there",
                MAX_ANSWER_BYTES >> 20
            ),
            Self::Unintelligible => format!(
                "{address} does not answer as a peer listener; check the port in its Peer's spec.addresses"
            ),
        }
    }
}
