//! Certificate authorities, and TLS peers that use them.

use std::net::SocketAddr;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tombolo_model::{Authorities, Certificate, Secret};

use super::{connect, soon};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// A certificate for DNS names and URIs.
    pub fn issue(&self, names: &[&str]) -> Arc<Certificate> {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::default();
        for &name in names {
            let kind = if name.contains("://") {
                SanType::URI
            } else {
                SanType::DnsName
            };
            params
                .subject_alt_names
                .push(kind(name.try_into().unwrap()));
        }
        let chain = vec![params.signed_by(&key, &self.0).unwrap().der()[..].into()];
        let key = Secret::new(key.serialize_pem().into_bytes().into());
        let dns_names = names.iter().filter(|name| !name.contains("://"));
        Arc::new(Certificate {
            source: "ns/secret".into(),
            chain,
            names: dns_names.map(|&name| name.into()).collect(),
            key,
        })
    }

    pub fn authorities(&self) -> Authorities {
        Authorities {
            sources: Vec::new(),
            certificates: vec![self.0.der()[..].into()],
        }
    }

    /// A client that trusts this authority.
    pub fn client(&self, identity: Option<&Certificate>, alpn: &[&str]) -> TlsClient {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(self.roots());
        let mut config = match identity.map(parts) {
            Some((chain, key)) => builder.with_client_auth_cert(chain, key).unwrap(),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = alpn.iter().map(|&name| name.into()).collect();
        TlsClient(Arc::new(config).into())
    }

    /// A server for `names`, which demands a certificate from `clients` if that is given.
    pub fn server(&self, names: &[&str], clients: Option<&Self>) -> TlsAcceptor {
        let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |authority| {
            WebPkiClientVerifier::builder_with_provider(authority.roots(), provider())
                .build()
                .unwrap()
        });
        let (chain, key) = parts(&self.issue(names));
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap();
        Arc::new(
            builder
                .with_client_cert_verifier(verifier)
                .with_single_cert(chain, key)
                .unwrap(),
        )
        .into()
    }

    fn roots(&self) -> Arc<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        Arc::new(roots)
    }
}

/// A server whose certificate is its own authority and is valid until `year`, and that authority.
pub fn self_signed(name: &str, year: i32) -> (TlsAcceptor, Authorities) {
    let key = KeyPair::generate().unwrap();
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.not_after = rcgen::date_time_ymd(year, 1, 1);
    let der = params.self_signed(&key).unwrap().der().clone();
    let authorities = Authorities {
        sources: Vec::new(),
        certificates: vec![der[..].into()],
    };
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![der], PrivateKeyDer::Pkcs8(key.serialize_der().into()))
        .unwrap();
    (Arc::new(config).into(), authorities)
}

/// A certificate that is its own authority, and that authority. `openssl req -x509` marks it as one.
pub fn self_issued(name: &str, is_marked: bool) -> (Arc<Certificate>, Authorities) {
    let key = KeyPair::generate().unwrap();
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    if is_marked {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    }
    let chain = vec![params.self_signed(&key).unwrap().der()[..].into()];
    let authorities = Authorities {
        sources: Vec::new(),
        certificates: chain.clone(),
    };
    let certificate = Certificate {
        source: "ns/secret".into(),
        chain,
        names: vec![name.into()],
        key: Secret::new(key.serialize_pem().into_bytes().into()),
    };
    (Arc::new(certificate), authorities)
}

pub struct TlsClient(TlsConnector);

impl TlsClient {
    pub async fn connect(
        &self,
        address: SocketAddr,
        name: &str,
    ) -> std::io::Result<TlsStream<TcpStream>> {
        soon(
            self.0
                .connect(name.to_owned().try_into().unwrap(), connect(address).await),
        )
        .await
    }

    pub async fn is_shown(
        &self,
        address: SocketAddr,
        name: &str,
        certificate: &Certificate,
    ) -> bool {
        let stream = self.connect(address, name).await.unwrap();
        stream.get_ref().1.peer_certificates().unwrap()[0][..] == certificate.chain[0][..]
    }
}

fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn parts(certificate: &Certificate) -> (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) {
    let chain = certificate
        .chain
        .iter()
        .map(|der| der.to_vec().into())
        .collect();
    (
        chain,
        PrivateKeyDer::from_pem_slice(certificate.key.expose()).unwrap(),
    )
}
