//! Reading a ClientHello, and terminating TLS.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{Accepted, WebPkiClientVerifier};
use rustls::sign::SingleCertAndKey;
use tokio::io::AsyncReadExt;
use tokio_rustls::StartHandshake;
use tombolo_model::matching::wildcard_of;
use tombolo_model::{Authorities, ClientValidation, TlsChoices};

use super::verifiers::{AnyClient, KnownClient};
use super::{ClientCheck, Identity, Shown, Verdict, choices, roots};
use crate::net::{Io, rewind};

const MAX_HELLO_BYTES: usize = 64 * 1024;
/// How many verdicts on its certificate a connection keeps.
const MAX_VERDICTS: usize = 4;

/// How one listener ends its clients' TLS.
pub struct Termination {
    pub identities: Vec<Arc<Identity>>,
    /// Unset where the listener does not terminate TLS, or could not check clients as it must.
    pub acceptor: Option<Arc<Acceptor>>,
    /// Whether to offer the versions of HTTP by ALPN.
    pub carries_http: bool,
    pub offers_http2: bool,
    pub choices: TlsChoices,
}

/// What the Ingresses of one host ask of its handshakes.
#[derive(Clone, Default)]
pub struct OfHost {
    /// Set where clients are asked for certificates.
    pub acceptor: Option<Arc<Acceptor>>,
    pub choices: Option<TlsChoices>,
}

#[derive(Debug)]
pub enum HandshakeError {
    /// There is none for this server name.
    NoCertificate(Box<str>),
    Failed(Box<dyn std::error::Error>),
}

/// The settings of all listeners that check clients in one way. Each has session secrets of its
/// own, so a session never resumes under other checks than those it passed.
pub struct Acceptor {
    config: ServerConfig,
    verifier: Arc<dyn ClientCertVerifier>,
}

/// A connection whose ClientHello has been read, but not answered.
pub struct Hello {
    /// In lower case, and empty if the client sent none.
    pub server_name: Box<str>,
    accepted: Accepted,
    bytes: Vec<u8>,
    io: Io,
}

/// What a finished handshake settled.
pub struct Session {
    pub server_name: Box<str>,
    pub http2: bool,
    pub cipher: Option<rustls::SupportedCipherSuite>,
    client_chain: Box<[CertificateDer<'static>]>,
    checked_by: RefCell<Arc<Acceptor>>,
    pub was_asked_for_certificate: bool,
    /// The latest comes last.
    verdicts: RefCell<Vec<(Arc<ClientCheck>, Verdict)>>,
    shown: OnceCell<Option<Box<Shown>>>,
}

impl Acceptor {
    pub(super) fn new(validation: Option<&ClientValidation>) -> Result<Self, rustls::Error> {
        let verifier = match validation {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(validation) if validation.insecure_fallback => Arc::new(AnyClient(Vec::new())),
            Some(validation) => Arc::new(KnownClient::new(&validation.authorities)?),
        };
        Self::with(verifier)
    }

    pub(super) fn asking(authorities: &[Authorities]) -> Result<Self, rustls::Error> {
        let hints = authorities.iter().flat_map(|it| roots(it).subjects());
        Self::with(Arc::new(AnyClient(hints.collect())))
    }

    fn with(verifier: Arc<dyn ClientCertVerifier>) -> Result<Self, rustls::Error> {
        let mut config = bare_config(&verifier, &TlsChoices::default())?;
        config.ticketer = rustls::crypto::aws_lc_rs::Ticketer::new()?;
        Ok(Self { config, verifier })
    }

    fn config(&self, choices: &TlsChoices) -> Result<ServerConfig, rustls::Error> {
        if *choices == TlsChoices::default() {
            return Ok(self.config.clone());
        }
        let mut config = bare_config(&self.verifier, choices)?;
        config.ticketer = self.config.ticketer.clone();
        config.session_storage = self.config.session_storage.clone();
        Ok(config)
    }
}

/// It has neither certificates nor session secrets.
fn bare_config(
    verifier: &Arc<dyn ClientCertVerifier>,
    choices: &TlsChoices,
) -> Result<ServerConfig, rustls::Error> {
    let mut config = ServerConfig::builder_with_provider(choices::provider(choices))
        .with_protocol_versions(choices::versions(choices))?
        .with_client_cert_verifier(verifier.clone())
        .with_cert_resolver(Arc::new(rustls::server::ResolvesServerCertUsingSni::new()));
    config.ignore_client_order = choices.prefers_own_order;
    config.send_tls13_tickets = 1;
    Ok(config)
}

impl Hello {
    /// Returns nothing if the client leaves before its first byte.
    pub async fn read(mut io: Io) -> Result<Option<Self>, HandshakeError> {
        let mut acceptor = rustls::server::Acceptor::default();
        let mut bytes = Vec::with_capacity(2048);
        while bytes.len() < MAX_HELLO_BYTES {
            let start = bytes.len();
            match io.read_buf(&mut bytes).await {
                Ok(1..) => {}
                _ if start == 0 => return Ok(None),
                _ => break,
            }
            let mut fresh = &bytes[start..];
            while acceptor.read_tls(&mut fresh).map_err(failed)? > 0 && !fresh.is_empty() {}
            if let Some(accepted) = acceptor.accept().map_err(|(error, _)| failed(error))? {
                let hello = accepted.client_hello();
                let name = hello
                    .server_name()
                    .unwrap_or_default()
                    .trim_end_matches('.');
                return Ok(Some(Self {
                    server_name: name.to_ascii_lowercase().into(),
                    accepted,
                    bytes,
                    io,
                }));
            }
        }
        Err(failed("the ClientHello is incomplete or too large"))
    }

