//! Plugins, which pass through to Kong.

use std::sync::Arc;

use serde_json::{Value, json};
use tombolo_api::kong_plugin::{self as api, OpaqueSecret, ValueSource};
use tombolo_api::{Kind, ObjectRef, Record};
use tombolo_model::kong::Plugin;
use tombolo_model::{Feature, Secret};

use crate::annotations::items;
use crate::engine::{Context, Topic};
use crate::fault::Fault;
use crate::gateway::ingress_class;
use crate::references::origin;

/// How deeply a configuration may nest.
const MAX_DEPTH: usize = 32;

/// The plugins that an annotation of `owner` lists. The fault completes a sentence about the
/// annotation.
pub(crate) fn named(
    cx: &mut Context<'_>,
    owner: &ObjectRef,
    list: &str,
) -> Result<Vec<Arc<Plugin>>, Fault> {
    let mut plugins: Vec<Arc<Plugin>> = Vec::new();
    for name in items(list) {
        cx.config
            .data_plane()
            .supports(Feature::KongPlugins)
            .map_err(fault)?;
        let found = cx
            .get::<api::Plugin>(&owner.sibling(Kind::KongPlugin, name))
            .or_else(|| {
                let shared =
                    cx.get::<api::Plugin>(&ObjectRef::global(Kind::KongClusterPlugin, name));
                shared.filter(|plugin| ingress_class::of(cx, plugin.class.as_ref()).is_some())
            });
        let found = found.ok_or_else(|| {
            fault(format!(
                "names {name}, which is no KongPlugin here and no KongClusterPlugin of our class"
            ))
        })?;
        let plugin = resolve(cx, found).map_err(|fault| {
            fault.map_message(|why| format!("names {}, where {why}", found.meta.id))
        })?;
        match plugins.iter().find(|earlier| earlier.name == plugin.name) {
            None => plugins.push(plugin),
            Some(earlier) if *earlier == plugin => {}
            // Kong would blame one of the two, which other namespaces may use.
            Some(_) => return Err(fault(format!("names two {} plugins", plugin.name))),
        }
    }
    Ok(plugins)
}

/// The global plugins of our classes that can be read, and why the first that cannot be read
/// cannot.
pub(crate) fn global(cx: &mut Context<'_>) -> (Vec<Arc<Plugin>>, Option<Fault>) {
    let mut plugins = Vec::new();
    let mut first_fault = None;
    for found in cx.all::<api::Plugin>(Topic::All(Kind::KongClusterPlugin)) {
        if !found.is_global || ingress_class::of(cx, found.class.as_ref()).is_none() {
            continue;
        }
        match resolve(cx, found) {
            Ok(plugin) => plugins.push(plugin),
            Err(fault) => {
                let id = &found.meta.id;
                first_fault.get_or_insert(
                    fault.map_message(|why| format!("{id} covers every route, but {why}")),
                );
            }
        }
    }
    (plugins, first_fault)
}

/// Why a route cannot be served, if a global plugin covers it that cannot guard it. `class` is unset
/// for a Gateway API route.
pub(crate) fn unmet_global(cx: &mut Context<'_>, class: Option<&ObjectRef>) -> Option<Fault> {
    if cx
        .config
        .data_plane()
        .supports(Feature::KongPlugins)
        .is_ok()
    {
        return Some(
            global(cx)
                .1?
                .map_message(|why| format!("{why}, so requests get 500")),
        );
    }
    if cx.config.ignore_global_plugins {
        return None;
    }
    let mut all = cx.all::<api::Plugin>(Topic::All(Kind::KongClusterPlugin));
    let covering = all.find(|plugin| {
        plugin.is_global
            && ingress_class::of(cx, plugin.class.as_ref())
                .is_some_and(|theirs| class.is_none_or(|class| *class == theirs))
    })?;
    Some(fault(format!(
        "{} covers every route and only Kong can run it, so requests get 500; \
         --kong-ignore-global-plugins waives it",
        covering.meta.id
    )))
}

fn fault(message: impl Into<String>) -> Fault {
    Fault::new("UnsupportedPlugin", message)
}

/// No fault quotes a value, which may be a secret.
fn resolve(cx: &mut Context<'_>, plugin: &Record<api::Plugin>) -> Result<Arc<Plugin>, Fault> {
    let id = &plugin.meta.id;
    let Some(settings) = &plugin.settings else {
        return Err(fault("a field is missing, unknown or of the wrong type"));
    };
    if settings.consumer_ref.is_some() {
        return Err(fault("consumerRef is not supported"));
    }
    let mut config = match (&settings.config, &settings.config_from) {
        (Some(_), Some(_)) => return Err(fault("config and configFrom are both set")),
        (None, Some(source)) => from_secret(cx, id, source)?,
        (config, None) => config.clone().unwrap_or_default(),
    };
    for (at, patch) in settings.config_patches.iter().enumerate() {
        let Some(place) = place_of(&mut config, &patch.path) else {
            return Err(fault(format!(
                "the path of configPatches[{at}] leads nowhere, or too deep"
            )));
        };
        *place = from_secret(cx, id, &patch.value_from)?;
    }
    if !config.is_null() && !config.is_object() {
        return Err(fault("the configuration is not a map"));
    }
    if [&config]
        .into_iter()
        .chain(&settings.ordering)
        .any(|value| depth(value) > MAX_DEPTH)
    {
        return Err(fault(format!(
            "the configuration nests more than {MAX_DEPTH} deep"
        )));
    }
    let mut fields = json!({
        "config": config,
        "enabled": settings.disabled.then_some(false),
        "protocols": settings.protocols,
        "ordering": settings.ordering,
        "instance_name": settings.instance_name,
        "run_on": settings.run_on,
    });
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    Ok(Arc::new(Plugin {
        origin: origin(id),
        name: settings.plugin.clone(),
        fields: Secret::new(fields.to_string().into()),
    }))
}

fn from_secret(
    cx: &mut Context<'_>,
    plugin: &ObjectRef,
    source: &ValueSource,
) -> Result<Value, Fault> {
    let to = &source.secret_key_ref;
    // A namespaced plugin cannot reach beyond its namespace.
    let namespace = match &to.namespace {
        Some(namespace) if plugin.kind == Kind::KongClusterPlugin => namespace,
        _ => &plugin.namespace,
    };
    let id = ObjectRef::new(Kind::OpaqueSecret, namespace, &to.name);
    let secret = cx.get::<OpaqueSecret>(&id).ok_or_else(|| Fault {
        missing: Some(Box::new(id.clone())),
        ..fault(format!("{id} does not exist with the type Opaque"))
    })?;
    let text = secret
        .0
        .get(&to.key)
        .ok_or_else(|| fault(format!("{id} has no key {}", to.key)))?;
    serde_saphyr::from_str(text).map_err(|_| {
        fault(format!(
            "the key {} of {id} is neither JSON nor YAML",
            to.key
        ))
    })
}

/// The place that a JSON pointer names, made where it is missing.
fn place_of<'a>(root: &'a mut Value, pointer: &str) -> Option<&'a mut Value> {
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
