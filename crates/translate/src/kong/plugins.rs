//! Plugins. They pass through to Kong, and the built-in proxy runs some itself.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use tombolo_api::core::OpaqueSecret;
use tombolo_api::kong_consumer::{Consumer, ConsumerGroup};
use tombolo_api::kong_plugin::{self as api, Settings, ValueSource};
use tombolo_api::{Kind, ObjectRef, Record, Str, keys};
use tombolo_model::kong::Plugin;
use tombolo_model::kong::builtin::{Builtin, Counting};
use tombolo_model::{Backend, DataPlane, Origin, Policy, Route, Secret};

use super::builtin;
use crate::annotations::items;
use crate::engine::{Context, Topic};
use crate::fault::Fault;
use crate::gateway::ingress_class;
use crate::references::{object_ref, origin};
use crate::upstream::BackendService;

/// How deeply a configuration may nest.
const MAX_DEPTH: usize = 32;

/// Parts of the names of the plugins that Kong takes for no single consumer.
const AUTHENTICATES: [&str; 5] = ["auth", "jwt", "acl", "openid", "saml"];

/// The plugins that an annotation of `owner` lists. The fault completes a sentence about the
/// annotation.
pub(crate) fn named(
    cx: &mut Context<'_>,
    owner: &ObjectRef,
    list: &str,
) -> Result<Vec<Arc<Plugin>>, Fault> {
    let mut plugins = Vec::new();
    for name in items(list) {
        if let Some(mut plugin) = by_name(cx, owner, name)? {
            plugin.only_for = consumers_naming(cx, &plugin, owner);
            plugin.named_by = Some(origin(owner));
            add(&mut plugins, plugin)?;
        }
    }
    Ok(plugins)
}

/// Those that a consumer or a group names.
pub(super) fn of_consumer(
    cx: &mut Context<'_>,
    owner: &ObjectRef,
    names: &[Str],
) -> Result<Vec<Arc<Plugin>>, Fault> {
    let mut plugins = Vec::new();
    for name in names {
        let Some(plugin) = by_name(cx, owner, name)? else {
            continue;
        };
        if !can_follow_consumer(&plugin) {
            return Err(fault(format!(
                "names {}, but {} runs before the consumer is known",
                plugin.origin, plugin.name
            )));
        }
        plugins.push(Arc::new(plugin));
    }
    Ok(plugins)
}

fn by_name(cx: &mut Context<'_>, owner: &ObjectRef, name: &str) -> Result<Option<Plugin>, Fault> {
    let found = find(cx, owner, name).ok_or_else(|| {
        fault(format!(
            "names {name}, which is no KongPlugin here and no KongClusterPlugin of our class"
        ))
    })?;
    resolve(cx, found)
        .map_err(|fault| fault.map_message(|why| format!("names {}, where {why}", found.meta.id)))
}

fn find<'w>(
    cx: &mut Context<'w>,
    owner: &ObjectRef,
    name: &str,
) -> Option<&'w Record<api::Plugin>> {
    cx.get::<api::Plugin>(&owner.sibling(Kind::KongPlugin, name))
        .or_else(|| {
            let shared = cx.get::<api::Plugin>(&ObjectRef::global(Kind::KongClusterPlugin, name));
            shared.filter(|plugin| ingress_class::of(cx, plugin.class.as_ref()).is_some())
        })
}

fn add(plugins: &mut Vec<Arc<Plugin>>, plugin: Plugin) -> Result<(), Fault> {
    let is_rival = |it: &&Arc<Plugin>| {
        it.name == plugin.name
            && (it.only_for == plugin.only_for
                || it.only_for.iter().any(|it| plugin.only_for.contains(it)))
    };
    match plugins.iter().find(is_rival) {
        None => plugins.push(Arc::new(plugin)),
        Some(earlier) if **earlier == plugin => {}
        // Kong would blame one of the two, which other namespaces may use.
        Some(_) => return Err(fault(format!("names two {} plugins", plugin.name))),
    }
    Ok(())
}

