//! KongConsumers, with their credentials, groups and plugins.

use std::collections::BTreeMap;
use std::sync::Arc;

use tombolo_api::core::OpaqueSecret;
use tombolo_api::kong_consumer as api;
use tombolo_api::{Kind, ObjectRef, Record, Str, keys, syntax};
use tombolo_model::Secret;
use tombolo_model::kong::{Consumer, Credential, CredentialKind, Group, Plugin};

use super::plugins;
use crate::engine::{Context, Topic};
use crate::fault::Fault;
use crate::gateway::ingress_class;
use crate::references::{missing, origin};

const INVALID_CREDENTIAL: &str = "InvalidCredential";

pub(crate) fn translate(cx: &mut Context<'_>, id: &ObjectRef) {
    let ours = cx
        .get::<api::Consumer>(id)
        .filter(|it| ingress_class::of(cx, it.class.as_ref()).is_some());
    let consumer = ours.map(|declared| build(cx, declared));
    cx.put_consumer(origin(id), consumer);
}

/// Of the consumers that claim one key, a data plane gives it to the oldest. The others are told.
pub(crate) fn report_duplicates(cx: &mut Context<'_>, digest: u64) {
    if cx.count(Topic::Claiming(digest)) < 2 {
        return;
    }
    let mut consumers: Vec<_> = cx.all::<api::Consumer>(Topic::Claiming(digest)).collect();
    consumers.sort_by_key(|it| (it.meta.created.map(i64::from), origin(&it.meta.id)));
    let mut owners = BTreeMap::new();
    for consumer in consumers {
        let id = &consumer.meta.id;
        for (at, name) in consumer.credentials.iter().enumerate() {
            let secret = id.sibling(Kind::OpaqueSecret, name);
            let Ok(credential) = credential(cx, &secret) else {
                continue;
            };
            let Some(key) = credential.key().filter(|key| digest_of(key) == digest) else {
                continue;
            };
            let owner = *owners.entry((credential.kind, key.clone())).or_insert(id);
            if owner != id {
                let entry = credential.kind.fields().0[0];
                cx.warn(
                    id,
                    "DuplicateCredential",
                    format_args!("credentials[{at}]"),
                    format_args!(
                        "{secret} has the same {entry} as a credential of {owner}, which comes first and keeps it; give each consumer its own"
                    ),
                );
            }
        }
    }
}

fn digest_of(key: &str) -> u64 {
    syntax::digest(key.as_bytes())
}

fn build(cx: &mut Context<'_>, declared: &Record<api::Consumer>) -> Consumer {
    let id = &declared.meta.id;
    let mut credentials = Vec::new();
    let mut failure = None;
    for (at, name) in declared.credentials.iter().enumerate() {
        match credential(cx, &id.sibling(Kind::OpaqueSecret, name)) {
            Ok(credential) => credentials.push(credential),
            // It might have put the consumer in a group that a route denies.
            Err(fault) => _ = failure.get_or_insert(fault.at(format_args!("credentials[{at}]"))),
        }
    }
    for key in credentials.iter().filter_map(Credential::key) {
        cx.join(Topic::Claiming(digest_of(key)));
    }
    let mut groups = Vec::new();
    for (at, name) in declared.groups.iter().enumerate() {
        match group(cx, &id.sibling(Kind::KongConsumerGroup, name)) {
            Ok(group) => groups.push(Arc::new(group)),
            Err(fault) => _ = failure.get_or_insert(fault.at(format_args!("consumerGroups[{at}]"))),
        }
    }
    let plugins = own_plugins(cx, id, &declared.plugins).unwrap_or_else(|fault| {
        failure
            .get_or_insert(fault.at(format_args!("metadata.annotations.{}", keys::KONG_PLUGINS)));
        Vec::new()
    });
    let failure =
        failure.map(|it| it.map_message(|why| format!("{why}, so the consumer is refused")));
    if let Some(fault) = &failure {
        cx.fault(id, fault.clone());
    }
    Consumer {
        origin: origin(id),
        created: declared.meta.created.map(i64::from),
        id: uuid(id),
        username: declared.username.clone(),
        custom_id: declared.custom_id.clone(),
        credentials,
        groups,
        plugins,
        failure: failure.map(|fault| fault.within(id).message.into()),
    }
}

fn credential(cx: &mut Context<'_>, id: &ObjectRef) -> Result<Credential, Fault> {
    let secret = cx
        .get::<OpaqueSecret>(id)
        .ok_or_else(|| missing(cx, id, INVALID_CREDENTIAL))?;
    let fault = |why: &str| Fault::new(INVALID_CREDENTIAL, format!("{id} {why}"));
    // Older manifests have the type in an entry.
    let label = secret
        .credential
        .as_ref()
        .or(secret.entries.get("kongCredType"));
    let kind: CredentialKind = label
        .and_then(|name| serde_json::from_value(name.as_str().into()).ok())
        .ok_or_else(|| {
            fault("needs the label konghq.com/credential, with a type such as key-auth")
        })?;
    let (required, optional) = kind.fields();
    if let Some(name) = required
        .iter()
        .find(|name| secret.entries.get(**name).is_none_or(|it| it.is_empty()))
    {
        return Err(fault(&format!("has no key {name}")));
    }
    let is_known = |name: &str| required.contains(&name) || optional.contains(&name);
    let mut fields: BTreeMap<Str, Str> = secret.entries.clone();
    fields.retain(|name, _| is_known(name));
    Ok(Credential {
        kind,
        id: uuid(id),
        fields: Secret::new(fields),
    })
}

fn group(cx: &mut Context<'_>, id: &ObjectRef) -> Result<Group, Fault> {
    let declared = cx
        .get::<api::ConsumerGroup>(id)
        .ok_or_else(|| missing(cx, id, "GroupNotFound"))?;
    Ok(Group {
        origin: origin(id),
        name: declared.name.clone().unwrap_or(id.name.clone()),
        plugins: own_plugins(cx, id, &declared.plugins).map_err(|fault| fault.within(id))?,
    })
}

/// Those of a consumer or a group that no route or Service names. The others hold only there.
fn own_plugins(
    cx: &mut Context<'_>,
    owner: &ObjectRef,
    names: &[Str],
) -> Result<Vec<Arc<Plugin>>, Fault> {
    let mut plugins = plugins::of_consumer(cx, owner, names)?;
    plugins.retain(|plugin| {
        cx.count(Topic::UsingPlugin(
            plugin.origin.clone(),
            owner.namespace.clone(),
        )) == 0
    });
    Ok(plugins)
}

/// The same on every replica, and after every restart.
fn uuid(id: &ObjectRef) -> Str {
    let half = |salt: &str| u128::from(syntax::digest(format!("{salt} {id} {salt}").as_bytes()));
    let hex = format!("{:032x}", half("high") << 64 | half("low"));
    format!(
        "{}-{}-8{}-8{}-{}",
        &hex[..8],
        &hex[8..12],
        &hex[13..16],
        &hex[17..20],
        &hex[20..]
    )
    .into()
}
