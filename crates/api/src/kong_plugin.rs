//! Kong's plugins, and the kinds of Kong's that we do not translate.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use crate::decode::{annotation, label};
use crate::{Str, keys};

/// A KongPlugin or a KongClusterPlugin.
#[derive(Clone, Debug, PartialEq)]
pub struct Plugin {
    pub class: Option<Str>,
    /// Labelled to apply to every route, and not disabled.
    pub is_global: bool,
    /// `None` if it cannot be read. The plugin still counts, since it may guard something.
    pub settings: Option<Settings>,
}

/// It never prints, since a configuration often holds credentials.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    pub plugin: Str,
    pub config: Option<Value>,
    pub config_from: Option<ValueSource>,
    #[serde(default)]
    pub config_patches: Vec<ConfigPatch>,
    #[serde(default)]
    pub disabled: bool,
    pub protocols: Option<Vec<Str>>,
    pub ordering: Option<Value>,
    #[serde(rename = "instance_name")]
    pub instance_name: Option<Str>,
    #[serde(rename = "run_on")]
    pub run_on: Option<Str>,
    #[serde(rename = "consumerRef")]
    pub consumer_ref: Option<Str>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigPatch {
    /// A JSON pointer into the configuration.
    pub path: Str,
    pub value_from: ValueSource,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ValueSource {
    pub secret_key_ref: SecretKey,
}

#[derive(Clone, PartialEq, Deserialize)]
pub struct SecretKey {
    /// Only a KongClusterPlugin may name one.
    pub namespace: Option<Str>,
    pub name: Str,
    pub key: Str,
}

/// A vault, licence or the like. A push would wipe what Kong's own controller made of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Untranslated {
    pub class: Option<Str>,
}

impl Plugin {
    pub(crate) fn decode(metadata: &ObjectMeta, body: &Value) -> Self {
        let mut fields = body.as_object().cloned().unwrap_or_default();
        fields.retain(|name, _| !["apiVersion", "kind", "status"].contains(&name.as_str()));
        Self {
            class: annotation(metadata, keys::INGRESS_CLASS).map(Str::from),
            is_global: label(metadata, "global") == Some("true") && body["disabled"] != true,
            settings: serde_json::from_value(fields.into()).ok(),
        }
    }
}

impl Untranslated {
    pub(crate) fn decode(metadata: &ObjectMeta, body: &Value) -> Self {
        Self {
            class: annotation(metadata, keys::INGRESS_CLASS)
                .or(body["spec"]["controllerName"].as_str())
                .map(Str::from),
        }
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Settings({})", self.plugin)
    }
}
