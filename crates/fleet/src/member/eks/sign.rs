//! AWS Signature Version 4, for the three requests that we sign.

use std::time::Duration;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningInstructions, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use k8s_openapi::jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const TOKEN_EXPIRY: Duration = Duration::from_secs(60);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

type Error = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct Signer<'a> {
    pub credentials: &'a Credentials,
    pub region: &'a str,
    pub service: &'a str,
    pub now: Timestamp,
}

impl Signer<'_> {
    /// The headers to add to a request, to sign it.
    pub fn headers(
        &self,
        method: &str,
        url: &http::Uri,
        body: &str,
    ) -> Result<Vec<(&'static str, String)>, Error> {
        // The host is signed as it will be sent, also where the URL spells out a default port.
        let host = url.authority().ok_or("the URL has no host")?;
        let request = SignableRequest::new(
            method,
            url.to_string(),
            [("host", host.as_str())].into_iter(),
            SignableBody::Bytes(body.as_bytes()),
        )?;
        let (headers, _) = self.sign(request, SigningSettings::default())?.into_parts();
        Ok(headers
            .iter()
            .map(|header| (header.name(), header.value().to_owned()))
            .collect())
    }

    /// The URL inside an EKS token. The cluster's name is signed as a header, which its server
    /// supplies.
    pub fn presign_caller_identity(&self, host: &str, cluster: &str) -> Result<String, Error> {
        let url = format!("https://{host}/?Action=GetCallerIdentity&Version=2011-06-15");
        let headers = [("x-k8s-aws-id", cluster)].into_iter();
        let request = SignableRequest::new("GET", &url, headers, SignableBody::empty())?;
        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(TOKEN_EXPIRY);
        let signed = self.sign(request, settings)?;
        let parameters: Vec<_> = signed
            .params()
            .iter()
            .map(|(name, value)| (*name, value.as_ref()))
            .collect();
        Ok(format!("{url}&{}", encode(&parameters)))
    }

    fn sign(
        &self,
        request: SignableRequest<'_>,
        settings: SigningSettings,
    ) -> Result<SigningInstructions, Error> {
        let identity = self.credentials.clone().into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(self.region)
            .name(self.service)
            .time(self.now.into())
            .settings(settings)
            .build()?;
        let (instructions, _signature) = sign(request, &parameters.into())?.into_parts();
        Ok(instructions)
    }
}

/// A query string or a form.
pub(super) fn encode(parameters: &[(&str, &str)]) -> String {
    let pairs = parameters
        .iter()
        .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, RESERVED)));
    pairs.collect::<Vec<_>>().join("&")
}
