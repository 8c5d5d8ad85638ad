//! Kong's certificates, and the server names that choose them.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use serde_json::{Value, json};
use tombolo_model::{Certificate, Listener, Origin, OriginKind, Route};

use super::{Builder, Exclusions, digest};

/// A name has one certificate in Kong. A listener's first one wins, and then those of `routes`,
/// which come oldest first.
pub(super) fn render<'a>(
    out: &mut Builder<'_>,
    listeners: impl Iterator<Item = &'a Listener>,
    routes: &[&'a Route],
    excluded: &Exclusions,
) -> Vec<Value> {
    // One Ingress must not make its certificate everybody's default, so it has to name its hosts.
    let of_routes = routes
        .iter()
        .flat_map(|route| &route.certificates)
        .filter_map(|host| Some((host.hostname.as_deref()?, &host.certificate)));
    let of_listeners = listeners.filter_map(|listener| {
        Some((
            listener.hostname.as_deref().unwrap_or("*"),
            listener.certificates.first()?,
        ))
    });
    let mut claimed = BTreeSet::new();
    let mut used: BTreeMap<Origin, (&Certificate, Vec<Value>)> = BTreeMap::new();
    for (name, certificate) in of_listeners.chain(of_routes) {
        let (namespace, secret) = certificate.source.split_once('/').unwrap_or_default();
        let origin = Origin::new(OriginKind::Secret, namespace, secret);
        if !excluded.contains_key(&origin) && claimed.insert(name) {
            let sni = json!({ "name": name, "tags": out.tags(&origin) });
            used.entry(origin)
                .or_insert((certificate, Vec::new()))
                .1
                .push(sni);
        }
    }
    let entity = |(origin, (certificate, snis)): (Origin, (&Certificate, Vec<Value>))| {
        let id = digest(&origin);
        json!({
            "id": format!("{:08x}-0000-4000-8000-{:012x}", id >> 32, id & 0xffff_ffff),
            "cert": certificate.chain.iter().map(|der| pem(der)).collect::<String>(),
            "key": String::from_utf8_lossy(certificate.key.expose()),
            "snis": snis,
            "tags": out.tags(&origin),
        })
    };
    used.into_iter().map(entity).collect()
}

fn pem(der: &[u8]) -> String {
    let lines: String = der
        .chunks(48)
        .map(|chunk| base64::engine::general_purpose::STANDARD.encode(chunk) + "\n")
        .collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}
