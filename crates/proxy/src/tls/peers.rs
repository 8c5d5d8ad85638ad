//! Mutual TLS between clusters. A certificate stands for a peer only if it has that peer's name and comes
//! from that peer's authorities, so no cluster can speak for another.

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::NoServerSessionStorage;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::SingleCertAndKey;
use rustls::{CertificateError, DistinguishedName, RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;
use tombolo_model::peers::Peer;
use tombolo_model::{Der, Str};

use super::signature::verify_signatures;
use super::{HandshakeError, Identity, PROVIDER, chain, roots};
use crate::net::Io;

/// How many certificates may stand between a peer's and its authority's.
const MAX_DEPTH: u8 = 4;
/// A certificate may expire while its connection is open.
const VERIFY_EVERY: Duration = Duration::from_secs(60);

/// How the peer listener ends TLS, for one list of peers.
pub struct PeerAcceptor {
    acceptor: TlsAcceptor,
    known: Arc<KnownPeers>,
}

/// What a peer's handshake settled.
pub struct PeerSession {
    pub http2: bool,
    chain: Box<[CertificateDer<'static>]>,
    verdict: RefCell<Option<Verdict>>,
    is_refused: Cell<bool>,
}

struct Verdict {
    by: Arc<KnownPeers>,
    at: Instant,
    peer: Option<usize>,
}

#[derive(Debug)]
struct KnownPeers(Vec<KnownPeer>);

#[derive(Debug)]
struct KnownPeer {
    name: Str,
    roots: Arc<RootCertStore>,
    /// The authorities' own certificates. The peer may show one of them as its own.
    pinned: Vec<Der>,
}

/// Whose certificate a failed handshake with a peer has rejected.
pub enum Rejected {
    Ours,
    Theirs,
}

impl PeerAcceptor {
    pub fn new(identity: &Identity, peers: &[Peer]) -> Self {
        let known = peers.iter().map(|peer| KnownPeer {
            name: peer.name.clone(),
            roots: roots(&peer.authorities),
            pinned: peer.authorities.certificates.clone(),
        });
        let known = Arc::new(KnownPeers(known.collect()));
        let mut config = ServerConfig::builder_with_provider(PROVIDER.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .expect("the provider has TLS 1.3")
            .with_client_cert_verifier(known.clone())
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity.key.clone())));
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        // No session resumes, so every connection proves its key anew.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Self {
            acceptor: Arc::new(config).into(),
            known,
        }
    }

    pub async fn accept(&self, io: Io) -> Result<(Io, PeerSession), HandshakeError> {
        let accepted = self.acceptor.accept(io).await;
        let stream = accepted.map_err(|error| HandshakeError::Failed(error.into()))?;
        let state = stream.get_ref().1;
        let session = PeerSession {
            http2: state.alpn_protocol() == Some(b"h2"),
            chain: state.peer_certificates().unwrap_or_default().into(),
            verdict: RefCell::default(),
            is_refused: Cell::new(false),
        };
        Ok((Box::new(stream), session))
    }
}

impl PeerSession {
    /// The position of its peer among those of `acceptor`, which may have changed since the handshake.
    pub fn identify(&self, acceptor: &PeerAcceptor) -> Option<usize> {
        let known = &acceptor.known;
        let mut verdict = self.verdict.borrow_mut();
        verdict.take_if(|it| !Arc::ptr_eq(&it.by, known) || it.at.elapsed() > VERIFY_EVERY);
        let verdict = verdict.get_or_insert_with(|| Verdict {
            by: known.clone(),
            at: Instant::now(),
            peer: self
                .chain
                .split_first()
                .and_then(|(leaf, rest)| known.identify(leaf, rest, UnixTime::now()).ok()),
        });
        self.is_refused.set(verdict.peer.is_none());
        verdict.peer
    }

    /// Whether it was nobody's when last asked.
    pub fn is_refused(&self) -> bool {
        self.is_refused.get()
    }
}

impl KnownPeers {
    fn identify(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<usize, CertificateError> {
        let parsed =
            webpki::EndEntityCert::try_from(leaf).map_err(|_| CertificateError::BadEncoding)?;
        let mut refusal = CertificateError::NotValidForName;
        for (position, peer) in self.0.iter().enumerate() {
            let mut names = parsed.valid_dns_names();
            if !names.any(|name| name.eq_ignore_ascii_case(&peer.name)) {
                continue;
            }
            match peer.verify(leaf, intermediates, now) {
                Ok(()) => return Ok(position),
                Err(error) => refusal = error,
            }
        }
        Err(refusal)
    }
}

impl KnownPeer {
    fn verify(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        let usage = webpki::KeyUsage::client_auth();
        let is_pinned = || self.pinned.iter().any(|it| **it == **leaf);
        match chain::verify(leaf, intermediates, &self.roots, usage, MAX_DEPTH, now) {
            Ok(()) => Ok(()),
            // `openssl req -x509` marks a self-signed certificate as an authority. Its dates have
            // been found good by then.
            Err(webpki::Error::CaUsedAsEndEntity) if is_pinned() => Ok(()),
            Err(webpki::Error::CertExpired { .. }) => Err(CertificateError::Expired),
            Err(webpki::Error::CertNotValidYet { .. }) => Err(CertificateError::NotValidYet),
            Err(webpki::Error::RequiredEkuNotFoundContext(_)) => {
                Err(CertificateError::InvalidPurpose)
            }
            Err(_) => Err(CertificateError::UnknownIssuer),
        }
    }
}

impl ClientCertVerifier for KnownPeers {
    /// A stranger is not told who our peers are.
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        self.identify(leaf, intermediates, now)?;
        Ok(ClientCertVerified::assertion())
    }

    verify_signatures!();
}

impl Rejected {
    pub fn by(error: &io::Error) -> Option<Self> {
        match error.get_ref()?.downcast_ref()? {
            rustls::Error::AlertReceived(_) => Some(Self::Ours),
            rustls::Error::InvalidCertificate(_) => Some(Self::Theirs),
            _ => None,
        }
    }
}
