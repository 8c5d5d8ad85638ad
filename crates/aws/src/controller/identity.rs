//! Follows an `identityRef` to its credentials, checking at every link that the namespace may use
//! it.

use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::Api;
use kube::api::{DynamicObject, PostParams};
use serde::Deserialize;
use serde_json::{Value, json};
use tombolo_api::Selector;
use tombolo_cluster::{describe, status_code};

use super::{Context, resources};
use crate::cloud::{Chain, Keys};
use crate::identities::{AllowedNamespaces, CommonSpec, RoleSpec, StaticSpec};
use crate::spec::{IdentityKind, IdentityRef};

/// It also ends a chain that leads back to itself.
const MAX_LINKS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the namespace {namespace} may not use {identity}; add it to that identity's spec.allowedNamespaces"
    )]
    Forbidden {
        namespace: String,
        identity: String,
        is_source: bool,
    },
    #[error("{0}")]
    Unusable(String),
}

pub async fn resolve(
    context: &Context,
    namespace: &str,
    first: &IdentityRef,
) -> Result<Chain, Error> {
    let mut chain = Chain::default();
    let mut link = first.clone();
    for depth in 0..MAX_LINKS {
        let identity = format!("{} {}", link.kind.name(), link.name);
        let invalid = |error: serde_json::Error| Error::Unusable(format!("{identity}: {error}"));
        let spec = read(context, &link)
            .await?
            .ok_or_else(|| Error::Unusable(format!("there is no {identity}")))?["spec"]
            .take();
        // Nothing else about an identity is told to a namespace that may not use it.
        let common: Option<CommonSpec> = Deserialize::deserialize(&spec).map_err(invalid)?;
        let allowed = common.and_then(|common| common.allowed_namespaces);
        if !allows(context, allowed, namespace).await? {
            return Err(Error::Forbidden {
                namespace: namespace.to_owned(),
                identity,
                is_source: depth > 0,
            });
        }
        match link.kind {
            IdentityKind::Controller => return Ok(chain),
            IdentityKind::Static => {
                let spec = StaticSpec::deserialize(&spec).map_err(invalid)?;
                let keys = keys(context, &spec.secret_ref).await?;
                return Ok(Chain {
                    keys: Some(keys),
                    ..chain
                });
            }
            IdentityKind::Role => {
                let spec = RoleSpec::deserialize(&spec).map_err(invalid)?;
                chain.roles.insert(0, spec.role);
                match spec.source_identity_ref {
                    Some(source) => link = source,
                    None => return Ok(chain),
                }
            }
        }
    }
    Err(Error::Unusable(format!(
        "the sourceIdentityRefs from {} form a loop, or more than {MAX_LINKS} links",
        first.name
    )))
}

async fn read(context: &Context, link: &IdentityRef) -> Result<Option<Value>, Error> {
    let kind = link.kind.name();
    let is_controller = link.kind == IdentityKind::Controller;
    if is_controller && link.name != "default" {
        return Err(Error::Unusable(format!("an {kind} must be named default")));
    }
    let api = resources::api(&context.client, None, kind);
    let found = resources::get(&api, &link.name).await?;
    if found.is_some() || !is_controller || !context.gates.create_controller_identity {
        return Ok(found);
    }
    let open = DynamicObject::new(&link.name, &resources::infrastructure(kind))
        .data(json!({"spec": {"allowedNamespaces": {}}}));
    match api.create(&PostParams::default(), &open).await {
        Err(error) if status_code(&error) != Some(409) => Err(error.into()),
        _ => Ok(resources::get(&api, &link.name).await?),
    }
}

/// Absent allows none, `{}` allows all, and otherwise an empty selector matches none.
async fn allows(
    context: &Context,
    allowed: Option<AllowedNamespaces>,
    namespace: &str,
) -> Result<bool, Error> {
    let Some(AllowedNamespaces { list, selector }) = allowed else {
        return Ok(false);
    };
    if list.iter().flatten().any(|name| name == namespace) {
        return Ok(true);
    }
    if selector == Selector::default() {
        return Ok(list.is_none());
    }
    let labels = Api::<Namespace>::all(context.client.clone())
        .get(namespace)
        .await?
        .metadata
        .labels;
    Ok(selector.matches(
        &labels
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.into(), value.into()))
            .collect(),
    ))
}

async fn keys(context: &Context, name: &str) -> Result<Keys, Error> {
    let namespace = context
        .args
        .secret_namespace
        .as_deref()
        .unwrap_or(context.client.default_namespace());
    let unusable =
        |problem: &str| Error::Unusable(format!("the Secret {namespace}/{name} {problem}"));
    let secret = Api::<Secret>::namespaced(context.client.clone(), namespace)
        .get_opt(name)
        .await?;
    let data = secret
        .ok_or_else(|| unusable("does not exist"))?
        .data
        .unwrap_or_default();
    let read = |key| {
        data.get(key)
            .map(|value| String::from_utf8_lossy(&value.0).trim().to_owned())
            .filter(|value| !value.is_empty())
    };
    Ok(Keys {
        id: read("AccessKeyID").ok_or_else(|| unusable("has no AccessKeyID"))?,
        secret: read("SecretAccessKey").ok_or_else(|| unusable("has no SecretAccessKey"))?,
        session_token: read("SessionToken"),
    })
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Unusable(format!("cannot read the identity: {}", describe(&error)))
    }
}
