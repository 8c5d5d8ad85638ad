//! The few AWS calls that reaching a cluster takes. The SDK would multiply the time that `tombolo`
//! takes to build.

use std::time::Duration;

use aws_credential_types::Credentials;
use bytes::Bytes;
use http::{Method, Request};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use tombolo_api::aws::Partition;
use tombolo_http_client::{Client, Limits, tls_trusting};

use super::sign::{Signer, encode};
use crate::Fault;
use crate::object::text;

const LIMITS: Limits = Limits {
    timeout: Duration::from_secs(15),
    max_body_bytes: 1024 * 1024,
    skip_body_of: None,
};
const NO_CREDENTIALS: &str = "NoAWSCredentials";

pub(super) struct Aws<'a> {
    region: &'a str,
    http: Client,
}

pub(super) fn host(service: &str, region: &str) -> String {
    format!("{service}.{region}.{}", Partition::of(region).domain)
}

impl<'a> Aws<'a> {
    pub fn new(region: &'a str) -> Result<Self, Fault> {
        let tls = tls_trusting(None).map_err(|error| Fault::new("Failed", error.to_string()))?;
        let http = Client::with_tls(tls.with_no_client_auth(), None);
        Ok(Self { region, http })
    }

    pub async fn assume_role(&self, role: &str) -> Result<(Credentials, Timestamp), Fault> {
        let own = self.own_credentials().await?;
        let assumed = self
            .sts(Some(&own), &[("Action", "AssumeRole"), ("RoleArn", role)])
            .await;
        assumed
            .map_err(|why| Fault::new("AssumeRoleFailed", format!("cannot assume {role}: {why}")))
    }

    pub async fn describe_cluster(
        &self,
        credentials: &Credentials,
        name: &str,
    ) -> Result<Value, Fault> {
        let answer = self
            .call(
                "eks",
                Method::GET,
                &format!("/clusters/{name}"),
                Some(credentials),
                String::new(),
            )
            .await;
        let answer = answer.map_err(|why| {
            Fault::new(
                "DescribeClusterFailed",
                format!("cannot describe {name}: {why}"),
            )
        })?;
        Ok(serde_json::from_str::<Value>(&answer).unwrap_or_default()["cluster"].clone())
    }

