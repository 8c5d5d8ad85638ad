//! One cluster as the planner sees it, with the names and tags that follow from it.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::spec::{LoadBalancerKind, Role, Spec, SpecError};
use crate::world::Tags;

/// The tag that holds `namespace/name`. CAPA's own tags hold only the name.
pub const MARK: &str = "tombolo.dev/cluster";
pub const ROLE_TAG: &str = "sigs.k8s.io/cluster-api-provider-aws/role";
pub const CLOUD_TAG_PREFIX: &str = "kubernetes.io/cluster/";
/// The port on which machines serve the Kubernetes API.
pub const API_PORT: i32 = 6443;
/// EventBridge allows no more characters.
pub const MAX_RULE_NAME: usize = 64;
const CAPA_PREFIX: &str = "sigs.k8s.io/cluster-api-provider-aws/";

/// An AWSCluster together with what its Cluster and the flags add to it.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// The name of the owning Cluster, not of the AWSCluster.
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub generation: Option<i64>,
    /// The port that the load balancer listens on.
    pub port: i32,
    pub spec: Spec,
    /// The AWSCluster's status, as we or CAPA last wrote it.
    pub status: Value,
    pub is_deleting: bool,
    pub gates: Gates,
    /// Why the machines would lose their security groups in a takeover.
    pub unfit_machine: Option<String>,
}

/// The feature gates, under CAPA's names and with its defaults.
#[derive(Clone, Copy, Debug)]
pub struct Gates {
    pub instance_events: bool,
    pub tag_user_subnets: bool,
    pub collect_leftovers: bool,
    pub create_controller_identity: bool,
}

impl Cluster {
    /// Reads an AWSCluster, and its Cluster if that is known.
    pub fn new(
        object: &Value,
        name: &str,
        owner: &Value,
        mut gates: Gates,
    ) -> Result<Self, SpecError> {
        let metadata = &object["metadata"];
        if let Some(collect) =
            metadata["annotations"]["aws.cluster.x-k8s.io/external-resource-gc"].as_str()
        {
            gates.collect_leftovers &= !matches!(&*collect.to_lowercase(), "false" | "f" | "0");
        }
        let is_deleting = metadata["deletionTimestamp"].is_string();
        let port = owner["spec"]["clusterNetwork"]["apiServerPort"]
            .as_i64()
            .and_then(|port| port.try_into().ok());
        Ok(Self {
            name: name.to_owned(),
            namespace: metadata["namespace"]
                .as_str()
                .unwrap_or("default")
                .to_owned(),
            uid: metadata["uid"].as_str().unwrap_or_default().to_owned(),
            generation: metadata["generation"].as_i64(),
            port: port.unwrap_or(API_PORT),
            spec: if is_deleting {
                Spec::parse_for_deletion(&object["spec"])?
            } else {
                Spec::parse(&object["spec"])?
            },
            status: object["status"].clone(),
            is_deleting,
            gates,
            unfit_machine: None,
        })
    }

