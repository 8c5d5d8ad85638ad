//! Turns one document into a record.

use std::cell::RefCell;
use std::collections::HashSet;
use std::num::NonZeroI64;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::foreign::ForeignPolicy;
use crate::kong_consumer::{Consumer, ConsumerGroup};
use crate::peers::{FleetService, Peer};
use crate::traffic_policy::TrafficPolicy;
use crate::{
    Invalid, Kind, Meta, Object, ObjectRef, Spec, Str, core, discovery, gateway, ingress, kong,
    kong_plugin, syntax,
};

mod fields;
mod reader;

pub use reader::FieldError;
pub(crate) use reader::Reader;

/// Decodes an object that an API server has defaulted and validated. `body` is all but its
/// metadata.
///
/// Unknown fields are ignored. `None` means an object that is of no use to us, such as a Secret of
/// another type.
pub fn from_cluster(kind: Kind, metadata: &ObjectMeta, body: &Value) -> Option<Object> {
    decode(kind, metadata, body, Reader::lenient())
}

/// Decodes a document of a file as an API server would, with strict field validation.
///
/// `Ok(None)` means a kind that we pass over. An object with bad fields is [`Object::Invalid`]; the
/// error is for a document that does not even say which object it is.
pub fn from_file(mut document: Value) -> Result<Option<Object>, FieldError> {
    drop_nulls(&mut document);
    let Some(fields) = document.as_object_mut() else {
        return Ok(None);
    };
    let api_version = fields.remove("apiVersion");
    let kind = fields.remove("kind");
    let (api_version, name) = match (api_version, kind) {
        (Some(Value::String(api_version)), Some(Value::String(kind))) => (api_version, kind),
        // Other YAML, such as a Helm values file, may share a folder with manifests.
        _ if !fields.contains_key("metadata") => return Ok(None),
        (Some(Value::String(_)), _) => return Err(FieldError::new("kind", "is required")),
        _ => return Err(FieldError::new("apiVersion", "is required")),
    };
    let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
    let Some(kind) = Kind::find(group, &name)
        .or((group == "extensions" && name == "Ingress").then_some(Kind::Ingress))
    else {
        let known = Kind::ALL
            .iter()
            .filter(|kind| kind.group() == group)
            .map(|kind| kind.name());
        return match known
            .into_iter()
            .find(|known| strsim::osa_distance(&known.to_lowercase(), &name.to_lowercase()) <= 1)
        {
            Some(known) => Err(FieldError::new(
                "kind",
                format!("there is no kind {name:?}; did you mean {known}?"),
            )),
            None => Ok(None),
        };
    };
    if matches!(kind, Kind::Pod | Kind::Node) {
        return Ok(None);
    }

    let is_opaque = kind == Kind::Secret && fields.get("type").is_none_or(|kind| kind == "Opaque");
    let kind = if is_opaque { Kind::OpaqueSecret } else { kind };

    let mut reader = Reader::strict();
    let metadata = serde_json::json!({ "metadata": fields.remove("metadata").unwrap_or_else(|| serde_json::json!({})) });
    let mut metadata = read_metadata(&mut reader, &metadata)?;
    if kind.is_namespaced() && metadata.namespace.as_deref().is_none_or(str::is_empty) {
        metadata.namespace = Some("default".to_owned());
    }
    if let Some(namespace) = metadata
        .namespace
        .as_deref()
        .filter(|_| kind.is_namespaced())
    {
        reader.require(
            syntax::is_label(namespace),
            "metadata.namespace",
            "must be a lower-case DNS label",
        );
    }
    if kind.is_foreign_policy() {
        // In any version, and whatever else is wrong with it, it closes what it would guard.
        return Ok(decode(kind, &metadata, &document, Reader::lenient()));
    }
    if group != kind.group() || !kind.versions().contains(&version) {
        reader.fail(
            "apiVersion",
            format!("{api_version:?} is not served; use {}", kind.api_version()),
        );
        return Ok(Some(invalid(meta(kind, &metadata), reader, &document)));
    }
    if matches!(kind, Kind::TlsRoute | Kind::TcpRoute | Kind::UdpRoute) && version != "v1alpha2" {
        gateway::Route::validate_stream(kind, &document, &mut reader);
    }
    if kind == Kind::EndpointSlice && version == "v1beta1" {
        discovery::upgrade(&mut document);
    }
    Ok(decode(kind, &metadata, &document, reader))
}

