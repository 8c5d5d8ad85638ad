//! What a Placement's spec makes of its manifests.

use serde_json::json;

use super::*;

fn source() -> Source {
    Source {
        kind: SourceKind::Placement,
        key: Key::new("team", "shop"),
    }
}

fn read(mut spec: Value) -> Result<Spec, Invalid> {
    spec["clusterSelector"] = json!({});
    placement::read(&source(), &spec)
}

/// The first copy, without our marks, for a member with the label `region: eu`.
fn render(spec: Value) -> Result<Value, Fault> {
    let template = read(spec)
        .map_err(|invalid| Fault::from(&invalid))?
        .template;
    let labels = Map::from([("region".into(), "eu".into())]);
    let manifest =
        template.render::<Fault>(&source(), &template.items[0], &labels, |_| Ok(None))?;
    let mut content = manifest.content.clone();
    portable::take(&mut content["metadata"]["labels"], crate::keys::FLEET);
    portable::take(&mut content["metadata"]["annotations"], crate::keys::OWNER);
    Ok(content)
}

fn object(api_version: &str, kind: &str, mut rest: Value) -> Value {
    rest["apiVersion"] = json!(api_version);
    rest["kind"] = json!(kind);
    rest["metadata"]["name"] = json!("web");
    rest
}

fn workload() -> Value {
    object(
        "apps/v1",
        "Deployment",
        json!({ "spec": { "replicas": 1, "paused": true } }),
    )
}

fn with_override(region: &str, field: &str, patch: Value) -> Value {
    let selector = json!({ "matchLabels": { "region": region } });
    let only = json!({ "clusterSelector": selector, "target": { "kind": "Deployment", "name": "web" }, field: patch });
    json!({ "manifests": [workload()], "overrides": [only] })
}

#[test]
fn an_export_loses_what_its_cluster_decided_and_a_written_manifest_keeps_it() {
    let service = |metadata: Value| {
        let spec = json!({ "clusterIP": "10.0.0.9", "ports": [{ "port": 80, "nodePort": 30080 }] });
        let service = object(
            "v1",
            "Service",
            json!({ "metadata": metadata, "spec": spec, "status": {} }),
        );
        render(json!({ "manifests": [service] })).unwrap()
    };
    let annotations = json!({ "deployment.kubernetes.io/revision": "3", "team": "a" });
    let exported = json!({ "uid": "1", "finalizers": ["a"], "ownerReferences": [{}], "annotations": annotations });
    assert_eq!(
        service(exported),
        json!({ "metadata": { "labels": {}, "annotations": { "team": "a" } }, "spec": { "ports": [{ "port": 80 }] } })
    );
    let written = service(json!({ "creationTimestamp": null, "finalizers": ["a"] }));
    assert_eq!(written["spec"]["clusterIP"], "10.0.0.9");
    assert_eq!(written["metadata"]["finalizers"], json!(["a"]));
}

#[test]
fn what_a_members_controllers_fill_in_is_left_to_them() {
    let hooks = |metadata: Value, bundle: &str| {
        let rest = json!({ "metadata": metadata, "webhooks": [{ "clientConfig": { "caBundle": bundle } }] });
        let hooks = object(
            "admissionregistration.k8s.io/v1",
            "MutatingWebhookConfiguration",
            rest,
        );
        render(json!({ "manifests": [hooks] })).unwrap()["webhooks"][0]["clientConfig"]["caBundle"]
            .is_string()
    };
    let injected = json!({ "annotations": { "cert-manager.io/inject-ca-from": "a/b" } });
    assert_eq!(
        [
            hooks(json!({}), "YQ=="),
            hooks(json!({}), "Cg=="),
            hooks(injected, "YQ==")
        ],
        [true, false, false]
    );

    let job = object(
        "batch/v1",
        "Job",
        json!({ "spec": { "ttlSecondsAfterFinished": 0 } }),
    );
    assert_eq!(
        render(json!({ "manifests": [job] })).unwrap()["spec"],
        json!({})
    );
}

#[test]
fn overrides_change_only_the_members_that_they_select() {
    let merge = json!({ "spec": { "replicas": 5, "paused": null } });
    let steps = json!([{ "op": "replace", "path": "/spec/replicas", "value": 5 }, { "op": "remove", "path": "/spec/paused" }]);
    for (field, patch) in [("patch", merge), ("jsonPatch", steps)] {
        let spec =
            |region| render(with_override(region, field, patch.clone())).unwrap()["spec"].clone();
        assert_eq!(spec("eu"), json!({ "replicas": 5 }));
        assert_eq!(spec("us"), workload()["spec"]);
    }
}

#[test]
fn each_refusal_names_its_field() {
    let many = |count: usize, make: &dyn Fn(usize) -> Value| json!({ "manifests": Vec::from_iter((0..count).map(make)) });
    let named = |at: usize| json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": format!("m{at}") } });
    let of_kind = |at: usize| object("a.test/v1", &format!("K{at}"), json!({}));
    let large = object(
        "v1",
        "ConfigMap",
        json!({ "data": { "a": "x".repeat(placement::MAX_BYTES) } }),
    );
    let secret = object("v1", "Secret", json!({ "stringData": { "a": "hunter2" } }));
    let mut astray = with_override("eu", "patch", json!({}));
    astray["overrides"][0]["target"]["name"] = json!("wbe");
    let doubling = json!({ "op": "copy", "from": "", "path": "/spec/again" });
    for (spec, start) in [
        (
            many(501, &named),
            "spec.manifests: it has 501 objects, and at most 500",
        ),
        (many(51, &of_kind), "spec.manifests: it has 51 kinds"),
        (
            json!({ "manifests": [large] }),
            "spec: it takes 1025 KiB, and at most 1024",
        ),
        (
            json!({ "manifests": [workload(), { "kind": "A" }] }),
            "spec.manifests[1].apiVersion:",
        ),
        (
            json!({ "manifests": [{ "kind": "List", "items": [secret] }] }),
            "spec.manifests[0].items[0]: the values",
        ),
        (
            json!({ "manifests": [{ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "../a" } }] }),
            "spec.manifests[0].metadata.name:",
        ),
        (
            json!({ "stages": [{ "clusterSelector": {}, "wait": "soon" }] }),
            "spec.stages[0].wait:",
        ),
        (
            json!({ "secrets": [{ "name": "a" }, { "name": "b", "targetName": "a" }] }),
            "spec.secrets[1]: Secret default/a is also",
        ),
        (
            astray,
            "spec.overrides[0].target: it matches no Deployment of spec.manifests, which has default/web",
        ),
        (
            with_override("eu", "patch", json!({ "metadata": { "name": "other" } })),
            "spec.overrides[0]: it may not change",
        ),
        (
            with_override(
                "eu",
                "jsonPatch",
                json!([{ "op": "remove", "path": "/a/b" }]),
            ),
            "spec.overrides[0].jsonPatch[0]: on Deployment default/web: /a/b",
        ),
        (
            with_override("eu", "jsonPatch", json!(vec![doubling; 9])),
            "spec.overrides[0].jsonPatch: it has more than 8",
        ),
    ] {
        let message = render(spec).unwrap_err().message;
        assert!(
            message.starts_with(start) && !message.contains("hunter2"),
            "{message}"
        );
    }
}
