//! `tombolo-aws crds`: the CRDs for a cluster without CAPA.
//!
//! A spec keeps unknown fields, so that the controller can refuse them by name. Defaults are the
//! controller's too.

use serde_json::{Map, Value, json};

pub const GROUP: &str = "infrastructure.cluster.x-k8s.io";
pub const VERSION: &str = "v1beta2";

pub fn all() -> Vec<Value> {
    let column = |name, path, kind| json!({"name": name, "jsonPath": path, "type": kind});
    let mut cluster = crd("AWSCluster", "Namespaced", "awsc", cluster_spec());
    let version = &mut cluster["spec"]["versions"][0];
    version["schema"]["openAPIV3Schema"]["properties"]["status"] =
        object(&[("ready", typed("boolean"))]);
    version["subresources"] = json!({"status": {}});
    version["additionalPrinterColumns"] = json!([
        column("Ready", ".status.ready", "boolean"),
        column(
            "Reason",
            ".status.conditions[?(@.type==\"Ready\")].reason",
            "string"
        ),
        column("VPC", ".spec.network.vpc.id", "string"),
        column("Endpoint", ".spec.controlPlaneEndpoint.host", "string"),
        column("Age", ".metadata.creationTimestamp", "date"),
    ]);

    // A misspelt field here must be an error, because an empty `allowedNamespaces` allows all.
    let requirement = json!({"type": "object", "properties": {"key": text(), "operator": text(), "values": texts()}});
    let selector = json!({"type": "object", "properties": {"matchLabels": map(), "matchExpressions": array(requirement)}});
    let allowed = (
        "allowedNamespaces",
        json!({"type": "object", "properties": {"list": texts(), "selector": selector}}),
    );
    let role = object(&[
        allowed.clone(),
        ("roleARN", text()),
        ("sessionName", text()),
        ("durationSeconds", typed("integer")),
        ("externalID", text()),
        ("inlinePolicy", text()),
        ("policyARNs", texts()),
        ("sourceIdentityRef", identity_ref()),
    ]);
    vec![
        cluster,
        crd(
            "AWSClusterTemplate",
            "Namespaced",
            "awsct",
            object(&[("template", object(&[("spec", object(&[]))]))]),
        ),
        crd(
            "AWSClusterControllerIdentity",
            "Cluster",
            "awsci",
            object(std::slice::from_ref(&allowed)),
        ),
        crd(
            "AWSClusterStaticIdentity",
            "Cluster",
            "awssi",
            required(object(&[allowed, ("secretRef", text())]), &["secretRef"]),
        ),
        crd(
            "AWSClusterRoleIdentity",
            "Cluster",
            "awsri",
            required(role, &["roleARN"]),
        ),
    ]
}

pub fn plural(kind: &str) -> String {
    format!("{}s", kind.to_lowercase().replace("identity", "identitie"))
}

