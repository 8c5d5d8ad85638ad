//! TLS towards clients, backends and peers.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, LazyLock};

use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use tombolo_model::{Authorities, Certificate, Secret, Str};

mod cache;
mod chain;
mod choices;
mod client;
mod client_check;

mod legacy;
mod peers;
mod server;
mod shown;
mod signature;
mod verifiers;

pub use cache::TlsCache;
pub use client::{Connector, Trust};

pub use client_check::{ClientCheck, Verdict};
pub use peers::{PeerAcceptor, PeerSession, Rejected};
pub use server::{HandshakeError, Hello, OfHost, Session, Termination};
pub use shown::Shown;

/// When a certificate's leaf expires, in seconds since 1970.
pub fn expiry(certificate: &Certificate) -> Option<i64> {
    let leaf = legacy::parse(certificate.chain.first()?).ok()?;
    Some(leaf.validity().not_after.timestamp())
}

static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::aws_lc_rs::default_provider()));

/// A certificate that is ready to sign.
pub struct Identity {
    key: Arc<CertifiedKey>,
    /// The DNS names in the leaf, in lower case.
    names: Vec<Str>,
    pub fingerprint: u64,
}

impl Identity {
    /// Logs why a certificate cannot be used.
    pub fn load(certificate: &Certificate) -> Option<Arc<Self>> {
        Self::new(certificate).inspect_err(|error| tracing::warn!(secret = %certificate.source, %error, "cannot use a certificate")).ok().map(Arc::new)
    }

    /// One that no client trusts, for a name that has no other.
    pub fn last_resort() -> Option<Arc<Self>> {
        static MADE: LazyLock<Option<Arc<Identity>>> = LazyLock::new(|| {
            let made = rcgen::generate_simple_self_signed(["ingress.local".to_owned()]).ok()?;
            Identity::load(&Certificate {
                source: "self-signed".into(),
                chain: vec![made.cert.der().as_ref().into()],
                names: Vec::new(),
                key: Secret::new(made.signing_key.serialize_pem().as_bytes().into()),
            })
        });
        MADE.clone()
    }

    fn new(certificate: &Certificate) -> Result<Self, rustls::Error> {
        // The parser's message can quote the key.
        let key = PrivateKeyDer::from_pem_slice(certificate.key.expose())
            .map_err(|_| rustls::Error::General("the private key is not PEM".into()))?;
        let chain = certificate
            .chain
            .iter()
            .map(|der| CertificateDer::from(der.to_vec()))
            .collect();
        let key = CertifiedKey::new(chain, PROVIDER.key_provider.load_private_key(key)?);
        key.end_entity_cert()?;
        Ok(Self {
            key: Arc::new(key),
            names: certificate.names.clone(),
            fingerprint: fingerprint(certificate),
        })
    }
}

/// Tells settings apart within this process. The hash is keyed, so nobody can make two collide.
fn fingerprint(settings: impl Hash) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one(settings)
}

fn roots(authorities: &Authorities) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        authorities
            .certificates
            .iter()
            .map(|der| CertificateDer::from(&der[..])),
    );
    Arc::new(roots)
}
