//! The hosts that ingress-nginx calls unasked, and tombolo only with `--allow-callout`.

use std::collections::BTreeSet;

use tombolo_api::ingress::Ingress;
use tombolo_api::{Record, Str, syntax};
use tombolo_model::AllowedCallouts;

const ANNOTATIONS: [&str; 2] = [
    "nginx.ingress.kubernetes.io/auth-url",
    "nginx.ingress.kubernetes.io/mirror-target",
];
/// The variables that stand for the host of the Ingress's rule.
const HOST_VARIABLES: [&str; 4] = ["host", "http_host", "best_http_host", "server_name"];
/// Those that may follow a host, as they start the path or the query.
const PATH_VARIABLES: [&str; 3] = ["request_uri", "uri", "is_args"];

pub fn needed(ingresses: &[&Record<Ingress>], global_auth_url: Option<&Str>) -> BTreeSet<Str> {
    let mut needed = BTreeSet::new();
    // It holds for the default backend too, and so with no Ingress at all.
    needed.extend(global_auth_url.and_then(|url| callout(url, None, None)));
    for ingress in ingresses {
        let namespace = ingress.meta.id.namespace.as_str();
        let own = ANNOTATIONS
            .iter()
            .filter_map(|key| ingress.annotations.get(*key));
        let urls = own.map(|url| (url, Some(namespace)));
        for (url, namespace) in urls.chain(global_auth_url.map(|url| (url, None))) {
            let hosts = ingress.rules.iter().map(|rule| rule.host.as_deref());
            let hosts = hosts.chain([None]);
            needed.extend(hosts.filter_map(|host| callout(url, host, namespace)));
        }
    }
    needed
}

/// What allows a URL. `None` if it needs nothing, or if no safe pattern would do.
fn callout(url: &str, rule_host: Option<&str>, namespace: Option<&str>) -> Option<Str> {
    let host = host(url, rule_host)?;
    if let Ok(address) = host.parse() {
        // One on loopback was a sidecar of the old pods.
        AllowedCallouts::default().check_address(address).ok()?;
        return Some(host.into());
    }
    // A wildcard rule gives one `*`, which is as wide as the rule itself.
    let stars = usize::from(rule_host.is_some_and(|it| it.starts_with('*')));
    if !syntax::is_subdomain(&host.replacen('*', "x", stars)) {
        return None;
    }
    let labels: Vec<_> = host.split('.').collect();
    match labels[..] {
        [_] => None,
        [name, theirs, "svc"] | [name, theirs, "svc", "cluster", "local"] => {
            (Some(theirs) != namespace).then(|| format!("{name}.{theirs}.svc").into())
        }
        _ => Some(host.into()),
    }
}

/// `None` where it depends on the request in any other way than by the rule's host.
fn host(url: &str, rule_host: Option<&str>) -> Option<String> {
    let (_, rest) = url.trim().split_once("://")?;
    let mut pieces = rest.split(['/', '?', '#']).next()?.split('$');
    let mut authority = pieces.next()?.to_owned();
    for piece in pieces {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let (variable, text) = match piece.strip_prefix('{') {
            Some(braced) => braced.split_once('}')?,
            None => piece.split_at(piece.find(|c| !is_in_name(c)).unwrap_or(piece.len())),
        };
        if PATH_VARIABLES.contains(&variable) {
            break;
        }
        if !HOST_VARIABLES.contains(&variable) {
            return None;
        }
        authority += rule_host?;
        authority += text;
    }
    let host = match authority.strip_prefix('[') {
        Some(address) => address.split(']').next()?,
        None => authority.split(':').next()?,
    };
    Some(host.trim_end_matches('.').to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_leaves_the_namespace_is_listed_and_never_more_widely_than_it_is_called() {
        for (url, expected) in [
            (
                "https://ID.example.com:8443/auth?rd=$host",
                Some("id.example.com"),
            ),
            ("https://$host/oauth2/auth", Some("shop.test")),
            ("https://auth.${host}/", Some("auth.shop.test")),
            (
                "https://copy.example.com$request_uri",
                Some("copy.example.com"),
            ),
            (
                "http://login.sso.svc.cluster.local:4180/",
                Some("login.sso.svc"),
            ),
            ("http://[2001:db8::1]:80/", Some("2001:db8::1")),
            ("http://login.shop.svc/", None),
            ("http://login/", None),
            ("http://localhost:4180/", None),
            ("http://127.0.0.1:4180/", None),
            ("http://[fe80::1]/", None),
            ("http://$http_x_target/", None),
            ("http://*.com/", None),
            ("http://a.test,*/", None),
        ] {
            let found = callout(url, Some("shop.test"), Some("shop"));
            assert_eq!(found.as_deref(), expected, "{url}");
        }
        let on = |host| callout("https://$host/auth", host, None);
        assert_eq!(on(Some("*.shop.test")).as_deref(), Some("*.shop.test"));
        assert_eq!(on(None), None);
    }
}
