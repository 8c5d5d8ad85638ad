//! Cookies that only the replicas of one policy can read or make.

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) struct Sealer(RandomizedNonceKey);

impl Sealer {
    /// The key is bound to every part of `context`, so policies may share a secret.
    pub fn new(secret: &str, context: &[&str]) -> Self {
        let mut key = [0; 32];
        let context = context.join("\n");
        let derived = Salt::new(HKDF_SHA256, b"tombolo cookie").extract(secret.as_bytes());
        let filled = derived
            .expand(&[context.as_bytes()], HKDF_SHA256)
            .and_then(|it| it.fill(&mut key));
        let key = filled.and_then(|()| RandomizedNonceKey::new(&AES_256_GCM_SIV, &key));
        Self(key.expect("SHA-256 gives as many bytes as AES-256 takes"))
    }

    /// It opens only for the same `purpose`.
    pub fn seal(&self, purpose: &str, value: &impl Serialize) -> Option<String> {
        let mut bytes = serde_json::to_vec(value).ok()?;
        let nonce = self
            .0
            .seal_in_place_append_tag(Aad::from(purpose), &mut bytes)
            .ok()?;
        bytes.extend_from_slice(nonce.as_ref());
        Some(URL_SAFE_NO_PAD.encode(bytes))
    }

    pub fn open<T: DeserializeOwned>(&self, purpose: &str, text: &[u8]) -> Option<T> {
        let mut bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
        let nonce = bytes.split_off(bytes.len().checked_sub(NONCE_LEN)?);
        let nonce = Nonce::try_assume_unique_for_key(&nonce).ok()?;
        serde_json::from_slice(
            self.0
                .open_in_place(nonce, Aad::from(purpose), &mut bytes)
                .ok()?,
        )
        .ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_opens_only_whole_and_only_for_its_secret_policy_and_purpose() {
        let sealed = Sealer::new("secret", &["policy"])
            .seal("session", &7)
            .unwrap();
        let open = |secret, policy, purpose, text: &str| {
            Sealer::new(secret, &[policy]).open::<u8>(purpose, text.as_bytes())
        };
        assert_eq!(open("secret", "policy", "session", &sealed), Some(7));
        assert_eq!(open("other", "policy", "session", &sealed), None);
        assert_eq!(open("secret", "other", "session", &sealed), None);
        assert_eq!(open("secret", "policy", "login", &sealed), None);
        for length in 0..sealed.len() {
            assert_eq!(open("secret", "policy", "session", &sealed[..length]), None);
        }
    }
}
