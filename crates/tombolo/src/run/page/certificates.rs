//! A row for each certificate that is in use, from the first to expire on.

use std::collections::HashMap;

use k8s_openapi::jiff::Timestamp;
use tombolo_inspect::Health;
use tombolo_inspect::overview::{Overview, Row};
use tombolo_model::{Certificate, Model};

const DAY: i64 = 24 * 60 * 60;
/// As the chart's alert has it.
const SOON: i64 = 14 * DAY;
const MAX_NAMES: usize = 3;

/// Also links the Gateways and routes of the overview to their certificates.
pub(super) fn rows(model: &Model, overview: &mut Overview, now: Timestamp) -> Vec<Row> {
    let mut dated = Vec::new();
    let mut links = HashMap::<String, Vec<String>>::new();
    for (certificate, users) in model.certificates().into_values() {
        let expiry = tombolo_proxy::expiry(certificate);
        let Some(expiry) = expiry.and_then(|it| Timestamp::from_second(it).ok()) else {
            continue;
        };
        let row = row(certificate, expiry, now);
        for user in users {
            links
                .entry(user.to_string())
                .or_default()
                .push(row.id.clone());
        }
        dated.push((expiry, row));
    }
    for user in overview.gateways.iter_mut().chain(&mut overview.routes) {
        user.next.extend(links.remove(&user.id).unwrap_or_default());
    }
    dated.sort_by_key(|(expiry, _)| *expiry);
    dated.into_iter().map(|(_, row)| row).collect()
}

fn row(certificate: &Certificate, expiry: Timestamp, now: Timestamp) -> Row {
    let source = &certificate.source;
    let (namespace, name) = source.split_once('/').unwrap_or(("", source));
    let mut facts = vec![format!("until {}", expiry.strftime("%Y-%m-%d"))];
    let names = certificate.names.iter();
    facts.extend(names.take(MAX_NAMES).map(ToString::to_string));
    if certificate.names.len() > MAX_NAMES {
        facts.push(format!("{} more", certificate.names.len() - MAX_NAMES));
    }
    let mut row = Row {
        id: format!("Secret {source}"),
        kind: "Secret",
        namespace: namespace.into(),
        name: name.to_owned(),
        detail: facts.join(", "),
        ..Row::default()
    };
    let left = expiry.as_second() - now.as_second();
    if left < 0 {
        row.add_problem(
            Health::Broken,
            "CertificateExpired",
            "it has expired".into(),
        );
    } else if left < SOON {
        let problem = match left / DAY {
            0 | 1 => format!("it expires in {} h", left / 3600),
            days => format!("it expires in {days} days"),
        };
        row.add_problem(Health::Degraded, "CertificateExpiring", problem);
    }
    row
}