fn read_metadata(reader: &mut Reader, document: &Value) -> Result<ObjectMeta, FieldError> {
    #[derive(Deserialize)]
    struct Document {
        metadata: ObjectMeta,
    }
    let name = |field: &str| document["metadata"][field].as_str().map(str::to_owned);
    let metadata = reader.read::<Document>(document).map_or_else(
        || ObjectMeta {
            name: name("name"),
            namespace: name("namespace"),
            ..ObjectMeta::default()
        },
        |document| document.metadata,
    );
    match &metadata.name {
        Some(name) if syntax::is_subdomain(name) => Ok(metadata),
        Some(name) => Err(FieldError::new(
            "metadata.name",
            format!(
                "{name:?} must be lower-case letters, digits, '-' and '.', and start and end with a letter or digit"
            ),
        )),
        None => Err(FieldError::new("metadata.name", "is required, as a string")),
    }
}

fn decode(kind: Kind, metadata: &ObjectMeta, body: &Value, mut reader: Reader) -> Option<Object> {
    fn wrap<T: Spec>(spec: Option<T>, meta: &Meta) -> Option<Object> {
        spec.map(|spec| spec.into_object(meta.clone()))
    }
    let meta = meta(kind, metadata);
    let r = &mut reader;
    let object = match kind {
        Kind::GatewayClass => wrap(gateway::GatewayClass::decode(r, body), &meta),
        Kind::Gateway => wrap(gateway::Gateway::decode(r, metadata, body), &meta),
        Kind::ListenerSet => wrap(gateway::ListenerSet::decode(r, metadata, body), &meta),
        Kind::HttpRoute | Kind::GrpcRoute | Kind::TlsRoute | Kind::TcpRoute | Kind::UdpRoute => {
            wrap(gateway::Route::decode(r, kind, metadata, body), &meta)
        }
        Kind::ReferenceGrant => wrap(gateway::ReferenceGrant::decode(r, body), &meta),
        Kind::BackendTlsPolicy => wrap(gateway::BackendTlsPolicy::decode(r, body), &meta),
        Kind::BackendTrafficPolicy => wrap(gateway::BackendTrafficPolicy::decode(r, body), &meta),
        Kind::TrafficPolicy => wrap(TrafficPolicy::decode(r, body), &meta),
        Kind::Peer => wrap(Peer::decode(r, metadata, body), &meta),
        Kind::FleetService => wrap(FleetService::decode(r, body), &meta),
        Kind::IngressClass => wrap(ingress::IngressClass::decode(r, metadata, body), &meta),
        Kind::Ingress => wrap(ingress::Ingress::decode(r, metadata, body), &meta),
        Kind::KongServiceFacade => wrap(kong::ServiceFacade::decode(r, metadata, body), &meta),
        Kind::KongUpstreamPolicy => wrap(kong::UpstreamPolicy::decode(r, body), &meta),
        Kind::KongPlugin | Kind::KongClusterPlugin => {
            wrap(Some(kong_plugin::Plugin::decode(metadata, body)), &meta)
        }
        Kind::KongConsumer => wrap(Consumer::decode(r, metadata, body), &meta),
        Kind::KongConsumerGroup => wrap(Some(ConsumerGroup::decode(metadata, body)), &meta),
        Kind::KongCustomEntity
        | Kind::KongLicense
        | Kind::KongVault
        | Kind::TcpIngress
        | Kind::UdpIngress => wrap(
            Some(kong_plugin::Untranslated::decode(metadata, body)),
            &meta,
        ),
        Kind::OpaqueSecret => wrap(Some(core::OpaqueSecret::decode(metadata, body)), &meta),
        Kind::Service => wrap(core::Service::decode(r, metadata, body), &meta),
        Kind::EndpointSlice => wrap(discovery::EndpointSlice::decode(r, metadata, body), &meta),
        Kind::ServiceImport => wrap(crate::multicluster::ServiceImport::decode(r, body), &meta),
        Kind::Secret => wrap(core::Secret::decode(r, body), &meta),
        Kind::ConfigMap => wrap(core::ConfigMap::decode(r, body), &meta),
        Kind::Namespace => wrap(Some(core::Namespace::decode(metadata)), &meta),
        Kind::Pod => wrap(Some(core::Pod::decode(body)), &meta),
        Kind::Node => wrap(Some(core::Node::decode(metadata)), &meta),
        Kind::SecurityPolicy
        | Kind::ClientTrafficPolicy
        | Kind::EnvoyExtensionPolicy
        | Kind::KgatewayTrafficPolicy
        | Kind::ListenerPolicy
        | Kind::BackendConfigPolicy
        | Kind::AccessPolicy
        | Kind::SnippetsPolicy
        | Kind::WafPolicy
        | Kind::AccessControlPolicy
        | Kind::GatewayTlsPolicy
        | Kind::UpstreamTlsPolicy
        | Kind::RouteRuleFilterPolicy
        | Kind::ListenerFilter => wrap(Some(ForeignPolicy::decode(&meta.id, body)), &meta),
    };
    if reader.has_failed() {
        Some(invalid(meta, reader, body))
    } else {
        object
    }
}

