//! On generated routes and requests, `explain` foretells what the proxy does.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use anyhow::{Context, Result, ensure};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::support::*;

const HOSTNAMES: [&str; 5] = ["a.test", "b.a.test", "*.a.test", "*.test", "b.org"];
const PATHS: [&str; 6] = ["/", "/a", "/a/", "/a/b", "/ab", "/b"];
/// Those with a higher number do not exist, and the first has no endpoints.
const SERVICES: u8 = 40;

fn pick<'a>(random: &mut StdRng, choices: &[&'a str]) -> &'a str {
    choices.choose(random).expect("there is a choice")
}

fn some(random: &mut StdRng, most: usize, item: fn(&mut StdRng) -> String) -> String {
    let items: BTreeSet<_> = (0..random.random_range(1..=most))
        .map(|_| item(random))
        .collect();
    Vec::from_iter(items).join(", ")
}

fn http_rule(random: &mut StdRng) -> String {
    let matches = some(random, 2, |random| {
        let path = match pick(
            random,
            &["Exact", "PathPrefix", "PathPrefix", "RegularExpression"],
        ) {
            "RegularExpression" => {
                format!(
                    "RegularExpression, value: '{}'",
                    pick(random, &[r"/a/\w+", "/[ab]", "/.*b"])
                )
            }
            kind => format!("{kind}, value: {}", pick(random, &PATHS)),
        };
        let more = [
            "",
            "",
            "method: POST",
            "headers: [{name: X-A, value: '1'}]",
            "queryParams: [{name: q, value: a b}]",
        ];
        format!("{{path: {{type: {path}}}, {}}}", pick(random, &more))
    });
    let action = match random.random_range(0..10) {
        0 => {
            "filters: [{type: RequestRedirect, requestRedirect: {statusCode: 307, scheme: https}}]"
                .to_owned()
        }
        1 => "filters: [{type: ExtensionRef, extensionRef: {group: a.test, kind: A, name: a}}]"
            .to_owned(),
        _ => format!(
            "backendRefs: [{{name: s{}, port: 80}}]",
            random.random_range(0..SERVICES + 3)
        ),
    };
    format!("{{matches: [{matches}], {action}}}")
}

fn ingress_rule(random: &mut StdRng) -> String {
    let host = pick(random, &HOSTNAMES);
    let path = pick(random, &PATHS);
    let kind = pick(random, &["Exact", "Prefix", "ImplementationSpecific"]);
    let backend = format!(
        "{{service: {{name: s{}, port: {{number: 80}}}}}}",
        random.random_range(0..SERVICES + 3)
    );
    format!(
        "{{host: '{host}', http: {{paths: [{{path: {path}, pathType: {kind}, backend: {backend}}}]}}}}"
    )
}

fn manifests(random: &mut StdRng) -> String {
    let listeners = "{name: any, port: 8080, protocol: HTTP, hostname: '*.test'}, {name: a, port: 8080, protocol: HTTP, hostname: '*.a.test'}";
    let mut text = class("tombolo", "tombolo.dev/gateway")
        + &gateway_api(
            "Gateway",
            "web",
            &format!("gatewayClassName: tombolo, listeners: [{listeners}]"),
        );
    for n in 0..SERVICES {
        text += &format!(
            "---\n{{apiVersion: v1, kind: Service, metadata: {{name: s{n}}}, spec: {{ports: [{{port: 80}}]}}}}
---\n{{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {{name: s{n}, labels: {{kubernetes.io/service-name: s{n}}}}},
  addressType: IPv4, ports: [{{port: 3000}}], endpoints: [{{addresses: [10.245.1.{n}], conditions: {{ready: {}}}}}]}}\n",
            n > 0
        );
    }
    for n in 0..8 {
        let section = pick(random, &["", "sectionName: any", "sectionName: a"]);
        let hostnames = some(random, 2, |random| {
            format!("'{}'", pick(random, &HOSTNAMES))
        });
        let spec = format!(
            "parentRefs: [{{name: web, {section}}}], hostnames: [{hostnames}], rules: [{}]",
            some(random, 3, http_rule)
        );
        text += &gateway_api("HTTPRoute", &format!("r{n}"), &spec);
        let annotation = pick(
            random,
            &[
                "",
                "",
                "konghq.com/methods: POST",
                "nginx.ingress.kubernetes.io/use-regex: 'true'",
            ],
        );
        text += &format!(
            "---\n{{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {{name: r{n}, annotations: {{{annotation}}}}},
  spec: {{ingressClassName: tombolo, rules: [{}]}}}}\n",
            some(random, 3, ingress_rule)
        );
    }
    text
}

