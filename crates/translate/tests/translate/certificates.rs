//! Cases that need real keys.

use crate::{CLASS, apply, assert_reports, config, key_pair, manifest, report, secret, translate};

fn gateway() -> String {
    let listener = |name| {
        format!(
            "{{name: {name}, port: 443, hostname: {name}.test, protocol: HTTPS, tls: {{certificateRefs: [{{name: {name}}}]}}}}"
        )
    };
    let spec = format!(
        "gatewayClassName: tombolo, listeners: [{}, {}]",
        listener("good"),
        listener("bad")
    );
    CLASS.to_owned() + &manifest("Gateway", "name: web", &spec)
}

#[test]
fn a_key_that_does_not_match_fails_only_its_listener_and_never_prints() {
    let (certificate, key) = key_pair();
    let (_, other_key) = key_pair();
    let manifests =
        gateway() + &secret("good", &certificate, &key) + &secret("bad", &certificate, &other_key);
    let translator = translate(config(), &manifests);
    assert_reports(
        &translator,
        "InvalidCertificateRef: tls.certificateRefs[0]: Secret default/bad: tls.key does not belong",
    );
    assert_reports(
        &translator,
        "listener good: Accepted, ResolvedRefs, Programmed",
    );
    assert_eq!(
        translator
            .model()
            .gateways
            .values()
            .next()
            .unwrap()
            .listeners
            .len(),
        1
    );

    let model = translator.model();
    crate::assert_survives_a_round_trip(model);
    let shown = format!("{model:?} {:?} {}", translator.store(), report(&translator));
    for key in [key, other_key] {
        let line = key.lines().nth(1).unwrap();
        assert!(
            !shown.contains(line)
                && !shown.contains(format!("{:?}", line.as_bytes()).trim_matches(['[', ']']))
        );
    }
}

#[test]
fn rotating_a_certificate_reruns_no_route() {
    let rotation_cost = |routes: usize| {
        let (certificate, key) = key_pair();
        let routes: String = (0..routes)
            .map(|n| {
                manifest(
                    "HTTPRoute",
                    &format!("name: r{n}"),
                    "parentRefs: [{name: web}]",
                )
            })
            .collect();
        let mut translator = translate(
            config(),
            &(gateway() + &secret("good", &certificate, &key) + &routes),
        );
        let (certificate, key) = key_pair();
        apply(&mut translator, &secret("good", &certificate, &key))
    };
    assert_eq!(rotation_cost(1), rotation_cost(40));
}
