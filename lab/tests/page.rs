//! The status page in real Chromium. Pictures of a healthy and of a broken fleet go to `target/page/`,
//! and the second is `docs/status-page.png`.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tombolo_lab::{Lab, Tool, curl, tools};

#[path = "signals/clusters.rs"]
mod clusters;
mod support;

use support::*;

/// Loads a page, lets its scripts run, and returns what Chromium prints for `action`.
fn chromium(lab: &Lab, action: &str, url: &str) -> Result<String> {
    let mut command = Command::new(tools::on_system("chromium").context("install Chromium")?);
    // In the lab's user namespace we are root, as whom Chromium starts only without its sandbox.
    command.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--hide-scrollbars",
    ]);
    command.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    command.args([
        "--window-size=1200,640",
        "--virtual-time-budget=1500",
        action,
        url,
    ]);
    tools::output(
        command
            .arg(format!(
                "--user-data-dir={}",
                lab.dir().join("profile").display()
            ))
            .env("HOME", lab.dir()),
    )
}

/// Runs `page.mjs` on east's page, while the clusters get requests.
fn visit(lab: &Lab, name: &str, color_scheme: &str, texts: &[&str]) -> Result<Value> {
    let folder = tools::target_dir().join("page");
    fs::create_dir_all(&folder)?;
    let mut command = Command::new(tools::path(Tool::Node)?);
    command
        .env("HOME", lab.dir())
        .arg(tools::repository().join("lab/tests/page.mjs"))
        .arg(tools::node_packages()?)
        .arg(tools::on_system("chromium").context("install Chromium")?)
        .args(["http://127.0.0.1:9900/", color_scheme])
        .arg(folder.join(format!("{name}.png")))
        .args(texts);
    let is_done = AtomicBool::new(false);
    let printed = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                for (gateway, host) in [(1, "shop"), (1, "shop"), (1, "cart"), (2, "shop")] {
                    curl(&format!(
                        "http://127.0.0.{gateway}:8080/ -H 'Host: {host}.test'"
                    ))
                    .ok();
                }
                std::thread::sleep(Duration::from_millis(50));
            }
        });
        let printed = tools::output(&mut command);
        is_done.store(true, Ordering::Relaxed);
        printed
    });
    let seen: Value = serde_json::from_str(&printed?)?;
    ensure!(seen["errors"] == json!([]), "{seen:#}");
    let backend = "Service default/cart:80";
    let walk = [
        "search",
        "HTTPRoute default/cart",
        backend,
        backend,
        backend,
        backend,
    ];
    ensure!(seen["walk"] == json!(walk), "{seen:#}");
    ensure!(
        seen["charted"].as_array().map(Vec::len) == Some(4),
        "{seen:#}"
    );
    Ok(seen)
}

#[test]
fn a_fleet_shows_its_traffic_and_what_breaks_by_keyboard_in_light_and_dark() {
    tools::node_packages().unwrap();
    tombolo_lab::run(|lab| {
        let mut processes = clusters::start(lab, [""; 3])?;
        let texts = ["Nothing is broken", "API key on /admin", "p95"];
        let healthy = visit(lab, "healthy", "dark", &texts)?;
        ensure!(healthy["background"] == "rgb(20, 23, 28)", "{healthy:#}");
        ensure!(healthy["flows"] == json!([]), "{healthy:#}");

        drop(processes.remove(2));
        clusters::set_endpoints(lab, "east", "shop", &[])?;
        clusters::set_endpoints(lab, "east", "cart", &[])?;
        clusters::set_certificate(lab, 5)?;
        let texts = [
            "it expires in 5 days",
            "out of reach",
            "east to west",
            "100% of its requests get 5xx",
        ];
        let broken = visit(lab, "broken", "light", &texts)?;
        ensure!(broken["background"] == "rgb(245, 246, 248)", "{broken:#}");
        let causes = [
            "✗ 2 ServerErrors",
            "✗ 2 NoEndpoints",
            "✗ 1 Unreachable",
            "! 1 CertificateExpiring",
            "! 1 ClusterFailing",
        ];
        let shown = broken["causes"].as_array().context("no causes")?;
        ensure!(shown.len() == causes.len(), "{broken:#}");
        ensure!(
            causes.iter().all(|it| shown.contains(&json!(it))),
            "{broken:#}"
        );
        let without_endpoints = json!(["cart:80", "shop:80"]);
        ensure!(broken["ofFirstCause"] == without_endpoints, "{broken:#}");
        Ok(())
    });
}

#[test]
fn the_demo_page_shows_the_failing_backend_and_explains_a_request() {
    tombolo_lab::run(|lab| {
        let demo = lab.tombolo("demo")?;
        let word = |marker: &str| {
            Ok::<_, anyhow::Error>(
                demo.wait_for_log(marker)?
                    .split(' ')
                    .find(|word| word.starts_with("http://"))
                    .context("no URL")?
                    .to_owned(),
            )
        };
        let url = format!("{}?url={}", word("status page")?, word(" explain ")?);
        demo.wait_for_log("endpoint is unhealthy")?;
        let page = chromium(lab, "--dump-dom", &url)?;
        for text in [
            "card degraded",
            "2/3 endpoints",
            "fails its health checks",
            "consistent-hashing on the header x-user",
            "password on /admin",
            "1</b> UnhealthyEndpoints",
            ">live<",
        ] {
            ensure!(page.contains(text), "no {text:?} in {page}");
        }
        Ok(())
    });
}

#[test]
fn at_5000_routes_the_worst_come_first_search_finds_any_and_markup_stays_text() {
    tombolo_lab::run(|lab| {
        let route = |n| {
            gateway_api(
                "HTTPRoute",
                &format!("r{n}"),
                &format!("parentRefs: [{{name: web}}], hostnames: [r{n}.test]"),
            )
        };
        let hostile = gateway_api(
            "HTTPRoute",
            "zz",
            "parentRefs: [{name: web}], rules: [{backendRefs: [{name: '<img src=x>', port: 80}]}]",
        );
        let manifests = class("tombolo", "tombolo.dev/gateway")
            + &gateway("web", "tombolo", 8080)
            + &hostile
            + &(1..5000).map(route).collect::<String>();
        let _tombolo = ready(lab.tombolo(&format!(
            "run --files {}",
            lab.write("many.yaml", manifests)?.display()
        ))?)?;

        let page = chromium(lab, "--dump-dom", "http://127.0.0.1:9900/")?;
        ensure!(
            page.contains("routes (5000)") && page.contains("4940 more; search to find them"),
            "{page}"
        );
        ensure!(
            page.contains("default/&lt;img src=x&gt; does not exist") && !page.contains("<img"),
            "{page}"
        );
        let found = chromium(lab, "--dump-dom", "http://127.0.0.1:9900/?q=r4321.test")?;
        ensure!(
            found.contains("routes (1 of 5000)")
                && found.contains("<strong class=\"\">r4321</strong>"),
            "{found}"
        );
        let focused = chromium(
            lab,
            "--dump-dom",
            "http://127.0.0.1:9900/?focus=HTTPRoute+default/r7",
        )?;
        ensure!(
            focused.contains("routes (1 of 5000)")
                && focused.contains("<strong class=\"\">web</strong>"),
            "{focused}"
        );
        for path in ["overview", "picture"] {
            let rebound = format!("-H 'Host: rebound.example' http://127.0.0.1:9900/api/{path}");
            ensure!(curl(&rebound)?.status == 403);
        }
        Ok(())
    });
}