fn invalid(meta: Meta, reader: Reader, body: &Value) -> Object {
    let spec = &body["spec"];
    let references = spec["targetRefs"]
        .as_array()
        .into_iter()
        .flatten()
        .chain([&spec["targetRef"]]);
    let targets = references
        .filter_map(|target| target["name"].as_str())
        .map(Str::from)
        .collect();
    Invalid {
        errors: reader.into_errors(),
        targets,
    }
    .into_object(meta)
}

/// Names the object that `metadata` belongs to.
pub fn object_ref(kind: Kind, metadata: &ObjectMeta) -> ObjectRef {
    let namespace = metadata
        .namespace
        .as_deref()
        .filter(|_| kind.is_namespaced());
    ObjectRef::new(
        kind,
        intern(namespace.unwrap_or_default()),
        metadata.name.as_deref().unwrap_or_default(),
    )
}

fn meta(kind: Kind, metadata: &ObjectMeta) -> Meta {
    Meta {
        id: object_ref(kind, metadata),
        uid: metadata.uid.as_deref().map(Str::from),
        created: metadata
            .creation_timestamp
            .as_ref()
            .and_then(|time| NonZeroI64::new(time.0.as_second())),
        generation: metadata
            .generation
            .and_then(|generation| generation.try_into().ok())
            .unwrap_or(1),
        deleting: metadata.deletion_timestamp.is_some(),
    }
}

/// An API server reads a null as an absent field. Templates produce many.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Shares one copy of a string that many objects repeat, such as a namespace.
pub(crate) fn intern(text: &str) -> Str {
    const CAPACITY: usize = 4096;
    thread_local!(static SEEN: RefCell<HashSet<Str>> = RefCell::default());
    SEEN.with_borrow_mut(|seen| {
        seen.get(text).cloned().unwrap_or_else(|| {
            if seen.len() == CAPACITY {
                seen.clear();
            }
            let shared = Str::from(text);
            seen.insert(shared.clone());
            shared
        })
    })
}

/// Is [`intern`] for a field's `deserialize_with`.
pub(crate) fn interned<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Str, D::Error> {
    String::deserialize(deserializer).map(|text| intern(&text))
}

pub(crate) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn labels(metadata: &ObjectMeta) -> crate::Map {
    let all = metadata.labels.iter().flatten();
    all.map(|(key, value)| (intern(key), intern(value)))
        .collect()
}

/// The annotations whose keys `wanted` accepts.
pub(crate) fn annotations(metadata: &ObjectMeta, wanted: impl Fn(&str) -> bool) -> crate::Map {
    let all = metadata.annotations.iter().flatten();
    all.filter(|(key, _)| wanted(key))
        .map(|(key, value)| (intern(key), value.into()))
        .collect()
}
