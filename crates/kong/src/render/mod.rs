//! The Model as Kong's declarative configuration.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde_json::{Value, json};
use tombolo_model::balancing::Balancing;
use tombolo_model::kong::Plugin;
use tombolo_model::{Listener, ListenerId, Model, Origin, Route, Str};

mod certificates;
mod filters;
mod routes;
mod services;
mod upgrades;

/// Objects to leave out, each with why.
pub type Exclusions = BTreeMap<Origin, Str>;

pub struct Rendered {
    /// It holds private keys and plugins' secrets.
    pub config: Value,
    /// The exclusions that were asked for, the routes that went with them, and those that Kong is
    /// sure to refuse.
    pub left_out: Exclusions,
    /// The policy in the configuration for each Service and facade.
    pub policies: BTreeMap<Origin, Arc<Balancing>>,
    /// The object behind each tagged entity, by its kind, namespace and name.
    pub(crate) origins: BTreeMap<[String; 3], Origin>,
}

/// Leaves out the `excluded` objects, and every route that depends on one.
pub fn render(model: &Model, excluded: &Exclusions) -> Rendered {
    let all = model.listeners();
    let listeners: BTreeMap<&ListenerId, (&Origin, &Listener)> =
        all.map(|entry| (&entry.1.id, entry)).collect();
    let mut out = Builder::new(model);
    let mut left_out = excluded.clone();
    let mut routes: Vec<&Route> = model.routes.values().map(AsRef::as_ref).collect();
    routes.sort_by_key(|route| (route.created, &route.origin.namespace, &route.origin.name));

    let mut kept = Vec::new();
    for route in routes {
        let attached: Vec<_> = route
            .listeners
            .iter()
            .filter_map(|id| listeners.get(id))
            .collect();
        let needs = dependencies(model, route).chain(
            attached
                .iter()
                .flat_map(|(gateway, listener)| [*gateway, &listener.id.owner]),
        );
        let needs: Vec<_> = needs.inspect(|origin| _ = out.tags(origin)).collect();
        if let Some(origin) = needs
            .into_iter()
            .find(|origin| excluded.contains_key(origin))
        {
            left_out
                .entry(route.origin.clone())
                .or_insert_with(|| format!("it depends on {origin}, which Kong rejected").into());
        } else if !attached.is_empty() {
            match routes::add(
                &mut out,
                route,
                &attached
                    .iter()
                    .map(|(_, listener)| *listener)
                    .collect::<Vec<_>>(),
            ) {
                Ok(()) => kept.push(route),
                Err(why) => _ = left_out.insert(route.origin.clone(), why),
            }
        }
    }
    upgrades::fold(&mut out);
    for plugin in &model.kong.global_plugins {
        out.plugin(plugin, None);
    }
    let certificates = certificates::render(
        &mut out,
        listeners.values().map(|(_, listener)| *listener),
        &kept,
        excluded,
    );

    let Builder {
        services,
        mut upstreams,
        plugins,
        policies,
        origins,
        ..
    } = out;
    if services.is_empty() {
        // Kong takes an empty configuration for none at all, and would never turn ready.
        upstreams.push(json!({ "name": "kong" }));
    }
    let config = Value::from_iter([
        ("_format_version", Value::from("3.0")),
        ("services", services.into_values().collect()),
        ("upstreams", upstreams.into()),
        ("plugins", plugins.into()),
        ("certificates", certificates.into()),
    ]);
    Rendered {
        config: tidy(config),
        left_out,
        policies,
        origins,
    }
}

/// The route itself, and its plugins, backends and backends' plugins.
fn dependencies<'a>(model: &'a Model, route: &'a Route) -> impl Iterator<Item = &'a Origin> {
    let ids = || {
        route
            .rules
            .iter()
            .flat_map(|rule| &rule.backends)
            .filter_map(|backend| backend.upstream.as_ref())
    };
    let of_backends = ids()
        .filter_map(|id| model.upstreams.get(id)?.options.as_ref())
        .flat_map(|options| &options.plugins);
    let plugins = route
        .rules
        .iter()
        .flat_map(|rule| &rule.policy().plugins)
        .chain(of_backends);
    [&route.origin]
        .into_iter()
        .chain(ids().map(|id| &id.service))
        .chain(plugins.map(|plugin| &plugin.origin))
}

/// The entities so far.
struct Builder<'a> {
    model: &'a Model,
    services: BTreeMap<String, Value>,
    upstreams: Vec<Value>,
    plugins: Vec<Value>,
    policies: BTreeMap<Origin, Arc<Balancing>>,
    origins: BTreeMap<[String; 3], Origin>,
    route_names: BTreeSet<String>,
    /// The names of the routes that only redirect plain HTTP to HTTPS.
    upgrades: BTreeSet<String>,
    /// Kong has one route table, so only the oldest default backend counts.
    has_default_backend: bool,
}

impl<'a> Builder<'a> {
    fn new(model: &'a Model) -> Self {
        Self {
            model,
            services: BTreeMap::new(),
            upstreams: Vec::new(),
            plugins: Vec::new(),
            policies: BTreeMap::new(),
            origins: BTreeMap::new(),
            route_names: BTreeSet::new(),
            upgrades: BTreeSet::new(),
            has_default_backend: false,
        }
    }

    /// The tags that lead from an entity in one of Kong's errors back to its object.
    fn tags(&mut self, origin: &Origin) -> Value {
        let key = [origin.kind.as_str(), &origin.namespace, &origin.name].map(str::to_owned);
        let tags = TAGS
            .iter()
            .zip(&key)
            .filter(|(_, value)| !value.is_empty())
            .map(|(tag, value)| format!("{tag}{value}"))
            .collect();
        self.origins.entry(key).or_insert_with(|| origin.clone());
        tags
    }

    /// Adds a plugin for everything, or for the `service` or `route` of some name.
    fn plugin(&mut self, plugin: &Plugin, target: Option<(&str, &str)>) {
        let mut entity: Value = serde_json::from_str(plugin.fields.expose()).unwrap_or_default();
        entity["name"] = plugin.name.as_str().into();
        entity["tags"] = self.tags(&plugin.origin);
        if let Some((field, name)) = target {
            entity[field] = name.into();
            // One object makes many entities, and Kong wants their instance names distinct.
            if let Some(shared) = entity["instance_name"].as_str() {
                entity["instance_name"] = format!("{shared}-{:08x}", digest(&target) as u32).into();
            }
        }
        self.plugins.push(entity);
    }
}

/// The prefixes of the tags for an object's kind, namespace and name.
pub(crate) const TAGS: [&str; 3] = ["k8s-kind:", "k8s-namespace:", "k8s-name:"];

/// Drops the fields of one object that are null, or an empty list or map, so that Kong's defaults
/// apply.
fn tidy(mut entity: Value) -> Value {
    if let Some(fields) = entity.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != json!([]) && *value != json!({}));
    }
    entity
}

/// A plugin that answers every request with 500.
fn termination(message: &str) -> Value {
    json!({ "name": "request-termination", "config": { "status_code": 500, "message": message } })
}

fn digest(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
