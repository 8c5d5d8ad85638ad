//! AWS Signature Version 4, for the three requests that we sign.

use k8s_openapi::jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::{digest, hmac};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// It never prints.
pub(super) struct Credentials {
    pub key_id: String,
    pub secret: String,
    pub token: Option<String>,
}

pub(super) struct Signer<'a> {
    pub credentials: &'a Credentials,
    pub region: &'a str,
    pub service: &'a str,
    pub now: Timestamp,
}

impl Signer<'_> {
    /// The headers of a signed request that has no query, and a path that needs no escaping.
    pub fn headers(
        &self,
        method: &str,
        uri: &http::Uri,
        body: &str,
    ) -> Vec<(&'static str, String)> {
        let host = uri.authority().map(ToString::to_string).unwrap_or_default();
        let mut headers = vec![("host", host), ("x-amz-date", self.time())];
        headers.extend(
            self.credentials
                .token
                .clone()
                .map(|token| ("x-amz-security-token", token)),
        );
        let signature = self.signature(method, uri.path(), "", &headers, body);
        let fields = format!(
            "Credential={}, SignedHeaders={}, Signature={signature}",
            self.credential(),
            names(&headers)
        );
        headers.push(("authorization", format!("{ALGORITHM} {fields}")));
        headers
    }

    /// The URL inside an EKS token. The cluster's name is signed as a header, which its server
    /// supplies.
    pub fn presign_caller_identity(&self, host: &str, cluster: &str) -> String {
        let headers = [
            ("host", host.to_owned()),
            ("x-k8s-aws-id", cluster.to_owned()),
        ];
        let credential = self.credential();
        let time = self.time();
        let signed = names(&headers);
        let mut parameters = vec![
            ("Action", "GetCallerIdentity"),
            ("Version", "2011-06-15"),
            ("X-Amz-Algorithm", ALGORITHM),
            ("X-Amz-Credential", &credential),
            ("X-Amz-Date", &time),
            ("X-Amz-Expires", "60"),
            ("X-Amz-SignedHeaders", &signed),
        ];
        parameters.extend(
            self.credentials
                .token
                .as_deref()
                .map(|token| ("X-Amz-Security-Token", token)),
        );
        parameters.sort_unstable();
        let query = encode(&parameters);
        format!(
            "https://{host}/?{query}&X-Amz-Signature={}",
            self.signature("GET", "/", &query, &headers, "")
        )
    }

    /// `headers` are sorted and in lower case.
    fn signature(
        &self,
        method: &str,
        path: &str,
        query: &str,
        headers: &[(&str, String)],
        body: &str,
    ) -> String {
        let sha256 = |text: &str| hex(digest::digest(&digest::SHA256, text.as_bytes()).as_ref());
        let mac = |key: Vec<u8>, text: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes())
                .as_ref()
                .to_vec()
        };
        let lines: String = headers
            .iter()
            .map(|(name, value)| format!("{name}:{value}\n"))
            .collect();
        let request = format!(
            "{method}\n{path}\n{query}\n{lines}\n{}\n{}",
            names(headers),
            sha256(body)
        );
        let key = self
            .scope()
            .split('/')
            .fold(format!("AWS4{}", self.credentials.secret).into_bytes(), mac);
        hex(&mac(
            key,
            &format!(
                "{ALGORITHM}\n{}\n{}\n{}",
                self.time(),
                self.scope(),
                sha256(&request)
            ),
        ))
    }

    fn credential(&self) -> String {
        format!("{}/{}", self.credentials.key_id, self.scope())
    }

    fn scope(&self) -> String {
        format!(
            "{}/{}/{}/aws4_request",
            self.now.strftime("%Y%m%d"),
            self.region,
            self.service
        )
    }

    fn time(&self) -> String {
        self.now.strftime("%Y%m%dT%H%M%SZ").to_string()
    }
}

/// A query string or a form.
pub(super) fn encode(parameters: &[(&str, &str)]) -> String {
    let pairs = parameters
        .iter()
        .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, RESERVED)));
    pairs.collect::<Vec<_>>().join("&")
}

fn names(headers: &[(&str, String)]) -> String {
    headers
        .iter()
        .map(|(name, _)| *name)
        .collect::<Vec<_>>()
        .join(";")
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
