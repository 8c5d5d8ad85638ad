//! The server's metrics. No label comes from a query, so the number of series is fixed.

use hickory_proto::op::ResponseCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::reply::{Sent, Transport};

const CODES: [(ResponseCode, &str); 6] = [
    (ResponseCode::NoError, "NOERROR"),
    (ResponseCode::NXDomain, "NXDOMAIN"),
    (ResponseCode::Refused, "REFUSED"),
    (ResponseCode::FormErr, "FORMERR"),
    (ResponseCode::NotImp, "NOTIMP"),
    (ResponseCode::BADVERS, "BADVERS"),
];

type Counters<const LABELS: usize> = Family<[(&'static str, &'static str); LABELS], Counter>;

pub struct Metrics {
    /// By transport, and then in the order of `CODES`.
    responses: [[Counter; CODES.len()]; 2],
    pub truncated: Counter,
    unanswered: Counter,
    pub names: Gauge,
    pub tcp_connections: Gauge,
    pub tcp_evictions: Counter,
    pub lookups_answered: Counter,
    pub lookups_failed: Counter,
}

/// What became of a batch of messages. Workers count here, so that they share a cache line only
/// once a batch.
#[derive(Default)]
pub struct Tally {
    responses: [u64; CODES.len()],
    truncated: u64,
    unanswered: u64,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let registry = registry.sub_registry_with_prefix("dns");
        let responses: Counters<2> = add(
            registry,
            "responses",
            "Replies, by transport and response code",
        );
        let lookups: Counters<1> = add(
            registry,
            "resolver_lookups",
            "Lookups of CNAME targets outside the zones",
        );
        let by_code = |transport| {
            CODES.map(|(_, code)| {
                responses.get_or_create_owned(&[("transport", transport), ("rcode", code)])
            })
        };
        Self {
            responses: ["udp", "tcp"].map(by_code),
            truncated: add(
                registry,
                "truncated_responses",
                "Replies that sent the client to TCP",
            ),
            unanswered: add(
                registry,
                "unanswered_messages",
                "Messages that were no query, or were another server's",
            ),
            names: add(registry, "names", "Names served"),
            tcp_connections: add(registry, "tcp_connections", "Open TCP connections"),
            tcp_evictions: add(
                registry,
                "tcp_evictions",
                "TCP connections closed to make room for another",
            ),
            lookups_answered: lookups.get_or_create_owned(&[("result", "answered")]),
            lookups_failed: lookups.get_or_create_owned(&[("result", "failed")]),
        }
    }

    pub fn record(&self, transport: Transport, tally: Tally) {
        let responses = self.responses[transport as usize]
            .iter()
            .zip(tally.responses);
        let others = [
            (&self.truncated, tally.truncated),
            (&self.unanswered, tally.unanswered),
        ];
        for (counter, count) in responses.chain(others).filter(|(_, count)| *count > 0) {
            counter.inc_by(count);
        }
    }
}

impl Tally {
    pub fn count(&mut self, sent: Option<Sent>) {
        let Some(sent) = sent else {
            return self.unanswered += 1;
        };
        self.truncated += u64::from(sent.truncated);
        if let Some(index) = CODES.iter().position(|(code, _)| *code == sent.code) {
            self.responses[index] += 1;
        }
    }
}

fn add<M: prometheus_client::registry::Metric + Clone + Default>(
    registry: &mut Registry,
    name: &str,
    help: &str,
) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}
