//! TLS towards clients and towards backends.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, LazyLock};

use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use tombolo_model::{Authorities, Certificate, ClientValidation, Str};

/// The methods of a certificate verifier that check the peer holds the key of its certificate.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &rustls::DigitallySignedStruct,
        ) -> Result<rustls::client::danger::HandshakeSignatureValid, rustls::Error> {
            let algorithms = &PROVIDER.signature_verification_algorithms;
            rustls::crypto::verify_tls12_signature(message, certificate, signature, algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &rustls::DigitallySignedStruct,
        ) -> Result<rustls::client::danger::HandshakeSignatureValid, rustls::Error> {
            let algorithms = &PROVIDER.signature_verification_algorithms;
            rustls::crypto::verify_tls13_signature(message, certificate, signature, algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
            PROVIDER
                .signature_verification_algorithms
                .supported_schemes()
        }
    };
}

mod client;

mod server;

pub use client::{Connector, Trust};

pub use server::{Acceptor, Hello, Session};

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds with only a C compiler"
)]
static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::ring::default_provider()));

pub type RouteCertificates = tombolo_model::matching::RouteCertificates<Arc<Identity>>;

/// A certificate that is ready to sign.
pub struct Identity {
    key: Arc<CertifiedKey>,
    /// The DNS names in the leaf, in lower case.
    names: Vec<Str>,
    pub fingerprint: u64,
}

impl Identity {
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

/// Keeps parsed keys and session secrets across Models.
#[derive(Default)]
pub struct TlsCache {
    identities: HashMap<Arc<Certificate>, Arc<Identity>>,
    acceptors: HashMap<Option<ClientValidation>, Arc<Acceptor>>,
}

impl TlsCache {
    pub fn identity(&mut self, certificate: &Arc<Certificate>) -> Option<Arc<Identity>> {
        cached(&mut self.identities, certificate, || Identity::new(certificate))
            .inspect_err(|error| tracing::warn!(secret = %certificate.source, %error, "cannot use a certificate"))
            .ok()
    }

    pub fn acceptor(&mut self, validation: &Option<ClientValidation>) -> Option<Arc<Acceptor>> {
        cached(&mut self.acceptors, validation, || Acceptor::new(validation.as_ref()))
            .inspect_err(|error| tracing::warn!(%error, "cannot check client certificates; refusing all clients"))
            .ok()
    }

    pub fn sweep(&mut self) {
        self.identities
            .retain(|_, identity| Arc::strong_count(identity) > 1);
        self.acceptors
            .retain(|_, acceptor| Arc::strong_count(acceptor) > 1);
    }
}

fn cached<K: Clone + Eq + Hash, V>(
    cache: &mut HashMap<K, Arc<V>>,
    key: &K,
    make: impl FnOnce() -> Result<V, rustls::Error>,
) -> Result<Arc<V>, rustls::Error> {
    if !cache.contains_key(key) {
        cache.insert(key.clone(), Arc::new(make()?));
    }
    Ok(cache[key].clone())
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
