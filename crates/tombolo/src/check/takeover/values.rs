//! The chart's values for a takeover.

use serde_json::{Value, json};
use tombolo_api::{ObjectRef, Str, syntax};
use tombolo_translate::Translator;

use super::{Takeover, setting};

/// On the pods of both controllers, it lets one Service lead to both.
const SHARED_LABEL: &str = "tombolo.dev/behind";
/// ingress-nginx's default for `worker-shutdown-timeout`.
const DRAIN_SECONDS: u64 = 240;
/// The chart takes no more.
const MAX_DRAIN_SECONDS: u64 = 86_400;
/// The chart's default.
const REPLICAS: i32 = 2;

/// They make the chart run with the settings that `translator` was checked with.
pub fn of(takeover: &Takeover, translator: &Translator) -> Value {
    let config = translator.config();
    let class = &takeover.classes[0];
    let services = &takeover.services;
    let published = services.published.as_ref();
    let name = |id: Option<&ObjectRef>| id.map(|id| format!("{}/{}", id.namespace, id.name));

    let mut args = Vec::new();
    if config.allow_external_names {
        args.push("--allow-external-names".to_owned());
    }
    if !config.ignored_annotations.is_empty() {
        let keys = config.ignored_annotations.join(",");
        args.push(format!("--ignore-annotations={keys}"));
    }
    if (services.http_port, services.https_port) != (80, 443) {
        args.push(format!("--ingress-http-port={}", services.http_port));
        args.push(format!("--ingress-https-port={}", services.https_port));
    }
    let timeout = setting(translator, "worker-shutdown-timeout");
    let mut values = json!({
        "ingressClass": {
            "name": class,
            "create": false,
            "aliases": config.aliases_of(class).collect::<Vec<_>>(),
            "default": (config.default_class.as_ref() == Some(class)).then_some(true),
            "defaultCertificate": name(config.default_certificate.as_ref()),
        },
        "nginx": {
            "classes": [class],
            "configMap": name(config.nginx.config_map.as_ref()),
            "tcpServices": name(config.nginx.tcp_services.as_ref()),
            "udpServices": name(config.nginx.udp_services.as_ref()),
            "defaultBackend": name(config.nginx.default_backend.as_ref()),
            "ignoreKeys": config.nginx.ignored_keys,
        },
        "policy": { "allowCallouts": config.allowed_callouts.0 },
        "watchNamespaces": takeover.namespaces,
        "publishService": name(published),
        "args": args,
        "shutdown": { "drainSeconds": drain_seconds(timeout) },
        "proxy": {
            "replicas": takeover.controller.replicas.filter(|count| *count > REPLICAS),
            "podLabels": { SHARED_LABEL: published.map(|id| &id.name) },
            "ports": published.map(|_| &services.named_ports),
        },
        "dns": { "enabled": false },
    });
    prune(&mut values);
    values
}

fn drain_seconds(timeout: Option<&Str>) -> u64 {
    let parse = |text: &Str| {
        let text = text.replace(' ', "");
        let with_unit = || Some(syntax::parse_duration(&text)?.as_secs());
        text.parse().ok().or_else(with_unit)
    };
    let seconds = timeout.and_then(parse).unwrap_or(DRAIN_SECONDS);
    seconds.min(MAX_DRAIN_SECONDS)
}

/// Leaves out what is unset or empty. Returns whether anything is left.
fn prune(value: &mut Value) -> bool {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| prune(field));
            !fields.is_empty()
        }
        Value::Array(items) => !items.is_empty(),
        other => !other.is_null(),
    }
}
