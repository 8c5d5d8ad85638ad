//! A signed token, and the policy that takes it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::server::openssl;

/// Where the header that carries the token is kept.
pub const HEADER_FILE: &str = "authorization";

const CLAIMS: &str = r#"{"iss":"https://id.bench.test","aud":"bench","sub":"8f14e45f-ceea-467f-a0e6-1f0b1d5a3c77","exp":4102444800,"email":"user@bench.test","groups":["staff","billing"],"scope":"openid profile email"}"#;

/// Signs a token with RS256, and returns the manifests that guard the Gateway with it and a rate limit.
pub fn policy(folder: &Path) -> Result<String> {
    let encoded = |bytes: &[u8]| -> Result<String> {
        fs::write(folder.join("plain"), bytes)?;
        let text = openssl(folder, "base64 -A -in plain")?;
        Ok(text
            .trim()
            .trim_end_matches('=')
            .replace('+', "-")
            .replace('/', "_"))
    };
    openssl(folder, "genrsa -out issuer.key 2048")?;
    let signed = format!(
        "{}.{}",
        encoded(br#"{"alg":"RS256","typ":"JWT"}"#)?,
        encoded(CLAIMS.as_bytes())?
    );
    fs::write(folder.join("signed"), &signed)?;
    openssl(
        folder,
        "dgst -sha256 -sign issuer.key -out signature signed",
    )?;
    let signature = encoded(&fs::read(folder.join("signature"))?)?;
    fs::write(
        folder.join(HEADER_FILE),
        format!("authorization: Bearer {signed}.{signature}"),
    )?;

    let printed = openssl(folder, "rsa -in issuer.key -noout -modulus")?;
    let hex = printed
        .trim()
        .strip_prefix("Modulus=")
        .context("no modulus")?;
    let bytes = (0..hex.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&hex[at..at + 2], 16));
    let modulus = encoded(&bytes.collect::<Result<Vec<_>, _>>()?)?;
    Ok(format!(
        r#"---
apiVersion: v1
kind: ConfigMap
metadata: {{name: keys}}
data: {{jwks: '{{"keys": [{{"kty": "RSA", "e": "AQAB", "n": "{modulus}"}}]}}'}}
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {{name: site}}
spec:
  targetRefs: [{{kind: Gateway, name: site}}]
  authentication: [{{jwt: {{issuer: "https://id.bench.test", audiences: [bench], jwks: {{configMapName: keys}}}}}}]
  rateLimits: [{{requests: 1000000, per: 1s, by: Identity}}]
"#
    ))
}