fn can_follow_consumer(plugin: &Plugin) -> bool {
    plugin
        .builtin
        .as_ref()
        .is_none_or(|it| it.expose().can_follow_consumer())
}

/// The consumers and groups for which alone `owner`'s plugin then holds. Those of other namespaces do
/// not count, or they could lift it for everybody else.
fn consumers_naming(cx: &mut Context<'_>, plugin: &Plugin, owner: &ObjectRef) -> Vec<Origin> {
    // Or a consumer could switch a route's authentication off for everybody else.
    if !can_follow_consumer(plugin) || AUTHENTICATES.iter().any(|part| plugin.name.contains(part)) {
        return Vec::new();
    }
    let id = object_ref(&plugin.origin);
    let mut holders = Vec::new();
    for holder in cx.members(Topic::ConsumersNaming(id.name.clone())) {
        let class = match holder.kind {
            Kind::KongConsumer => cx.get::<Consumer>(holder).and_then(|it| it.class.as_ref()),
            _ => cx
                .get::<ConsumerGroup>(holder)
                .and_then(|it| it.class.as_ref()),
        };
        let means_it = find(cx, holder, &id.name).is_some_and(|it| it.meta.id == id);
        if means_it && holder.namespace == owner.namespace && ingress_class::of(cx, class).is_some()
        {
            holders.push(origin(holder));
        }
    }
    holders.sort();
    holders
}

/// Tells consumers that these plugins of theirs belong to a route, and do not follow them everywhere.
pub(crate) fn note_uses(cx: &mut Context<'_>, route: &Route) {
    for rule in &route.rules {
        let mut plugins = rule.policy().plugins.clone();
        if cx.config.data_plane() == DataPlane::Kong {
            plugins.extend(rule.services().flat_map(|service| of_service(cx, service)));
        }
        for plugin in plugins.iter().filter(|it| !it.only_for.is_empty()) {
            cx.join(Topic::UsingPlugin(
                plugin.origin.clone(),
                plugin.only_for[0].namespace.clone(),
            ));
        }
    }
}

/// Where they cannot be read, the Service's upstream is closed.
fn of_service(cx: &mut Context<'_>, service: &Origin) -> Vec<Arc<Plugin>> {
    let id = object_ref(service);
    let annotations = BackendService::find(cx, &id).map(|it| it.annotations());
    let list = annotations
        .as_ref()
        .and_then(|it| it.get(keys::KONG_PLUGINS));
    list.and_then(|list| named(cx, &id, list).ok())
        .unwrap_or_default()
}

/// On the built-in proxy, adds the plugins of a rule's Services and the `global` ones to its own.
pub(crate) fn add_inherited(
    cx: &mut Context<'_>,
    route: &ObjectRef,
    policy: &mut Policy,
    backends: &[Backend],
    global: &[Arc<Plugin>],
) -> Result<(), Fault> {
    if cx.config.data_plane() == DataPlane::Kong {
        return Ok(());
    }
    let services = backends.iter().filter_map(|it| it.upstream.as_ref());
    let mut of_services: Vec<_> = services.map(|it| of_service(cx, &it.service)).collect();
    let origins = |plugins: &Vec<Arc<Plugin>>| {
        BTreeSet::from_iter(plugins.iter().map(|it| it.origin.clone()))
    };
    of_services.dedup_by_key(|plugins| origins(plugins));
    if of_services.len() > 1 {
        return Err(fault(
            "its Services name different plugins, and a backend is chosen only after they have run",
        ));
    }
    policy.plugins.extend(of_services.into_iter().flatten());
    if !matches!(route.kind, Kind::TlsRoute | Kind::TcpRoute | Kind::UdpRoute) {
        policy.plugins.extend_from_slice(global);
        return Ok(());
    }
    // Of those that the proxy runs, only this one concerns a connection.
    policy.plugins.extend(
        global
            .iter()
            .filter(|it| it.name == "ip-restriction")
            .cloned(),
    );
    match policy.plugins.iter().find(|it| it.name != "ip-restriction") {
        Some(plugin) => Err(fault(format!(
            "{} is for HTTP, so connections are closed",
            plugin.origin
        ))),
        None => Ok(()),
    }
}

