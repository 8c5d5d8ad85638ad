//! Metrics under the names and labels of ingress-nginx, for its dashboards and alerts.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use tokio::sync::watch;
use tombolo_model::{Model, OriginKind, Route};

use super::{Labels, labelled};
use crate::metrics::ingresses::{BYTES, Histogram, IngressCounts, IngressKey, SECONDS, label};
use crate::serve::Workers;
use crate::tls::expiry;

const CLASS: &str = "k8s.io/ingress-nginx";

type Pick = fn(&IngressCounts) -> &Histogram;

const HISTOGRAMS: [(&str, &str, &[f64], Pick); 4] = [
    (
        "request_duration_seconds",
        "Time from a request's head to the end of its response.",
        &SECONDS,
        |it| &it.duration,
    ),
    (
        "response_duration_seconds",
        "Time spent on backends.",
        &SECONDS,
        |it| &it.upstream_duration,
    ),
    ("request_size", "Bytes of head and body.", &BYTES, |it| {
        &it.request_bytes
    }),
    ("response_size", "Bytes of head and body.", &BYTES, |it| {
        &it.response_bytes
    }),
];

pub struct NginxExporter {
    pub workers: Arc<Workers>,
    pub applied: watch::Receiver<Option<Arc<Model>>>,
    /// Those of this process.
    pub namespace: String,
    pub pod: String,
}

impl Collector for NginxExporter {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let model = self.applied.borrow().clone();
        self.encode_requests(&mut encoder)?;
        self.encode_process(&mut encoder, model.as_deref())?;
        model.map_or(Ok(()), |it| self.encode_certificates(&mut encoder, &it))
    }
}

impl NginxExporter {
    fn own_labels(&self) -> Labels {
        vec![
            ("controller_class", CLASS.to_owned()),
            ("controller_namespace", self.namespace.clone()),
            ("controller_pod", self.pod.clone()),
        ]
    }

    fn labels(&self, key: &IngressKey) -> Labels {
        let ingress = key.ingress.iter();
        let mut labels = self.own_labels();
        labels.extend([
            (
                "namespace",
                ingress.clone().map(|it| &*it.namespace).collect(),
            ),
            ("ingress", ingress.map(|it| &*it.name).collect()),
            ("host", key.host.to_string()),
            ("path", key.path.to_string()),
            ("service", key.service.to_string()),
            ("canary", key.canary.to_string()),
            ("method", key.method.to_owned()),
            ("status", key.status.to_string()),
        ]);
        labels
    }

    fn encode_requests(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let read = self
            .workers
            .shared
            .ingresses
            .iter()
            .flat_map(|it| it.read());
        let all: Vec<_> = read.map(|(key, it)| (self.labels(&key), it)).collect();

        // The name of a counter would have to end in `_total`.
        let help = "Requests that have ended.";
        let mut metric = encoder.encode_descriptor("requests", help, None, MetricType::Unknown)?;
        for (labels, counts) in &all {
            let count = counts.duration.count() as i64;
            metric.encode_family(labels)?.encode_gauge(&count)?;
        }
        for (name, help, bounds, pick) in HISTOGRAMS {
            let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
            for (labels, counts) in all.iter().filter(|(_, it)| pick(it).count() > 0) {
                let histogram = pick(counts);
                let bounds = bounds.iter().copied().chain([f64::INFINITY]);
                let buckets: Vec<_> = bounds.zip(histogram.buckets).collect();
                metric
                    .encode_family(labels)?
                    .encode_histogram::<NoLabelSet>(
                        histogram.sum,
                        histogram.count(),
                        &buckets,
                        None,
                    )?;
            }
        }
        Ok(())
    }

    fn encode_process(
        &self,
        encoder: &mut DescriptorEncoder,
        model: Option<&Model>,
    ) -> fmt::Result {
        use MetricType::{Gauge, Unknown};
        let shared = &self.workers.shared;
        let own = self.own_labels();
        let cpu_micros = getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| {
            (usage.user_time() + usage.system_time()).num_microseconds()
        });
        for (name, help, kind, labels, value) in [
            (
                "config_hash",
                "A hash of the Ingresses' names, hosts and paths.",
                Gauge,
                &own,
                model.map_or(0, hash_of_ingresses).into(),
            ),
            (
                "config_last_reload_successful",
                "Whether a configuration is being served.",
                Gauge,
                &own,
                u8::from(model.is_some()).into(),
            ),
            (
                "success",
                "Configurations that have been applied.",
                Unknown,
                &own,
                shared.models_applied.get() as f64,
            ),
            (
                "nginx_process_connections",
                "Client connections that are open.",
                Gauge,
                &labelled(&own, "state", "active"),
                self.workers.open_connections() as f64,
            ),
            (
                "nginx_process_cpu_seconds_total",
                "CPU time of the process.",
                Unknown,
                &own,
                cpu_micros as f64 / 1e6,
            ),
            (
                "nginx_process_resident_memory_bytes",
                "Memory in use.",
                Gauge,
                &own,
                shared.memory.in_use() as f64,
            ),
        ] {
            encoder
                .encode_descriptor(name, help, None, kind)?
                .encode_family(labels)?
                .encode_gauge::<f64>(&value)?;
        }
        Ok(())
    }

    fn encode_certificates(&self, encoder: &mut DescriptorEncoder, model: &Model) -> fmt::Result {
        let mut served = BTreeMap::new();
        for it in ingresses(model).flat_map(|route| &route.certificates) {
            let hosts = match &it.hostname {
                Some(host) => std::slice::from_ref(host),
                None => &it.certificate.names,
            };
            for host in hosts {
                served.insert((label(host), &it.certificate.source), &it.certificate);
            }
        }
        let name = "ssl_expire_time_seconds";
        let help = "When a host's certificate expires, in seconds since 1970.";
        let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for ((host, source), certificate) in served {
            let (namespace, secret) = source.split_once('/').unwrap_or(("", source));
            let labels = [
                ("class", CLASS),
                ("host", host.as_str()),
                ("namespace", namespace),
                ("secret_name", secret),
            ];
            if let Some(time) = expiry(certificate) {
                metric.encode_family(&labels)?.encode_gauge(&time)?;
            }
        }
        Ok(())
    }
}

fn ingresses(model: &Model) -> impl Iterator<Item = &Arc<Route>> {
    let routes = model.routes.values();
    routes.filter(|it| it.origin.kind == OriginKind::Ingress)
}

/// Replicas of one build agree on it.
fn hash_of_ingresses(model: &Model) -> u32 {
    let mut hasher = DefaultHasher::new();
    for route in ingresses(model) {
        route.origin.hash(&mut hasher);
        for rule in &route.rules {
            (&rule.host, rule.declared_path()).hash(&mut hasher);
        }
    }
    hasher.finish() as u32
}

impl fmt::Debug for NginxExporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("NginxExporter")
    }
}
