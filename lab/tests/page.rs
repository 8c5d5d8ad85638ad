//! The status page in real Chromium. With `TOMBOLO_LAB_SCREENSHOT=FILE` it also saves the picture
//! for the README.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use tombolo_lab::{Lab, curl, tools};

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
            ">live<",
        ] {
            ensure!(page.contains(text), "no {text:?} in {page}");
        }
        if let Ok(file) = std::env::var("TOMBOLO_LAB_SCREENSHOT") {
            chromium(lab, &format!("--screenshot={file}"), &url)?;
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
        ensure!(
            curl("-H 'Host: rebound.example' http://127.0.0.1:9900/api/overview")?.status == 403
        );
        Ok(())
    });
}
