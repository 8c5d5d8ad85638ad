//! TLS towards the Admin API.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

use crate::Access;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("cannot read {what} in PEM form from {}", path.display())]
    File { what: &'static str, path: PathBuf },
    #[error("the client certificate for Kong cannot be used")]
    Identity(#[from] Error),
}

pub(crate) fn config(access: &Access) -> Result<ClientConfig, SetupError> {
    let authorities = access.authorities.as_deref().map(certificates);
    let builder = tombolo_http_client::tls_trusting(authorities.transpose()?)?;
    let mut config = match &access.identity {
        Some((chain, key)) => {
            let key = PrivateKeyDer::from_pem_file(key).map_err(|_| SetupError::File {
                what: "a key",
                path: key.clone(),
            })?;
            builder.with_client_auth_cert(certificates(chain)?, key)?
        }
        None => builder.with_no_client_auth(),
    };
    if access.skip_verify {
        let verifier = AnyCertificate(config.crypto_provider().signature_verification_algorithms);
        config
            .dangerous()
            .set_certificate_verifier(Arc::new(verifier));
    }
    Ok(config)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, SetupError> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    read.ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| SetupError::File {
            what: "certificates",
            path: path.to_owned(),
        })
}

/// For the self-signed certificate that Kong makes by default.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

type Checked = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Checked {
        verify_tls12_signature(message, leaf, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Checked {
        verify_tls13_signature(message, leaf, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
