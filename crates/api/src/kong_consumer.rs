//! Kong's consumers and their groups.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::decode::{Reader, annotation};
use crate::{Str, keys};

#[derive(Clone, Debug, PartialEq)]
pub struct Consumer {
    pub class: Option<Str>,
    pub plugins: Vec<Str>,
    pub username: Option<Str>,
    pub custom_id: Option<Str>,
    /// The names of Secrets.
    pub credentials: Vec<Str>,
    pub groups: Vec<Str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConsumerGroup {
    pub class: Option<Str>,
    pub plugins: Vec<Str>,
    /// Its name in Kong, where that is not the object's.
    pub name: Option<Str>,
}

impl Consumer {
    pub(crate) fn decode(reader: &mut Reader, metadata: &ObjectMeta, body: &Value) -> Option<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Fields {
            username: Option<Str>,
            custom_id: Option<Str>,
            credentials: Vec<Str>,
            #[serde(rename = "consumerGroups")]
            groups: Vec<Str>,
            /// It is for Konnect.
            #[serde(rename = "spec")]
            _spec: IgnoredAny,
        }
        let fields: Fields = reader.read(body)?;
        let is_named = fields.username.is_some() || fields.custom_id.is_some();
        reader.require(is_named, "username", "is required, unless custom_id is set");
        Some(Self {
            class: annotation(metadata, keys::INGRESS_CLASS).map(Str::from),
            plugins: plugins(metadata),
            username: fields.username,
            custom_id: fields.custom_id,
            credentials: fields.credentials,
            groups: fields.groups,
        })
    }
}

impl ConsumerGroup {
    pub(crate) fn decode(metadata: &ObjectMeta, body: &Value) -> Self {
        Self {
            class: annotation(metadata, keys::INGRESS_CLASS).map(Str::from),
            plugins: plugins(metadata),
            name: body["spec"]["name"].as_str().map(Str::from),
        }
    }
}

fn plugins(metadata: &ObjectMeta) -> Vec<Str> {
    let list = annotation(metadata, keys::KONG_PLUGINS).unwrap_or_default();
    let names = list.split([',', '\n']).map(str::trim);
    names
        .filter(|name| !name.is_empty())
        .map(Str::from)
        .collect()
}
