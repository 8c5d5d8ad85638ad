//! The objects that make a cluster a member.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, GroupVersionKind};
use kube::{Api, Client};
use serde_json::{Value, json};
use tombolo_api::syntax;

use crate::catalog::{self, RBAC};
use crate::kinds::{Component, Feed};
use crate::template::Kind;
use crate::{Fault, keys};

/// The name of the hub's ServiceAccount or group in a member, and of its roles.
pub const ACCOUNT: &str = "tombolo-fleet";
const TOKEN_POLLS: usize = 25;
const TOKEN_POLL_INTERVAL: Duration = Duration::from_millis(200);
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
    pub kinds: Vec<PlacedKind>,
    /// Whether it takes part in Multi-Cluster Services.
    pub imports_services: bool,
    pub eks: Option<Eks>,
}

/// What `--kinds` names: a resource that the hub may write.
#[derive(Clone, Debug, PartialEq)]
pub struct PlacedKind {
    group: String,
    plural: String,
}

pub struct Eks {
    pub account: String,
    pub role: String,
    pub region: String,
}

impl PlacedKind {
    /// How to ask for a kind.
    pub(crate) fn word_for(kind: &Kind) -> String {
        match catalog::find(&kind.group, &kind.name) {
            Some(row) => row.kind.to_owned(),
            None if kind.group.is_empty() => format!("{kind}.core"),
            None => kind.to_string(),
        }
    }

    fn new(group: &str, plural: &str) -> Self {
        Self {
            group: group.to_owned(),
            plural: plural.to_owned(),
        }
    }

    fn is(&self, group: &str, plural: &str) -> bool {
        self.group == group && self.plural == plural
    }

    fn rule(&self, verbs: &[&str]) -> Value {
        json!({ "apiGroups": [self.group], "resources": [self.plural], "verbs": verbs })
    }
}

impl FromStr for PlacedKind {
    type Err = String;

    /// The plural of a `Kind.group` is guessed, so one that is irregular needs `plural.group`.
    fn from_str(text: &str) -> Result<Self, String> {
        if text == "*" {
            return Ok(Self::new("*", "*"));
        }
        let (name, group) = match text.split_once('.') {
            Some((name, "core")) => (name, Some("")),
            Some((name, group)) => (name, Some(group)),
            None => (text, None),
        };
        let known = catalog::ROWS.iter().find(|row| {
            (row.kind.eq_ignore_ascii_case(name) || row.plural == name)
                && group.is_none_or(|group| group == row.group)
        });
        if let Some(row) = known {
            return Ok(Self::new(row.group, row.plural));
        }
        match group.filter(|group| group.is_empty() || syntax::is_subdomain(group)) {
            Some(group) if syntax::is_label(name) => Ok(Self::new(group, name)),
            Some(group) if syntax::is_label(&name.to_lowercase()) => {
                let guess = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "", name));
                Ok(Self::new(group, &guess.plural))
            }
            _ => {
                let near = syntax::nearest(name, catalog::ROWS.iter().map(|row| row.kind));
                let hint = near.map(|kind| format!("did you mean {kind}? Otherwise "));
                Err(format!(
                    "{}name it with its group, as in Certificate.cert-manager.io or certificates.cert-manager.io, or pass '*'",
                    hint.unwrap_or_default()
                ))
            }
        }
    }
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
        rules.extend(self.rules_for_placing());
        rules.extend(rules_for_explaining());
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
            objects.push(json!({ "apiVersion": "v1", "kind": "Secret", "metadata": token, "type": keys::TOKEN_SECRET }));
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

    fn rules_for_placing(&self) -> Vec<Value> {
        let mut kinds = self.kinds.clone();
        // Whoever may write a Service can already send its requests elsewhere.
        let shared = Component::FleetService.remote();
        let shared = PlacedKind::new(shared.group, shared.plural);
        if kinds.iter().any(|it| it.is("", "services")) && !kinds.contains(&shared) {
            kinds.push(shared);
        }
        let mut rules = Vec::new();
        for kind in &kinds {
            let also: &[&str] = match (kind.group.as_str(), kind.plural.as_str()) {
                (RBAC, "clusterroles" | "roles") => &["escalate"],
                ("*", _) => &["escalate", "bind"],
                _ => &[],
            };
            rules.push(kind.rule(&[&WRITE, also].concat()));
        }
        let has = |plural: &str| kinds.iter().any(|it| it.is(RBAC, plural));
        if has("clusterrolebindings") || has("rolebindings") {
            rules.push(PlacedKind::new(RBAC, "clusterroles").rule(&["bind"]));
        }
        if has("rolebindings") {
            rules.push(PlacedKind::new(RBAC, "roles").rule(&["bind"]));
        }
        rules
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
        let secrets = Api::<Secret>::namespaced(member, "kube-system");
        let mut secret = secrets.get_opt(ACCOUNT).await?;
        // A controller fills it in a moment after it is made.
        for _ in 0..TOKEN_POLLS {
            if secret.as_ref().is_none_or(|it| it.data.is_some()) {
                break;
            }
            tokio::time::sleep(TOKEN_POLL_INTERVAL).await;
            secret = secrets.get_opt(ACCOUNT).await?;
        }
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

/// Lets `tombolo explain` on the hub read what routes a request.
fn rules_for_explaining() -> Vec<Value> {
    let mut by_group = BTreeMap::<&str, Vec<&str>>::new();
    for kind in tombolo_api::Kind::ALL
        .iter()
        .filter(|kind| is_shown_to_hub(**kind))
    {
        by_group
            .entry(kind.group())
            .or_default()
            .push(kind.plural());
    }
    let rule = |(group, plurals)| json!({ "apiGroups": [group], "resources": plurals, "verbs": ["list", "watch"] });
    by_group.into_iter().map(rule).collect()
}

/// Whether joining lets the hub read a kind. It does not if the kind may hold credentials.
fn is_shown_to_hub(kind: tombolo_api::Kind) -> bool {
    use tombolo_api::Kind::*;
    kind.group() == tombolo_api::keys::GATEWAY_GROUP
        || matches!(
            kind,
            Ingress
                | IngressClass
                | Namespace
                | Service
                | EndpointSlice
                | ServiceImport
                | KongUpstreamPolicy
                | KongServiceFacade
                | BackendTrafficPolicy
                | TrafficPolicy
                | FleetService
                | Peer
        )
}

/// The trust policy that lets the hub's own IAM role assume a member's.
pub fn trust_policy(hub_role: &str) -> Value {
    // Pod Identity tags its sessions, and a tagged session can assume only a role that allows that.
    let statement = json!({ "Effect": "Allow", "Principal": { "AWS": hub_role }, "Action": ["sts:AssumeRole", "sts:TagSession"] });
    json!({ "Version": "2012-10-17", "Statement": [statement] })
}
