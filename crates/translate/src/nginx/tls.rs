//! Lists of TLS versions and ciphers, as nginx and OpenSSL write them.

use tombolo_api::Str;
use tombolo_model::TlsVersion;

/// All that we have for TLS 1.2, each with the words that stand for it beside [`COMMON`].
const CIPHERS: [(&str, &[&str]); 6] = [
    (
        "ECDHE-ECDSA-AES256-GCM-SHA384",
        &["ECDSA", "aECDSA", "AES", "AES256", "AESGCM"],
    ),
    (
        "ECDHE-RSA-AES256-GCM-SHA384",
        &["aRSA", "AES", "AES256", "AESGCM"],
    ),
    (
        "ECDHE-ECDSA-CHACHA20-POLY1305",
        &["ECDSA", "aECDSA", "CHACHA20"],
    ),
    ("ECDHE-RSA-CHACHA20-POLY1305", &["aRSA", "CHACHA20"]),
    (
        "ECDHE-ECDSA-AES128-GCM-SHA256",
        &["ECDSA", "aECDSA", "AES", "AES128", "AESGCM"],
    ),
    (
        "ECDHE-RSA-AES128-GCM-SHA256",
        &["aRSA", "AES", "AES128", "AESGCM"],
    ),
];
const COMMON: [&str; 9] = [
    "ALL", "DEFAULT", "HIGH", "ECDH", "ECDHE", "EECDH", "kECDHE", "kEECDH", "TLSv1.2",
];

/// Those of the list that we have, in its order.
pub(crate) fn ciphers(list: &str) -> Result<Vec<Str>, String> {
    let mut chosen: Vec<&str> = Vec::new();
    let mut banned: Vec<&str> = Vec::new();
    for item in list.split([':', ',', ' ']) {
        let words = item.trim_start_matches(['!', '-', '+']);
        let is_meant = |(name, own): &&(&str, &[&str])| {
            words
                .split('+')
                .all(|word| word == *name || own.contains(&word) || COMMON.contains(&word))
        };
        let meant: Vec<&str> = CIPHERS
            .iter()
            .filter(is_meant)
            .map(|(name, _)| *name)
            .collect();
        match item.chars().next() {
            Some('!') => banned.extend(meant),
            Some('-') => chosen.retain(|name| !meant.contains(name)),
            Some('+') => chosen.sort_by_key(|name| meant.contains(name)),
            _ => {
                let new: Vec<_> = meant
                    .into_iter()
                    .filter(|name| !chosen.contains(name))
                    .collect();
                chosen.extend(new);
            }
        }
    }
    chosen.retain(|name| !banned.contains(name));
    if chosen.is_empty() {
        return Err(
            "allows none of our ciphers, which are ECDHE with AES-GCM or ChaCha20".to_owned(),
        );
    }
    Ok(chosen.into_iter().map(Str::from).collect())
}

/// The one version that the list allows of ours, unless it allows both.
pub(crate) fn only_version(list: &str) -> Result<Option<TlsVersion>, String> {
    let has = |version| list.split_whitespace().any(|it| it == version);
    match (has("TLSv1.2"), has("TLSv1.3")) {
        (true, true) => Ok(None),
        (true, false) => Ok(Some(TlsVersion::V1_2)),
        (false, true) => Ok(Some(TlsVersion::V1_3)),
        (false, false) => Err("must list TLSv1.2 or TLSv1.3".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_as_openssl_reads_it() {
        assert_eq!(
            ciphers("EECDH+aRSA+AESGCM:RC4:!AES256:ECDHE-RSA-CHACHA20-POLY1305").unwrap(),
            ["ECDHE-RSA-AES128-GCM-SHA256", "ECDHE-RSA-CHACHA20-POLY1305"]
        );
        assert_eq!(
            ciphers("ALL:!aNULL:!EXPORT56:RC4+RSA:+HIGH:+MEDIUM")
                .unwrap()
                .len(),
            6
        );
        assert!(ciphers("AES128-SHA").is_err());
    }
}
