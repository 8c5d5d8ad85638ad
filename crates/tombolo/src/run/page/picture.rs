//! All that the page draws: the overview with traffic, guards and certificates, what is broken by
//! cause, and the clusters.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tombolo_inspect::overview::{Overview, Row};
use tombolo_inspect::{Health, clusters, guards};
use tombolo_translate::Translation;

use super::certificates;
use super::columns::{self, Params, Section};
use super::traffic::{ALL, Traffic};

/// From this share of 5xx on, a route or a backend has a problem. The chart's alert has the same.
const MANY_ERRORS: f32 = 0.05;
const MOSTLY_ERRORS: f32 = 0.5;

/// A process that translates nothing has only members.
pub(super) fn of(
    mut overview: Overview,
    translation: Option<&Translation>,
    traffic: &Traffic,
    params: &Params,
) -> Value {
    let model = translation.map(|it| &it.model);
    let mut certificates = model
        .map(|it| certificates::rows(it, &mut overview, Timestamp::now()))
        .unwrap_or_default();
    for rows in [&mut overview.routes, &mut overview.backends] {
        note_errors(rows, traffic);
        // By order of magnitude, so that cards seldom change places.
        rows.sort_by_cached_key(|row| Reverse(traffic.lately(&row.id).0.log10().floor() as i32));
    }
    let routes = model.iter().flat_map(|it| it.routes.values());
    let routes: HashMap<_, _> = routes.map(|it| (it.origin.to_string(), it)).collect();
    let describe = |row: &Row| {
        let mut value = json!(row);
        value["chart"] = json!(traffic.chart(&row.id));
        value["guards"] = json!(routes.get(&row.id).map(|it| guards::of_route(it)));
        value
    };
    let mut sections = Vec::from(overview.sections());
    sections.push(("certificates", &mut certificates));
    json!({
        "causes": causes(&sections),
        "columns": columns::of(sections, params, describe),
        "traffic": {
            "chart": traffic.chart(ALL),
            "proxies": traffic.proxies,
            "answered": traffic.answered(),
        },
        "clusters": translation.map(clusters).unwrap_or_default(),
        "links": traffic.links,
    })
}

fn note_errors(rows: &mut [Row], traffic: &Traffic) {
    for row in rows {
        let (_, errors) = traffic.lately(&row.id);
        if errors >= MANY_ERRORS {
            let problem = format!("{:.0}% of its requests get 5xx", errors * 100.0);
            let health = if errors > MOSTLY_ERRORS {
                Health::Broken
            } else {
                Health::Degraded
            };
            row.add_problem(health, "ServerErrors", problem);
        }
    }
}

/// The worst first, and then the most common.
fn causes(sections: &[Section<'_>]) -> Value {
    let mut causes = BTreeMap::<_, (Health, usize)>::new();
    for row in sections.iter().flat_map(|(_, rows)| rows.iter()) {
        for cause in &row.causes {
            let (health, count) = causes.entry(cause).or_default();
            *health = row.health.max(*health);
            *count += 1;
        }
    }
    let mut causes = Vec::from_iter(causes);
    causes.sort_by_key(|(_, rank)| Reverse(*rank));
    let describe =
        |(name, (health, count))| json!({ "name": name, "health": health, "count": count });
    causes.into_iter().map(describe).collect()
}