/// The global plugins that can be read, and why the first that cannot be read cannot. They are those
/// of `class`, or else of all our classes.
pub(crate) fn global(
    cx: &mut Context<'_>,
    class: Option<&ObjectRef>,
) -> (Vec<Arc<Plugin>>, Option<Fault>) {
    let mut plugins = Vec::new();
    let mut first_fault = None;
    for found in cx.all::<api::Plugin>(Topic::All(Kind::KongClusterPlugin)) {
        let is_covered = |theirs: ObjectRef| class.is_none_or(|class| *class == theirs);
        if !found.is_global || !ingress_class::of(cx, found.class.as_ref()).is_some_and(is_covered)
        {
            continue;
        }
        match resolve(cx, found) {
            Ok(plugin) => plugins.extend(plugin.map(Arc::new)),
            Err(fault) => {
                let id = &found.meta.id;
                first_fault.get_or_insert(fault.map_message(|why| {
                    format!("{id} covers every route, but {why}, so requests get 500")
                }));
            }
        }
    }
    (plugins, first_fault)
}

/// The global plugins that the built-in proxy must run on a route, or why the route cannot be served.
/// `class` is unset for a Gateway API route.
pub(crate) fn global_for(
    cx: &mut Context<'_>,
    class: Option<&ObjectRef>,
) -> Result<Vec<Arc<Plugin>>, Fault> {
    if cx.config.data_plane() == DataPlane::Kong {
        return global(cx, None).1.map_or(Ok(Vec::new()), Err);
    }
    if cx.config.ignore_global_plugins {
        return Ok(Vec::new());
    }
    match global(cx, class) {
        (plugins, None) => Ok(plugins),
        (_, Some(fault)) => {
            Err(fault.map_message(|why| format!("{why}; --kong-ignore-global-plugins waives it")))
        }
    }
}

fn fault(message: impl Into<String>) -> Fault {
    Fault::new("UnsupportedPlugin", message)
}

/// Returns nothing where the built-in proxy has nothing to do for it. No fault quotes a value, which
/// may be a secret.
fn resolve(cx: &mut Context<'_>, plugin: &Record<api::Plugin>) -> Result<Option<Plugin>, Fault> {
    let id = &plugin.meta.id;
    let Some(settings) = &plugin.settings else {
        return Err(fault("a field is missing, unknown or of the wrong type"));
    };
    let is_built_in = cx.config.data_plane() == DataPlane::Proxy;
    if is_built_in && settings.disabled {
        return Ok(None);
    }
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
    let mut builtin = None;
    if is_built_in {
        let Some(parsed) = for_proxy(cx, id, settings, config.clone())? else {
            return Ok(None);
        };
        builtin = Some(Secret::new(parsed));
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
    Ok(Some(Plugin {
        builtin,
        only_for: Vec::new(),
        named_by: None,
        origin: origin(id),
        name: settings.plugin.clone(),
        fields: Secret::new(fields.to_string().into()),
    }))
}

fn for_proxy(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    settings: &Settings,
    config: Value,
) -> Result<Option<Builtin>, Fault> {
    if settings.ordering.is_some() {
        return Err(fault("only Kong can apply ordering"));
    }
    let parsed = builtin::parse(&settings.plugin, config).map_err(fault)?;
    let lacks = |protocols: &Vec<Str>| {
        ["http", "https"]
            .iter()
            .any(|it| !protocols.contains(&Str::from(*it)))
    };
    if settings.protocols.as_ref().is_some_and(lacks) {
        cx.warn(
            id,
            "IgnoredField",
            "protocols",
            "the built-in proxy runs a plugin on every protocol of its route",
        );
    }
    if matches!(&parsed, Some(Builtin::RateLimiting(it)) if it.policy == Counting::Redis)
        && !cx.config.has_rate_limit_store
    {
        cx.warn(
            id,
            "IgnoredField",
            "config.policy",
            "each replica counts alone, unless you run with --rate-limit-store",
        );
    }
    Ok(parsed)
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
        .entries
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
