//! Keys and certificates as OpenSSL makes them: on a listener, on a backend and in a client.
//!
//! nginx serves each of them too, and curl's OpenSSL judges what it serves.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;
use tombolo_lab::{Lab, Tool, curl, tools};

use crate::support::*;

const RSA: &str = "genrsa -traditional 2048";
const P256: &str = "ecparam -genkey -name prime256v1";
const NAMED: &str = "subjectAltName=DNS:app.test";

#[derive(Clone, Copy)]
struct Form {
    name: &'static str,
    /// The arguments with which OpenSSL makes the key.
    key: &'static str,
    common_name: &'static str,
    /// With none, the certificate is of version 1.
    extensions: &'static str,
    issuer: &'static str,

    /// What becomes of both files on their way into a Secret.
    save: fn(String) -> String,
    is_good_server: bool,
    is_good_client: bool,
}

const USUAL: Form = Form {
    name: "P-256, after its parameters",
    key: P256,
    common_name: "app",
    extensions: NAMED,
    issuer: "ca",

    save: |pem| pem,
    is_good_server: true,
    is_good_client: true,
};
const VERSION_1: Form = Form {
    name: "version 1",
    key: RSA,
    common_name: "app.test",
    extensions: "",
    ..USUAL
};
const BAD_VERSION_1: Form = Form {
    is_good_server: false,
    is_good_client: false,
    ..VERSION_1
};

#[rustfmt::skip]
const FORMS: &[Form] = &[
    USUAL,
    VERSION_1,
    Form { name: "RSA in PKCS #1", key: RSA, ..USUAL },
    Form { name: "RSA 3072 in PKCS #8", key: "genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:3072", ..USUAL },
    Form { name: "P-384", key: "ecparam -genkey -noout -name secp384r1", ..USUAL },
    Form { name: "P-521", key: "ecparam -genkey -noout -name secp521r1", ..USUAL },
    Form { name: "Ed25519", key: "genpkey -algorithm ed25519", ..USUAL },
    Form { name: "CRLF", save: |pem| pem.replace('\n', "\r\n"), ..USUAL },
    Form { name: "a byte order mark", key: RSA, save: |pem| format!("\u{feff}{pem}"), ..USUAL },
    Form { name: "text from PKCS #12", save: |pem| format!("Bag Attributes\n    localKeyID: 01\n{pem}"), ..USUAL },
    Form { name: "no last newline", save: |pem| pem.trim_end().into(), ..USUAL },
    Form { name: "only a common name", extensions: "basicConstraints=CA:FALSE", ..VERSION_1 },
    Form { name: "another common name", common_name: "other.test", is_good_server: false, ..VERSION_1 },
    Form { name: "a common name beside another name", extensions: "subjectAltName=DNS:other.test", is_good_server: false, ..VERSION_1 },
    Form { name: "version 1, from an authority of the same name", issuer: "impostor", ..BAD_VERSION_1 },
    Form { name: "version 1, outside its authority's names", issuer: "constrained", ..BAD_VERSION_1 },
];

const NGINX: usize = 7000;
const LISTENER: usize = 7100;
const TO_BACKEND: usize = 7200;
const FOR_CLIENTS: usize = 7300;

#[test]
fn what_openssl_accepts_we_accept_and_no_more() {
    crate::run(&[Tool::Nginx, Tool::Openssl], |lab| {
        let authority = "req -x509 -newkey rsa:2048 -nodes";
        for (name, more) in [
            ("ca", "-subj /CN=ca"),
            ("impostor", "-subj /CN=ca"),
            (
                "constrained",
                "-subj /CN=constrained -addext nameConstraints=permitted;DNS:other.test",
            ),
        ] {
            openssl(
                lab,
                &format!("{authority} {more} -keyout {name}.key -out {name}.crt"),
            )?;
        }
        let dir = lab.dir().display();
        let mut manifests = class("tombolo", "tombolo.dev/gateway");
        let mut servers = String::new();
        for (at, form) in FORMS.iter().enumerate() {
            issue(lab, at, form)?;
            manifests += &objects(lab, at, form)?;
            servers += &format!(
                "server {{ listen {} ssl; ssl_certificate {dir}/{at}.crt; ssl_certificate_key {dir}/{at}.key; return 200; }}",
                NGINX + at
            );
        }
        let _nginx = crate::nginx(lab, &servers)?;
        let _tombolo = crate::tombolo(lab, &manifests)?;
        answers(&format!("--insecure https://127.0.0.1:{NGINX}/"), 200)?;

        let mut wrong = Vec::new();
        for (at, form) in FORMS.iter().enumerate() {
            let passes = |args: &str, status| curl(args).is_ok_and(|it| it.status == status);
            let verified = |port: usize| {
                format!(
                    "--cacert {dir}/{}.crt --resolve app.test:{port}:127.0.0.1 https://app.test:{port}/",
                    trusted(form)
                )
            };
            let mut expect = |role: &str, found: bool, expected: bool| {
                if found != expected {
                    wrong.push(format!("{}: {role}: {found}", form.name));
                }
            };
            expect(
                "nginx",
                passes(&verified(NGINX + at), 200),
                form.is_good_server,
            );
            expect(
                "backend",
                passes(&format!("http://127.0.0.1:{}/", TO_BACKEND + at), 200),
                form.is_good_server,
            );
            for version in ["--tls-max 1.2", "--tlsv1.3"] {
                let listener = format!("{version} {}", verified(LISTENER + at));
                expect(
                    &format!("listener, {version}"),
                    passes(&listener, 404),
                    form.is_good_server,
                );
                let client = format!(
                    "{version} --insecure --cert {dir}/{at}.crt --key {dir}/{at}.key https://127.0.0.1:{}/",
                    FOR_CLIENTS + at
                );
                expect(
                    &format!("client, {version}"),
                    passes(&client, 404),
                    form.is_good_client,
                );
            }
        }
        ensure!(wrong.is_empty(), "\n{}", wrong.join("\n"));
        Ok(())
    });
}

