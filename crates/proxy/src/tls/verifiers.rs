//! What a handshake asks of a client's certificate.

use std::sync::Arc;

use rustls::DistinguishedName;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use tombolo_model::{Authorities, Der};

use super::signature::verify_signatures;
use super::{PROVIDER, legacy, roots};

/// Lets in only a client whose certificate is from one of these authorities.
#[derive(Debug)]
pub(super) struct KnownClient {
    webpki: Arc<dyn ClientCertVerifier>,
    authorities: Vec<Der>,
}

impl KnownClient {
    pub fn new(authorities: &Authorities) -> Result<Self, rustls::Error> {
        let webpki =
            WebPkiClientVerifier::builder_with_provider(roots(authorities), PROVIDER.clone())
                .build()
                .map_err(|error| rustls::Error::General(error.to_string()))?;
        Ok(Self {
            webpki,
            authorities: authorities.certificates.clone(),
        })
    }
}

impl ClientCertVerifier for KnownClient {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.webpki.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        if legacy::is_version1(leaf) {
            legacy::verify_version1(leaf, &self.authorities, now)?;
            return Ok(ClientCertVerified::assertion());
        }
        self.webpki.verify_client_cert(leaf, intermediates, now)
    }

    verify_signatures!();
}

/// Asks for a certificate, and lets the client in whatever it has.
#[derive(Debug)]
pub(super) struct AnyClient(pub Vec<DistinguishedName>);

impl ClientCertVerifier for AnyClient {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.0
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    verify_signatures!();
}
