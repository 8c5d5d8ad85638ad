//! The verdict on a client's certificate, where a request's rule asks for one and not its listener.

use std::collections::HashSet;
use std::sync::Arc;

use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::{CertificateError, RootCertStore};
use tombolo_model::Der;
use tombolo_model::nginx::ClientCertificate;
use x509_parser::prelude::{CertificateRevocationList, FromDer};

use super::{chain, legacy, roots};

const EXPIRED: &str = "certificate has expired";
const NOT_YET_VALID: &str = "certificate is not yet valid";
const UNKNOWN: &str = "unable to verify the first certificate";

pub struct ClientCheck {
    roots: Arc<RootCertStore>,
    authorities: Vec<Der>,
    /// By issuer and serial number. The lists come with the authorities, so they need no signature.
    revoked: HashSet<(Vec<u8>, Vec<u8>)>,
    depth: u8,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Good,
    /// In OpenSSL's terms, which backends compare with.
    Bad(&'static str),
    Absent,
}

impl ClientCheck {
    pub fn new(declared: &ClientCertificate) -> Self {
        let lists = declared
            .revocations
            .iter()
            .filter_map(|der| CertificateRevocationList::from_der(der).ok());
        let mut revoked = HashSet::new();
        for (_, list) in lists {
            let serials = list
                .iter_revoked_certificates()
                .map(|it| it.raw_serial().to_vec());
            revoked.extend(serials.map(|serial| (list.issuer().as_raw().to_vec(), serial)));
        }
        Self {
            roots: roots(&declared.authorities),
            authorities: declared.authorities.certificates.clone(),
            revoked,
            depth: declared.depth,
        }
    }

    pub(super) fn judge(&self, shown: &[CertificateDer<'_>]) -> Verdict {
        let Some((leaf, intermediates)) = shown.split_first() else {
            return Verdict::Absent;
        };
        match self.verify(leaf, intermediates, UnixTime::now()) {
            Ok(()) if shown.iter().any(|it| self.is_revoked(it)) => {
                Verdict::Bad("certificate revoked")
            }
            Ok(()) => Verdict::Good,
            Err(why) => Verdict::Bad(why),
        }
    }

    fn verify(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), &'static str> {
        if legacy::is_version1(leaf) {
            return legacy::verify_version1(leaf, &self.authorities, now).map_err(
                |error| match error {
                    CertificateError::Expired => EXPIRED,
                    CertificateError::NotValidYet => NOT_YET_VALID,
                    _ => UNKNOWN,
                },
            );
        }
        let usage = webpki::KeyUsage::client_auth();
        match chain::verify(leaf, intermediates, &self.roots, usage, self.depth, now) {
            Ok(()) => Ok(()),
            // `openssl req -x509` marks a self-signed certificate as an authority.
            Err(webpki::Error::CaUsedAsEndEntity)
                if self.authorities.iter().any(|it| **it == **leaf) =>
            {
                Ok(())
            }
            Err(webpki::Error::CertExpired { .. }) => Err(EXPIRED),
            Err(webpki::Error::CertNotValidYet { .. }) => Err(NOT_YET_VALID),
            Err(webpki::Error::PathLenConstraintViolated) => Err("certificate chain too long"),
            Err(_) => Err(UNKNOWN),
        }
    }

    fn is_revoked(&self, der: &[u8]) -> bool {
        !self.revoked.is_empty()
            && legacy::parse(der).is_ok_and(|it| {
                self.revoked
                    .contains(&(it.issuer().as_raw().to_vec(), it.raw_serial().to_vec()))
            })
    }
}
