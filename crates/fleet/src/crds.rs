//! The CRDs that the fleet needs. They accept every object that those of the controllers we replace
//! did.
//!
//! Schemas are derived from types. Names and versions come from [`Feed::resource`], which the
//! watches use too, and not from `derive(CustomResource)`: fourteen kinds share one spec, and two
//! have several versions.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, CustomResourceDefinitionNames,
    CustomResourceDefinitionSpec, CustomResourceDefinitionVersion, CustomResourceSubresourceStatus,
    CustomResourceSubresources, CustomResourceValidation, JSONSchemaProps,
};
use kube::api::ObjectMeta;
use kube::core::schema::StructuralSchemaRewriter;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::json;
use tombolo_api::schema::{AnyObject, drop_inferred, keep_unknown_fields};

use crate::kinds::{Component, Feed};
use crate::spec::{EksSpec, GatewayDnsSpec, MemberSpec, PlacedSpec, PlacementSpec, RevisionSpec};

/// The name of a column of text, and its JSON path.
type Column = (&'static str, &'static str);

const READY: Column = ("Ready", r#".status.conditions[?(@.type=="Ready")].status"#);
const REASON: Column = ("Reason", r#".status.conditions[?(@.type=="Ready")].reason"#);
const AVAILABLE: Column = (
    "Available",
    r#".status.conditions[?(@.type=="Available")].status"#,
);
const DRAINED: Column = (
    "Drained",
    r#".status.conditions[?(@.type=="Drained")].status"#,
);

/// For a hub: members, placed objects and GatewayDNS.
pub fn hub() -> Vec<CustomResourceDefinition> {
    let mut crds = vec![
        crd(
            Feed::Eks,
            schema_of::<EksSpec>(),
            &[
                ("Region", ".spec.region"),
                ("Cluster", ".spec.controlPlane.clusterName"),
            ],
        ),
        crd(
            Feed::GatewayDns,
            schema_of::<GatewayDnsSpec>(),
            &[("Service", ".spec.service"), READY, REASON],
        ),
        crd(
            Feed::Reports,
            schema_of::<MemberSpec>(),
            &[("Source", ".status.source"), READY, REASON, DRAINED],
        ),
    ];
    for &kind in Component::ALL {
        let columns = [("Cluster", ".spec.cluster"), READY, REASON, AVAILABLE];
        crds.push(crd(Feed::Placed(kind), placed_spec(kind), &columns));
    }
    let columns = [
        READY,
        REASON,
        AVAILABLE,
        ("Members", ".status.availableMembers"),
        ("Rollout", ".status.rollout.phase"),
    ];
    crds.push(crd(
        Feed::Placements,
        schema_of::<PlacementSpec>(),
        &columns,
    ));
    let columns = [("Placement", ".spec.placement")];
    let mut revisions = crd(Feed::Revisions, schema_of::<RevisionSpec>(), &columns);
    revisions.spec.names.categories = None;
    crds.push(revisions);
    crds
}

/// For a member that lacks those of Multi-Cluster Services.
pub fn member() -> Vec<CustomResourceDefinition> {
    vec![
        crd(Feed::Exports, schema_of::<ExportSpec>(), &[]),
        crd(
            Feed::Imports,
            schema_of::<ImportSpec>(),
            &[("Type", ".spec.type"), ("IP", ".spec.ips")],
        ),
    ]
}

// The fleet does not read the next four through their types: it passes their fields on as they are.

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only gives a schema")]
#[serde(rename_all = "camelCase")]
struct ConfigMapPayload {
    data: Option<BTreeMap<String, String>>,
    binary_data: Option<BTreeMap<String, String>>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only gives a schema")]
#[serde(rename_all = "camelCase")]
struct SecretPayload {
    data: Option<BTreeMap<String, String>>,
    string_data: Option<BTreeMap<String, String>>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only gives a schema")]
#[serde(rename_all = "camelCase")]
struct ExportSpec {
    exported_labels: Option<BTreeMap<String, String>>,
    exported_annotations: Option<BTreeMap<String, String>>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only gives a schema")]
#[schemars(transform = keep_unknown_fields)]
struct ImportSpec {
    #[schemars(extend("enum" = ["ClusterSetIP", "Headless"]))]
    r#type: String,
}

fn placed_spec(kind: Component) -> JSONSchemaProps {
    let mut spec = schema_of::<PlacedSpec>();
    let payload = match kind {
        Component::ConfigMap => schema_of::<ConfigMapPayload>().properties,
        Component::Secret => schema_of::<SecretPayload>().properties,
        _ => None,
    };
    spec.properties
        .get_or_insert_default()
        .extend(payload.unwrap_or_default());
    if kind.is_namespaced() {
        spec.required
            .get_or_insert_default()
            .push("namespace".into());
    }
    spec
}

pub(crate) fn schema_of<T: JsonSchema>() -> JSONSchemaProps {
    let mut settings = SchemaSettings::openapi3().with_transform(StructuralSchemaRewriter);
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let schema = settings.into_generator().into_root_schema_for::<T>();
    let mut schema = serde_json::from_value(schema.to_value()).expect("our schemas are structural");
    drop_inferred(&mut schema);
    schema
}

fn crd(feed: Feed, spec: JSONSchemaProps, columns: &[Column]) -> CustomResourceDefinition {
    let resource = feed.resource();
    // The hub writes a FleetMember's labels and status in one apply.
    let subresources = (feed != Feed::Reports).then(|| CustomResourceSubresources {
        status: Some(CustomResourceSubresourceStatus(json!({}))),
        scale: None,
    });
    let properties = BTreeMap::from([
        ("spec".into(), spec),
        ("status".into(), schema_of::<AnyObject>()),
    ]);
    let schema = JSONSchemaProps {
        type_: Some("object".into()),
        properties: Some(properties),
        required: matches!(feed, Feed::Placed(_) | Feed::Placements | Feed::Eks)
            .then(|| vec!["spec".into()]),
        ..Default::default()
    };
    let version = |name: &&str| CustomResourceDefinitionVersion {
        name: (*name).into(),
        served: true,
        storage: *name == resource.versions[0],
        additional_printer_columns: Some(printer_columns(columns)),
        subresources: subresources.clone(),
        schema: Some(CustomResourceValidation {
            open_api_v3_schema: Some(schema.clone()),
        }),
        ..Default::default()
    };
    CustomResourceDefinition {
        metadata: ObjectMeta {
            name: Some(format!("{}.{}", resource.plural, resource.group)),
            ..Default::default()
        },
        spec: CustomResourceDefinitionSpec {
            group: resource.group.into(),
            scope: "Namespaced".into(),
            names: CustomResourceDefinitionNames {
                kind: resource.kind.into(),
                plural: resource.plural.into(),
                categories: Some(vec!["fleet".into()]),
                ..Default::default()
            },
            versions: resource.versions.iter().map(version).collect(),
            ..Default::default()
        },
        status: None,
    }
}

/// These columns, and then the age.
fn printer_columns(columns: &[Column]) -> Vec<CustomResourceColumnDefinition> {
    let column = |name: &str, path: &str, type_: &str| CustomResourceColumnDefinition {
        name: name.into(),
        json_path: path.into(),
        type_: type_.into(),
        ..Default::default()
    };
    columns
        .iter()
        .map(|(name, path)| column(name, path, "string"))
        .chain([column("Age", ".metadata.creationTimestamp", "date")])
        .collect()
}
