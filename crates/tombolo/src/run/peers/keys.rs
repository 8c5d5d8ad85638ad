//! What the Secret of `--peer-secret` holds when the controller makes it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tombolo_feed::authority::{Authorities, PEERS};

/// A Secret without this key is somebody else's, such as cert-manager's.
const STATE_KEY: &str = "authorities.json";
/// A third of a certificate's life, so that controllers can be away for two months.
const RENEW_AFTER: SignedDuration = SignedDuration::from_hours(24 * 30);

pub(super) type Data = BTreeMap<String, ByteString>;

#[derive(Default, Serialize, Deserialize)]
struct State {
    authorities: Authorities,
    /// The name in the certificate.
    cluster: String,
    /// In seconds since the epoch.
    issued: i64,
}

/// The data that the Secret should have, unless that is what it has.
pub(super) fn renew(found: Option<&Data>, cluster: &str, now: Timestamp) -> Result<Option<Data>> {
    let mut state = match found.map(|data| data.get(STATE_KEY)) {
        None => State::default(),
        Some(None) => return Ok(None),
        // The parser's message could quote a key.
        Some(Some(text)) => serde_json::from_slice(&text.0)
            .ok()
            .with_context(|| format!("{STATE_KEY} is garbled; delete the Secret"))?,
    };
    let age = SignedDuration::from_secs(now.as_second().saturating_sub(state.issued));
    let is_whole = found.is_some_and(|data| {
        ["tls.crt", "tls.key"]
            .iter()
            .all(|key| data.get(*key).is_some_and(|it| !it.0.is_empty()))
    });
    let has_new_authority = state.authorities.renew(&PEERS, now)?;
    if is_whole && !has_new_authority && state.cluster == cluster && age < RENEW_AFTER {
        return Ok(None);
    }
    let leaf = state.authorities.issue(&PEERS, cluster, now)?;
    cluster.clone_into(&mut state.cluster);
    state.issued = now.as_second();
    let entries = [
        ("tls.crt", leaf.certificate.pem()),
        ("tls.key", leaf.key.serialize_pem()),
        ("ca.crt", state.authorities.certificates()),
        (STATE_KEY, serde_json::to_string(&state)?),
    ];
    Ok(Some(
        entries
            .into_iter()
            .map(|(key, text)| (key.to_owned(), ByteString(text.into())))
            .collect(),
    ))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rustls::RootCertStore;
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, UnixTime};
    use rustls::server::WebPkiClientVerifier;

    use super::*;

    const MONTH: SignedDuration = SignedDuration::from_hours(24 * 31);

    fn is_trusted(data: &Data, bundle: &ByteString, now: Timestamp) -> bool {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&bundle.0).flatten());
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider)
            .build()
            .unwrap();
        let leaf = CertificateDer::from_pem_slice(&data["tls.crt"].0).unwrap();
        let time = UnixTime::since_unix_epoch(now.as_duration().unsigned_abs());
        verifier.verify_client_cert(&leaf, &[], time).is_ok()
    }

    #[test]
    fn for_twenty_years_a_peer_whose_bundle_is_three_years_old_trusts_each_certificate() {
        let mut now = Timestamp::now();
        let mut data = renew(None, "east", now).unwrap().unwrap();
        let mut bundles = Vec::new();
        for month in 0..240_usize {
            bundles.push(data["ca.crt"].clone());
            now += MONTH;
            assert!(
                is_trusted(&data, &bundles[month.saturating_sub(36)], now),
                "month {month}"
            );
            data = renew(Some(&data), "east", now).unwrap().unwrap();
        }
        assert!(!is_trusted(&data, &bundles[0], now));
    }

    #[test]
    fn a_fresh_secret_changes_only_with_the_clusters_name_and_keeps_its_authority() {
        let now = Timestamp::now();
        let data = renew(None, "east", now).unwrap().unwrap();
        assert!(renew(Some(&data), "east", now).unwrap().is_none());
        let renamed = renew(Some(&data), "west", now).unwrap().unwrap();
        assert_ne!(renamed["tls.crt"], data["tls.crt"]);
        assert_eq!(renamed["ca.crt"], data["ca.crt"]);
    }

    #[test]
    fn a_secret_that_somebody_else_made_is_left_alone() {
        let now = Timestamp::now();
        let mut data = renew(None, "east", now).unwrap().unwrap();
        data.remove(STATE_KEY);
        assert!(
            renew(Some(&data), "east", now + MONTH * 12)
                .unwrap()
                .is_none()
        );
    }
}
