//! A proxy's counts in brief, for the status page. They cross between releases as JSON, so fields
//! may be added, each with a default.

use serde::{Deserialize, Serialize};
use tombolo_model::Str;

use crate::exchange::Shared;
use crate::metrics::{BUCKETS, Outcomes, statuses};

/// Everything counts from the start of the process.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TrafficReport {
    pub routes: Vec<RouteReport>,
    pub peers: Vec<PeerReport>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RouteReport {
    /// These two are as the labels of the metrics.
    pub route: String,
    pub upstream: String,
    /// Responses with 5xx.
    pub errors: u64,
    /// Requests by their time, within each of `BUCKET_MICROS` and then above.
    pub buckets: [u64; BUCKETS],
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PeerReport {
    pub name: Str,
    /// Requests and tunnels that a backend has answered.
    pub sent: u64,
    pub received: u64,
}

impl TrafficReport {
    pub(crate) fn of(shared: &Shared) -> Self {
        let readings = shared.routes.iter().flat_map(|it| it.read());
        let routes = readings.map(|reading| {
            let by_status = reading.counts.statuses.iter().enumerate();
            let errors = by_status.filter(|(at, _)| statuses::is_server_error(*at));
            RouteReport {
                errors: errors.map(|(_, count)| count).sum(),
                buckets: reading.counts.buckets,
                route: reading.route,
                upstream: reading.upstream,
            }
        });
        let snapshot = shared.snapshot.load();
        let served = |outcomes: &Outcomes| outcomes.served.get();
        let peers = snapshot.fleet.membership.iter().flat_map(|it| &it.peers);
        let peers = peers.map(|peer| PeerReport {
            name: peer.name.clone(),
            sent: served(&peer.traffic.sent),
            received: served(&peer.traffic.received),
        });
        Self {
            routes: routes.collect(),
            peers: peers.collect(),
        }
    }
}
