//! What `check --against-cluster` finds by itself, and what `explain` sees of a move gone wrong.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tombolo_lab::{Authority, Cluster, Setup};

use super::{NGINX, ingress, service, tombolo};

const OLD_CONTROLLERS: &str = include_str!("old-controllers.yaml");

fn check(cluster: &Cluster, args: &str) -> Result<Value> {
    let (_, text) = tombolo(cluster, &format!("check --against-cluster -o json {args}"))?;
    Ok(serde_json::from_str(&text)?)
}

/// The objects under a reason.
fn affected(report: &Value, reason: &str) -> Vec<String> {
    let causes = report["causes"].as_array().into_iter().flatten();
    causes
        .filter(|cause| cause["reason"] == reason)
        .flat_map(|cause| cause["objects"].as_array().into_iter().flatten())
        .filter_map(|object| Some(object.as_str()?.to_owned()))
        .collect()
}

#[test]
fn the_preflight_finds_the_old_controller_and_prints_values_that_the_chart_takes() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::api_server())?;
        let annotated = |name: &str, key: &str, value: &str| {
            let metadata = format!("name: {name}, annotations: {{{NGINX}/{key}: '{value}'}}");
            ingress(
                &metadata,
                &format!("{name}.test"),
                "ingressClassName: nginx",
            )
        };
        let objects = [
            service("default", "web"),
            annotated("login", "auth-url", "https://$host/oauth2/auth"),
            annotated("staff", "auth-url", "http://sso.auth.svc.cluster.local/"),
            annotated(
                "copied",
                "mirror-target",
                "https://copy.example.com$request_uri",
            ),
            annotated("raw", "ssl-passthrough", "true"),
            ingress("name: nameless", "nameless.test", ""),
            ingress("name: legacy", "legacy.test", "ingressClassName: legacy"),
            ingress("name: hr", "hr.test", "ingressClassName: internal"),
        ];
        cluster.apply(&objects.concat())?;
        let status = r#"{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}}"#;
        for name in ["login", "staff", "copied", "raw", "nameless", "legacy"] {
            cluster.kubectl(&format!(
                "patch ingress {name} --subresource status --type merge -p '{status}'"
            ))?;
        }
        cluster.apply(OLD_CONTROLLERS)?;
        cluster.apply(&service("edge", "errors"))?;
        let certificate = Authority::new("test")?.issue(&["any.test"])?;
        let secret = certificate.secret("edge", "any");
        cluster.apply(&secret.replace("kubernetes.io/tls", "Opaque"))?;

        let (_, text) = tombolo(&cluster, "check --against-cluster")?;
        ensure!(
            text.contains("not checked:  DaemonSet edge/internal, for internal"),
            "{text}"
        );
        ensure!(tombolo(&cluster, "check --against-cluster --values")?.0 == 2);

        let report = check(&cluster, "--ingress-class nginx")?;
        let values = json!({
            "ingressClass": {
                "name": "nginx", "create": false, "aliases": ["legacy"], "default": true,
                "defaultCertificate": "edge/any",
            },
            "nginx": {
                "classes": ["nginx"], "configMap": "edge/settings", "tcpServices": "edge/tcp",
                "udpServices": "edge/udp", "defaultBackend": "edge/errors",
            },
            "policy": { "allowCallouts": ["copy.example.com", "id.example.com", "login.test", "sso.auth.svc"] },
            "publishService": "edge/public",
            "shutdown": { "drainSeconds": 120 },
            "proxy": {
                "replicas": 4,
                "podLabels": { "tombolo.dev/behind": "public" },
                "ports": [
                    { "name": "http", "containerPort": 80, "protocol": "TCP" },
                    { "name": "https", "containerPort": 443, "protocol": "TCP" },
                ],
            },
            "dns": { "enabled": false },
        });
        assert_eq!(report["takeover"]["values"], values);
        assert_eq!(report["takeover"]["webhooks"], json!(["public-admission"]));
        assert_eq!(
            affected(&report, "PassthroughStarts"),
            ["Ingress default/raw"]
        );
        assert_eq!(affected(&report, "OtherClass"), ["Ingress default/hr"]);
        assert_eq!(
            affected(&report, "WebhookUnanswered"),
            ["Service edge/admission"]
        );
        ensure!(affected(&report, "BackendNotFound").contains(&"ConfigMap edge/tcp".to_owned()));
        ensure!(affected(&report, "NoClass").is_empty());
        ensure!(affected(&report, "InvalidCertificateRef").is_empty());

        let (_, text) = tombolo(&cluster, "check --against-cluster --ingress-class nginx")?;
        println!("{text}");
        ensure!(text.contains("warning: PassthroughStarts (1)\n      Ingress default/raw"));
        let (_, printed) = tombolo(
            &cluster,
            "check --against-cluster --old-controller edge/public --values",
        )?;
        let file = lab.write("takeover.yaml", printed)?;
        let rendered = cluster.helm(&format!(
            "template charts/tombolo -n edge -f {}",
            file.display()
        ))?;
        for flag in [
            "--ingress-class-alias=legacy=nginx",
            "--default-ingress-class=nginx",
            "--default-certificate=edge/any",
            "--nginx-configmap=edge/settings",
            "--allow-callout=copy.example.com,id.example.com,login.test,sso.auth.svc",
            "--drain-timeout=120s",
        ] {
            ensure!(rendered.contains(flag), "the chart does not pass {flag}");
        }

        let report = check(&cluster, "--ingress-class internal")?;
        let values = &report["takeover"]["values"];
        assert_eq!(
            values["ingressClass"],
            json!({ "name": "internal", "create": false })
        );
        assert_eq!(values["watchNamespaces"], json!(["default"]));
        assert_eq!(
            affected(&report, "AddressNotKept"),
            ["IngressClass internal"]
        );
        assert_eq!(affected(&report, "NoClass"), ["Ingress default/nameless"]);

        let report = check(&cluster, "--ingress-class nginx --old-controller none")?;
        assert_eq!(
            affected(&report, "ConfigMapUnknown"),
            ["IngressClass nginx"]
        );

        // The published Service selects no pod, as when tombolo runs in another namespace.
        let (status, text) = tombolo(
            &cluster,
            "explain http://legacy.test/ --ingress-class legacy",
        )?;
        let (_, chain) = text.split_once("FAIL gateway").context(text.clone())?;
        ensure!(
            status == 1
                && chain.contains("Service edge/public has this address and no ready endpoint")
        );
        Ok(())
    });
}