    /// The connection as the client sent it, ClientHello and all.
    pub fn pass_through(self) -> Io {
        rewind(self.bytes.into(), self.io)
    }

    /// `of_route` is a certificate that a route brings for this name, which comes before the
    /// listener's own.
    pub async fn terminate(
        self,
        listener: &Termination,
        of_route: Option<&Arc<Identity>>,
        of_host: &OfHost,
    ) -> Result<(Io, Session), HandshakeError> {
        let identity = of_route.or_else(|| self.choose(listener));
        let (Some(identity), Some(acceptor)) = (identity, listener.acceptor.clone()) else {
            return Err(HandshakeError::NoCertificate(self.server_name));
        };
        // A listener's own check of clients gives way to no route.
        let asking = of_host
            .acceptor
            .clone()
            .filter(|_| !acceptor.verifier.offer_client_auth());
        let acceptor = asking.unwrap_or(acceptor);
        let mut config = acceptor
            .config(of_host.choices.as_ref().unwrap_or(&listener.choices))
            .map_err(failed)?;
        config.cert_resolver = Arc::new(SingleCertAndKey::from(identity.key.clone()));
        if listener.carries_http {
            let versions = listener
                .offers_http2
                .then_some("h2")
                .into_iter()
                .chain(["http/1.1", "http/1.0"]);
            config.alpn_protocols = versions.map(Vec::from).collect();
        }
        let handshake =
            StartHandshake::from_parts(self.accepted, self.io).into_stream(Arc::new(config));
        let stream = handshake.await.map_err(failed)?;
        let state = stream.get_ref().1;
        let session = Session {
            server_name: self.server_name,
            http2: state.alpn_protocol() == Some(b"h2"),
            cipher: state.negotiated_cipher_suite(),
            client_chain: state.peer_certificates().unwrap_or_default().into(),
            was_asked_for_certificate: acceptor.verifier.offer_client_auth(),
            verdicts: RefCell::default(),
            shown: OnceCell::new(),
            checked_by: RefCell::new(acceptor),
        };
        Ok((Box::new(stream), session))
    }

    /// Of the certificates that the client can verify: one for the very name, else a wildcard, else
    /// the first.
    fn choose<'l>(&self, listener: &'l Termination) -> Option<&'l Arc<Identity>> {
        let hello = self.accepted.client_hello();
        let wildcard = wildcard_of(&self.server_name);
        listener.identities.iter().min_by_key(|identity| {
            let has = |name: &str| identity.names.iter().any(|own| own == name);
            let unusable = identity
                .key
                .key
                .choose_scheme(hello.signature_schemes())
                .is_none();
            (
                unusable,
                !has(&self.server_name),
                !wildcard.as_deref().is_some_and(has),
            )
        })
    }
}

fn failed(cause: impl Into<Box<dyn std::error::Error>>) -> HandshakeError {
    HandshakeError::Failed(cause.into())
}

impl Session {
    pub fn verdict(&self, check: &Arc<ClientCheck>) -> Verdict {
        let mut known = self.verdicts.borrow_mut();
        if let Some((_, verdict)) = known.iter().find(|(by, _)| Arc::ptr_eq(by, check)) {
            return verdict.clone();
        }
        if known.len() == MAX_VERDICTS {
            known.remove(0);
        }
        let verdict = check.judge(&self.client_chain);
        known.push((check.clone(), verdict.clone()));
        verdict
    }

    pub fn shown(&self) -> Option<&Shown> {
        self.shown
            .get_or_init(|| Shown::new(self.client_chain.first()?).map(Box::new))
            .as_deref()
    }

    /// Whether this client would pass the listener's checks, which may have changed since the
    /// handshake.
    pub fn satisfies(&self, listener: &Termination) -> bool {
        let Some(acceptor) = &listener.acceptor else {
            return false;
        };
        if Arc::ptr_eq(acceptor, &self.checked_by.borrow()) {
            return true;
        }
        let verifier = &acceptor.verifier;
        let verified = |(leaf, rest)| {
            verifier
                .verify_client_cert(leaf, rest, UnixTime::now())
                .is_ok()
        };
        let passes = !verifier.client_auth_mandatory()
            || self.client_chain.split_first().is_some_and(verified);
        if passes {
            self.checked_by.replace(acceptor.clone());
        }
        passes
    }
}
