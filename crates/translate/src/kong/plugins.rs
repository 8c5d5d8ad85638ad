//! Plugins, which pass through to Kong.

use std::sync::Arc;

use serde_json::{Value, json};
use tombolo_api::kong_plugin::{self as api, OpaqueSecret, ValueSource};
use tombolo_api::{Kind, ObjectRef, Record};
use tombolo_model::kong::{Fields, Plugin};

use crate::annotations::items;
use crate::engine::{Context, Topic};
use crate::gateway::ingress_class;
use crate::references::origin;

/// How deeply a configuration may nest.
const MAX_DEPTH: usize = 32;

/// The plugins that an annotation of `owner` lists. The error completes a sentence about the
/// annotation.
pub(crate) fn named(
    cx: &mut Context<'_>,
    owner: &ObjectRef,
    list: &str,
) -> Result<Vec<Arc<Plugin>>, String> {
    let mut plugins: Vec<Arc<Plugin>> = Vec::new();
    for name in items(list) {
        if cx.config.kong.is_none() {
            return Err("names plugins that only Kong can run".to_owned());
        }
        let found = cx
            .get::<api::Plugin>(&owner.sibling(Kind::KongPlugin, name))
            .or_else(|| {
                let shared =
                    cx.get::<api::Plugin>(&ObjectRef::global(Kind::KongClusterPlugin, name));
                shared.filter(|plugin| ingress_class::of(cx, plugin.class.as_ref()).is_some())
            });
        let found = found.ok_or_else(|| {
            format!(
                "names {name}, which is no KongPlugin here and no KongClusterPlugin of our class"
            )
        })?;
        let plugin =
            resolve(cx, found).map_err(|why| format!("names {}, where {why}", found.meta.id))?;
        match plugins.iter().find(|earlier| earlier.name == plugin.name) {
            None => plugins.push(plugin),
            Some(earlier) if *earlier == plugin => {}
            // Kong would blame one of the two, which other namespaces may use.
            Some(_) => return Err(format!("names two {} plugins", plugin.name)),
        }
    }
    Ok(plugins)
}

/// The global plugins of our classes that can be read, and why the first that cannot be read
/// cannot.
pub(crate) fn global(cx: &mut Context<'_>) -> (Vec<Arc<Plugin>>, Option<String>) {
    let mut plugins = Vec::new();
    let mut failure = None;
    for found in cx
        .all::<api::Plugin>(Topic::All(Kind::KongClusterPlugin))
        .filter(|plugin| plugin.is_global)
    {
        match ingress_class::of(cx, found.class.as_ref()).map(|_| resolve(cx, found)) {
            Some(Ok(plugin)) => plugins.push(plugin),
            Some(Err(why)) => {
                _ = failure
                    .get_or_insert(format!("{} covers every route, but {why}", found.meta.id))
            }
            None => {}
        }
    }
    (plugins, failure)
}

/// No error quotes a value, which may be a secret.
fn resolve(cx: &mut Context<'_>, plugin: &Record<api::Plugin>) -> Result<Arc<Plugin>, String> {
    let id = &plugin.meta.id;
    let settings = plugin
        .settings
        .as_ref()
        .ok_or("a field is missing, unknown or of the wrong type")?;
    if settings.consumer_ref.is_some() {
        return Err("consumerRef is not supported".to_owned());
    }
    let mut config = match (&settings.config, &settings.config_from) {
        (Some(_), Some(_)) => return Err("config and configFrom are both set".to_owned()),
        (None, Some(source)) => from_secret(cx, id, source)?,
        (config, None) => config.clone().unwrap_or_default(),
    };
    for (at, patch) in settings.config_patches.iter().enumerate() {
        let nowhere = || format!("the path of configPatches[{at}] leads nowhere, or too deep");
        let slot = slot(&mut config, &patch.path).ok_or_else(nowhere)?;
        *slot = from_secret(cx, id, &patch.value_from)?;
    }
    if !config.is_null() && !config.is_object() {
        return Err("the configuration is not a map".to_owned());
    }
    if [&config]
        .into_iter()
        .chain(&settings.ordering)
        .any(|value| depth(value) > MAX_DEPTH)
    {
        return Err(format!(
            "the configuration nests more than {MAX_DEPTH} deep"
        ));
    }
    let mut fields = json!({
        "config": config,
        "enabled": settings.disabled.then_some(false),
        "protocols": settings.protocols,
        "ordering": settings.ordering,
        "instance_name": settings.instance_name,
        "run_on": settings.run_on,
    });
    fields
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    Ok(Arc::new(Plugin {
        origin: origin(id),
        name: settings.plugin.clone(),
        fields: Fields::from_json(fields.to_string().into()),
    }))
}

fn from_secret(
    cx: &mut Context<'_>,
    plugin: &ObjectRef,
    source: &ValueSource,
) -> Result<Value, String> {
    let to = &source.secret_key_ref;
    // A namespaced plugin cannot reach beyond its namespace.
    let namespace = to
        .namespace
        .as_ref()
        .filter(|_| plugin.kind == Kind::KongClusterPlugin)
        .unwrap_or(&plugin.namespace);
    let id = ObjectRef::new(Kind::OpaqueSecret, namespace, &to.name);
    let secret = cx
        .get::<OpaqueSecret>(&id)
        .ok_or_else(|| format!("{id} does not exist with the type Opaque"))?;
    let text = secret
        .0
        .get(&to.key)
        .ok_or_else(|| format!("{id} has no key {}", to.key))?;
    serde_saphyr::from_str(text)
        .map_err(|_| format!("the key {} of {id} is neither JSON nor YAML", to.key))
}

/// The place that a JSON pointer names, made where it is missing.
fn slot<'a>(root: &'a mut Value, pointer: &str) -> Option<&'a mut Value> {
    if pointer.matches('/').count() > MAX_DEPTH {
        return None;
    }
    pointer
        .strip_prefix('/')?
        .split('/')
        .try_fold(root, |value, token| match value {
            Value::Array(items) => {
                let at = if token == "-" {
                    items.len()
                } else {
                    token.parse().ok()?
                };
                items.extend((at == items.len()).then_some(Value::Null));
                items.get_mut(at)
            }
            Value::Object(_) | Value::Null => {
                Some(&mut value[token.replace("~1", "/").replace("~0", "~")])
            }
            _ => None,
        })
}

fn depth(value: &Value) -> usize {
    let children = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|map| map.values()));
    children.map(|child| 1 + depth(child)).max().unwrap_or(0)
}
