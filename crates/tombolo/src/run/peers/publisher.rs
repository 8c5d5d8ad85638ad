//! The leading controller keeps this cluster's key current, and publishes the Peer that others need of it.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tombolo_api::{Kind, Object, ObjectRef, keys as labels};
use tombolo_cluster::lease::Leadership;
use tombolo_cluster::watch::{dynamic_api, resource};
use tombolo_cluster::{Backoff, FIELD_MANAGER, describe};
use tombolo_model::peers::PeerAddress;
use tombolo_translate::{Exposure, PeersConfig, Translator};

use super::{PeerFlags, keys};
use crate::run::control::Control;

/// How often the Store is looked at, which costs the API server nothing.
const TICK: Duration = Duration::from_millis(500);
const RENEWAL_CHECK: Duration = Duration::from_secs(3600);
const PATIENCE: Duration = Duration::from_secs(10);

pub(in crate::run) struct Publisher {
    pub client: Client,
    pub control: Control,
    pub leadership: Leadership,
    pub config: PeersConfig,
    pub flags: PeerFlags,
}

/// What the Store says.
struct Seen {
    secret: Option<Object>,
    /// Unset while the Secret has no certificate, and while the Peer says what it should.
    wanted: Option<serde_json::Value>,
}

impl Publisher {
    pub async fn run(self) -> Result<()> {
        self.control.synced().await;
        let mut backoff = Backoff::new(TICK, Duration::from_secs(30));
        let mut checked = None;
        loop {
            sleep(TICK).await;
            let (config, flags) = (self.config.clone(), self.flags.clone());
            let seen = self
                .control
                .read(move |it| look(it, &config, &flags))
                .await?;
            let work = timeout(PATIENCE, self.repair(seen, &mut checked));
            let Some(result) = self.leadership.guard(work).await else {
                continue;
            };
            match result.unwrap_or_else(|_| {
                Err(anyhow!(
                    "the API server did not answer about this cluster's Peer"
                ))
            }) {
                Ok(()) => backoff.reset(),
                Err(error) => {
                    if backoff.failures() == 1 {
                        tracing::warn!("{error:#}");
                    }
                    sleep(backoff.next_delay()).await;
                }
            }
        }
    }

    /// `checked` is when the Secret was last read, with what the Store had of it then.
    async fn repair(
        &self,
        seen: Seen,
        checked: &mut Option<(Instant, Option<Object>)>,
    ) -> Result<()> {
        let PeersConfig { cluster, secret } = &self.config;
        if checked
            .as_ref()
            .is_none_or(|(at, known)| at.elapsed() >= RENEWAL_CHECK || *known != seen.secret)
        {
            self.renew()
                .await
                .with_context(|| format!("cannot keep {secret}"))?;
            *checked = Some((Instant::now(), seen.secret));
        }
        let Some(spec) = seen.wanted else {
            return Ok(());
        };
        let kind = Kind::Peer;
        let peer = json!({
            "apiVersion": kind.api_version(),
            "kind": kind.name(),
            "metadata": { "name": cluster, "labels": { labels::OWN_PEER: "true" } },
            "spec": spec,
        });
        dynamic_api(&self.client, None, &resource(kind, kind.versions()[0]))
            .patch(
                cluster,
                &PatchParams::apply(FIELD_MANAGER).force(),
                &Patch::Apply(peer),
            )
            .await
            .map_err(refusal)
            .with_context(|| {
                format!(
                    "cannot publish the Peer {cluster}, whose CRD `tombolo crds --gateway` prints"
                )
            })?;
        Ok(())
    }

    async fn renew(&self) -> Result<()> {
        let PeersConfig {
            cluster,
            secret: id,
        } = &self.config;
        let secrets = Api::<Secret>::namespaced(self.client.clone(), &id.namespace);
        let found = secrets.get_opt(&id.name).await.map_err(refusal)?;
        let old = found.as_ref().map(|it| it.data.clone().unwrap_or_default());
        let data @ Some(_) = keys::renew(old.as_ref(), cluster, Timestamp::now())? else {
            return Ok(());
        };
        let params = PostParams::default();
        let written = match found {
            Some(secret) => {
                secrets
                    .replace(&id.name, &params, &Secret { data, ..secret })
                    .await
            }
            None => {
                let secret = Secret {
                    metadata: ObjectMeta {
                        name: Some(id.name.to_string()),
                        ..ObjectMeta::default()
                    },
                    type_: Some(labels::TLS_SECRET.to_owned()),
                    data,
                    ..Secret::default()
                };
                secrets.create(&params, &secret).await
            }
        };
        written.map(drop).map_err(refusal)
    }
}

fn look(translator: &Translator, config: &PeersConfig, flags: &PeerFlags) -> Seen {
    let store = translator.store();
    let secret = store.get(&config.secret).cloned();
    let Some(Object::Secret(keys)) = &secret else {
        return Seen {
            secret,
            wanted: None,
        };
    };
    let authority = keys.authority.as_ref().filter(|it| !it.is_empty());
    let bundle = String::from_utf8_lossy(authority.unwrap_or(&keys.certificate));
    let addresses: Vec<_> = addresses(translator, flags)
        .iter()
        .map(ToString::to_string)
        .collect();
    let is_current = match store.get(&ObjectRef::global(Kind::Peer, &config.cluster)) {
        Some(Object::Peer(peer)) => {
            peer.is_published
                && peer.ca_bundle.as_deref() == Some(&bundle)
                && (addresses.is_empty() || peer.addresses.as_ref() == Some(&addresses))
        }
        _ => false,
    };
    let mut spec = json!({ "caBundle": bundle });
    // With none, an administrator may fill them in.
    if !addresses.is_empty() {
        spec["addresses"] = json!(addresses);
    }
    Seen {
        wanted: (!is_current).then_some(spec),
        secret,
    }
}

fn addresses(translator: &Translator, flags: &PeerFlags) -> Vec<PeerAddress> {
    let at = |host: String, port| PeerAddress {
        host: host.into(),
        port,
    };
    if !flags.peer_address.is_empty() {
        return flags.peer_address.clone();
    }
    if let Some(id) = &flags.peer_service {
        let Some(Object::Service(service)) = translator.store().get(id) else {
            return Vec::new();
        };
        let on = |port| {
            service
                .external
                .iter()
                .map(move |it| at(it.to_string(), port))
        };
        return service
            .ports
            .iter()
            .take(1)
            .flat_map(|it| on(it.port))
            .collect();
    }
    let reachable = |listen: SocketAddr| match &translator.config().exposure {
        _ if !listen.ip().is_unspecified() => Some(at(listen.ip().to_string(), listen.port())),
        Exposure::Host { advertise, .. } => Some(at(advertise.to_string(), listen.port())),
        _ => None,
    };
    Vec::from_iter(flags.peer_listen.and_then(reachable))
}

fn refusal(error: kube::Error) -> anyhow::Error {
    anyhow!(describe(&error))
}