    /// Returns the value of [`MARK`].
    pub fn mark(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// Returns the key of CAPA's ownership tag.
    pub fn owner_tag(&self) -> String {
        format!("{CAPA_PREFIX}cluster/{}", self.name)
    }

    /// Returns the key of the tag that the cloud provider uses.
    pub fn cloud_tag(&self) -> String {
        format!("{CLOUD_TAG_PREFIX}{}", self.name)
    }

    /// Returns the tags of a resource that we make.
    pub fn tags(&self, name: &str, role: &str) -> Tags {
        let mut tags = Tags::from([("Name".to_owned(), name.to_owned())]);
        tags.extend(plain_tags(&self.spec.additional_tags));
        tags.extend([
            (self.owner_tag(), "owned".to_owned()),
            (ROLE_TAG.to_owned(), role.to_owned()),
        ]);
        tags.insert(MARK.to_owned(), self.mark());
        tags
    }

    /// Returns [`Cluster::tags`] for a shared part of the network, named `<cluster>-<suffix>`.
    pub fn common_tags(&self, suffix: &str) -> Tags {
        self.tags(&format!("{}-{suffix}", self.name), "common")
    }

    pub fn group_name(&self, role: Role) -> String {
        format!(
            "{}{}-{}",
            if self.name.starts_with("sg-") {
                "@"
            } else {
                ""
            },
            self.name,
            role.name()
        )
    }

    pub fn queue_name(&self) -> String {
        format!("{}-queue", self.name.replace('.', "-"))
    }

    pub fn rule_name(&self) -> String {
        format!("{}-ec2-rule", self.name)
    }

    /// Returns the name that CAPA's machine controller computes to find the load balancer.
    pub fn load_balancer_name(&self) -> String {
        let balancer = &self.spec.load_balancer;
        if !balancer.name.is_empty() {
            return balancer.name.clone();
        }
        let is_classic = balancer.kind == LoadBalancerKind::Classic;
        let base = if is_classic {
            self.name.clone()
        } else {
            format!("{}-{}", self.namespace, self.name)
        };
        let name = format!("{}-apiserver", base.replace('.', "-"));
        if name.len() <= 32 {
            name
        } else {
            format!("{}-k8s", digest(&base, 28))
        }
    }

    /// Returns the security groups that the status names.
    pub fn recorded_groups(&self) -> BTreeMap<&str, &str> {
        let groups = self.status["networkStatus"]["securityGroups"]
            .as_object()
            .into_iter()
            .flatten();
        groups
            .filter_map(|(role, group)| Some((role.as_str(), group["id"].as_str()?)))
            .collect()
    }

    /// Returns a field of the load balancer that the status names.
    pub fn recorded_load_balancer(&self, field: &str) -> Option<&str> {
        self.status["networkStatus"]["apiServerElb"][field]
            .as_str()
            .filter(|value| !value.is_empty())
    }

    /// Returns a client token that is the same for the same request of the same cluster.
    pub fn token(&self, request: impl serde::Serialize) -> String {
        digest(
            &serde_json::json!([self.uid, self.mark(), request]).to_string(),
            48,
        )
    }
}

impl Default for Gates {
    fn default() -> Self {
        Self {
            instance_events: false,
            tag_user_subnets: true,
            collect_leftovers: true,
            create_controller_identity: true,
        }
    }
}

impl std::str::FromStr for Gates {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut gates = Self::default();
        for setting in text
            .split(',')
            .map(str::trim)
            .filter(|setting| !setting.is_empty())
        {
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            let gate = match name {
                "EventBridgeInstanceState" => &mut gates.instance_events,
                "TagUnmanagedNetworkResources" => &mut gates.tag_user_subnets,
                "ExternalResourceGC" => &mut gates.collect_leftovers,
                "AutoControllerIdentityCreator" => &mut gates.create_controller_identity,
                _ => return Err(format!("there is no gate {name:?}; --help lists them")),
            };
            *gate = value
                .parse()
                .map_err(|_| format!("write {name}=true or {name}=false"))?;
        }
        Ok(gates)
    }
}

/// Tells whether a user may choose a tag: none of AWS's, and none that claims ownership.
pub fn is_plain(key: &str) -> bool {
    !["aws:", "tombolo.dev/", CAPA_PREFIX]
        .iter()
        .any(|prefix| key.starts_with(prefix))
}

pub fn plain_tags(tags: &Tags) -> Tags {
    tags.iter()
        .filter(|(key, _)| is_plain(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// Hashes text to `length` digits and letters, as CAPA does for long names.
pub fn digest(text: &str, length: usize) -> String {
    let hash = blake2b_simd::Params::new()
        .hash_length(length)
        .hash(text.as_bytes());
    hash.as_bytes()
        .iter()
        .filter_map(|byte| char::from_digit(u32::from(byte % 36), 36))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn load_balancers_have_capas_names() {
        for (name, kind, expected) in [
            ("a.b", "classic", "a-b-apiserver"),
            ("a.b", "nlb", "default-a-b-apiserver"),
            (
                "anotherverylongtoolongname",
                "classic",
                "t8gnrbbifaaf5d0k4xmwui3xwvip-k8s",
            ),
        ] {
            let object = json!({"spec": {"region": "r", "controlPlaneLoadBalancer": {"loadBalancerType": kind}}});
            let cluster = Cluster::new(&object, name, &Value::Null, Gates::default()).unwrap();
            assert_eq!(cluster.load_balancer_name(), expected);
        }
    }
}
