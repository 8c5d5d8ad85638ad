//! Certificates and trust.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Secret, Str};

/// A DER-encoded certificate.
pub type Der = Arc<[u8]>;

/// A chain and its key, which translation has found to belong together.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Certificate {
    /// The Secret, as `namespace/name`.
    pub source: Str,
    /// The leaf comes first.
    pub chain: Vec<Der>,
    /// The DNS names in the leaf, in lower case.
    pub names: Vec<Str>,
    /// In PEM form.
    pub key: Secret<Arc<[u8]>>,
}

/// Certificate authorities to verify a peer against.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Authorities {
    /// The objects that hold them, as `namespace/name`.
    pub sources: Vec<Str>,
    pub certificates: Vec<Der>,
}

/// How a listener checks its clients' certificates.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ClientValidation {
    pub authorities: Authorities,
    /// Also lets in clients with a bad certificate or none.
    pub insecure_fallback: bool,
}

/// How to verify a backend.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BackendTls {
    /// Sent as SNI, and verified unless `subject_alt_names` has entries.
    pub hostname: Str,
    /// The certificate must have one of these.
    pub subject_alt_names: Vec<SubjectAltName>,
    /// Unset means the system's roots.
    pub authorities: Option<Authorities>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SubjectAltName {
    Hostname(Str),
    Uri(Str),
}

/// What a handshake may agree on. By default, all that we have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TlsChoices {
    pub only_version: Option<TlsVersion>,
    /// Those for TLS 1.2, from the best, by their names in OpenSSL.
    pub ciphers: Option<Vec<Str>>,
    /// Our order of ciphers counts, and not the client's.
    pub prefers_own_order: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TlsVersion {
    V1_2,
    V1_3,
}