fn crd(kind: &str, scope: &str, short_name: &str, spec: Value) -> Value {
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        // The label says that this version follows Cluster API's contract v1beta1.
        "metadata": {"name": format!("{}.{GROUP}", plural(kind)), "labels": {"cluster.x-k8s.io/v1beta1": VERSION}},
        "spec": {
            "group": GROUP,
            "scope": scope,
            "names": {"kind": kind, "plural": plural(kind), "shortNames": [short_name], "categories": ["cluster-api"]},
            "versions": [{"name": VERSION, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

fn cluster_spec() -> Value {
    let flag = || typed("boolean");
    let number = || typed("integer");
    let rules = || {
        array(object(&[
            ("description", text()),
            ("protocol", text()),
            ("fromPort", number()),
            ("toPort", number()),
            ("cidrBlocks", texts()),
            ("ipv6CidrBlocks", texts()),
            ("sourceSecurityGroupIds", texts()),
            ("sourceSecurityGroupRoles", texts()),
            ("natGatewaysIPsSource", flag()),
        ]))
    };
    let figures = [
        "intervalSeconds",
        "timeoutSeconds",
        "thresholdCount",
        "unhealthyThresholdCount",
    ];
    let health_check = || object(&figures.map(|name| (name, number())));
    let vpc = object(&[
        ("id", fixed()),
        ("cidrBlock", text()),
        ("tags", map()),
        ("internetGatewayId", text()),
        ("availabilityZoneUsageLimit", number()),
        ("availabilityZoneSelection", one_of(&["Ordered", "Random"])),
        ("subnetSchema", one_of(&["PreferPrivate", "PreferPublic"])),
    ]);
    let subnet = object(&[
        ("id", text()),
        ("resourceID", text()),
        ("cidrBlock", text()),
        ("availabilityZone", text()),
        ("isPublic", flag()),
        ("routeTableId", text()),
        ("natGatewayId", text()),
        ("tags", map()),
    ]);
    let mut subnets = array(required(subnet, &["id"]));
    subnets["x-kubernetes-list-type"] = json!("map");
    subnets["x-kubernetes-list-map-keys"] = json!(["id"]);
    let network = object(&[
        ("vpc", vpc),
        ("subnets", subnets),
        ("cni", object(&[("cniIngressRules", rules())])),
        ("securityGroupOverrides", map()),
        ("additionalControlPlaneIngressRules", rules()),
        ("additionalNodeIngressRules", rules()),
        ("nodePortIngressRuleCidrBlocks", texts()),
    ]);
    let load_balancer = object(&[
        ("name", fixed()),
        ("loadBalancerType", text()),
        ("scheme", one_of(&["internet-facing", "internal"])),
        ("crossZoneLoadBalancing", flag()),
        ("subnets", texts()),
        ("additionalSecurityGroups", texts()),
        ("healthCheckProtocol", text()),
        ("healthCheck", health_check()),
        ("ingressRules", rules()),
        (
            "additionalListeners",
            array(object(&[
                ("port", number()),
                ("healthCheck", health_check()),
            ])),
        ),
        ("preserveClientIP", flag()),
    ]);
    let bastion = object(&[
        ("enabled", flag()),
        ("ami", text()),
        ("instanceType", text()),
        ("allowedCIDRBlocks", texts()),
        ("disableIngressRules", flag()),
    ]);
    object(&[
        ("region", fixed()),
        ("partition", text()),
        ("sshKeyName", text()),
        ("additionalTags", map()),
        ("identityRef", identity_ref()),
        (
            "controlPlaneEndpoint",
            object(&[("host", fixed()), ("port", number())]),
        ),
        ("network", network),
        ("bastion", bastion),
        ("controlPlaneLoadBalancer", load_balancer),
    ])
}

fn identity_ref() -> Value {
    let kind = one_of(&[
        "AWSClusterControllerIdentity",
        "AWSClusterStaticIdentity",
        "AWSClusterRoleIdentity",
    ]);
    required(
        object(&[("kind", kind), ("name", text())]),
        &["kind", "name"],
    )
}

fn object(properties: &[(&str, Value)]) -> Value {
    let properties: Map<_, _> = properties
        .iter()
        .map(|(name, schema)| ((*name).to_owned(), schema.clone()))
        .collect();
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties})
}

fn required(mut schema: Value, names: &[&str]) -> Value {
    schema["required"] = json!(names);
    schema
}

/// Text that cannot change once it is set.
fn fixed() -> Value {
    let rule = json!({"rule": "oldSelf == '' || self == oldSelf", "message": "cannot change once it is set"});
    json!({"type": "string", "maxLength": 512, "x-kubernetes-validations": [rule]})
}

fn one_of(values: &[&str]) -> Value {
    json!({"type": "string", "enum": values})
}

fn typed(name: &str) -> Value {
    json!({"type": name})
}

fn text() -> Value {
    typed("string")
}

fn texts() -> Value {
    array(text())
}

fn array(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

fn map() -> Value {
    json!({"type": "object", "additionalProperties": text()})
}
