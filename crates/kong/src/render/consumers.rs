//! Consumers, their credentials and their groups.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::{Map, Value, json};
use tombolo_model::kong::{Consumer, Credential, CredentialKind, Plugin};
use tombolo_model::{Model, Origin, OriginKind};

use super::{Exclusions, plugin, tags, tidy};

/// It keeps each consumer's JSON until the consumer changes.
#[derive(Default)]
pub(super) struct Consumers(HashMap<Origin, (Arc<Consumer>, String)>);

/// All as JSON.
pub(super) struct Rendering<'a> {
    pub consumers: Vec<&'a String>,
    pub groups: Vec<String>,
    pub plugins: Vec<String>,
    /// What an entity calls each consumer and group that is in the configuration.
    names: BTreeMap<&'a Origin, &'a str>,
}

/// A plugin's entity for some route or service, which lacks only whom it is for.
pub(super) struct Scoped {
    pub plugin: Arc<Plugin>,
    pub target: (&'static str, String),
}

impl Consumers {
    /// One that cannot have all its restrictions is left out, and so gets nowhere.
    pub fn render<'a>(
        &'a mut self,
        model: &'a Model,
        excluded: &Exclusions,
        steps: &mut usize,
    ) -> Rendering<'a> {
        let is_fit = |consumer: &&Arc<Consumer>| {
            let plugins = consumer
                .groups
                .iter()
                .flat_map(|it| &it.plugins)
                .chain(&consumer.plugins);
            let mut needs = plugins
                .map(|it| &it.origin)
                .chain(consumer.groups.iter().map(|it| &it.origin));
            consumer.failure.is_none()
                && !excluded.contains_key(&consumer.origin)
                && !needs.any(|it| excluded.contains_key(it))
        };
        let mut served: Vec<&Arc<Consumer>> = model.consumers.values().filter(is_fit).collect();
        // Of two that claim one name or key, Kong blames the later.
        served.sort_by_key(|it| it.created);
        self.0.retain(|origin, (known, _)| {
            model
                .consumers
                .get(origin)
                .is_some_and(|it| Arc::ptr_eq(it, known))
        });
        for consumer in &served {
            self.0.entry(consumer.origin.clone()).or_insert_with(|| {
                *steps += 1;
                (Arc::clone(consumer), entity(consumer))
            });
        }

        let mut out = Rendering {
            consumers: Vec::new(),
            groups: Vec::new(),
            plugins: Vec::new(),
            names: BTreeMap::new(),
        };
        for consumer in served {
            out.consumers.push(&self.0[&consumer.origin].1);
            out.add(
                &consumer.origin,
                consumer.username.as_ref().unwrap_or(&consumer.id),
                &consumer.plugins,
            );
            for group in &consumer.groups {
                if !out.names.contains_key(&group.origin) {
                    out.groups.push(
                        json!({ "name": group.name, "tags": tags(&group.origin) }).to_string(),
                    );
                    out.add(&group.origin, &group.name, &group.plugins);
                }
            }
        }
        out
    }
}

impl<'a> Rendering<'a> {
    fn add(&mut self, holder: &'a Origin, name: &'a str, plugins: &[Arc<Plugin>]) {
        self.names.insert(holder, name);
        self.plugins.extend(
            plugins
                .iter()
                .map(|it| plugin(it, &[(field_for(holder), name)])),
        );
    }

    /// Adds an entity for each of the plugin's consumers and groups.
    pub fn add_scoped(
        &mut self,
        Scoped {
            plugin: scoped,
            target: (field, target),
        }: &Scoped,
    ) {
        for holder in &scoped.only_for {
            if let Some(name) = self.names.get(holder) {
                self.plugins.push(plugin(
                    scoped,
                    &[(field, target), (field_for(holder), name)],
                ));
            }
        }
    }
}

fn field_for(holder: &Origin) -> &'static str {
    if holder.kind == OriginKind::KongConsumer {
        "consumer"
    } else {
        "consumer_group"
    }
}

fn entity(consumer: &Consumer) -> String {
    let mut entity = json!({
        "id": consumer.id,
        "username": consumer.username,
        "custom_id": consumer.custom_id,
        "groups": Vec::from_iter(consumer.groups.iter().map(|it| json!({ "name": it.name }))),
        "tags": tags(&consumer.origin),
    });
    let mut lists = BTreeMap::<&str, Vec<Value>>::new();
    for credential in &consumer.credentials {
        lists
            .entry(list_for(credential.kind))
            .or_default()
            .push(self::credential(credential, consumer));
    }
    for (name, list) in lists {
        entity[name] = list.into();
    }
    tidy(entity).to_string()
}

fn list_for(kind: CredentialKind) -> &'static str {
    match kind {
        CredentialKind::KeyAuth => "keyauth_credentials",
        CredentialKind::BasicAuth => "basicauth_credentials",
        CredentialKind::Jwt => "jwt_secrets",
        CredentialKind::Acl => "acls",
        CredentialKind::HmacAuth => "hmacauth_credentials",
        CredentialKind::Oauth2 => "oauth2_credentials",
        CredentialKind::MtlsAuth => "mtls_auth_credentials",
    }
}

fn credential(credential: &Credential, consumer: &Consumer) -> Value {
    let mut fields = Map::new();
    for (name, text) in credential.fields.expose() {
        let value = match name.as_str() {
            "redirect_uris" => text.split(',').map(str::trim).collect(),
            "hash_secret" => (text.trim() == "true").into(),
            _ => text.as_str().into(),
        };
        fields.insert(name.to_string(), value);
    }
    // Kong derives no id for this kind.
    if credential.kind == CredentialKind::MtlsAuth {
        fields.insert("id".to_owned(), credential.id.as_str().into());
    }
    fields.insert("tags".to_owned(), tags(&consumer.origin));
    fields.into()
}
