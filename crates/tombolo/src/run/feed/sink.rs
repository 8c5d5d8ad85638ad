//! A controller serves the feed, and answers the feed's questions about the cluster.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::api::authentication::v1::TokenReview;
use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tombolo_cluster::progress::Progress;
use tombolo_cluster::watch::{Query, present_version};
use tombolo_feed::server::{self, Host, Inputs};
use tombolo_feed::{AUDIENCE, Edition, Mark, Position, Roles, Settings};
use tombolo_model::Model;
use tombolo_translate::Config;

use super::FeedFlags;
use super::certificates::Keeper;
use crate::run::control::Control;
use crate::run::{Args, Parts, shutdown};

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_secs(3);
/// After so many probes in a row have failed, subscribers are better off with another replica.
const FAILED_PROBES: u32 = 3;

/// Translation's end.
pub struct Outlet {
    editions: watch::Sender<Option<Edition>>,
    settings: Arc<Settings>,
}

struct Cluster {
    client: Client,
    flags: FeedFlags,
    queries: Vec<Query>,
    control: Control,
}

impl Outlet {
    pub fn new(config: &Config) -> (Self, watch::Receiver<Option<Edition>>) {
        let (editions, receiver) = watch::channel(None);
        let settings = Settings {
            bind_address: Some(config.bind_address),
            allowed_callouts: config.allowed_callouts.clone(),
        };
        (
            Self {
                editions,
                settings: Arc::new(settings),
            },
            receiver,
        )
    }

    pub fn send(&self, model: Arc<Model>, progress: &Progress) {
        let marks = progress.readings().map(|(query, it)| {
            (
                query.clone(),
                Mark {
                    version: it.version,
                    digest: it.digest,
                },
            )
        });
        self.editions.send_replace(Some(Edition {
            model,
            settings: self.settings.clone(),
            position: Position(marks.collect()),
        }));
    }
}

pub(in crate::run) fn start(
    args: &Args,
    client: &Client,
    control: Control,
    queries: Vec<Query>,
    editions: watch::Receiver<Option<Edition>>,
    parts: &mut Parts,
) -> Result<()> {
    let flags = &args.feed;
    let address = flags.feed_listen.context("there is no --feed-listen")?;
    let listener = std::net::TcpListener::bind(address)
        .with_context(|| format!("cannot serve the feed on {address}; see --feed-listen"))?;

    let (new_tls, tls) = watch::channel(None);
    let keeper = Keeper::new(
        client,
        &crate::run::cluster::own_namespace(args, client),
        &flags.feed_secret,
    );
    tokio::spawn(keeper.run(new_tls, parts.readiness.gate("feed")));
    let (touch, is_in_touch) = watch::channel(true);
    tokio::spawn(probe(client.clone(), touch));

    let host = Arc::new(Cluster {
        client: client.clone(),
        flags: flags.clone(),
        queries,
        control,
    });
    let ended = server::start(
        listener,
        Inputs {
            editions,
            tls,
            is_in_touch,
            host,
        },
        &mut parts.registry,
    )?;
    parts
        .tasks
        .spawn(async move { ended.await?.context("the feed stopped") });
    Ok(())
}

async fn probe(client: Client, is_in_touch: watch::Sender<bool>) {
    let mut failures = 0;
    loop {
        sleep(PROBE_INTERVAL).await;
        let answer = timeout(CALL_TIMEOUT, client.apiserver_version()).await;
        failures = if matches!(answer, Ok(Ok(_))) {
            0
        } else {
            failures + 1
        };
        is_in_touch.send_if_modified(|it| std::mem::replace(it, failures < FAILED_PROBES) != *it);
    }
}

impl Cluster {
    async fn review(&self, token: &str) -> Result<Option<(String, Roles)>> {
        let review: TokenReview =
            serde_json::from_value(json!({ "spec": { "token": token, "audiences": [AUDIENCE] } }))?;
        let reviews = Api::<TokenReview>::all(self.client.clone());
        let answer = timeout(
            CALL_TIMEOUT,
            reviews.create(&PostParams::default(), &review),
        )
        .await?;
        let status = answer
            .map_err(|error| anyhow::anyhow!(tombolo_cluster::describe(&error)))?
            .status
            .unwrap_or_default();
        // An authenticator that knows no audiences answers with none.
        let is_for_us = status.audiences.iter().flatten().any(|it| it == AUDIENCE);
        let user = status
            .user
            .and_then(|it| it.username)
            .filter(|_| is_for_us && status.authenticated == Some(true));
        Ok(user.map(|user| {
            let roles = self.flags.roles_of(&user);
            (user, roles)
        }))
    }
}

impl Host for Cluster {
    fn identify<'a>(
        &'a self,
        token: &'a str,
    ) -> BoxFuture<'a, Result<Option<(String, Roles)>, String>> {
        self.review(token)
            .map(|it| it.map_err(|error| error.to_string()))
            .boxed()
    }

    fn present_version<'a>(&'a self, source: &'a str) -> BoxFuture<'a, Option<u64>> {
        let query = self.queries.iter().find(|it| it.to_string() == source);
        async move {
            timeout(CALL_TIMEOUT, present_version(&self.client, query?))
                .await
                .ok()?
        }
        .boxed()
    }

    fn lists(&self, addresses: Vec<IpAddr>) -> BoxFuture<'_, bool> {
        shutdown::is_listed(&self.control, addresses).boxed()
    }
}