/// The body of a 200, or else the status.
fn send(port: u16, head: &str) -> Result<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    let mut response = String::new();
    stream.write_all(format!("{head}\r\nConnection: close\r\n\r\n").as_bytes())?;
    stream.read_to_string(&mut response)?;
    let (head, body) = response.split_once("\r\n\r\n").context("no response")?;
    Ok(if &head[9..12] == "200" {
        body
    } else {
        &head[9..12]
    }
    .to_owned())
}

/// The endpoint that a trace ends at, or else the status that it speaks of.
fn foretold(steps: &Value) -> Option<String> {
    let last = steps.as_array()?.last()?;
    if let Some(endpoint) = last["notes"][0]
        .as_str()
        .and_then(|note| note.strip_suffix(":3000 is ready"))
    {
        return Some(endpoint.to_owned());
    }
    let text = if last["stage"] == "listener" {
        "404"
    } else {
        last["text"].as_str()?
    };
    text.split(' ')
        .find(|word| word.parse::<u16>().is_ok())
        .map(str::to_owned)
}

#[test]
fn explain_names_the_endpoint_or_the_status_that_the_proxy_gives() {
    tombolo_lab::run(|lab| {
        let backend = TcpListener::bind("0.0.0.0:3000")?;
        std::thread::spawn(move || {
            for mut stream in backend.incoming().flatten() {
                BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .find(String::is_empty);
                let address = stream
                    .local_addr()
                    .expect("it is connected")
                    .ip()
                    .to_string();
                _ = write!(
                    stream,
                    "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{address}",
                    address.len()
                );
            }
        });
        let mut outcomes = BTreeSet::new();
        for seed in 0..5 {
            let random = &mut StdRng::seed_from_u64(seed);
            let file = lab.write("routes.yaml", manifests(random))?;
            let flags = format!(
                "--ingress-http-port 8081 --ingress-https-port 8443 --files {}",
                file.display()
            );
            let _tombolo = ready(lab.tombolo(&format!("run {flags}"))?)?;
            for at in 0..150 {
                let host = pick(
                    random,
                    &[
                        "a.test",
                        "A.Test.",
                        "b.a.test",
                        "c.b.a.test",
                        "c.test",
                        "b.org",
                    ],
                );
                let odd = [
                    "/a/b/c",
                    "/A",
                    "/b/../a",
                    "/%61",
                    "//a",
                    "/a%2Fb",
                    "/a/..%2fb",
                ];
                let path = pick(random, &[&PATHS[..], &PATHS, &odd].concat());
                let target = path.to_owned() + pick(random, &["", "?q=a+b", "?q=x&q=a%20b"]);
                let method = pick(random, &["GET", "POST"]);
                let header = pick(random, &["X-A: 1", "x-a: 2"]);
                let port = random.random_range(8080..=8081);

                let url = format!("http://{host}:{port}{target}");
                let steps = if at % 50 == 0 {
                    let command = lab.tombolo(&format!(
                        "explain '{url}' -X {method} -H '{header}' -o json {flags}"
                    ))?;
                    command.wait()?;
                    serde_json::from_str::<Value>(&command.logs())?[0]["steps"].take()
                } else {
                    let encoded = |text: &str| {
                        text.bytes()
                            .map(|byte| format!("%{byte:02x}"))
                            .collect::<String>()
                    };
                    let query = format!(
                        "url={}&method={method}&headers={}",
                        encoded(&url),
                        encoded(header)
                    );
                    let answer = send(
                        9900,
                        &format!("GET /api/explain?{query} HTTP/1.1\r\nHost: localhost"),
                    )?;
                    serde_json::from_str::<Value>(&answer)?["steps"].take()
                };
                let outcome = send(
                    port,
                    &format!("{method} {target} HTTP/1.1\r\nHost: {host}:{port}\r\n{header}"),
                )?;
                ensure!(
                    foretold(&steps).as_ref() == Some(&outcome),
                    "seed {seed}: {method} {url} with {header} got {outcome}: {steps:#}"
                );
                outcomes.insert(outcome);
            }
        }
        ensure!(
            outcomes.len() > 20
                && ["307", "404", "500"]
                    .iter()
                    .all(|it| outcomes.contains(*it)),
            "{outcomes:?}"
        );
        Ok(())
    });
}
