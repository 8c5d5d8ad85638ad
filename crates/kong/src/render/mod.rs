//! The Model as Kong's declarative configuration.
//!
//! ```text
//! each route ──> plan ──> each host's table ──> each route's entities ──┐
//!                  └────> services and upstreams ───────────────────────┴─> one document
//! ```
//!
//! A [`Renderer`] keeps the result of every step with its inputs, and redoes only those whose inputs
//! have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde_json::{Value, json};
use tombolo_model::balancing::Balancing;
use tombolo_model::kong::{Plugin, Report};
use tombolo_model::{Model, Origin, Str};

mod balancing;
mod certificates;
mod consumers;
mod entry;
mod exclusions;
mod filters;
mod listeners;
mod patterns;
mod plan;
mod rank;
mod renderer;
mod routes;
mod services;
mod streams;
mod table;
mod weights;

pub use renderer::Renderer;

/// Objects to leave out, each with why.
pub type Exclusions = BTreeMap<Origin, Str>;

pub struct Rendered {
    /// As JSON. It holds private keys and plugins' secrets.
    pub config: String,
    /// The exclusions that were asked for, the routes that went with them, and those that Kong is
    /// sure to refuse.
    pub left_out: Exclusions,
    /// The policy in the configuration for each Service and facade.
    pub policies: BTreeMap<Origin, Arc<Balancing>>,
    caveats: Caveats,
    /// How many routes, hosts, services and certificates were rendered anew.
    pub steps: usize,
}

/// Leaves out the `excluded` objects, and every route that depends on one.
pub fn render(model: &Model, excluded: &Exclusions) -> Rendered {
    Renderer::default().render(model, excluded)
}

impl Rendered {
    /// What there is to say once Kong has taken it.
    pub fn report(&self) -> Report {
        Report {
            is_loaded: true,
            failure: None,
            rejected: self.left_out.clone(),
            caveats: self.caveats.0.clone(),
            policies: self.policies.clone(),
        }
    }
}

/// How Kong serves each object otherwise than the built-in proxy would.
#[derive(Default)]
struct Caveats(BTreeMap<Origin, BTreeSet<Str>>);

impl Caveats {
    /// Each becomes an event, and one route can meet thousands of others.
    const MAX_PER_OBJECT: usize = 8;

    fn add(&mut self, origin: &Origin, caveat: impl Into<Str>) {
        let all = self.0.entry(origin.clone()).or_default();
        all.insert(caveat.into());
        if all.len() > Self::MAX_PER_OBJECT {
            all.pop_last();
        }
    }

    fn extend(&mut self, other: &Self) {
        for (origin, all) in &other.0 {
            for caveat in all {
                self.add(origin, caveat.clone());
            }
        }
    }
}

/// The prefixes of the tags for an object's kind, namespace and name.
pub(crate) const TAGS: [&str; 3] = ["k8s-kind:", "k8s-namespace:", "k8s-name:"];

/// The tags that lead from an entity in one of Kong's errors back to its object.
fn tags(origin: &Origin) -> Value {
    TAGS.iter()
        .zip([origin.kind.as_str(), &origin.namespace, &origin.name])
        .filter(|(_, value)| !value.is_empty())
        .map(|(tag, value)| format!("{tag}{value}"))
        .collect()
}

/// A plugin for everything, or for the `service`, `route`, `consumer` or `consumer_group` of some name.
fn plugin(plugin: &Plugin, targets: &[(&str, &str)]) -> String {
    let mut entity: Value = serde_json::from_str(plugin.fields.expose()).unwrap_or_default();
    entity["name"] = plugin.name.as_str().into();
    entity["tags"] = tags(&plugin.origin);
    for target @ (field, name) in targets {
        entity[field] = (*name).into();
        // One object makes many entities, and Kong wants their instance names distinct.
        if let Some(shared) = entity["instance_name"].as_str() {
            entity["instance_name"] =
                format!("{shared}-{:08x}", digest(&Some(target)) as u32).into();
        }
    }
    entity.to_string()
}

/// The plugins that annotations put on some routes or services.
#[derive(Default)]
struct NamedPlugins {
    /// As JSON.
    for_all: Vec<String>,
    for_some: Vec<consumers::Scoped>,
}

impl NamedPlugins {
    fn add(&mut self, named: &Arc<Plugin>, field: &'static str, target: &str) {
        if named.only_for.is_empty() {
            self.for_all.push(plugin(named, &[(field, target)]));
        } else {
            self.for_some.push(consumers::Scoped {
                plugin: named.clone(),
                target: (field, target.to_owned()),
            });
        }
    }
}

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
