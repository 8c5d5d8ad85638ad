//! Routes that only redirect plain HTTP to HTTPS.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Builder;

/// Kong has no listeners, so a route that only redirects to HTTPS would compete for the HTTPS
/// requests too. Where HTTPS routes share its hosts, they redirect in its place.
pub(super) fn fold(out: &mut Builder<'_>) {
    let Builder {
        services,
        upgrades,
        plugins,
        ..
    } = out;
    let is_in = |names: &BTreeSet<String>, name: &Value| {
        name.as_str().is_some_and(|name| names.contains(name))
    };
    let all = services
        .values_mut()
        .filter_map(|service| service["routes"].as_array_mut())
        .flatten();
    let (redirects, mut secure): (Vec<_>, Vec<_>) = all
        .filter(|route| is_https_only(route))
        .partition(|route| is_in(upgrades, &route["name"]));
    let index = HostIndex::new(secure.iter().map(|route| hosts_of(route)));
    let mut folded = BTreeSet::new();
    for redirect in redirects {
        let sharing = index.sharing(&hosts_of(redirect));
        if !sharing.is_empty() {
            folded.extend(redirect["name"].as_str().map(str::to_owned));
        }
        for at in sharing {
            secure[at]["https_redirect_status_code"] =
                redirect["https_redirect_status_code"].clone();
        }
    }
    for routes in services
        .values_mut()
        .filter_map(|service| service["routes"].as_array_mut())
    {
        routes.retain(|route| !is_in(&folded, &route["name"]));
    }
    plugins.retain(|plugin| !is_in(&folded, &plugin["route"]));
}

pub(super) fn is_https_only(route: &Value) -> bool {
    route["protocols"]
        .as_array()
        .is_some_and(|protocols| protocols == &["https"])
}

/// A route with none has `*`.
fn hosts_of(route: &Value) -> Vec<&str> {
    route["hosts"].as_array().map_or(vec!["*"], |hosts| {
        hosts.iter().filter_map(Value::as_str).collect()
    })
}

/// The positions of routes, by their hosts written backwards, so that all names under a wildcard
/// lie together.
struct HostIndex(BTreeSet<(String, usize)>);

impl HostIndex {
    fn new<'a>(routes: impl Iterator<Item = Vec<&'a str>>) -> Self {
        let entries = routes
            .enumerate()
            .flat_map(|(at, hosts)| hosts.into_iter().map(move |host| (host, at)));
        Self(
            entries
                .map(|(host, at)| (host.chars().rev().collect(), at))
                .collect(),
        )
    }

    /// The routes with a host that covers one of these, or that one of these covers.
    fn sharing(&self, hosts: &[&str]) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        let mut scan = |start: String, is_prefix: bool| {
            let entries = self.0.range((start.clone(), 0)..);
            let fitting = entries.take_while(|(key, _)| {
                if is_prefix {
                    key.starts_with(&start)
                } else {
                    *key == start
                }
            });
            found.extend(fitting.map(|(_, at)| *at));
        };
        for host in hosts {
            let backwards: String = host.trim_start_matches('*').chars().rev().collect();
            scan("*".to_owned(), false);
            for (dot, _) in backwards.match_indices('.') {
                scan(format!("{}*", &backwards[..=dot]), false);
            }
            scan(backwards, host.starts_with('*'));
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use tombolo_model::hostname;

    use super::*;

    #[test]
    fn the_index_finds_the_hosts_that_intersect() {
        let hosts = [
            "*",
            "*.test",
            "*.a.test",
            "a.test",
            "ba.test",
            "b.a.test",
            "c.b.a.test",
            "*.b.a.test",
            "a.org",
        ];
        let index = HostIndex::new(hosts.iter().map(|host| vec![*host]));
        for host in hosts {
            let shares = |other: &str| {
                [host, other].contains(&"*") || hostname::intersect(host, other).is_some()
            };
            assert_eq!(
                index.sharing(&[host]),
                (0..hosts.len()).filter(|at| shares(hosts[*at])).collect(),
                "{host}"
            );
        }
    }
}
