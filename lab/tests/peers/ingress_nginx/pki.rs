//! The certificates of every case, as the files `NAME.crt` and `NAME.key`.
//!
//! ```text
//! ca ─┬─ site, backend, alice, bob, revoked (which ca.crl lists)
//!     └─ first ─┬─ near
//!               └─ second ── far
//! other-ca ── stranger, with alice's subject
//! last-resort
//! ```

use std::sync::Arc;

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer,
    DistinguishedName, DnType, IsCa, KeyIdMethod, KeyPair, KeyUsagePurpose, RevokedCertParams,
    date_time_ymd,
};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;
use tombolo_lab::Lab;

type Signed = CertifiedIssuer<'static, KeyPair>;

const REVOKED_SERIAL: u64 = 13;

/// Returns the TLS of the backends, who ask for a certificate but do without.
pub fn write(lab: &Lab) -> Result<TlsAcceptor> {
    let save = |name: &str, chain: &[&Signed]| {
        let pem: String = chain.iter().map(|it| it.pem()).collect();
        lab.write(&format!("{name}.crt"), pem)?;
        lab.write(&format!("{name}.key"), chain[0].key().serialize_pem())
    };
    let ca = sign(authority("ca"), None)?;
    let other_ca = sign(authority("other-ca"), None)?;
    let first = sign(authority("first"), Some(&ca))?;
    let second = sign(authority("second"), Some(&first))?;
    save("ca", &[&ca])?;
    save("other-ca", &[&other_ca])?;
    for name in ["site", "alice", "bob", "revoked"] {
        save(name, &[&sign(leaf(name)?, Some(&ca))?])?;
    }
    save("near", &[&sign(leaf("near")?, Some(&first))?, &first])?;
    let far = sign(leaf("far")?, Some(&second))?;
    save("far", &[&far, &second, &first])?;
    save("stranger", &[&sign(leaf("alice")?, Some(&other_ca))?])?;
    save("last-resort", &[&sign(leaf("last-resort")?, None)?])?;
    lab.write("ca.crl", revocations(&ca)?)?;

    // With an intermediate, so that a depth of 0 refuses it.
    let backend = sign(leaf("backend")?, Some(&first))?;
    acceptor(&[&backend, &first], &ca)
}

fn sign(params: CertificateParams, issuer: Option<&Signed>) -> Result<Signed> {
    let key = KeyPair::generate()?;
    Ok(match issuer {
        Some(issuer) => CertifiedIssuer::signed_by(params, key, issuer)?,
        None => CertifiedIssuer::self_signed(params, key)?,
    })
}

fn subject(name: &str) -> DistinguishedName {
    let mut subject = DistinguishedName::new();
    subject.push(DnType::OrganizationName, "Shop, Inc.");
    subject.push(DnType::CommonName, name);
    subject
}

fn authority(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = subject(name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

fn leaf(name: &str) -> Result<CertificateParams> {
    let mut params = CertificateParams::new([format!("{name}.test")])?;
    params.distinguished_name = subject(name);
    if name == "revoked" {
        params.serial_number = Some(REVOKED_SERIAL.into());
    }
    Ok(params)
}

fn revocations(ca: &Signed) -> Result<String> {
    let list = CertificateRevocationListParams {
        this_update: date_time_ymd(2020, 1, 1),
        next_update: date_time_ymd(2120, 1, 1),
        crl_number: 1.into(),
        issuing_distribution_point: None,
        revoked_certs: vec![RevokedCertParams {
            serial_number: REVOKED_SERIAL.into(),
            revocation_time: date_time_ymd(2020, 1, 1),
            reason_code: None,
            invalidity_date: None,
        }],
        key_identifier_method: KeyIdMethod::Sha256,
    };
    Ok(list.signed_by(ca)?.pem()?)
}

fn acceptor(chain: &[&Signed], ca: &Signed) -> Result<TlsAcceptor> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(ca.der().clone())?;
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
        .allow_unauthenticated()
        .build()?;
    let key = PrivateKeyDer::from_pem_slice(chain[0].key().serialize_pem().as_bytes())?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain.iter().map(|it| it.der().clone()).collect(), key)?;
    // Both proxies must come to the same cipher, and by a full handshake.
    config.ignore_client_order = true;
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}
