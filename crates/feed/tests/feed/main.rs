//! The feed: its format, and a server with its subscribers on real sockets.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tombolo_api::Change;
use tombolo_feed::{Edition, Roles};
use tombolo_translate::{Config, Translator};

mod format;
mod recorded;
mod streams;

const PROXY: Roles = Roles {
    proxy: true,
    dns: false,
};
const DNS: Roles = Roles {
    proxy: false,
    dns: true,
};
const BOTH: Roles = Roles {
    proxy: true,
    dns: true,
};

/// Translation's own cases, which between them have every part of the Model.
fn cases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../translate/tests/cases")
}

fn translator() -> Translator {
    let mut config = Config::default();
    config.dns.route_zones.push("apps.test".into());
    config.ingress_classes.push("nginx".into());
    Translator::new(config)
}

fn apply(translator: &mut Translator, manifests: &str) -> Edition {
    tombolo_manifest::objects(Path::new("test"), manifests.as_bytes(), |object, _| {
        translator.apply(Change::Put(object))
    })
    .unwrap();
    translator.settle();
    let model = tombolo_model::Model {
        kong: Arc::default(),
        ..translator.model().clone()
    };
    Edition {
        model: Arc::new(model),
        ..Edition::default()
    }
}

fn text(lines: &[Bytes]) -> String {
    String::from_utf8(lines.concat()).unwrap()
}

/// An Ingress with a Service, and with these annotations and this many paths.
fn ingress(name: &str, annotations: &str, paths: usize) -> String {
    let path = |n| {
        format!(
            "{{path: /{n}, pathType: Prefix, backend: {{service: {{name: {name}, port: {{number: 80}}}}}}}}"
        )
    };
    let paths: Vec<_> = (0..paths).map(path).collect();
    format!(
        "---\n{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{ports: [{{port: 80}}]}}}}\n\
         ---\n{{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {{name: {name}, annotations: {{{annotations}}}}}, \
         spec: {{ingressClassName: tombolo, tls: [{{hosts: [{name}.apps.test], secretName: tls}}], \
         rules: [{{host: {name}.apps.test, http: {{paths: [{}]}}}}]}}}}\n",
        paths.join(",")
    )
}

fn certificate() -> String {
    let made = rcgen::generate_simple_self_signed(["*.apps.test".to_owned()]).unwrap();
    let data = serde_json::json!({ "tls.crt": made.cert.pem(), "tls.key": made.signing_key.serialize_pem() });
    format!(
        "---\n{{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {{name: tls}}, stringData: {data}}}\n"
    )
}
