//! What the Model tells the proxy's logs and traces.

use crate::{assert_reports, config, translate};

#[test]
fn the_name_of_a_span_is_bounded() {
    for (name, refusal) in [
        ("a".repeat(256), None),
        ("a".repeat(257), Some("at most 256 bytes")),
        ("$http_a".repeat(16), None),
        ("$http_a".repeat(17), Some("at most 16 variables")),
    ] {
        let manifests = format!(
            "
{{apiVersion: v1, kind: Service, metadata: {{name: app}}, spec: {{ports: [{{port: 80}}]}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: app
  annotations: {{nginx.ingress.kubernetes.io/opentelemetry-operation-name: '{name}'}}
spec: {{ingressClassName: nginx, defaultBackend: {{service: {{name: app, port: {{number: 80}}}}}}}}
"
        );
        let translator = translate(config(), &manifests);
        let rule = &translator.model().routes.values().next().unwrap().rules[0];
        assert_eq!(rule.failure, None);
        let location = rule.policy().nginx.as_ref();
        let is_named = location.is_some_and(|it| it.settings.tracing.operation_name.is_some());
        assert_eq!(is_named, refusal.is_none(), "{name}");
        if let Some(refusal) = refusal {
            assert_reports(&translator, refusal);
        }
    }
}

#[test]
fn a_policy_without_its_secret_still_names_its_header() {
    let manifests = "
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: keys}
spec:
  targetRefs: [{kind: HTTPRoute, name: app}]
  authentication: [{basic: {secretName: gone}}, {apiKey: {secretName: gone, header: X-Door}}]
";
    let translator = translate(config(), manifests);
    let policy = translator.model().policies.values().next().unwrap();
    assert!(policy.failure.is_some());
    assert_eq!(Vec::from_iter(policy.credential_names()), ["x-door"]);
}
