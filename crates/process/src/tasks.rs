//! A gauge of tasks, in which a leak shows long before it does in memory.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use tokio::runtime::Handle;

#[derive(Debug)]
struct Tasks(Handle);

/// Registers `tasks`, for the Tokio runtime in which this is called.
pub fn count_tasks(registry: &mut Registry) {
    registry.register_collector(Box::new(Tasks(Handle::current())));
}

impl Collector for Tasks {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut metric = encoder.encode_descriptor(
            "tasks",
            "Tasks of the main runtime.",
            None,
            MetricType::Gauge,
        )?;
        metric.encode_gauge(&(self.0.metrics().num_alive_tasks() as i64))
    }
}
