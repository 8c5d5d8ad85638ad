//! Annotations of Ingress controllers that we do not imitate.

use tombolo_api::keys;

use super::table::{Row, Table};
use super::{ParsedAnnotations, kong, nginx};

/// Parts of the domains under which controllers keep their annotations.
const CONTROLLERS: [&str; 11] = [
    "ingress",
    "nginx.org",
    "nginx.com",
    "haproxy",
    "projectcontour.io",
    "flomesh.io",
    "apisix",
    "cilium.io",
    "networking.gke.io",
    "zalando.org",
    "higress.io",
];

pub(super) const INGRESS: Table<ParsedAnnotations> = Table {
    prefix: "",
    owns: is_foreign,
    rows: &[Row {
        name: "kubernetes.io/ingress.allow-http",
        guards: false,
        needs: None,
        effect: "`false` answers plain HTTP with 426",
        parse: |parsed, input| {
            parsed.redirects.is_refused = input.value == "false";
            Ok(())
        },
    }],
};

fn is_foreign(key: &str) -> bool {
    if key == keys::INGRESS_CLASS || key.starts_with(nginx::PREFIX) || key.starts_with(kong::PREFIX)
    {
        return false;
    }
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    key.starts_with("kubernetes.io/ingress.")
        || CONTROLLERS.iter().any(|part| domain.contains(part))
}
