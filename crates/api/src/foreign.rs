//! Other controllers' policies. We apply none, and read only what each targets and whether it guards.

use serde::Deserialize;
use serde_json::Value;

use crate::keys::GATEWAY_GROUP;
use crate::{Kind, Map, ObjectRef, Selector, Str};

pub(crate) const ENVOY_GROUP: &str = "gateway.envoyproxy.io";
pub(crate) const KGATEWAY_GROUP: &str = "gateway.kgateway.dev";
pub(crate) const NGINX_GROUP: &str = "gateway.nginx.org";
pub(crate) const FSM_GROUP: &str = "gateway.flomesh.io";
pub(crate) const FSM_EXTENSION_GROUP: &str = "extension.gateway.flomesh.io";

/// Marks the CRD of any policy kind.
pub const POLICY_LABEL: &str = "gateway.networking.k8s.io/policy";

/// The fields that can restrict access or verify a backend. `*` stands for any item of a list.
pub fn guarding_fields(kind: Kind) -> Option<&'static [&'static str]> {
    Some(match kind {
        Kind::SecurityPolicy => &[
            "spec.apiKeyAuth",
            "spec.authorization",
            "spec.basicAuth",
            "spec.csrf",
            "spec.extAuth",
            "spec.jwt",
            "spec.oidc",
        ],
        Kind::ClientTrafficPolicy => &["spec.tls.clientValidation"],
        Kind::EnvoyExtensionPolicy => &[
            "spec.dynamicModule",
            "spec.extProc",
            "spec.lua",
            "spec.wasm",
        ],
        Kind::KgatewayTrafficPolicy => &[
            "spec.acl",
            "spec.apiKeyAuth",
            "spec.basicAuth",
            "spec.csrf",
            "spec.extAuth",
            "spec.extProc",
            "spec.jwt",
            "spec.jwtAuth",
            "spec.oauth2",
            "spec.rbac",
        ],
        Kind::ListenerPolicy => &[
            "spec.default.clientCertificateValidation",
            "spec.default.rbac",
            "spec.perPort.*.listener.clientCertificateValidation",
            "spec.perPort.*.listener.rbac",
        ],
        Kind::BackendConfigPolicy => &["spec.tls"],
        Kind::AccessPolicy
        | Kind::SnippetsPolicy
        | Kind::WafPolicy
        | Kind::AccessControlPolicy
        | Kind::GatewayTlsPolicy
        | Kind::UpstreamTlsPolicy
        | Kind::RouteRuleFilterPolicy
        | Kind::ListenerFilter => &["spec"],
        _ => return None,
    })
}

#[derive(Clone, Debug, PartialEq)]
pub struct ForeignPolicy {
    pub targets: Vec<PolicyTarget>,
    /// The first of its kind's guarding fields that it sets.
    pub guard: Option<&'static str>,
}

/// One or more objects that a policy is for.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicyTarget {
    pub kind: Kind,
    /// Unset means any.
    namespace: Option<Str>,
    choice: Choice,
    /// The name of a listener, a rule or a port.
    pub section: Option<Str>,
}

#[derive(Clone, Debug, PartialEq)]
enum Choice {
    Name(Str),
    Labels(Selector),
}

impl ForeignPolicy {
    /// It never fails: a policy that its own controller would refuse was still meant to guard.
    pub(crate) fn decode(id: &ObjectRef, body: &Value) -> Self {
        let fields = guarding_fields(id.kind).unwrap_or_default();
        Self {
            targets: PolicyTarget::all(&id.namespace, body),
            guard: fields.iter().copied().find(|field| is_set(body, field)),
        }
    }
}

impl PolicyTarget {
    /// Those of a policy of any kind in `namespace`, as far as they are of kinds that we read.
    pub fn all(namespace: &Str, body: &Value) -> Vec<Self> {
        let spec = &body["spec"];
        let items = |field: &str| spec[field].as_array().into_iter().flatten();
        let named = items("targetRefs")
            .chain([&spec["targetRef"]])
            .filter_map(|target| {
                Self::new(
                    namespace,
                    target,
                    Choice::Name(target["name"].as_str()?.into()),
                )
            });
        let selected = items("targetSelectors").filter_map(|target| {
            // A selector that cannot be read selects everything.
            let selector = Selector::deserialize(target).unwrap_or_default();
            Self::new(namespace, target, Choice::Labels(selector))
        });
        named.chain(selected).collect()
    }

    fn new(own_namespace: &Str, target: &Value, choice: Choice) -> Option<Self> {
        let text = |field: &str| target[field].as_str();
        let name = text("kind")?;
        let kind = match text("group") {
            Some(group) => Kind::find(group, name)?,
            None => Kind::find(GATEWAY_GROUP, name).or_else(|| Kind::find("", name))?,
        };
        let namespace = match (text("namespace"), target["namespaces"]["from"].as_str()) {
            _ if !kind.is_namespaced() => Some(Str::new()),
            (Some(namespace), _) => Some(namespace.into()),
            (None, None | Some("Same")) => Some(own_namespace.clone()),
            (None, Some(_)) => None,
        };
        let section = text("sectionName").or(text("rule")).map(Str::from);
        Some(Self {
            kind,
            namespace,
            choice,
            section,
        })
    }

    /// The object, unless the target chooses by labels.
    pub fn named(&self) -> Option<ObjectRef> {
        match (&self.choice, &self.namespace) {
            (Choice::Name(name), Some(namespace)) => {
                Some(ObjectRef::new(self.kind, namespace, name))
            }
            _ => None,
        }
    }

    pub fn covers(&self, id: &ObjectRef, labels: &Map) -> bool {
        let is_chosen = || match &self.choice {
            Choice::Name(name) => *name == id.name,
            Choice::Labels(selector) => selector.matches(labels),
        };
        self.kind == id.kind
            && self
                .namespace
                .as_ref()
                .is_none_or(|only| *only == id.namespace)
            && is_chosen()
    }
}

fn is_set(value: &Value, path: &str) -> bool {
    let (step, rest) = path.split_once('.').unwrap_or((path, ""));
    match value {
        Value::Null => false,
        _ if path.is_empty() => true,
        Value::Array(items) if step == "*" => items.iter().any(|item| is_set(item, rest)),
        Value::Object(fields) => fields.get(step).is_some_and(|field| is_set(field, rest)),
        // What has another shape than we know could hold anything.
        _ => true,
    }
}
