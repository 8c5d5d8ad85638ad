//! Members: which objects define them, and how they are reached.
//!
//! [`list`] and [`connect`] are for commands that look at a fleet from its hub.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::api::ListParams;
use serde::{Deserialize, Serialize};
use tombolo_api::Map;
use tombolo_cluster::absent_is_none;
use tombolo_cluster::watch::dynamic_api;

pub(crate) mod allowance;
pub(crate) mod eks;
mod kubeconfig;
pub(crate) mod link;

use crate::kinds::Feed;
use crate::object::{Key, Object, text};
use crate::{Fault, keys};
pub use eks::RolePattern;

/// The feeds whose objects define members.
pub(crate) const FEEDS: [Feed; 4] = [
    Feed::Eks,
    Feed::Clusters,
    Feed::ClusterSecrets,
    Feed::MemberSecrets,
];
/// The reason of a member that has not been tried yet.
pub(crate) const CONNECTING: &str = "Connecting";
pub(crate) const SERVICES_READY: &str = "MultiClusterServicesReady";
const SECRET_SUFFIX: &str = "-kubeconfig";

/// What the authors of members' objects may make the hub do.
#[derive(Clone, Debug)]
pub struct Restrictions {
    /// The IAM roles that an EKS object may name.
    pub roles: Vec<RolePattern>,
    /// Whether a kubeconfig may skip TLS or its verification.
    pub allows_insecure: bool,
    /// How much memory what one member sends may take.
    pub max_member_mib: usize,
}

impl Default for Restrictions {
    fn default() -> Self {
        Self {
            roles: Vec::new(),
            allows_insecure: false,
            max_member_mib: 1024,
        }
    }
}

