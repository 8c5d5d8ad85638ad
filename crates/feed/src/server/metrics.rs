//! What a controller counts of its feed.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

#[derive(Default)]
pub struct Metrics {
    subscribers: Gauge,
    pub sent_bytes: Counter,
    pub fresh_starts: Counter,
    refusals: Family<[(&'static str, &'static str); 1], Counter>,
}

/// Counts as one subscriber.
pub struct Presence(Gauge);

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let registry = registry.sub_registry_with_prefix("feed");
        registry.register(
            "subscribers",
            "Subscribers of this replica",
            metrics.subscribers.clone(),
        );
        registry.register(
            "sent_bytes",
            "Bytes sent to subscribers",
            metrics.sent_bytes.clone(),
        );
        registry.register(
            "fresh_starts",
            "Times that a subscriber was sent the whole Model",
            metrics.fresh_starts.clone(),
        );
        registry.register(
            "refusals",
            "Calls and connections that were refused, by reason",
            metrics.refusals.clone(),
        );
        metrics
    }

    pub fn refuse(&self, reason: &'static str) {
        self.refusals.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn enter(&self) -> Presence {
        self.subscribers.inc();
        Presence(self.subscribers.clone())
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.0.dec();
    }
}
