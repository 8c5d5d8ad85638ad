//! What a finished request adds to the metrics.

use std::time::{Duration, Instant};

use http::Method;
use tombolo_model::{OriginKind, Str};

use super::{Details, Exchange};
use crate::config::Chosen;
use crate::message::Reason;
use crate::metrics::ingresses::{IngressKey, IngressRequest, Status, label};
use crate::metrics::{REASONS, RouteKey, Routes, Series, bucket_of, statuses};

const _: () = assert!(Reason::ALL.len() <= REASONS);

impl Exchange {
    pub(super) fn count(&self, duration: Duration) {
        let worker = &self.client.worker;
        let log = &self.log;
        let micros = duration.as_micros() as u64;
        let bucket = bucket_of(micros);
        if let Some(traffic) = &log.traffic {
            let share = traffic.share(worker.index);
            share.count_request(log.status, log.bytes, micros, bucket);
        }
        let routes = worker.shared.routes.as_ref();
        let Some(series) = routes.and_then(|it| self.series(it)) else {
            return;
        };
        let counts = series.share(worker.index);
        counts.statuses[statuses::position(log.status)].add(1);
        counts.buckets[bucket].add(1);
        counts.micros.add(micros);
        counts.request_bytes.add(log.body_bytes_received());
        counts.response_bytes.add(log.bytes);
        counts
            .retries
            .add(log.history.attempts.saturating_sub(1).into());
        counts.failovers.add(log.history.peer.is_some().into());
        if let Some(reason) = log.reason {
            counts.errors[reason as usize].add(1);
        }
    }

    fn series<'a>(&'a self, routes: &'a Routes) -> Option<&'a Series> {
        let log = &self.log;
        let meter = match (&log.rule, &log.shared_upstream) {
            (Some((entry, at)), _) => entry.data.rule(*at).meter(log.chosen),
            (None, Some(upstream)) => &upstream.from_peers,
            (None, None) => return None,
        };
        Some(routes.series(meter, || RouteKey {
            route: log.route().cloned(),
            upstream: log.upstream().cloned(),
        }))
    }

    /// For the metrics of ingress-nginx.
    pub(super) fn count_for_ingress(&self, details: &Details, ended: Instant) {
        let worker = &self.client.worker;
        let log = &self.log;
        let (Some(ingresses), Some(route), Some(rule)) =
            (&worker.shared.ingresses, log.route(), log.declared_rule())
        else {
            return;
        };
        if route.kind != OriginKind::Ingress {
            return;
        }
        let key = IngressKey {
            ingress: Some(route.clone()),
            host: rule.host.as_ref().map(label).unwrap_or_default(),
            path: label(rule.declared_path()),
            service: log
                .service()
                .map(|(name, _)| label(&name))
                .unwrap_or_default(),
            canary: match (log.chosen, log.upstream()) {
                (Chosen::Canary, Some(upstream)) => label(&upstream.nginx_name().into()),
                _ => Str::new(),
            },
            method: method_label(&self.request.head.line.method),
            status: Status::new(log.status),
        };
        let request = IngressRequest {
            duration: ended - log.started,
            upstream_duration: details.tries.all().first().map(|it| ended - it.started),
            request_bytes: details.request_head_bytes + log.body_bytes_received(),
            response_bytes: details.response_head_bytes + log.bytes,
        };
        ingresses.count(worker.index, key, &request);
    }
}

/// A client can make methods up.
pub(super) fn method_label(method: &Method) -> &'static str {
    const KNOWN: [&str; 9] = [
        "GET", "POST", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE",
    ];
    let known = KNOWN.into_iter().find(|it| *it == method.as_str());
    known.unwrap_or("_OTHER")
}