fn trusted(form: &Form) -> &str {
    if form.issuer == "impostor" {
        "ca"
    } else {
        form.issuer
    }
}

fn openssl(lab: &Lab, args: &str) -> Result<String> {
    tools::output(
        Command::new(tools::path(Tool::Openssl)?)
            .current_dir(lab.dir())
            .args(args.split_whitespace()),
    )
}

/// Writes `AT.key` and `AT.crt`.
fn issue(lab: &Lab, at: usize, form: &Form) -> Result<()> {
    let Form {
        common_name,
        extensions,
        issuer,
        ..
    } = form;
    lab.write(&format!("{at}.key"), openssl(lab, form.key)?)?;
    openssl(
        lab,
        &format!("req -new -key {at}.key -subj /CN={common_name} -out {at}.csr"),
    )?;
    let signed = format!("-in {at}.csr -CA {issuer}.crt -CAkey {issuer}.key -out {at}.crt");
    lab.write("extensions", extensions)?;
    let command = if !extensions.is_empty() {
        "x509 -req -extfile extensions"
    } else if openssl(lab, "list -options req")?.contains("x509v1") {
        // Since OpenSSL 3.2, version 1 must be asked for.
        "req -x509v1 -config extensions"
    } else {
        "x509 -req"
    };
    openssl(lab, &format!("{command} {signed}"))?;
    let text = openssl(lab, &format!("x509 -noout -text -in {at}.crt"))?;
    ensure!(
        text.contains("Version: 1") == extensions.is_empty(),
        "{text}"
    );
    Ok(())
}

fn objects(lab: &Lab, at: usize, form: &Form) -> Result<String> {
    let name = format!("form{at}");
    let saved = |file: String| anyhow::Ok((form.save)(fs::read_to_string(lab.dir().join(file))?));
    let core = [
        json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name }, "type": "kubernetes.io/tls",
            "stringData": { "tls.crt": saved(format!("{at}.crt"))?, "tls.key": saved(format!("{at}.key"))? },
        }),
        json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name },
            "data": { "ca.crt": saved(format!("{}.crt", trusted(form)))? },
        }),
        json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": name }, "spec": { "ports": [{ "port": 443 }] } }),
        json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
            "metadata": { "name": name, "labels": { "kubernetes.io/service-name": name } },
            "ports": [{ "port": NGINX + at }], "endpoints": [{ "addresses": ["127.0.0.1"] }],
        }),
    ];
    let https = format!("protocol: HTTPS, tls: {{certificateRefs: [{{name: {name}}}]}}");
    let authority = format!("caCertificateRefs: [{{group: '', kind: ConfigMap, name: {name}}}]");
    let [listener, to_backend, for_clients] =
        [LISTENER, TO_BACKEND, FOR_CLIENTS].map(|base| base + at);
    let gateway = format!(
        "gatewayClassName: tombolo, \
         tls: {{frontend: {{default: {{}}, perPort: [{{port: {for_clients}, tls: {{validation: {{{authority}}}}}}}]}}}}, \
         listeners: [{{name: a, port: {listener}, {https}}}, {{name: b, port: {to_backend}, protocol: HTTP}}, \
         {{name: c, port: {for_clients}, {https}}}]"
    );
    let route = format!(
        "parentRefs: [{{name: {name}, sectionName: b}}], rules: [{{backendRefs: [{{name: {name}, port: 443}}]}}]"
    );
    let policy = format!(
        "targetRefs: [{{group: '', kind: Service, name: {name}}}], validation: {{hostname: app.test, {authority}}}"
    );
    Ok(core.map(|object| format!("---\n{object}\n")).concat()
        + &gateway_api("Gateway", &name, &gateway)
        + &gateway_api("HTTPRoute", &name, &route)
        + &gateway_api("BackendTLSPolicy", &name, &policy))
}
