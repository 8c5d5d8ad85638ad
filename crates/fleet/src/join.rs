//! The objects that make a cluster a member.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::kinds::{Component, Feed};
use crate::{Fault, keys};

/// The name of the hub's ServiceAccount or group in a member, and of its roles.
pub const ACCOUNT: &str = "tombolo-fleet";
const READ: [&str; 3] = ["get", "list", "watch"];
const WRITE: [&str; 6] = ["get", "list", "watch", "create", "patch", "delete"];

/// A cluster that is to join.
pub struct Candidate {
    /// Its name and namespace on the hub.
    pub name: String,
    pub namespace: String,
    pub labels: BTreeMap<String, String>,
    pub dns_namespace: String,
    /// The kinds that the hub may place on it.
    pub kinds: Vec<Component>,
    /// Whether it takes part in Multi-Cluster Services.
    pub imports_services: bool,
    pub eks: Option<Eks>,
}

pub struct Eks {
    pub account: String,
    pub role: String,
    pub region: String,
}

impl Candidate {
    /// What to apply to the member: the DNS namespace, and the least that the hub must be allowed.
    pub fn member_objects(&self) -> Vec<Value> {
        let rule = |feed: Feed, verbs: &[&str]| json!({ "apiGroups": [feed.resource().group], "resources": [feed.resource().plural], "verbs": verbs });
        let mut rules = Vec::from(
            [
                Feed::Namespaces,
                Feed::Services,
                Feed::ServiceSlices,
                Feed::Gateways,
                Feed::ListenerSets,
                Feed::Exports,
                Feed::Imports,
            ]
            .map(|it| rule(it, &READ)),
        );
        rules.push(rule(Feed::Peers, &WRITE));
        let mut kinds = self.kinds.clone();
        // Whoever may write a Service can already send its requests elsewhere.
        if kinds.contains(&Component::Service) && !kinds.contains(&Component::FleetService) {
            kinds.push(Component::FleetService);
        }
        for kind in &kinds {
            let also: &[&str] = if *kind == Component::ClusterRole {
                &["escalate"]
            } else {
                &[]
            };
            rules.push(rule(Feed::Copies(*kind), &[&WRITE, also].concat()));
        }
        if self.kinds.contains(&Component::ClusterRoleBinding) {
            rules.push(rule(Feed::Copies(Component::ClusterRole), &["bind"]));
        }
        if self.imports_services {
            rules.extend(
                [Feed::Imports, Feed::Services, Feed::ImportedSlices]
                    .map(|feed| rule(feed, &WRITE)),
            );
            let resources = ["serviceexports/status", "serviceimports/status"];
            rules.push(
                json!({ "apiGroups": [Feed::Imports.resource().group], "resources": resources, "verbs": ["patch"] }),
            );
        }

        let global = json!({ "name": ACCOUNT });
        let local = json!({ "name": ACCOUNT, "namespace": self.dns_namespace });
        let mut objects = vec![
            json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": self.dns_namespace } }),
        ];
        let subject = if self.eks.is_some() {
            json!({ "kind": "Group", "name": ACCOUNT })
        } else {
            let account = json!({ "name": ACCOUNT, "namespace": "kube-system" });
            let mut token = account.clone();
            token["annotations"] = json!({ "kubernetes.io/service-account.name": ACCOUNT });
            objects
                .push(json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": account }));
            objects.push(json!({ "apiVersion": "v1", "kind": "Secret", "metadata": token, "type": "kubernetes.io/service-account-token" }));
            json!({ "kind": "ServiceAccount", "name": ACCOUNT, "namespace": "kube-system" })
        };
        for (kind, metadata, rules) in [
            ("ClusterRole", global, rules),
            ("Role", local, vec![rule(Feed::DnsSlices, &WRITE)]),
        ] {
            let version = "rbac.authorization.k8s.io/v1";
            objects.push(json!({ "apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules }));
            objects.push(json!({
                "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata, "subjects": [subject],
                "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": ACCOUNT },
            }));
        }
        objects
    }

    /// What to apply to the hub for an EKS cluster.
    pub fn eks_object(&self, eks: &Eks) -> Value {
        json!({
            "apiVersion": Feed::Eks.resource().best().api_version,
            "kind": "EKS",
            "metadata": { "name": self.name, "namespace": self.namespace, "labels": self.labels },
            "spec": { "accountId": eks.account, "crossAccountRoleName": eks.role, "region": eks.region, "controlPlane": { "clusterName": self.name } },
        })
    }

    /// What to apply to the hub for any other. It reads the token that the member's objects have
    /// given rise to.
    pub async fn secret(&self, member: Client, server: &str) -> Result<Value, Fault> {
        let secret = Api::<Secret>::namespaced(member, "kube-system")
            .get_opt(ACCOUNT)
            .await?;
        let data = secret.and_then(|secret| secret.data).unwrap_or_default();
        let (Some(token), Some(authority)) = (data.get("token"), data.get("ca.crt")) else {
            let message = format!(
                "Secret kube-system/{ACCOUNT} holds no token yet; apply the member's objects first"
            );
            return Err(Fault::new("TokenMissing", message));
        };
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": self.name,
            "clusters": [{ "name": self.name, "cluster": { "server": server, "certificate-authority-data": authority } }],
            "users": [{ "name": ACCOUNT, "user": { "token": String::from_utf8_lossy(&token.0) } }],
            "contexts": [{ "name": self.name, "context": { "cluster": self.name, "user": ACCOUNT } }],
        });
        let mut metadata = json!({ "name": format!("{}-kubeconfig", self.name), "namespace": self.namespace, "labels": self.labels });
        metadata["labels"][keys::MEMBER] = json!("true");
        Ok(
            json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": { "value": kubeconfig.to_string() } }),
        )
    }
}

/// The trust policy that lets the hub's own IAM role assume a member's.
pub fn trust_policy(hub_role: &str) -> Value {
    // Pod Identity tags its sessions, and a tagged session can assume only a role that allows that.
    let statement = json!({ "Effect": "Allow", "Principal": { "AWS": hub_role }, "Action": ["sts:AssumeRole", "sts:TagSession"] });
    json!({ "Version": "2012-10-17", "Statement": [statement] })
}
