//! TLS to backends.

use std::io;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use rustls::client::danger::{ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::SingleCertAndKey;
use rustls::{CertificateError, ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;
use tombolo_model::matching::wildcard_of;
use tombolo_model::peers::Peer;
use tombolo_model::{BackendTls, Der, Str, SubjectAltName, TlsChoices, nginx};

use super::signature::verify_signatures;
use super::{Identity, PROVIDER, chain, choices, fingerprint, legacy, roots};
use crate::net::{Io, Tcp};

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        tracing::warn!(
            "the system has no root certificates; backends that are verified against them will fail"
        );
    }
    Arc::new(roots)
});

/// What we ask a backend for, and what its certificate must show.
#[derive(Clone, Debug)]
pub struct Trust {
    server_name: Option<ServerName<'static>>,
    /// Unset verifies nothing.
    roots: Option<Arc<RootCertStore>>,
    /// The authorities' own certificates. A backend may show one of them as its own.
    pinned: Vec<Der>,
    /// The certificate must have one of these.
    names: Vec<SubjectAltName>,
    /// A certificate with no DNS name may have this as its common name instead.
    common_name: Option<Str>,
    /// How many certificates may stand between the backend's and an authority's.
    depth: Option<u8>,
    choices: TlsChoices,
    /// The server is another cluster's gateway.
    pub is_peer: bool,
    pub fingerprint: u64,
}

impl Trust {
    pub fn of_annotations(declared: &nginx::BackendTls) -> Arc<Self> {
        let server_name = declared.server_name.as_deref();
        let checks = declared
            .verification
            .as_ref()
            .map_or_else(|| Self::unverified(None), Self::verified);
        Arc::new(Self {
            server_name: server_name.and_then(|name| name.to_owned().try_into().ok()),
            depth: declared.depth,
            choices: declared.choices.clone(),
            fingerprint: fingerprint((
                checks.fingerprint,
                server_name,
                declared.depth,
                &declared.choices,
            )),
            ..Arc::unwrap_or_clone(checks)
        })
    }

    pub fn verified(tls: &BackendTls) -> Arc<Self> {
        let names = match &tls.subject_alt_names[..] {
            [] => vec![SubjectAltName::Hostname(tls.hostname.clone())],
            names => names.to_vec(),
        };
        Arc::new(Self {
            server_name: tls.hostname.to_string().try_into().ok(),
            roots: Some(
                tls.authorities
                    .as_ref()
                    .map_or_else(|| SYSTEM_ROOTS.clone(), roots),
            ),
            pinned: tls
                .authorities
                .iter()
                .flat_map(|it| it.certificates.clone())
                .collect(),
            names,
            common_name: tls
                .subject_alt_names
                .is_empty()
                .then(|| tls.hostname.clone()),
            depth: None,
            choices: TlsChoices::default(),
            is_peer: false,
            fingerprint: fingerprint(tls),
        })
    }

    pub fn of_peer(peer: &Peer) -> Arc<Self> {
        let checks = Self::verified(&BackendTls {
            hostname: peer.name.clone(),
            subject_alt_names: vec![SubjectAltName::Hostname(peer.name.clone())],
            authorities: Some(peer.authorities.clone()),
        });
        Arc::new(Self {
            is_peer: true,
            fingerprint: fingerprint((checks.fingerprint, "peer")),
            ..Arc::unwrap_or_clone(checks)
        })
    }

    pub fn unverified(server_name: Option<&str>) -> Arc<Self> {
        Arc::new(Self {
            server_name: server_name.and_then(|name| name.to_owned().try_into().ok()),
            roots: None,
            pinned: Vec::new(),
            names: Vec::new(),
            common_name: None,
            depth: None,
            choices: TlsChoices::default(),
            is_peer: false,
            fingerprint: fingerprint(server_name),
        })
    }

    pub fn verifies(&self) -> bool {
        self.roots.is_some()
    }

    fn verify_common_name(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
    ) -> Result<ServerCertVerified, rustls::Error> {
        let shown = legacy::common_name(leaf, intermediates, &self.pinned);
        match (&self.common_name, shown) {
            (Some(wanted), Some(shown))
                if *wanted == shown || wildcard_of(wanted).is_some_and(|it| *it == *shown) =>
            {
                Ok(ServerCertVerified::assertion())
            }
            _ => Err(CertificateError::NotValidForName.into()),
        }
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        if legacy::is_version1(leaf) {
            legacy::verify_version1(leaf, &self.pinned, now)?;
            return self.verify_common_name(leaf, &[]);
        }
        let parsed = ParsedCertificate::try_from(leaf)?;
        let algorithms = PROVIDER.signature_verification_algorithms.all;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            roots,
            intermediates,
            now,
            algorithms,
        ) {
            // `openssl req -x509` marks a self-signed certificate as an authority.
            Err(error)
                if is_authority_as_leaf(&error) && self.pinned.iter().any(|it| **it == **leaf) => {}
            Ok(()) => {
                if let Some(depth) = self.depth {
                    chain::verify(
                        leaf,
                        intermediates,
                        roots,
                        webpki::KeyUsage::server_auth(),
                        depth,
                        now,
                    )
                    .map_err(|_| CertificateError::UnknownIssuer)?;
                }
            }
            Err(error) => return Err(error),
        }
        let names =
            webpki::EndEntityCert::try_from(leaf).map_err(|_| CertificateError::BadEncoding)?;
        let has = |wanted: &SubjectAltName| match wanted {
            SubjectAltName::Uri(uri) => names.valid_uri_names().any(|name| uri == name),
            SubjectAltName::Hostname(pattern) if pattern.starts_with('*') => names
                .valid_dns_names()
                .any(|name| tombolo_model::hostname::covers(pattern, &name.to_ascii_lowercase())),
            SubjectAltName::Hostname(name) => ServerName::try_from(name.as_str())
                .is_ok_and(|name| verify_server_name(&parsed, &name).is_ok()),
        };
        if !self.names.iter().any(has) {
            return self.verify_common_name(leaf, intermediates);
        }
        Ok(ServerCertVerified::assertion())
    }

    verify_signatures!();
}

/// webpki says this only of a certificate whose dates it has already found good.
fn is_authority_as_leaf(error: &rustls::Error) -> bool {
    let rustls::Error::InvalidCertificate(CertificateError::Other(other)) = error else {
        return false;
    };
    matches!(
        other.0.downcast_ref(),
        Some(webpki::Error::CaUsedAsEndEntity)
    )
}

/// Opens TLS connections with one [`Trust`] and one client certificate, resuming sessions among
/// them.
pub struct Connector {
    connector: TlsConnector,
    server_name: Option<ServerName<'static>>,
}

impl Connector {
    pub fn new(trust: &Arc<Trust>, identity: Option<&Identity>, alpn: Option<&str>) -> Self {
        let builder = ClientConfig::builder_with_provider(choices::provider(&trust.choices))
            .with_protocol_versions(choices::versions(&trust.choices))
            .expect("translation leaves a cipher for each version")
            .dangerous()
            .with_custom_certificate_verifier(trust.clone());
        let mut config = match identity {
            Some(identity) => builder
                .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.key.clone()))),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols.extend(alpn.map(Vec::from));
        Self {
            connector: Arc::new(config).into(),
            server_name: trust.server_name.clone(),
        }
    }

    pub async fn connect(&self, stream: Tcp, peer: IpAddr) -> io::Result<Io> {
        let name = self.server_name.clone().unwrap_or_else(|| peer.into());
        Ok(Box::new(self.connector.connect(name, stream).await?))
    }
}
