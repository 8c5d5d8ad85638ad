//! Stops a replica without failing a request.

use std::net::IpAddr;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tombolo_api::core::Address;
use tombolo_api::{Object, Store};
use tombolo_translate::{Exposure, Translator};
use tracing::{info, warn};

use super::control::Control;
use super::{Args, Parts};

/// How long nodes and load balancers get to act on an EndpointSlice that no longer sends us
/// traffic.
const PROPAGATION: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(250);

pub(super) async fn run(args: &Args, mut parts: Parts) {
    let was_ready = parts.readiness.pending().is_empty();
    parts.readiness.shut_down();
    parts.resign.cancel();
    std::mem::take(&mut parts.leases).join_all().await;

    let takes_traffic = parts.proxy.is_some() || parts.dns.is_some();
    let is_behind_services = args.files.is_empty() && args.connection.is_in_pod();
    if was_ready
        && takes_traffic
        && is_behind_services
        && timeout(args.shutdown_delay, leave_slices(args, &parts))
            .await
            .is_err()
    {
        warn!("still an endpoint after --shutdown-delay; closing anyway");
    }
    parts.stop_dns.cancel();
    if let Some(proxy) = &parts.proxy {
        proxy.drain(args.drain_timeout).await;
    }
    if let Some(log) = &parts.access_log {
        log.flush();
    }
    if let Some(dns) = parts.dns {
        dns.await.ok();
    }
    info!("stopped");
}

async fn leave_slices(args: &Args, parts: &Parts) {
    let own = crate::addresses::all();
    let is_listed = async || match &parts.control {
        Some(control) => is_listed(control, own.clone()).await,
        None => parts.proxy.is_some() && super::feed::source::is_listed(&args.feed, &own).await,
    };
    while is_listed().await {
        sleep(POLL).await;
    }
    sleep(PROPAGATION).await;
}

/// Whether a Gateway's Service leads to any of these addresses.
pub(super) async fn is_listed(control: &Control, addresses: Vec<IpAddr>) -> bool {
    let is_listed = move |translator: &Translator| {
        translator.config().exposure == Exposure::Services && lists(translator.store(), &addresses)
    };
    control.read(is_listed).await.unwrap_or(false)
}

/// Whether a slice that tombolo made has one of these addresses as a ready endpoint.
fn lists(store: &Store, own: &[IpAddr]) -> bool {
    store.iter().any(|object| {
        let Object::EndpointSlice(slice) = object else {
            return false;
        };
        let mut ready = slice.endpoints().iter().filter(|endpoint| endpoint.ready);
        slice
            .extra
            .as_ref()
            .is_some_and(|extra| extra.instance.is_some())
            && ready
                .any(|endpoint| matches!(endpoint.address, Address::Ip(ip) if own.contains(&ip)))
    })
}
