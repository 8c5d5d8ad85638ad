//! Credentials, endpoints and clients.

use std::str::FromStr;
use std::time::Duration;

use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sdk_ec2::config::SharedHttpClient;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cloud, causes};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(30);
/// The last five are CAPA's alone. They are accepted so that one flag can serve both programs.
const SERVICES: [&str; 10] = [
    "ec2",
    "elasticloadbalancing",
    "events",
    "sqs",
    "sts",
    "tagging",
    "s3",
    "ssm",
    "secretsmanager",
    "eks",
];

/// Makes clients, which all share one connection pool.
pub struct Connector {
    http: SharedHttpClient,
    endpoints: Endpoints,
}

/// Where credentials come from: fixed keys or the process's own, and then each role in turn.
#[derive(Clone, Default, PartialEq)]
pub struct Chain {
    pub keys: Option<Keys>,
    pub roles: Vec<Role>,
}

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq)]
pub struct Keys {
    pub id: String,
    pub secret: String,
    pub session_token: Option<String>,
}

/// The part of an AWSClusterRoleIdentity that goes to STS.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(description = "")]
#[serde(default, rename_all = "camelCase")]
pub struct Role {
    #[serde(rename = "roleARN")]
    arn: String,
    session_name: Option<String>,
    duration_seconds: Option<u64>,
    #[serde(rename = "externalID")]
    external_id: Option<String>,
    inline_policy: Option<String>,
    #[serde(rename = "policyARNs")]
    policy_arns: Vec<String>,
}

/// The value of `--service-endpoints`.
#[derive(Clone, Debug, Default)]
pub struct Endpoints(Vec<Endpoint>);

#[derive(Clone, Debug)]
struct Endpoint {
    region: String,
    service: String,
    url: String,
}

impl Connector {
    pub fn new(endpoints: Endpoints) -> Self {
        let http = aws_smithy_http_client::Builder::new()
            .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
            .build_https();
        Self { http, endpoints }
    }

    /// Makes clients, and fails if there are no credentials to be had. The clients renew their
    /// credentials.
    pub async fn connect(&self, region: &str, chain: &Chain) -> Result<Cloud, String> {
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .http_client(self.http.clone())
            .region(Region::new(region.to_owned()))
            .timeout_config(
                TimeoutConfig::builder()
                    .operation_attempt_timeout(ATTEMPT_TIMEOUT)
                    .build(),
            );
        if let Some(Keys {
            id,
            secret,
            session_token,
        }) = chain.keys.clone()
        {
            loader = loader.credentials_provider(Credentials::new(
                id,
                secret,
                session_token,
                None,
                "AWSClusterStaticIdentity",
            ));
        }
        let mut config = Box::pin(loader.load()).await;
        for role in &chain.roles {
            let provider = Box::pin(role.assume(&self.endpoints.configure(&config, "sts"))).await;
            config = config
                .into_builder()
                .credentials_provider(SharedCredentialsProvider::new(provider))
                .build();
        }
        if let Some(provider) = config.credentials_provider() {
            provider
                .provide_credentials()
                .await
                .map_err(|error| format!("cannot get credentials: {}", causes(&error)))?;
        }
        let config = |service| self.endpoints.configure(&config, service);
        Ok(Cloud {
            ec2: aws_sdk_ec2::Client::new(&config("ec2")),
            classic: aws_sdk_elasticloadbalancing::Client::new(&config("elasticloadbalancing")),
            elb: aws_sdk_elasticloadbalancingv2::Client::new(&config("elasticloadbalancing")),
            events: aws_sdk_eventbridge::Client::new(&config("events")),
            sqs: aws_sdk_sqs::Client::new(&config("sqs")),
        })
    }
}

impl Role {
    async fn assume(&self, source: &SdkConfig) -> AssumeRoleProvider {
        let name = self
            .session_name
            .as_deref()
            .filter(|name| !name.is_empty())
            .unwrap_or("tombolo-aws");
        let mut builder = AssumeRoleProvider::builder(&self.arn)
            .configure(source)
            .session_name(name);
        if let Some(seconds) = self.duration_seconds {
            builder = builder.session_length(Duration::from_secs(seconds));
        }
        if let Some(id) = &self.external_id {
            builder = builder.external_id(id);
        }
        if let Some(policy) = &self.inline_policy {
            builder = builder.policy(policy);
        }
        if !self.policy_arns.is_empty() {
            builder = builder.policy_arns(self.policy_arns.clone());
        }
        builder.build().await
    }
}

impl Endpoints {
    /// Applies the service's entry for the configured region, or else, as CAPA does, its last
    /// entry.
    fn configure(&self, config: &SdkConfig, service: &str) -> SdkConfig {
        let entries = self.0.iter().filter(|entry| entry.service == service);
        match entries.max_by_key(|entry| {
            config
                .region()
                .is_some_and(|region| region.as_ref() == entry.region)
        }) {
            Some(entry) => config
                .to_builder()
                .endpoint_url(&entry.url)
                .region(Region::new(entry.region.clone()))
                .build(),
            None => config.clone(),
        }
    }
}

impl FromStr for Endpoints {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "write REGION:SERVICE=URL,SERVICE=URL;REGION:SERVICE=URL";
        let mut endpoints = Vec::new();
        for part in text
            .split(';')
            .map(str::trim)
            .filter(|part| !part.is_empty())
        {
            let (region, entries) = part
                .split_once(':')
                .filter(|(region, _)| !region.contains('='))
                .ok_or(FORM)?;
            for entry in entries.split(',') {
                let (service, url) = entry.trim().split_once('=').ok_or(FORM)?;
                if !SERVICES.contains(&service) {
                    return Err(format!(
                        "there is no service {service:?}; use one of {}",
                        SERVICES.join(", ")
                    ));
                }
                if !url.starts_with("https://") && !url.starts_with("http://") {
                    return Err(format!(
                        "the URL of {service} must start with https:// or http://"
                    ));
                }
                endpoints.push(Endpoint {
                    region: region.to_owned(),
                    service: service.to_owned(),
                    url: url.to_owned(),
                });
            }
        }
        Ok(Self(endpoints))
    }
}
