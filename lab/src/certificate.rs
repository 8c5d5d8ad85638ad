//! Certificates for tests.

use std::sync::Arc;

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

/// A certificate authority with a fresh key.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Certificate {
    pub pem: String,
    pub key_pem: String,
}

impl Authority {
    /// Creates an authority with the given common name.
    pub fn new(name: &str) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![
            KeyUsagePurpose::KeyCertSign,
            KeyUsagePurpose::DigitalSignature,
        ];
        Ok(Self(CertifiedIssuer::self_signed(
            params,
            KeyPair::generate()?,
        )?))
    }

    /// Returns the authority's own certificate, for clients to trust.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Issues a certificate for DNS names and IP addresses, good for servers and clients.
    pub fn issue(&self, names: &[&str]) -> Result<Certificate> {
        let mut params =
            CertificateParams::new(Vec::from_iter(names.iter().map(|name| name.to_string())))?;
        params.distinguished_name.push(
            DnType::CommonName,
            names.first().copied().unwrap_or("nameless"),
        );
        params.extended_key_usages = vec![
            ExtendedKeyUsagePurpose::ServerAuth,
            ExtendedKeyUsagePurpose::ClientAuth,
        ];
        let key = KeyPair::generate()?;
        Ok(Certificate {
            pem: params.signed_by(&key, &self.0)?.pem(),
            key_pem: key.serialize_pem(),
        })
    }
}

impl Certificate {
    /// Returns the manifest of a TLS Secret that holds the certificate and its key.
    pub fn secret(&self, namespace: &str, name: &str) -> String {
        let manifest = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "namespace": namespace, "name": name },
            "type": "kubernetes.io/tls",
            "stringData": { "tls.crt": self.pem, "tls.key": self.key_pem },
        });
        manifest.to_string()
    }

    /// Returns the settings of a TLS server that presents the certificate.
    pub fn server_config(&self) -> Result<Arc<ServerConfig>> {
        let chain = vec![CertificateDer::from_pem_slice(self.pem.as_bytes())?];
        let key = PrivateKeyDer::from_pem_slice(self.key_pem.as_bytes())?;
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?;
        Ok(Arc::new(
            builder.with_no_client_auth().with_single_cert(chain, key)?,
        ))
    }
}

pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}