/// A member as the hub last reported it.
#[derive(Clone, Debug)]
pub struct Report {
    pub namespace: String,
    pub name: String,
    /// The kind that defines it: `EKS`, `Cluster` or `Secret`.
    pub source: String,
    pub labels: Map,
    /// `Ready` comes first.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

impl Report {
    /// Fails if the hub does not reach it.
    pub fn reachable(&self) -> Result<(), Fault> {
        match self
            .conditions
            .first()
            .filter(|ready| ready.status != "True")
        {
            Some(ready) => Err(Fault::new(
                "Unreachable",
                format!("{}: {}", ready.reason, ready.message),
            )),
            None => Ok(()),
        }
    }
}

impl Condition {
    /// Whether it is false only because the member has not asked for Multi-Cluster Services.
    pub fn is_unasked(&self) -> bool {
        self.r#type == SERVICES_READY && self.reason == Fault::KIND_NOT_SERVED
    }
}

/// Lists the members of one namespace or of all. A cluster that is no hub has none.
pub async fn list(hub: &Client, namespace: Option<&str>) -> kube::Result<Vec<Report>> {
    let api = dynamic_api(hub, namespace, &Feed::Reports.resource().best());
    let reports = absent_is_none(api.list(&ListParams::default()).await)?
        .into_iter()
        .flatten()
        .map(|raw| Report {
            source: text(&raw.data["status"]["source"]).to_owned(),
            conditions: Vec::deserialize(&raw.data["status"]["conditions"]).unwrap_or_default(),
            labels: raw
                .metadata
                .labels
                .into_iter()
                .flatten()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
            namespace: raw.metadata.namespace.unwrap_or_default(),
            name: raw.metadata.name.unwrap_or_default(),
        });
    Ok(reports.collect())
}

/// Makes a client for a member, from its object on the hub. An EKS member's token is not renewed.
pub async fn connect(
    hub: &Client,
    namespace: &str,
    name: &str,
    restrictions: &Restrictions,
) -> Result<Client, Fault> {
    let key = Key::new(namespace, name);
    let secret = format!("{name}{SECRET_SUFFIX}");
    let mut found = Vec::new();
    for (feed, name) in FEEDS
        .into_iter()
        .zip([name, name, &secret, &secret])
        .chain([(Feed::MemberSecrets, name)])
    {
        for resource in feed.resource().all_versions() {
            let raw = absent_is_none(dynamic_api(hub, Some(namespace), &resource).get(name).await)?;
            found.extend(raw.map(|raw| (feed.clone(), Object::new(&feed, raw))));
        }
    }
    found.retain(|(feed, object)| {
        *feed != Feed::MemberSecrets || object.labels.contains_key(keys::MEMBER)
    });
    let get = |feed, key: &Key| {
        found
            .iter()
            .find(|(of, it)| *of == feed && it.key == *key)
            .map(|(_, it)| it)
    };
    let member = Member::find(&key, get).ok_or_else(|| not_found(&key))?;
    link::Dialer::new(restrictions.clone())
        .dial(&member.access)
        .await
        .map(|(client, _)| client)
}

#[derive(Clone, PartialEq)]
pub(crate) struct Member {
    /// The feed and the key of the object that defines it.
    pub source: (Feed, Key),
    pub uid: String,
    pub labels: Map,
    pub is_deleting: bool,
    pub is_cascading: bool,
    pub access: Access,
}

/// How to reach a member. It holds credentials, so it never prints.
#[derive(Clone, PartialEq)]
pub(crate) enum Access {
    Eks(eks::Cluster),
    /// In base64, as the Secret has it.
    Kubeconfig(String),
    Unusable(Fault),
}

impl Member {
    /// Looks only in the member's own namespace. An EKS object comes before a Cluster, and that
    /// before a Secret.
    pub fn find<'a>(key: &Key, get: impl Fn(Feed, &Key) -> Option<&'a Object>) -> Option<Self> {
        let secret_key = key.sibling(format!("{}{SECRET_SUFFIX}", key.name));
        let kubeconfig = |secret: Option<&Object>| match secret
            .and_then(|it| it.body["data"]["value"].as_str())
        {
            Some(encoded) => Access::Kubeconfig(encoded.to_owned()),
            None => Access::Unusable(Fault::new(
                "KubeconfigMissing",
                format!(
                    "expected the key \"value\" in Secret {secret_key}, labelled {} or {}",
                    keys::CLUSTER_NAME,
                    keys::MEMBER
                ),
            )),
        };
        let labelled = get(Feed::MemberSecrets, &secret_key);
        let (feed, object, access) = if let Some(object) = get(Feed::Eks, key) {
            (
                Feed::Eks,
                object,
                eks::Cluster::of(object).map_or_else(Access::Unusable, Access::Eks),
            )
        } else if let Some(object) = get(Feed::Clusters, key) {
            (
                Feed::Clusters,
                object,
                kubeconfig(get(Feed::ClusterSecrets, &secret_key).or(labelled)),
            )
        } else {
            let secret = labelled.or_else(|| {
                get(Feed::MemberSecrets, key).filter(|_| !key.name.ends_with(SECRET_SUFFIX))
            })?;
            (Feed::MemberSecrets, secret, kubeconfig(Some(secret)))
        };
        Some(Self {
            source: (feed, object.key.clone()),
            uid: object.uid.clone(),
            labels: object.labels.clone(),
            is_deleting: object.is_deleting,
            is_cascading: is_cascading(object),
            access,
        })
    }

    pub fn reference(&self) -> ObjectReference {
        let (feed, key) = &self.source;
        let uid = Some(self.uid.clone());
        let resource = feed.resource().best();
        ObjectReference {
            api_version: Some(resource.api_version),
            kind: Some(resource.kind),
            namespace: Some(key.namespace.to_string()),
            name: Some(key.name.to_string()),
            uid,
            ..ObjectReference::default()
        }
    }
}

/// Whether the garbage collector is deleting what this object owns.
pub(crate) fn is_cascading(object: &Object) -> bool {
    object.is_deleting
        && object
            .finalizers
            .iter()
            .any(|name| name == "foregroundDeletion")
}

/// The member that an object of one of the [`FEEDS`] has a bearing on.
pub(crate) fn named_by(feed: &Feed, key: &Key) -> Key {
    let is_secret = matches!(feed, Feed::ClusterSecrets | Feed::MemberSecrets);
    key.sibling(
        key.name
            .strip_suffix(SECRET_SUFFIX)
            .filter(|_| is_secret)
            .unwrap_or(&key.name),
    )
}

pub(crate) fn not_found(key: &Key) -> Fault {
    let name = &key.name;
    let namespace = &key.namespace;
    Fault::new(
        "MemberNotFound",
        format!("namespace {namespace} has no EKS, Cluster or member Secret named {name}"),
    )
}
