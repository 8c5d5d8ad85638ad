//! A password, a rate limit and gzip, as tombolo and nginx are given them.

use std::fmt::Write as _;
use std::fs;
use std::path::Path;

use anyhow::Result;

use super::servers::PREFIX;
use crate::server::openssl;

/// The header of the user `staff`, whose password is `secret`.
pub const AUTHORIZATION: &str = "authorization: Basic c3RhZmY6c2VjcmV0";
/// nginx hashes a password for every request, and no scheme costs it less than this one.
const PASSWORDS: &str = "staff:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=\n";
pub const TEXT_BYTES: usize = 8 * 1024;

/// The limit is never reached. The level is tombolo's.
pub const NGINX: &str = "auth_basic bench;
auth_basic_user_file passwords;
limit_req_zone $binary_remote_addr zone=clients:1m rate=1000000r/s;
limit_req zone=clients burst=1000000 nodelay;
gzip on;
gzip_types text/plain;
gzip_comp_level 4;
gzip_vary on;";

/// Writes the passwords, and a text that compresses as an API's answer does, to about a fifth.
pub fn write_files(folder: &Path) -> Result<()> {
    let colours = [
        "red",
        "sea green",
        "ochre",
        "slate",
        "ivory",
        "black",
        "plum",
    ];
    let things = ["kettle", "lamp", "chair", "rug", "clock"];
    let mut text = String::new();
    for index in 0.. {
        if text.len() >= TEXT_BYTES {
            break;
        }
        let id = (index + 1_usize).wrapping_mul(2_654_435_761) % (1 << 32);
        let colour = colours[id % colours.len()];
        let thing = things[id % things.len()];
        let price = id % 20_000;
        let stock = id % 97;
        writeln!(
            text,
            r#"{{"id": "{id:08x}", "name": "A {colour} {thing}", "price": {price}, "currency": "EUR", "stock": {stock}}}"#
        )?;
    }
    fs::write(
        folder.join(format!("files{PREFIX}/text")),
        &text[..TEXT_BYTES],
    )?;
    Ok(fs::write(folder.join("passwords"), PASSWORDS)?)
}

pub fn manifests(folder: &Path) -> Result<String> {
    let passwords = openssl(folder, "base64 -A -in passwords")?;
    Ok(format!(
        "---
apiVersion: v1
kind: Secret
metadata: {{name: staff}}
data:
  auth: {passwords}
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {{name: site}}
spec:
  targetRefs: [{{kind: Gateway, name: site}}]
  authentication: [{{basic: {{secretName: staff}}}}]
  rateLimits: [{{requests: 1000000, per: 1s, by: Address}}]
  compression: {{}}
"
    ))
}
