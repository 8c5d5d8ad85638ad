//! Verifying a chain that may be only so long.

use rustls::RootCertStore;
use rustls::pki_types::{CertificateDer, UnixTime};
use webpki::{EndEntityCert, Error, KeyUsage, VerifiedPath};

use super::PROVIDER;

/// `depth` is how many certificates may stand between `leaf` and an authority.
pub(super) fn verify(
    leaf: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
    roots: &RootCertStore,
    usage: KeyUsage,
    depth: u8,
    now: UnixTime,
) -> Result<(), Error> {
    let is_short = |path: &VerifiedPath<'_>| {
        if path.intermediate_certificates().count() > depth.into() {
            return Err(Error::PathLenConstraintViolated);
        }
        Ok(())
    };
    let algorithms = PROVIDER.signature_verification_algorithms.all;
    EndEntityCert::try_from(leaf)?.verify_for_usage(
        algorithms,
        &roots.roots,
        intermediates,
        now,
        usage,
        None,
        Some(&is_short),
    )?;
    Ok(())
}
