//! Kong's certificates, and the server names that choose them.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use serde_json::json;
use tombolo_model::{Certificate, Model, Origin, OriginKind, Route, Str};

use super::{Caveats, Exclusions, digest, tags};

/// A certificate, and the names that it is served for.
#[derive(PartialEq)]
pub(super) struct Served {
    certificate: Arc<Certificate>,
    names: Vec<Str>,
}

/// A name has one certificate in Kong. A listener's first one wins, and then those of `routes`,
/// which come oldest first. The result is by Secret.
pub(super) fn choose<'a>(
    model: &'a Model,
    routes: impl Iterator<Item = &'a Route>,
    excluded: &Exclusions,
    caveats: &mut Caveats,
) -> BTreeMap<Origin, Served> {
    let mut wanted = Vec::new();
    for (_, listener) in model.listeners() {
        let name = listener.hostname.clone().unwrap_or_else(|| "*".into());
        wanted.extend(
            listener
                .certificates
                .iter()
                .map(|it| (&listener.id.owner, name.clone(), it)),
        );
    }
    for route in routes {
        for host in &route.certificates {
            // One Ingress must not make its certificate everybody's default.
            let names = host
                .hostname
                .as_ref()
                .map_or(&host.certificate.names[..], std::slice::from_ref);
            let names = names.iter().filter(|name| *name != "*");
            wanted.extend(names.map(|name| (&route.origin, name.clone(), &host.certificate)));
        }
    }

    let mut holders = BTreeMap::<Str, &Arc<Certificate>>::new();
    let mut served = BTreeMap::<Origin, Served>::new();
    for (owner, name, certificate) in wanted {
        let (namespace, secret) = certificate.source.split_once('/').unwrap_or_default();
        let origin = Origin::new(OriginKind::Secret, namespace, secret);
        if excluded.contains_key(&origin) {
            continue;
        }
        if let Some(holder) = holders.get(&name) {
            if holder.chain != certificate.chain {
                caveats.add(
                    owner,
                    format!("Kong has one certificate for {name}, and it is not that of {origin}"),
                );
            }
            continue;
        }
        holders.insert(name.clone(), certificate);
        let new = || Served {
            certificate: certificate.clone(),
            names: Vec::new(),
        };
        served.entry(origin).or_insert_with(new).names.push(name);
    }
    served
}

impl Served {
    pub fn render(&self, secret: &Origin) -> String {
        let id = digest(secret);
        let server_names = self
            .names
            .iter()
            .map(|name| json!({ "name": name, "tags": tags(secret) }));
        let entity = json!({
            "id": format!("{:08x}-0000-4000-8000-{:012x}", id >> 32, id & 0xffff_ffff),
            "cert": self.certificate.chain.iter().map(|der| pem(der)).collect::<String>(),
            "key": String::from_utf8_lossy(self.certificate.key.expose()),
            "snis": Vec::from_iter(server_names),
            "tags": tags(secret),
        });
        entity.to_string()
    }
}

fn pem(der: &[u8]) -> String {
    let lines: String = der
        .chunks(48)
        .map(|chunk| base64::engine::general_purpose::STANDARD.encode(chunk) + "\n")
        .collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}
