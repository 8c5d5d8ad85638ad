//! Keeps the feed's authorities in a Secret, their certificates in a ConfigMap, and our own current.
//!
//! Any replica may write these, leader or not, as none is ready without them. Each write names the
//! version that it replaces, so replicas that race end up with the same.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client, Resource};
use rustls::ServerConfig;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tombolo_cluster::{Backoff, describe};
use tombolo_feed::authority::{Authorities, FEED};
use tombolo_process::Gate;

const INTERVAL: Duration = Duration::from_secs(30);
const PATIENCE: Duration = Duration::from_secs(10);
const SECRET_KEY: &str = "authorities.json";
const MAP_KEY: &str = "ca.crt";

pub(super) struct Keeper {
    name: String,
    secrets: Api<Secret>,
    maps: Api<ConfigMap>,
}

impl Keeper {
    pub fn new(client: &Client, namespace: &str, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            secrets: Api::namespaced(client.clone(), namespace),
            maps: Api::namespaced(client.clone(), namespace),
        }
    }

    pub async fn run(self, tls: watch::Sender<Option<Arc<ServerConfig>>>, gate: Gate) {
        let mut backoff = Backoff::new(Duration::from_millis(100), INTERVAL);
        loop {
            let renewed = timeout(PATIENCE, self.renew())
                .await
                .unwrap_or_else(|_| Err(anyhow!("the API server did not answer")));
            match renewed {
                Ok(config) => {
                    tls.send_replace(Some(config));
                    gate.open();
                    backoff.reset();
                    sleep(INTERVAL).await;
                }
                Err(error) => {
                    let why = format!(
                        "cannot keep the feed's Secret and ConfigMap {}: {error:#}",
                        self.name
                    );
                    // The first failure is usually a race that another replica has won.
                    if backoff.failures() == 1 {
                        tracing::warn!("{why}");
                    }
                    if tls.borrow().is_none() {
                        gate.close(why);
                    }
                    sleep(backoff.next_delay()).await;
                }
            }
        }
    }

    async fn renew(&self) -> Result<Arc<ServerConfig>> {
        let now = Timestamp::now();
        let found = self.secrets.get_opt(&self.name).await.map_err(refusal)?;
        let stored = found
            .as_ref()
            .and_then(|it| it.data.as_ref()?.get(SECRET_KEY));
        let mut authorities = match stored {
            // The parser's message could quote a key.
            Some(text) => serde_json::from_slice(&text.0)
                .ok()
                .with_context(|| format!("{SECRET_KEY} is garbled; remove that key"))?,
            None => Authorities::default(),
        };
        let is_changed = authorities.renew(&FEED, now)?;
        let secret = match found {
            Some(secret) if !is_changed => secret,
            found => self.store(found, &authorities).await?,
        };
        self.publish(&secret, &authorities.certificates()).await?;
        Ok(authorities.server_config(now)?)
    }

    async fn store(&self, found: Option<Secret>, authorities: &Authorities) -> Result<Secret> {
        let data = Some(BTreeMap::from([(
            SECRET_KEY.to_owned(),
            ByteString(serde_json::to_vec(authorities)?),
        )]));
        let params = PostParams::default();
        let stored = match found {
            Some(secret) => {
                self.secrets
                    .replace(&self.name, &params, &Secret { data, ..secret })
                    .await
            }
            None => {
                let metadata = ObjectMeta {
                    name: Some(self.name.clone()),
                    ..ObjectMeta::default()
                };
                let secret = Secret {
                    metadata,
                    data,
                    type_: Some(tombolo_feed::AUDIENCE.to_owned()),
                    ..Secret::default()
                };
                self.secrets.create(&params, &secret).await
            }
        };
        stored.map_err(refusal)
    }

    /// The ConfigMap goes when the Secret does.
    async fn publish(&self, secret: &Secret, certificates: &str) -> Result<()> {
        let found = self.maps.get_opt(&self.name).await.map_err(refusal)?;
        let wanted = ConfigMap {
            metadata: ObjectMeta {
                name: Some(self.name.clone()),
                owner_references: secret.owner_ref(&()).map(|owner| vec![owner]),
                resource_version: found
                    .as_ref()
                    .and_then(|it| it.metadata.resource_version.clone()),
                ..ObjectMeta::default()
            },
            data: Some(BTreeMap::from([(
                MAP_KEY.to_owned(),
                certificates.to_owned(),
            )])),
            ..ConfigMap::default()
        };
        let written = match found {
            Some(map) if map.data == wanted.data => return Ok(()),
            Some(_) => {
                self.maps
                    .patch(&self.name, &PatchParams::default(), &Patch::Merge(wanted))
                    .await
            }
            None => self.maps.create(&PostParams::default(), &wanted).await,
        };
        written.map(drop).map_err(refusal)
    }
}

fn refusal(error: kube::Error) -> anyhow::Error {
    anyhow!(describe(&error))
}
