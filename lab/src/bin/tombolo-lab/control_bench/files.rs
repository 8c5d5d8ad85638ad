//! A gateway starts from files, at several sizes. Leaving out a kind shows what that kind costs.

use std::time::Instant;

use anyhow::Result;
use tombolo_lab::Lab;

use super::gateway::Gateway;
use super::traffic::Client;
use super::{objects, record};

const ROUTES: usize = 5_000;
const NAMESPACE: &str = "shop";
const PORT: u16 = 8080;
/// How many routes get a request, at any size.
const CHECKED: usize = 1_000;

pub fn run(lab: &Lab, rounds: u32) -> Result<()> {
    let base = [
        objects::class(objects::TOMBOLO),
        objects::gateway(NAMESPACE, PORT),
    ]
    .join("---\n");
    let write = |folder: &str, routes: usize, backends: usize| {
        let all = |count, manifest: &dyn Fn(usize) -> String| {
            (0..count).map(manifest).collect::<Vec<_>>().join("---\n")
        };
        let route = |n| objects::route(NAMESPACE, &objects::name(n), n..n + 1);
        lab.write(&format!("{folder}/gateway.yaml"), &base)?;
        lab.write(&format!("{folder}/routes.yaml"), all(routes, &route))?;
        lab.write(
            &format!("{folder}/services.yaml"),
            all(backends, &|n| objects::service(NAMESPACE, n)),
        )?;
        lab.write(
            &format!("{folder}/slices.yaml"),
            all(backends, &|n| objects::slice(NAMESPACE, n, false)),
        )
    };
    let sizes = [
        ("one", 1, 1),
        ("backends", 1, ROUTES),
        ("small", ROUTES, ROUTES),
        ("large", 10 * ROUTES, 10 * ROUTES),
    ];
    sizes
        .iter()
        .try_for_each(|(folder, routes, backends)| write(folder, *routes, *backends).map(drop))?;
    for _ in 0..rounds {
        sizes
            .iter()
            .try_for_each(|(folder, routes, _)| start(lab, folder, *routes))?;
        render_for_kong(lab)?;
    }
    Ok(())
}

fn start(lab: &Lab, folder: &str, routes: usize) -> Result<()> {
    let started = Instant::now();
    let gateway = Gateway::tombolo(
        lab,
        &format!("--files {}", lab.dir().join(folder).display()),
    )?;
    let mut client = Client::new(PORT);
    record(
        folder,
        "serving-s",
        (client.reach(&objects::name(0), 0, false)? - started).as_secs_f64(),
    );
    record(folder, "cpu-s", gateway.settle()?);
    for n in (0..routes).rev().step_by(routes.div_ceil(CHECKED)) {
        client.reach(&objects::name(n), n, false)?;
    }
    gateway.record_memory(folder)
}

/// Kong takes only whole configurations, so one more route has the document put together again.
/// Nothing listens for the push.
fn render_for_kong(lab: &Lab) -> Result<()> {
    let routes = lab.dir().join("small");
    let added = lab.write("added/route.yaml", "")?;
    let files = format!("--files {} --files {}", routes.display(), added.display());
    let gateway = Gateway::tombolo(
        lab,
        &format!("{files} --kong-admin-url http://127.0.0.1:8001"),
    )?;
    let before = gateway.settle()?;
    lab.write("added/route.yaml", objects::route(NAMESPACE, "added", 0..1))?;
    record("kong", "change-cpu-ms", (gateway.settle()? - before) * 1e3);
    gateway.record_memory("kong")
}
