//! Manifests at and past the stated limits, read by a process that has little memory and CPU time.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use tombolo_lab::Lab;

use crate::support::*;

/// Several times what a debug build needs, and far below what these inputs would take with no
/// limit.
const CAPS: &str = "ulimit -v 1000000 && ulimit -t 40";

fn expect(lab: &Lab, command: &str, manifests: &str, code: i32, says: &str) -> Result<()> {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &format!(r#"{CAPS} && exec "$0" {command} "$1""#)])
        .arg(tombolo_lab::tombolo_binary()?);
    let output = shell.arg(lab.write("input.yaml", manifests)?).output()?;
    let text = String::from_utf8([output.stderr, output.stdout].concat())?;
    let shown = &text[..text.floor_char_boundary(2000)];
    let found = output
        .status
        .code()
        .with_context(|| format!("{} on the way to {says:?}: {shown}", output.status))?;
    ensure!(
        found == code && text.contains(says),
        "expected {code} and {says:?}, got {found}: {shown}"
    );
    Ok(())
}

fn config_map(rest: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\n{rest}\n")
}

fn ingress(annotations: &str, paths: impl Iterator<Item = String>) -> String {
    let backend = r#""pathType": "ImplementationSpecific", "backend": {"service": {"name": "a", "port": {"number": 80}}}"#;
    let rule = |(at, path)| {
        format!(
            r#"{{"host": "h{at}.test", "http": {{"paths": [{{"path": {path:?}, {backend}}}]}}}}"#
        )
    };
    format!(
        r#"{{"apiVersion": "v1", "kind": "Service", "metadata": {{"name": "a"}}, "spec": {{"selector": {{"a": "b"}}, "ports": [{{"port": 80}}]}}}}
        {{"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {{"name": "a", "annotations": {{{annotations}}}}},
        "spec": {{"ingressClassName": "tombolo", "rules": [{}]}}}}"#,
        paths.enumerate().map(rule).collect::<Vec<_>>().join(",\n")
    )
}

#[test]
fn past_each_limit_comes_a_clear_refusal() {
    tombolo_lab::run(|lab| {
        let refuses = |manifests: &str, code, says| expect(lab, "check", manifests, code, says);
        refuses(
            &format!("# {}\n", "x".repeat(1 << 20)).repeat(128),
            2,
            "input.yaml:1: this document is larger than 128 MiB",
        )?;
        refuses(
            &format!("a: {}", "[".repeat(1 << 20)),
            2,
            "nests more than 64 levels deep",
        )?;
        refuses(
            &("[".repeat(1 << 20) + &"]".repeat(1 << 20)),
            2,
            "nests more than 127 levels deep",
        )?;

        let laughs: String = (1..20)
            .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
            .collect();
        refuses(
            &format!("a0: &a0 x\n{laughs}"),
            2,
            "aliases expand to more than",
        )?;
        refuses(
            &format!(
                "a: &a {}\nb: [{}]",
                "x".repeat(100_000),
                "*a,".repeat(50_000)
            ),
            2,
            "aliases expand to more than",
        )?;

        let pattern = |pattern: String| ingress("", [format!("/~/{pattern}")].into_iter());
        refuses(
            &pattern(r"\pL".repeat(300_000)),
            1,
            "does not compile: it is longer than 4096 bytes",
        )?;
        refuses(
            &pattern("((a{1000}){1000}){1000}".to_owned()),
            1,
            "exceeds the size limit of 262144 bytes",
        )?;
        refuses(
            &pattern("(".repeat(2000) + &")".repeat(2000)),
            1,
            "maximum number of nested parentheses",
        )?;
        for pattern in ["a{5000}", "a{1000}{1000}"] {
            refuses(
                &ingress("", (0..8000).map(|n| format!("/~/{n}{pattern}"))),
                1,
                "already take 64 MiB",
            )?;
        }

        let methods = format!(r#""konghq.com/methods": "{}""#, "A,".repeat(100_000));
        refuses(
            &ingress(&methods, (0..2000).map(|_| "/".to_owned())),
            1,
            "lists more than 256 items",
        )
    });
}

#[test]
fn below_the_limits_cost_follows_size() {
    tombolo_lab::run(|lab| {
        let aliases: String = (0..20_000).map(|n| format!("  k{n}: *a\n")).collect();
        expect(
            lab,
            "check",
            &config_map(&format!("data:\n  a: &a x\n{aliases}")),
            0,
            "0 errors",
        )?;

        // To name the line, the fields under these long keys are indexed.
        let keys = format!("{{{}: ", "k".repeat(1000)).repeat(50);
        let deep = config_map(&format!(
            "unknown: {keys}[{}]{}",
            "0,".repeat(50_000),
            "}".repeat(50)
        ));
        expect(lab, "check", &deep, 1, "input.yaml:4")?;

        // Each of these errors wants its line, and a guess among as many Services.
        let item = |n| {
            let route = format!(
                r#""spec": {{"parentRefs": [{{"name": "web"}}], "rules": [{{"backendRefs": [{{"name": "missing-{n}", "port": 80}}]}}]}}"#
            );
            format!(
                r#"{{"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": {{"name": "r{n}"}}, {route}}},
                {{"apiVersion": "v1", "kind": "Service", "metadata": {{"name": "present-{n}"}}, "spec": {{"ports": [{{"port": 80}}]}}}}"#
            )
        };
        let base = class("tombolo", "tombolo.dev/gateway") + &gateway("web", "tombolo", 80);
        let list = (0..3000).map(item).collect::<Vec<_>>().join(",\n");
        expect(
            lab,
            "check",
            &format!("{base}---\n[{list}]"),
            1,
            "3000 errors",
        )?;

        // Every path is matched with each of these headers.
        let headers: Vec<_> = (0..16)
            .map(|n| format!(r#""konghq.com/headers.h{n}": "~*{n}a{{2000}}""#))
            .collect();
        let guarded = ingress(
            &headers.join(","),
            (0..2000).map(|_| "/~/a{5000}".to_owned()),
        );
        expect(
            lab,
            "explain http://h0.test/ --files",
            &guarded,
            1,
            "Ingress default/a",
        )?;

        expect(
            lab,
            "render kong",
            &ingress("", (0..8000).map(|_| "/".to_owned())),
            0,
            "default.a.a.h7999.test.80",
        )
    });
}
