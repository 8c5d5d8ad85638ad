//! The metric of when each certificate expires, in any process that has a Model.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use tokio::sync::watch;
use tombolo_model::Model;

pub(super) struct Expiries(pub watch::Receiver<Option<Arc<Model>>>);

impl Collector for Expiries {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let Some(model) = self.0.borrow().clone() else {
            return Ok(());
        };
        let name = "certificate_expiry_timestamp_seconds";
        let help = "When a certificate that is in use expires, in seconds since 1970.";
        let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (secret, (certificate, _)) in model.certificates() {
            if let Some(time) = tombolo_proxy::expiry(certificate) {
                let labels = [("secret", secret.as_str())];
                metric.encode_family(&labels)?.encode_gauge(&time)?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Expiries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Expiries")
    }
}
