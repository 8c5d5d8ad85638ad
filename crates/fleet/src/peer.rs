//! A cluster's own Peer, which its controller publishes for other clusters to trust.

use kube::Client;
use kube::api::ListParams;
use serde_json::{Value, json};
use tombolo_api::keys::OWN_PEER;
use tombolo_cluster::absent_is_none;
use tombolo_cluster::watch::dynamic_api;

use crate::Fault;
use crate::kinds::Feed;
use crate::object::{Object, pick};

/// Reads a cluster's own Peer, as a manifest to apply to another cluster.
pub async fn manifest(cluster: &Client) -> Result<Value, Fault> {
    let resource = Feed::Peers.resource().best();
    let params = ListParams::default().labels(&format!("{OWN_PEER}=true"));
    let listed = absent_is_none(dynamic_api(cluster, None, &resource).list(&params).await)?;
    let found: Vec<_> = listed
        .into_iter()
        .flatten()
        .map(|raw| Object::new(&Feed::Peers, raw))
        .collect();
    match &found[..] {
        [own] => Ok(json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": { "name": own.key.name },
            "spec": shared_spec(own),
        })),
        [] => Err(Fault::new(
            "NotFound",
            "this cluster has published no Peer; set clusterName and peers.enabled in the chart, \
             or run its controller with --cluster-name",
        )),
        several => {
            let names: Vec<_> = several.iter().map(|it| it.key.name.as_str()).collect();
            let message = format!(
                "the Peers {} are all labelled {OWN_PEER}; delete those that are not this cluster's",
                names.join(", ")
            );
            Err(Fault::new("Conflict", message))
        }
    }
}

/// Whether a Peer stands for the cluster that holds it.
pub(crate) fn is_own(peer: &Object) -> bool {
    peer.labels.get(OWN_PEER).is_some_and(|it| it == "true")
}

/// What other clusters need to know.
pub(crate) fn shared_spec(peer: &Object) -> Value {
    pick(peer.spec(), &["addresses", "caBundle"])
}
