//! Serving from a controller's feed.

use std::net::IpAddr;

use anyhow::{Context, Result};
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{mpsc, oneshot};
use tombolo_feed::Roles;
use tombolo_feed::subscriber::{Event, Subscriber};

use super::FeedFlags;
use crate::run::control::Input;
use crate::run::{Args, Parts, Role};

pub(in crate::run) fn start(
    args: &Args,
    parts: &mut Parts,
    mut inbox: mpsc::Receiver<Input>,
) -> Result<()> {
    // The controller asks the probe port for what the proxy would tell translation.
    tokio::spawn(async move { while inbox.recv().await.is_some() {} });

    let connected = Gauge::<i64>::default();
    parts.registry.register(
        "feed_connected",
        "Whether a controller is feeding this process",
        connected.clone(),
    );
    let gate = parts.readiness.gate("sync");
    let models = parts.models.clone();
    let proxy = parts.proxy.clone();
    let tell = move |event: Event<'_>| {
        connected.set(matches!(event, Event::Received(_)).into());
        match event {
            Event::Restored(edition) | Event::Received(edition) => {
                if let Some(proxy) = &proxy {
                    proxy.allow_callouts(edition.settings.allowed_callouts.clone());
                }
                let last = models.send_replace(Some(edition.model.clone()));
                // Reading a whole Model leaves much behind.
                if last.is_none() {
                    mimalloc::collect(true);
                }
                gate.open();
            }
            Event::Lost(why) if models.borrow().is_none() => gate.close(why),
            Event::Lost(_) => {}
        }
    };

    let flags = args.feed.clone();
    let roles = Roles {
        proxy: args.has(Role::Proxy),
        dns: args.has(Role::Dns),
    };
    let bind_address = args.translation.bind_address;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let follow = move || {
        let mut subscriber =
            Subscriber::new(flags.feed.clone(), flags.credentials(), roles, bind_address);
        if let Some(path) = &flags.feed_copy {
            subscriber
                .keep_copy(path)
                .with_context(|| format!("cannot use {} for --feed-copy", path.display()))?;
        }
        runtime.block_on(subscriber.run(tell));
        Ok(())
    };
    let (end, ended) = oneshot::channel();
    std::thread::Builder::new()
        .name("feed".to_owned())
        .spawn(move || end.send(follow()).ok())?;
    parts
        .tasks
        .spawn(async move { ended.await.context("the feed stopped")? });
    Ok(())
}

/// Whether a Gateway's Service leads to any of these. It may, while no controller can tell.
pub(in crate::run) async fn is_listed(flags: &FeedFlags, addresses: &[IpAddr]) -> bool {
    for url in &flags.feed {
        if let Ok(answer) = flags.credentials().is_listed(url, addresses).await {
            return answer;
        }
    }
    true
}
