//! Certificates and trust.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::Str;

/// A DER-encoded certificate.
pub type Der = Arc<[u8]>;

/// A chain and its key, which translation has found to belong together.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Certificate {
    /// The Secret, as `namespace/name`.
    pub source: Str,
    /// The leaf comes first.
    #[serde(skip)]
    pub chain: Vec<Der>,
    #[serde(skip)]
    pub key: PrivateKey,
}

/// A PEM-encoded private key. It never prints.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PrivateKey(Arc<[u8]>);

/// Certificate authorities to verify a peer against.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Authorities {
    /// The objects that hold them, as `namespace/name`.
    pub sources: Vec<Str>,
    #[serde(skip)]
    pub certificates: Vec<Der>,
}

/// How a listener checks its clients' certificates.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct ClientValidation {
    pub authorities: Authorities,
    /// Also lets in clients with a bad certificate or none.
    pub insecure_fallback: bool,
}

/// How to verify a backend.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct BackendTls {
    /// Sent as SNI, and verified unless `subject_alt_names` has entries.
    pub hostname: Str,
    /// The certificate must have one of these.
    pub subject_alt_names: Vec<SubjectAltName>,
    /// Unset means the system's roots.
    pub authorities: Option<Authorities>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum SubjectAltName {
    Hostname(Str),
    Uri(Str),
}

impl PrivateKey {
    pub fn from_pem(pem: Arc<[u8]>) -> Self {
        Self(pem)
    }

    pub fn expose_pem(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PrivateKey(..)")
    }
}