    /// Keys from the environment, a web identity (IRSA) or the EKS Pod Identity agent. Never the
    /// node's own role.
    async fn own_credentials(&self) -> Result<Credentials, Fault> {
        let failed = |why: String| {
            Fault::new(
                NO_CREDENTIALS,
                format!("the hub has no AWS credentials: {why}"),
            )
        };
        let read = async |path: String| {
            tokio::fs::read_to_string(&path)
                .await
                .map_err(|error| failed(format!("cannot read {path}: {error}")))
        };
        if let (Some(key_id), Some(secret)) = (
            variable("AWS_ACCESS_KEY_ID"),
            variable("AWS_SECRET_ACCESS_KEY"),
        ) {
            return Ok(credentials(key_id, secret, variable("AWS_SESSION_TOKEN")));
        }
        if let (Some(role), Some(path)) = (
            variable("AWS_ROLE_ARN"),
            variable("AWS_WEB_IDENTITY_TOKEN_FILE"),
        ) {
            let token = read(path).await?;
            let form = [
                ("Action", "AssumeRoleWithWebIdentity"),
                ("RoleArn", &role),
                ("WebIdentityToken", token.trim()),
            ];
            return self
                .sts(None, &form)
                .await
                .map(|(credentials, _)| credentials)
                .map_err(failed);
        }
        let agent = variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")
            .zip(variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"));
        let (url, path) = agent
            .ok_or_else(|| failed("give it keys, a web identity or a Pod Identity".to_owned()))?;
        let request = Request::get(url).header("authorization", read(path).await?.trim());
        let answer: Value =
            serde_json::from_str(&self.send(request, String::new()).await.map_err(failed)?)
                .unwrap_or_default();
        let field = |name: &str| text(&answer[name]).to_owned();
        Ok(credentials(
            field("AccessKeyId"),
            field("SecretAccessKey"),
            Some(field("Token")),
        ))
    }

    async fn sts(
        &self,
        signer: Option<&Credentials>,
        form: &[(&str, &str)],
    ) -> Result<(Credentials, Timestamp), String> {
        let form = encode(
            &[
                form,
                &[("RoleSessionName", "tombolo"), ("Version", "2011-06-15")],
            ]
            .concat(),
        );
        let answer = self.call("sts", Method::POST, "/", signer, form).await?;
        let field = |name| {
            element(&answer, name)
                .map(str::to_owned)
                .ok_or_else(|| format!("the answer has no {name}"))
        };
        let credentials = credentials(
            field("AccessKeyId")?,
            field("SecretAccessKey")?,
            Some(field("SessionToken")?),
        );
        Ok((
            credentials,
            field("Expiration")?
                .parse()
                .map_err(|_| "the answer's Expiration is not a time")?,
        ))
    }

    async fn call(
        &self,
        service: &str,
        method: Method,
        path: &str,
        signer: Option<&Credentials>,
        form: String,
    ) -> Result<String, String> {
        let base = variable(&format!("AWS_ENDPOINT_URL_{}", service.to_uppercase()))
            .or_else(|| variable("AWS_ENDPOINT_URL"));
        let region = match service {
            "sts" => sts_region(variable("AWS_REGION"), self.region),
            _ => self.region.to_owned(),
        };
        let base = base.unwrap_or_else(|| format!("https://{}", host(service, &region)));
        let uri: http::Uri = format!("{}{path}", base.trim_end_matches('/'))
            .parse()
            .map_err(|_| format!("{base:?} is not a URL"))?;
        let mut request = Request::builder().method(&method).uri(&uri);
        if method == Method::POST {
            request = request.header("content-type", "application/x-www-form-urlencoded");
        }
        if let Some(credentials) = signer {
            let signer = Signer {
                credentials,
                region: &region,
                service,
                now: Timestamp::now(),
            };
            let headers = signer
                .headers(method.as_str(), &uri, &form)
                .map_err(|error| format!("cannot sign the request: {error}"))?;
            for (name, value) in headers {
                request = request.header(name, value);
            }
        }
        self.send(request, form).await
    }

    async fn send(&self, request: http::request::Builder, body: String) -> Result<String, String> {
        let request = request
            .body(Bytes::from(body))
            .map_err(|error| error.to_string())?;
        let response = self
            .http
            .send(request, LIMITS)
            .await
            .map_err(|error| error.to_string())?;
        let status = response.status();
        let answer = String::from_utf8_lossy(response.body()).into_owned();
        if status.is_success() {
            return Ok(answer);
        }
        // The refusal of a signature quotes the request, session token and all, after its first
        // line.
        let json: Value = serde_json::from_str(&answer).unwrap_or_default();
        let message = element(&answer, "Message").unwrap_or(text(&json["message"]));
        Err(format!(
            "{status}: {}",
            message.lines().next().unwrap_or_default()
        ))
    }
}

/// The hub's own, as its account need not have enabled the member's, nor its network reach there.
fn sts_region(own: Option<String>, members: &str) -> String {
    let is_usable = |own: &String| Partition::of(own).name == Partition::of(members).name;
    own.filter(is_usable).unwrap_or_else(|| members.to_owned())
}

fn credentials(key_id: String, secret: String, token: Option<String>) -> Credentials {
    Credentials::new(key_id, secret, token, None, "tombolo")
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The text of the first XML element of this name. Those that we read have no attributes or
/// children.
fn element<'x>(xml: &'x str, name: &str) -> Option<&'x str> {
    Some(
        xml.split_once(&format!("<{name}>"))?
            .1
            .split_once('<')?
            .0
            .trim(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sts_is_called_in_the_hubs_region_where_that_is_known() {
        assert_eq!(
            sts_region(Some("eu-west-1".into()), "af-south-1"),
            "eu-west-1"
        );
        assert_eq!(
            sts_region(Some("eu-west-1".into()), "cn-north-1"),
            "cn-north-1"
        );
        assert_eq!(sts_region(None, "af-south-1"), "af-south-1");
    }
}
