//! Files get the defaults and the validation that a real API server applies.

use anyhow::{Result, ensure};
use tombolo_lab::Setup;

use crate::support::*;

const LISTENER: &str = "gatewayClassName: tombolo, listeners: [{name: a, ";

/// Kinds with their specs, valid and invalid.
const CASES: &[(&str, &str)] = &[
    ("GatewayClass", "controllerName: nopath"),
    ("Gateway", "gatewayClassName: tombolo, listeners: []"),
    ("Gateway", "@port: 81, protocol: HTTP}]"),
    ("Gateway", "@port: 0, protocol: HTTP}]"),
    ("Gateway", "@port: '81', protocol: HTTP}]"),
    ("Gateway", "@port: 81, protocol: HTTP, hostname: Upper.test}]"),
    ("Gateway", "@port: 81, protocol: TCP, hostname: a.test}]"),
    ("Gateway", "@port: 81, protocol: HTTP, tls: {certificateRefs: [{name: a}]}}]"),
    ("Gateway", "@port: 81, protocol: HTTPS, tls: {certificateRefs: [{name: a}]}}]"),
    ("Gateway", "@port: 81, protocol: HTTPS, tls: {mode: Passthrough}}]"),
    ("Gateway", "@port: 81, protocol: HTTPS, tls: {}}]"),
    ("Gateway", "@port: 81, protocol: TLS}]"),
    ("Gateway", "@port: 81, protocol: HTTP}, {name: a, port: 82, protocol: HTTP}]"),
    ("Gateway", "@port: 81, protocol: HTTP}, {name: b, port: 81, protocol: HTTP}]"),
    ("Gateway", "@port: 81, protocol: HTTP, allowedRoutes: {namespaces: {from: None}}}]"),
    ("Gateway", "@port: 81, protocol: HTTP}], addresses: [{value: 127.0.0.300}]"),
    ("Gateway", "@port: 81, protocol: HTTP}], addresses: [{value: 127.0.0.3}]"),
    ("HTTPRoute", ""),
    ("HTTPRoute", "hostnames: null, rules: [{}]"),
    ("HTTPRoute", "hostname: [a.test]"),
    ("HTTPRoute", "hostnames: ['a.*.test']"),
    ("HTTPRoute", "rules: [{matches: [{}, {path: {}}, {headers: [{name: a, value: b}]}]}]"),
    ("HTTPRoute", "rules: [{matches: [{path: {value: a}}]}]"),
    ("HTTPRoute", "rules: [{matches: [{path: {value: /a/..}}]}]"),
    ("HTTPRoute", "rules: [{matches: [{path: {value: '/a b'}}]}]"),
    ("HTTPRoute", "rules: [{matches: [{path: {type: Prefix}}]}]"),
    ("HTTPRoute", "rules: [{matches: [{method: get}]}]"),
    ("HTTPRoute", "rules: [{backendRefs: [{name: a}]}]"),
    ("HTTPRoute", "rules: [{backendRefs: [{name: a, port: 80}]}]"),
    ("HTTPRoute", "rules: [{backendRefs: [{name: a, port: 80, weight: -1}]}]"),
    ("HTTPRoute", "rules: [{filters: [{type: URLRewrite}]}]"),
    ("HTTPRoute", "rules: [{filters: [{type: RequestRedirect, requestRedirect: {}}]}]"),
    ("HTTPRoute", "rules: [{filters: [{type: RequestRedirect, requestRedirect: {statusCode: 304}}]}]"),
    (
        "HTTPRoute",
        "rules: [{filters: [{type: RequestRedirect, requestRedirect: {}}], backendRefs: [{name: a, port: 80}]}]",
    ),
    ("HTTPRoute", "rules: [{filters: [{type: CORS, cors: {allowOrigins: ['*', 'https://a.test']}}]}]"),
    (
        "HTTPRoute",
        "rules: [{matches: [{path: {type: Exact}}], filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}}]}]",
    ),
    ("HTTPRoute", "rules: [{timeouts: {request: 1.5s}}]"),
    ("HTTPRoute", "rules: [{timeouts: {request: 1s, backendRequest: 2s}}]"),
    ("HTTPRoute", "rules: [{timeouts: {request: 0s, backendRequest: 2s}}]"),
    ("GRPCRoute", "rules: [{matches: [{method: {service: a.B}}]}]"),
    ("GRPCRoute", "rules: [{matches: [{method: {}}]}]"),
    ("GRPCRoute", "rules: [{matches: [{path: {value: /}}]}]"),
    ("TCPRoute", "rules: []"),
    ("TLSRoute", "rules: [{backendRefs: [{name: a, port: 80}]}]"),
    ("HTTPRoute", "rules: [{backendRefs: [{name: a, group: Upper}]}]"),
    ("HTTPRoute", "rules: [{backendRefs: [{name: a, kind: 'a b'}]}]"),
    ("HTTPRoute", "rules: [{backendRefs: [{name: a, port: 123456789}]}]"),
    ("ReferenceGrant", "from: [], to: []"),
    ("BackendTLSPolicy", "targetRefs: [{group: '', kind: Service, name: a}], validation: {hostname: a.test}"),
    (
        "BackendTLSPolicy",
        "targetRefs: [{group: '', kind: Service, name: a}, {group: '', kind: Service, name: a, sectionName: b}],
         validation: {hostname: a.test, wellKnownCACertificates: System}",
    ),
    (
        "GatewayClass",
        "controllerName: a.test/b, description: one character more than the sixty-four that a class may have here",
    ),
    ("Gateway", "@port: 81, protocol: HTTP}], addresses: [{value: 127.0.0.3}, {value: 127.0.0.3}]"),
    ("Gateway", "@port: 81, protocol: HTTPS, tls: {certificateRefs: [{name: a, namespace: A}]}}]"),
    (
        "Gateway",
        "@port: 81, protocol: HTTP}], infrastructure: {labels: {a: a, b: a, c: a, d: a, e: a, f: a, g: a, h: a, i: a}}",
    ),
    ("HTTPRoute", "rules: [{name: Upper}]"),
    ("HTTPRoute", "rules: [{backendRefs: [{name: '', port: 80}]}]"),
    ("HTTPRoute", "rules: [{backendRefs: [{name: a, namespace: a.b, port: 80}]}]"),
    ("HTTPRoute", "rules: [{filters: [{type: RequestHeaderModifier, requestHeaderModifier: {remove: [a, a]}}]}]"),
    (
        "HTTPRoute",
        "rules: [{filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: a, value: ''}]}}]}]",
    ),
    (
        "HTTPRoute",
        "rules: [{filters: [{type: RequestHeaderModifier, requestHeaderModifier: {add: [{name: a, value: b}, {name: a, value: c}]}}]}]",
    ),
    ("HTTPRoute", "rules: [{filters: [{type: CORS, cors: {allowOrigins: [a.test]}}]}]"),
    ("HTTPRoute", "rules: [{filters: [{type: CORS, cors: {allowMethods: [get]}}]}]"),
    ("HTTPRoute", "rules: [{filters: [{type: CORS, cors: {maxAge: 0}}]}]"),
    ("GRPCRoute", "rules: [{matches: [{method: {service: a.B, method: a.b}}]}]"),
    ("TCPRoute", "rules: [{}]"),
    ("ReferenceGrant", "from: [{group: '', kind: A, namespace: '*'}], to: [{group: '', kind: Service}]"),
];

