//! Serving from a cluster.

use anyhow::{Result, anyhow, ensure};
use kube::Client;
use tokio::sync::{mpsc, oneshot};
use tombolo_api::Str;
use tombolo_cluster::lease::{self, Candidate, Leadership};
use tombolo_cluster::source::Source;
use tombolo_cluster::writer::{self, Batch, Writer};
use tombolo_translate::{Config, Exposure};

use super::args::{ExposureFlag, Role};
use super::control::{Control, Input, Link};
use super::feed::sink::{self, Outlet};
use super::peers::publisher::Publisher;
use super::{Args, Parts, peers, pods, subscriptions};

pub(super) async fn start(
    args: &Args,
    parts: &mut Parts,
    inbox: mpsc::Receiver<Input>,
) -> Result<()> {
    let client = args.connection.connect().await?;
    let config = config(args, &client)?;
    let is_controller = args.has(Role::Controller);

    let (batches, for_writer) = mpsc::unbounded_channel();
    let writes = is_controller || (args.has(Role::Dns) && !args.has(Role::Proxy));
    let (outlet, editions) = args.feed.feed_listen.map(|_| Outlet::new(&config)).unzip();
    let mut subscriptions = subscriptions::of(args, &config);
    for subscription in &mut subscriptions {
        subscription.query.with_version = outlet.is_some();
    }
    let queries = subscriptions.iter().map(|it| it.query.clone()).collect();
    let source = Source::start(
        &client,
        subscriptions,
        is_controller.then(|| config.instance()),
        &parts.inputs,
    );
    let control = Control::start(
        config.clone(),
        Some(Link {
            source,
            writer: writes.then_some(batches),
            outlet,
        }),
        parts,
        inbox,
    )?;

    if let Some(editions) = editions {
        sink::start(args, &client, control.clone(), queries, editions, parts)?;
    }

    let waiter = control.clone();
    let limit = args.cluster.sync_timeout;
    parts.tasks.spawn(async move {
        let synced = tokio::time::timeout(limit, waiter.synced()).await;
        synced.map_err(|_| {
            anyhow!(
                "the first sync did not finish within {limit:?}; still waiting for {}",
                waiter.waiting_for()
            )
        })
    });
    let polled = (is_controller && config.exposure == Exposure::Services)
        .then(|| pods::start(control.clone(), parts));
    if peers::asks_pods(args, &config) {
        peers::views::follow_pods(control.clone(), parts);
    } else {
        peers::views::follow_own_proxy(parts);
    }
    if writes {
        let leadership = start_writer(args, &client, &config, parts, for_writer, polled);
        if let Some(config) = config.peers.filter(|_| is_controller) {
            let publisher = Publisher {
                client,
                control,
                leadership: leadership.clone(),
                config,
                flags: args.peers.clone(),
            };
            parts.tasks.spawn(publisher.run());
        }
        super::kong::start(args, parts, Some(leadership))?;
    }
    Ok(())
}

pub(super) fn own_namespace(args: &Args, client: &Client) -> Str {
    let from_pod = || {
        std::env::var("POD_NAMESPACE")
            .ok()
            .filter(|name| !name.is_empty())
            .map(Str::from)
    };
    args.cluster
        .namespace
        .clone()
        .or_else(from_pod)
        .unwrap_or_else(|| client.default_namespace().into())
}

fn config(args: &Args, client: &Client) -> Result<Config> {
    let mut config = args.translation.for_cluster(own_namespace(args, client))?;
    super::narrow_to_roles(args, &mut config);
    if args.connection.is_in_pod() && args.translation.bind_address.is_none() {
        config.bind_address = crate::addresses::wildcard();
    }

    let has_own_address = config.kong.is_some()
        || args.translation.address_pool.is_some()
        || args.translation.publish_service.is_some();
    let exposure = args.cluster.exposure;
    ensure!(
        !(has_own_address && exposure == ExposureFlag::Services),
        "--exposure services cannot be combined with --address-pool, --publish-service or Kong"
    );
    if !args.handles_gateways() {
        // It has no proxy to hear from.
        config.peers = None;
        config.exposure = Exposure::Published;
        // Whether a class is served is its controller's decision, which the addresses in status
        // already reflect.
        config.serve_inactive_classes = true;
        config.allowed_addresses = crate::flags::any_address();
    } else if exposure == ExposureFlag::Services
        || (exposure == ExposureFlag::Auto && args.connection.is_in_pod() && !has_own_address)
    {
        config.exposure = Exposure::Services;
    }
    Ok(config)
}

/// A replica campaigns only once it knows what serves, or its first statuses would say that nothing
/// does.
fn start_writer(
    args: &Args,
    client: &Client,
    config: &Config,
    parts: &mut Parts,
    batches: mpsc::UnboundedReceiver<Batch>,
    polled: Option<oneshot::Receiver<()>>,
) -> Leadership {
    let is_controller = args.has(Role::Controller);
    let lease = lease::Options {
        namespace: config.namespace.to_string(),
        name: format!(
            "{}-{}",
            config.instance(),
            if is_controller { "controller" } else { "dns" }
        ),
        duration: args.cluster.lease_duration,
    };
    let options = writer::Options {
        controller_names: config.controller_names.clone(),
        instance: config.instance(),
        namespace: config.namespace.clone(),
        writes_status: is_controller && args.cluster.write_status,
        writes_objects: is_controller,
    };
    let candidate = Candidate::new(client, lease);
    let leadership = candidate.leadership();
    let writer = Writer::new(client, options, leadership.clone(), &mut parts.registry);
    parts.tasks.spawn(async move {
        writer.run(batches).await;
        Ok(())
    });

    let readiness = parts.readiness.clone();
    let inputs = parts.inputs.clone();
    let resign = parts.resign.clone();
    parts.leases.spawn(async move {
        let informed = async {
            readiness.ready().await;
            if let Some(polled) = polled {
                polled.await.ok()?;
            }
            let (done, flushed) = oneshot::channel();
            inputs.send(Input::Flush(done)).await.ok()?;
            flushed.await.ok()
        };
        if resign
            .run_until_cancelled(informed)
            .await
            .flatten()
            .is_some()
        {
            candidate.run(resign).await;
        }
    });
    leadership
}
