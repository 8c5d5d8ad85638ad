//! The fleet's metrics. No label names a placed object, so the series grow only with the members.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::Fault;
use crate::object::Key;
use crate::plan::Unit;
use crate::world::Place;

type Label = (&'static str, &'static str);

#[derive(Clone, Default)]
pub(super) struct Metrics {
    ready: Family<[(&'static str, String); 2], Gauge>,
    plans: Family<[Label; 1], Counter>,
    writes: Family<[Label; 2], Counter>,
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let registry = registry.sub_registry_with_prefix("fleet");
        registry.register(
            "member_ready",
            "Whether the hub reaches a member",
            metrics.ready.clone(),
        );
        registry.register("reconciles", "Plans that were run", metrics.plans.clone());
        registry.register(
            "writes",
            "Writes, by where they went and how they ended",
            metrics.writes.clone(),
        );
        metrics
    }

    /// `None` is for a member that has been removed.
    pub fn member(&self, key: &Key, is_ready: Option<bool>) {
        let labels = [
            ("namespace", key.namespace.to_string()),
            ("member", key.name.to_string()),
        ];
        match is_ready {
            Some(is_ready) => _ = self.ready.get_or_create(&labels).set(is_ready.into()),
            None => _ = self.ready.remove(&labels),
        }
    }

    pub fn forget_members(&self) {
        self.ready.clear();
    }

    pub fn planned(&self, unit: &Unit) {
        self.plans.get_or_create(&[("kind", unit.kind())]).inc();
    }

    pub fn wrote(&self, place: &Place, fault: Option<&Fault>) {
        let cluster = if *place == Place::Hub {
            "hub"
        } else {
            "member"
        };
        self.writes
            .get_or_create(&[
                ("cluster", cluster),
                ("result", fault.map_or("Done", |it| it.reason)),
            ])
            .inc();
    }
}
