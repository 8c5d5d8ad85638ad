//! Asks for a cluster to be drained, and reads how far that has come.

use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use tombolo_api::status::condition::DRAINED;
use tombolo_cluster::watch::dynamic_api;
use tombolo_cluster::{absent_is_none, status_code};

use crate::kinds::Feed;
use crate::object::{Object, items, text};
use crate::{Fault, keys, peer};

/// The reason of `Drained` on the FleetMember of a member without peers.
pub(crate) const OUT_OF_ANSWERS: &str = "OutOfAnswers";

/// The object on which a cluster's drain is declared: its FleetMember, or its own Peer.
pub struct Switch {
    api: Api<DynamicObject>,
    feed: Feed,
    object: Object,
}

/// How far a drain has come.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// None is asked for, and none is reported.
    Serving,
    /// With what is being waited for.
    Pending(String),
    /// No answer leads to the cluster. It has no peers, so nothing tells whether it is idle.
    OutOfAnswers,
    /// No answer leads to the cluster, and its gateway is idle.
    Idle,
}

impl Switch {
    /// Finds the FleetMember of this name, or else the cluster's own Peer.
    pub async fn find(cluster: &Client, namespace: &str, name: &str) -> Result<Self, Fault> {
        let member = Self::get(cluster, Feed::Reports, Some(namespace), name).await;
        let refusal = match member {
            Ok(Some(member)) => return Ok(member),
            Ok(None) => None,
            // An API server checks permission first, also for a kind that it does not have.
            Err(error) if status_code(&error) == Some(403) => Some(error),
            Err(error) => return Err(error.into()),
        };
        let message = match (Self::get(cluster, Feed::Peers, None, name).await?, refusal) {
            (Some(own), _) if peer::is_own(&own.object) => return Ok(own),
            (_, Some(refusal)) => return Err(refusal.into()),
            (Some(_), None) => {
                format!("{name} is another cluster; name its --context, or that of its hub")
            }
            (None, None) => format!(
                "this cluster has neither a FleetMember {namespace}/{name} nor a Peer {name}; \
                 see --namespace and --context"
            ),
        };
        Err(Fault::new("NotFound", message))
    }

    async fn get(
        cluster: &Client,
        feed: Feed,
        namespace: Option<&str>,
        name: &str,
    ) -> kube::Result<Option<Self>> {
        let api = dynamic_api(cluster, namespace, &feed.resource().best());
        let found = absent_is_none(api.get(name).await)?;
        Ok(found.map(|raw| Self {
            api,
            object: Object::new(&feed, raw),
            feed,
        }))
    }

    /// The FleetMember through which a hub has drained this Peer, and will do so again.
    pub fn held_by(&self) -> Option<&str> {
        let holder = self.object.annotations.get(keys::DRAINED_BY);
        holder.map(String::as_str)
    }

    /// Sets or removes `spec.drain`.
    pub async fn set(&mut self, drain: bool) -> Result<(), Fault> {
        let patch = Patch::Merge(json!({ "spec": { "drain": drain.then_some(true) } }));
        let name = &self.object.key.name;
        let patched = self
            .api
            .patch(name, &PatchParams::default(), &patch)
            .await?;
        self.object = Object::new(&self.feed, patched);
        if drain && !is_asked_for(&self.object) {
            return Err(Fault::new(
                "Rejected",
                "the hub's CRD of FleetMember has no spec.drain; apply what tombolo crds prints",
            ));
        }
        Ok(())
    }

    /// Reads the object again.
    pub async fn progress(&mut self) -> Result<Progress, Fault> {
        self.object = Object::new(&self.feed, self.api.get(&self.object.key.name).await?);
        Ok(match self.feed {
            Feed::Peers => of_peer(&self.object),
            _ => of_member(&self.object),
        })
    }
}

/// Whether a FleetMember or a Peer has `spec.drain`.
pub(crate) fn is_asked_for(object: &Object) -> bool {
    object.spec()["drain"] == true
}

/// What a cluster's controller says on its own Peer.
pub(crate) fn of_peer(own: &Object) -> Progress {
    if !is_asked_for(own) {
        return Progress::Serving;
    }
    match condition(own).filter(|it| it["observedGeneration"].as_i64() == own.generation) {
        Some(drained) if drained["status"] == "True" => Progress::Idle,
        Some(drained) => Progress::Pending(text(&drained["message"]).to_owned()),
        None => Progress::Pending("The cluster's controller has not answered yet".to_owned()),
    }
}

/// The hub keeps the condition only while a drain is asked for or being undone.
fn of_member(member: &Object) -> Progress {
    match (is_asked_for(member), condition(member)) {
        (false, None) => Progress::Serving,
        (_, Some(drained)) if drained["status"] != "True" => {
            Progress::Pending(text(&drained["message"]).to_owned())
        }
        (true, Some(drained)) if drained["reason"] == OUT_OF_ANSWERS => Progress::OutOfAnswers,
        (true, Some(_)) => Progress::Idle,
        _ => Progress::Pending("The hub's fleet role has not answered yet".to_owned()),
    }
}

fn condition(object: &Object) -> Option<&serde_json::Value> {
    items(&object.status()["conditions"])
        .iter()
        .find(|condition| condition["type"] == DRAINED)
}
