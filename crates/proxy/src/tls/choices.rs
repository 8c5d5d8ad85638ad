//! The versions and ciphers that a handshake may agree on.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::{CipherSuite, SupportedCipherSuite, SupportedProtocolVersion, version};
use tombolo_model::{TlsChoices, TlsVersion};

use super::PROVIDER;

const OPENSSL_NAMES: [(&str, CipherSuite); 6] = [
    (
        "ECDHE-ECDSA-AES128-GCM-SHA256",
        CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
    ),
    (
        "ECDHE-ECDSA-AES256-GCM-SHA384",
        CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
    ),
    (
        "ECDHE-ECDSA-CHACHA20-POLY1305",
        CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
    ),
    (
        "ECDHE-RSA-AES128-GCM-SHA256",
        CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
    ),
    (
        "ECDHE-RSA-AES256-GCM-SHA384",
        CipherSuite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
    ),
    (
        "ECDHE-RSA-CHACHA20-POLY1305",
        CipherSuite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
    ),
];

pub(super) fn versions(choices: &TlsChoices) -> &'static [&'static SupportedProtocolVersion] {
    static ONLY_1_2: [&SupportedProtocolVersion; 1] = [&version::TLS12];
    static ONLY_1_3: [&SupportedProtocolVersion; 1] = [&version::TLS13];
    match choices.only_version {
        None => rustls::DEFAULT_VERSIONS,
        Some(TlsVersion::V1_2) => &ONLY_1_2,
        Some(TlsVersion::V1_3) => &ONLY_1_3,
    }
}

/// As in OpenSSL, a list of ciphers leaves those of TLS 1.3 alone.
pub(super) fn provider(choices: &TlsChoices) -> Arc<CryptoProvider> {
    let Some(names) = &choices.ciphers else {
        return PROVIDER.clone();
    };
    let all = || PROVIDER.cipher_suites.iter().copied();
    let named = names.iter().filter_map(|name| {
        let (_, wanted) = OPENSSL_NAMES.iter().find(|(known, _)| name == known)?;
        all().find(|it| it.suite() == *wanted)
    });
    let of_1_3 = all().filter(|it| matches!(it, SupportedCipherSuite::Tls13(_)));
    Arc::new(CryptoProvider {
        cipher_suites: of_1_3.chain(named).collect(),
        ..CryptoProvider::clone(&PROVIDER)
    })
}
