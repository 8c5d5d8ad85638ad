//! Peer and FleetService. The CRDs are derived from these types, and their comments are the descriptions.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::decode::{Reader, label};
use crate::status::{FleetHealth, condition};
use crate::{Str, keys, syntax};

const CLUSTER_NAME: &str = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$";
const MAX_ADDRESSES: usize = 16;
const MAX_CLUSTERS: usize = 64;

/// A cluster whose gateway takes requests from this one, and sends it some. It is named after that cluster.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Peer {
    /// Where its peer listener is, each as HOST:PORT. With none it may call this cluster, and is never called.
    #[schemars(length(max = MAX_ADDRESSES))]
    pub addresses: Option<Vec<String>>,
    /// PEM: the authority of its certificate, or the self-signed certificate itself. That has the Peer's name as a DNS name.
    pub ca_bundle: Option<String>,
    /// Give it only what no other cluster takes. On the Peer of this cluster's own name, it drains this cluster.
    pub drain: Option<bool>,
    /// Whether a controller has published it for its own cluster.
    #[serde(skip)]
    pub is_published: bool,
    /// Its condition `Reachable` and that one's message, as a running controller wrote them.
    #[serde(skip)]
    pub reported: Option<(bool, Str)>,
}

/// Lets the Service of this name fail over to peers, and take their requests.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FleetService {
    /// The peers to try after this cluster, and no others. By default all, from the nearest on.
    #[schemars(length(min = 1, max = MAX_CLUSTERS), inner(pattern(CLUSTER_NAME)))]
    pub order: Option<Vec<String>>,
    /// A steady split by cluster, in place of local first. A cluster that is left out gets only what the others cannot take.
    pub weights: Option<BTreeMap<String, u16>>,
    /// The peers whose requests to take. By default all; an empty list means none.
    #[schemars(length(max = MAX_CLUSTERS), inner(pattern(CLUSTER_NAME)))]
    pub from: Option<Vec<String>>,
    /// The Service's ports to share. By default all that are TCP.
    #[schemars(length(min = 1), inner(range(min = 1, max = 65535)))]
    pub ports: Option<Vec<u16>>,
    /// As a running controller wrote it.
    #[serde(skip)]
    pub reported: FleetHealth,
}

impl Peer {
    pub(crate) fn decode(reader: &mut Reader, metadata: &ObjectMeta, body: &Value) -> Option<Self> {
        let peer = optional_spec(reader, body, |peer: &Self, reader| {
            let count = peer.addresses.iter().flatten().count();
            reader.count(count, 0..=MAX_ADDRESSES, "spec.addresses");
        })?;
        let mut conditions = body["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        let reachable = conditions.find(|it| it["type"] == condition::REACHABLE);
        Some(Self {
            is_published: label(metadata, keys::OWN_PEER) == Some("true"),
            reported: reachable
                .and_then(|it| Some((it["status"] == "True", it["message"].as_str()?.into()))),
            ..peer
        })
    }

    pub fn is_drained(&self) -> bool {
        self.drain == Some(true)
    }
}

impl FleetService {
    pub(crate) fn decode(reader: &mut Reader, body: &Value) -> Option<Self> {
        Some(Self {
            reported: FleetHealth::deserialize(&body["status"]).unwrap_or_default(),
            ..optional_spec(reader, body, Self::validate)?
        })
    }

    pub fn shares(&self, port: u16) -> bool {
        self.ports.as_ref().is_none_or(|it| it.contains(&port))
    }

    /// Each cluster that it names, with the field that does.
    pub fn named_clusters(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let order = self.order.iter().flatten().map(|it| ("spec.order", it));
        let weights = self
            .weights
            .iter()
            .flatten()
            .map(|(it, _)| ("spec.weights", it));
        let from = self.from.iter().flatten().map(|it| ("spec.from", it));
        order
            .chain(weights)
            .chain(from)
            .map(|(field, name)| (field, name.as_str()))
    }

    fn validate(&self, reader: &mut Reader) {
        if let Some(order) = &self.order {
            reader.count(order.len(), 1..=MAX_CLUSTERS, "spec.order");
        }
        reader.count(
            self.from.iter().flatten().count(),
            0..=MAX_CLUSTERS,
            "spec.from",
        );
        for (field, name) in self.named_clusters() {
            reader.require(
                syntax::is_label(name),
                field,
                format_args!("{name:?} must be a lower-case DNS label"),
            );
        }
        if let Some(ports) = &self.ports {
            reader.require(
                !ports.is_empty(),
                "spec.ports",
                "must not be empty; leave it out to share all",
            );
            reader.require(!ports.contains(&0), "spec.ports", "must be from 1 to 65535");
        }
    }
}

/// Every field of both kinds has a default, so `spec` may be left out.
fn optional_spec<T: DeserializeOwned + Default>(
    reader: &mut Reader,
    body: &Value,
    validate: impl FnOnce(&T, &mut Reader),
) -> Option<T> {
    #[derive(Deserialize)]
    struct Body<T> {
        spec: Option<T>,
    }
    let spec = reader.read::<Body<T>>(body)?.spec.unwrap_or_default();
    if reader.is_strict() {
        validate(&spec, reader);
    }
    Some(spec)
}
