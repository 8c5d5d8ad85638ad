//! Checks a password against a hash of any scheme that nginx reads.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{self as sha, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest as _, Md5};
use tombolo_model::passwords::Scheme;

pub(super) type Digest = [u8; 32];

pub(super) fn digest(secret: &[u8]) -> Digest {
    sha::digest(&SHA256, secret)
        .as_ref()
        .try_into()
        .expect("SHA-256 has 32 bytes")
}

pub(super) fn verify(password: &[u8], hash: &str) -> bool {
    let are_equal = |a: &[u8], b: &[u8]| verify_slices_are_equal(a, b).is_ok();
    let after_scheme = hash.split_once('}').map_or("", |(_, rest)| rest);
    match Scheme::of(hash) {
        Ok(Scheme::Bcrypt) => bcrypt::verify(password, hash).unwrap_or(false),
        Ok(Scheme::Crypt) => pwhash::unix::crypt(password, hash)
            .is_ok_and(|it| are_equal(it.as_bytes(), hash.as_bytes())),
        Ok(Scheme::Apr1) => {
            let (salt, sum) = hash
                .trim_start_matches("$apr1$")
                .split_once('$')
                .unwrap_or_default();
            are_equal(&apr1(password, salt.as_bytes()), sum.as_bytes())
        }
        Ok(Scheme::Sha1) => {
            let stored = STANDARD.decode(after_scheme).unwrap_or_default();
            stored.split_at_checked(20).is_some_and(|(sum, salt)| {
                are_equal(
                    sha::digest(&SHA1_FOR_LEGACY_USE_ONLY, &[password, salt].concat()).as_ref(),
                    sum,
                )
            })
        }
        Ok(Scheme::Plain) => are_equal(&digest(password), &digest(after_scheme.as_bytes())),
        Err(_) => false,
    }
}

/// Apache's variant of MD5-crypt, which `htpasswd` makes by default. The crates that have it bring
/// abandoned ones with them.
fn apr1(password: &[u8], salt: &[u8]) -> Vec<u8> {
    let mixed = Md5::digest([password, salt, password].concat());
    let mut start = [password, b"$apr1$", salt].concat();
    start.extend(mixed.iter().cycle().take(password.len()));
    for bit in 0..usize::BITS - password.len().leading_zeros() {
        start.push(if password.len() >> bit & 1 == 1 {
            0
        } else {
            password[0]
        });
    }
    let mut sum = Md5::digest(start);
    for round in 0..1000 {
        let (first, last) = if round % 2 == 1 {
            (password, &sum[..])
        } else {
            (&sum[..], password)
        };
        let unless_multiple = |of: u32, part| if round % of == 0 { &[][..] } else { part };
        sum = Md5::digest(
            [
                first,
                unless_multiple(3, salt),
                unless_multiple(7, password),
                last,
            ]
            .concat(),
        );
    }

    const DIGITS: &[u8] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let groups: [&[usize]; 6] = [
        &[0, 6, 12],
        &[1, 7, 13],
        &[2, 8, 14],
        &[3, 9, 15],
        &[4, 10, 5],
        &[11],
    ];
    let mut text = Vec::new();
    for group in groups {
        let bits = group
            .iter()
            .fold(0, |bits, at| bits << 8 | usize::from(sum[*at]));
        text.extend((0..=group.len()).map(|digit| DIGITS[bits >> (6 * digit) & 63]));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_of_openssl_and_libxcrypt_take_their_password_and_no_other() {
        for (password, hash) in [
            ("pw", "$apr1$Zx9.k/Qa$OIYLPVYpn5OoQjNIzeFs3."),
            (
                "sésame with more than 16 bytes: ok",
                "$apr1$Zx9.k/Qa$l8yAVztr7R5mPXsZgd6pR1",
            ),
            (
                "pw",
                "$2y$04$abcdefghijklmnopqrstuuyvPXIbu7xe6/CED2DzX8z6Si09MlzlW",
            ),
            (
                "pw",
                "$2b$04$abcdefghijklmnopqrstuuyvPXIbu7xe6/CED2DzX8z6Si09MlzlW",
            ),
            ("pw", "$1$salt$IXp9zPHZ94CMcVBXaZFPN/"),
            ("pw", "$5$salt$Oo0nc86Ktkc05wTAggFOZIQJhfxhAZY1mlIogZJN.i."),
            (
                "pw",
                "$6$rounds=1000$salt$d7eV9s8slZkQfSpeUNlCmopaL.Tpt4XY61764aINp2KRzpE5Z1iZ0R2WyFPpdxHBQpj2PwPDM2H3NdKLRu/Ax/",
            ),
            ("pw", "abzlUXK5ed5rs"),
            ("pw", "{SHA}GpHWL3ymc5liWkNopqtdSjuqYHM="),
            ("pw", "{SSHA}K/qCHdTzr1rftXNEV4Ob7XsySBlzYWx0"),
            ("pw", "{PLAIN}pw"),
        ] {
            assert!(verify(password.as_bytes(), hash), "{hash}");
            assert!(!verify(format!("x{password}").as_bytes(), hash), "{hash}");
            assert!(
                !verify(b"", hash) && !verify(hash.as_bytes(), hash),
                "{hash}"
            );
        }
    }
}
