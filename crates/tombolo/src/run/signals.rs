//! The flags of the proxy's metrics, access log and traces.

use std::env;
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::ArgAction;
use http::{HeaderMap, HeaderName, HeaderValue};
use tombolo_api::Str;
use tombolo_model::log_format::{FormatError, LogFormat};
use tombolo_process::LogQueue;
use tombolo_proxy::{LogOutput, Options, OtlpProtocol, Proxy, Tracing};

use super::Parts;
use crate::flags::TranslationFlags;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Signals")]
pub struct SignalFlags {
    /// Log every request
    #[arg(long, env = "TOMBOLO_ACCESS_LOG")]
    access_log: bool,

    /// Log every request to standard output as this text, with nginx's variables. One that starts
    /// with `{` is JSON
    #[arg(long, env = "TOMBOLO_ACCESS_LOG_FORMAT", value_name = "FORMAT", value_parser = log_format)]
    access_log_format: Option<Arc<LogFormat>>,

    /// The most pairs of a route and a backend that get metrics of their own. 0 turns those off
    #[arg(long, env = "TOMBOLO_MAX_ROUTE_METRICS", value_name = "COUNT", default_value_t = Options::default().max_route_metrics)]
    max_route_metrics: usize,

    /// Also export the metrics of Ingresses under ingress-nginx's names and labels
    #[arg(long, env = "TOMBOLO_NGINX_METRICS")]
    nginx_metrics: bool,

    /// The most sets of those labels
    #[arg(
        long,
        env = "TOMBOLO_MAX_NGINX_METRICS",
        value_name = "COUNT",
        default_value_t = 2000
    )]
    max_nginx_metrics: usize,

    /// How the collector takes spans
    #[arg(
        long,
        env = "TOMBOLO_OTLP_PROTOCOL",
        value_name = "PROTOCOL",
        default_value = "http"
    )]
    otlp_protocol: Protocol,

    /// Send this header to the collector (repeatable)
    #[arg(
        long,
        env = "TOMBOLO_OTLP_HEADER",
        value_name = "NAME=VALUE",
        value_delimiter = ',',
        hide_env_values = true
    )]
    otlp_header: Vec<String>,

    /// The share of new traces that are recorded
    #[arg(long, env = "TOMBOLO_TRACE_RATIO", value_name = "RATIO", default_value_t = 0.01, value_parser = ratio)]
    trace_ratio: f64,

    /// With false, start a new trace whatever traceparent a client sends
    #[arg(long, env = "TOMBOLO_TRACE_TRUST_CLIENTS", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(default_value_t = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    trace_trust_clients: bool,

    /// The service of the spans
    #[arg(
        long,
        env = "TOMBOLO_TRACE_SERVICE_NAME",
        value_name = "NAME",
        default_value = "tombolo"
    )]
    trace_service_name: Str,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Protocol {
    /// Protobuf over HTTP, usually on port 4318
    Http,
    /// Usually on port 4317
    Grpc,
}

impl SignalFlags {
    /// Lays the flags over `options`, and starts what writes the access log.
    pub(super) fn apply(
        &self,
        options: Options,
        translation: &TranslationFlags,
        parts: &mut Parts,
    ) -> Result<Options> {
        let queue = LogQueue::start(io::stdout()).context("cannot start the access log")?;
        queue.register(parts.registry.sub_registry_with_prefix("access"));
        parts.access_log = Some(queue.clone());
        Ok(Options {
            access_log: self.access_log || self.access_log_format.is_some(),
            access_log_format: self.access_log_format.clone(),
            access_log_output: LogOutput::new(move |line| _ = (&queue).write(line.as_bytes())),
            max_route_metrics: self.max_route_metrics,
            max_nginx_metrics: if self.nginx_metrics {
                self.max_nginx_metrics
            } else {
                0
            },
            tracing: self.tracing(translation)?,
            ..options
        })
    }

    pub(super) fn register(&self, proxy: &Proxy, parts: &mut Parts) {
        if self.nginx_metrics {
            let [namespace, pod] =
                ["POD_NAMESPACE", "POD_NAME"].map(|name| env::var(name).unwrap_or_default());
            proxy.register_nginx_metrics(&mut parts.foreign_registry, namespace, pod);
        }
    }

    fn tracing(&self, translation: &TranslationFlags) -> Result<Option<Tracing>> {
        let Some(endpoint) = translation.collector()? else {
            return Ok(None);
        };
        let cluster = translation.cluster_name.as_ref();
        let resource = [
            ("service.version", Some(env!("CARGO_PKG_VERSION").into())),
            ("k8s.cluster.name", cluster.map(Str::to_string)),
            ("k8s.namespace.name", env::var("POD_NAMESPACE").ok()),
            ("k8s.pod.name", env::var("POD_NAME").ok()),
        ];
        let resource = resource
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)));
        Ok(Some(Tracing {
            endpoint,
            protocol: match self.otlp_protocol {
                Protocol::Http => OtlpProtocol::Http,
                Protocol::Grpc => OtlpProtocol::Grpc,
            },
            headers: self.headers()?,
            ratio: self.trace_ratio,
            trusts_clients: self.trace_trust_clients,
            service_name: self.trace_service_name.clone(),
            resource: resource.collect(),
        }))
    }

    /// Clap would quote a bad one, with its token.
    fn headers(&self) -> Result<HeaderMap> {
        let parse = |text: &String| {
            let (name, value) = text.split_once('=')?;
            let mut value: HeaderValue = value.trim().parse().ok()?;
            value.set_sensitive(true);
            Some((name.trim().parse::<HeaderName>().ok()?, value))
        };
        let headers: Option<_> = self.otlp_header.iter().map(parse).collect();
        headers.context("--otlp-header: expected NAME=VALUE, such as authorization=Bearer TOKEN")
    }
}

fn log_format(text: &str) -> Result<Arc<LogFormat>, String> {
    let format = text.parse().map_err(|why: FormatError| format!("it {why}"));
    format.map(Arc::new)
}

fn ratio(text: &str) -> Result<f64, &'static str> {
    let ratio = text.parse().ok().filter(|it| (0.0..=1.0).contains(it));
    ratio.ok_or("expected a number from 0 to 1")
}
