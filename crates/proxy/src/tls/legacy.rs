//! Certificates that OpenSSL accepts and webpki does not: version 1, which `openssl x509 -req` made
//! by default until OpenSSL 3.2, and those whose only name is the common name.
//!
//! Both pass only under authorities that the user supplied, and never under name constraints, which
//! nothing here would enforce.

use rustls::CertificateError;
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer, UnixTime};
use tombolo_model::Der;
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate, X509Version};
use x509_parser::time::ASN1Time;

use super::PROVIDER;

pub(super) fn parse(der: &[u8]) -> Result<X509Certificate<'_>, CertificateError> {
    X509Certificate::from_der(der)
        .map(|(_, certificate)| certificate)
        .map_err(|_| CertificateError::BadEncoding)
}

pub(super) fn is_version1(der: &[u8]) -> bool {
    parse(der).is_ok_and(|certificate| certificate.version() == X509Version::V1)
}

/// Passes a version 1 certificate that is in date, and signed by one of `authorities` itself.
pub(super) fn verify_version1(
    leaf: &[u8],
    authorities: &[Der],
    now: UnixTime,
) -> Result<(), CertificateError> {
    let leaf = parse(leaf)?;
    let now = ASN1Time::from_timestamp(now.as_secs().cast_signed())
        .map_err(|_| CertificateError::Expired)?;
    if now < leaf.validity().not_before {
        return Err(CertificateError::NotValidYet);
    }
    if now > leaf.validity().not_after {
        return Err(CertificateError::Expired);
    }
    for authority in authorities.iter().filter_map(|der| parse(der).ok()) {
        if authority.subject().as_raw() == leaf.issuer().as_raw()
            && !constrains_names(&authority)
            && has_signed(&authority, &leaf)
        {
            return Ok(());
        }
    }
    Err(CertificateError::UnknownIssuer)
}

/// The common name in lower case, if it may stand for the host: `leaf` has no DNS name, and none of
/// its possible issuers constrains names.
pub(super) fn common_name(
    leaf: &[u8],
    intermediates: &[CertificateDer<'_>],
    authorities: &[Der],
) -> Option<String> {
    let leaf = parse(leaf).ok()?;
    if let Some(alternatives) = leaf.subject_alternative_name().ok()?
        && alternatives
            .value
            .general_names
            .iter()
            .any(|name| matches!(name, GeneralName::DNSName(_)))
    {
        return None;
    }
    let mut issuers = intermediates
        .iter()
        .map(|der| &**der)
        .chain(authorities.iter().map(|der| &**der));
    if authorities.is_empty()
        || issuers.any(|der| parse(der).map_or(true, |it| constrains_names(&it)))
    {
        return None;
    }
    let name = leaf.subject().iter_common_name().next()?.as_str().ok()?;
    Some(name.to_ascii_lowercase())
}

fn constrains_names(authority: &X509Certificate<'_>) -> bool {
    !matches!(authority.name_constraints(), Ok(None))
}

fn has_signed(authority: &X509Certificate<'_>, leaf: &X509Certificate<'_>) -> bool {
    let key = SubjectPublicKeyInfoDer::from(authority.public_key().raw);
    let algorithms = PROVIDER.signature_verification_algorithms.all;
    super::signature::is_valid(
        &key,
        algorithms,
        leaf.tbs_certificate.as_ref(),
        &leaf.signature_value.data,
    )
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn dates_count() {
        let mut params = rcgen::CertificateParams::default();
        params.not_before = rcgen::date_time_ymd(2020, 1, 1);
        params.not_after = rcgen::date_time_ymd(2030, 1, 1);
        let certificate = params
            .self_signed(&rcgen::KeyPair::generate().unwrap())
            .unwrap();
        let der = Der::from(certificate.der().as_ref());
        let in_year = |year: u64| {
            let now = UnixTime::since_unix_epoch(Duration::from_secs((year - 1970) * 365 * 86_400));
            verify_version1(&der, std::slice::from_ref(&der), now)
        };
        assert_eq!(in_year(2015), Err(CertificateError::NotValidYet));
        assert_eq!(in_year(2025), Ok(()));
        assert_eq!(in_year(2035), Err(CertificateError::Expired));
    }
}
