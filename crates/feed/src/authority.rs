//! The certificate authorities that controllers share, and the certificates that each makes from them.
//!
//! A new authority is added halfway through the life of the last. It signs nothing for a while, so that it has
//! reached all who must trust it by then, and the old one stays until it expires.

use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use serde::{Deserialize, Serialize};
use tombolo_model::Secret;

/// The name in every controller's certificate, whatever address a subscriber dials. The authority signs
/// nothing else.
pub(crate) const SERVER_NAME: &str = "feed.tombolo.dev";
const DAY: SignedDuration = days(1);

/// What a set of authorities is for, and how long things last in it.
pub struct Terms {
    /// Part of each authority's subject, so it must never change.
    label: &'static str,
    lifetime: SignedDuration,
    /// How long a new authority signs nothing.
    notice: SignedDuration,
    leaf_lifetime: SignedDuration,
}

pub const FEED: Terms = Terms {
    label: "feed",
    lifetime: days(730),
    notice: DAY,
    leaf_lifetime: days(30),
};
/// Where no hub copies it, somebody has to carry a new authority to each peer.
pub const PEERS: Terms = Terms {
    label: "peers",
    lifetime: days(3650),
    notice: days(1460),
    leaf_lifetime: days(90),
};

/// A certificate and its key.
pub struct Leaf {
    pub certificate: Certificate,
    pub key: KeyPair,
}

/// From the oldest on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Authorities(Vec<Authority>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Authority {
    /// In seconds since the epoch.
    made: i64,
    certificate: String,
    key: Secret<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum AuthorityError {
    #[error("there is no authority")]
    None,
    #[error("cannot make a certificate: {0}")]
    Make(#[from] rcgen::Error),
    #[error("cannot use a certificate: {0}")]
    Use(#[from] rustls::Error),
}

impl Authorities {
    /// Returns whether that has changed anything.
    pub fn renew(&mut self, terms: &Terms, now: Timestamp) -> Result<bool, AuthorityError> {
        let count = self.0.len();
        self.0.retain(|it| it.age(now) < terms.lifetime);
        if self
            .0
            .last()
            .is_some_and(|it| it.age(now) < terms.lifetime / 2)
        {
            return Ok(self.0.len() != count);
        }
        let key = KeyPair::generate()?;
        let mut params = authority_params(terms, now.as_second());
        set_validity(&mut params, now, terms.lifetime);
        self.0.push(Authority {
            made: now.as_second(),
            certificate: params.self_signed(&key)?.pem(),
            key: Secret::new(key.serialize_pem()),
        });
        Ok(true)
    }

    /// What the other side trusts, as PEM.
    pub fn certificates(&self) -> String {
        self.0.iter().map(|it| it.certificate.as_str()).collect()
    }

    /// A new key, with a certificate for a server or a client of this name.
    pub fn issue(&self, terms: &Terms, name: &str, now: Timestamp) -> Result<Leaf, AuthorityError> {
        let signer = self
            .0
            .iter()
            .rfind(|it| it.age(now) >= terms.notice)
            .or(self.0.first())
            .ok_or(AuthorityError::None)?;
        let issuer = Issuer::new(
            authority_params(terms, signer.made),
            KeyPair::from_pem(signer.key.expose())?,
        );
        let mut params = CertificateParams::new([name.to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, name);
        params.extended_key_usages = vec![
            ExtendedKeyUsagePurpose::ServerAuth,
            ExtendedKeyUsagePurpose::ClientAuth,
        ];
        set_validity(&mut params, now, terms.leaf_lifetime);
        let key = KeyPair::generate()?;
        Ok(Leaf {
            certificate: params.signed_by(&key, &issuer)?,
            key,
        })
    }

    /// For the feed's server, with a new key and certificate.
    pub fn server_config(&self, now: Timestamp) -> Result<Arc<ServerConfig>, AuthorityError> {
        let Leaf { certificate, key } = self.issue(&FEED, SERVER_NAME, now)?;
        let chain = vec![certificate.der().clone()];
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Arc::new(config))
    }
}

impl Authority {
    fn age(&self, now: Timestamp) -> SignedDuration {
        SignedDuration::from_secs(now.as_second().saturating_sub(self.made))
    }
}

const fn days(count: i64) -> SignedDuration {
    SignedDuration::from_hours(24 * count)
}

fn authority_params(terms: &Terms, made: i64) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(
        DnType::CommonName,
        format!("tombolo {} {made}", terms.label),
    );
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

/// In whole days, with one to spare at each end for clocks that differ.
fn set_validity(params: &mut CertificateParams, now: Timestamp, lifetime: SignedDuration) {
    let midnight = |time: Timestamp| {
        let date = time.to_zoned(TimeZone::UTC).date();
        rcgen::date_time_ymd(
            date.year().into(),
            date.month().unsigned_abs(),
            date.day().unsigned_abs(),
        )
    };
    params.not_before = midnight(now - DAY);
    params.not_after = midnight(now + lifetime + DAY);
}

#[cfg(test)]
mod tests {
    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, UnixTime};
    use rustls::{ClientConnection, RootCertStore};

    use super::*;

    /// The certificate that a server shows in a handshake.
    fn shown(config: Arc<ServerConfig>) -> CertificateDer<'static> {
        let mut acceptor = rustls::server::Acceptor::default();
        let client = tombolo_http_client::tls_trusting(Some(Vec::new()))
            .unwrap()
            .with_no_client_auth();
        let mut client =
            ClientConnection::new(client.into(), SERVER_NAME.try_into().unwrap()).unwrap();
        let mut hello = Vec::new();
        client.write_tls(&mut hello).unwrap();
        acceptor.read_tls(&mut &hello[..]).unwrap();
        let accepted = acceptor.accept().ok().flatten().unwrap();
        config
            .cert_resolver
            .resolve(accepted.client_hello())
            .unwrap()
            .cert[0]
            .clone()
    }

    #[test]
    fn over_five_years_a_subscriber_that_hears_half_a_day_late_always_trusts_the_server() {
        let mut now = Timestamp::now();
        let mut authorities = Authorities::default();
        assert!(authorities.renew(&FEED, now).unwrap());
        let mut renewals = 0;
        for _ in 0..2 * 365 * 5 {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(
                CertificateDer::pem_slice_iter(authorities.certificates().as_bytes()).flatten(),
            );
            now += DAY / 2;
            renewals += u32::from(authorities.renew(&FEED, now).unwrap());

            let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
            let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider)
                .build()
                .unwrap();
            let time = UnixTime::since_unix_epoch(now.as_duration().unsigned_abs());
            let leaf = shown(authorities.server_config(now).unwrap());
            verifier
                .verify_server_cert(&leaf, &[], &SERVER_NAME.try_into().unwrap(), &[], time)
                .unwrap();
            assert!(authorities.0.len() <= 2);
        }
        assert_eq!(renewals, 5);
    }
}