#[test]
fn check_refuses_what_the_api_server_refuses_and_defaults_make_no_difference() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::gateway_api())?;
        let context = class("tombolo", "tombolo.dev/gateway") + &gateway("web", "tombolo", 80);
        let verdict = |manifest: &str| -> Result<_> {
            let list: serde_json::Value = serde_json::from_str(
                &check(
                    &["-o", "json"],
                    format!("{context}---\n{manifest}").as_bytes(),
                )?
                .1,
            )?;
            let statuses: Vec<_> = list["items"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|item| item["status"].clone())
                .collect();
            Ok((
                list["findings"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .any(|finding| {
                        finding["reason"] == "Invalid"
                            && !finding["message"].to_string().contains("=False")
                    }),
                statuses,
            ))
        };
        let mut accepted = 0;
        for (kind, spec) in CASES {
            let parents = if kind.ends_with("Route") {
                "parentRefs: [{name: web}], "
            } else {
                ""
            };
            let manifest = gateway_api(
                kind,
                "case",
                &(parents.to_owned() + &spec.replace('@', LISTENER)),
            );
            let served = cluster.kubectl(&format!(
                "create --dry-run=server -o yaml -f {}",
                lab.write("case.yaml", &manifest)?.display()
            ));
            let (is_invalid, statuses) = verdict(&manifest)?;
            ensure!(
                is_invalid == served.is_err(),
                "{kind} {spec}: check says invalid: {is_invalid}; the server: {served:?}"
            );
            if let Ok(defaulted) = served {
                ensure!(
                    verdict(&defaulted)? == (false, statuses),
                    "{kind} {spec} differs once defaulted"
                );
                accepted += 1;
            }
        }
        ensure!(accepted == 10, "{accepted} cases were valid");
        Ok(())
    });
}
