use std::process::Command;
use std::thread;

use anyhow::{Result, ensure};
use tombolo_lab::{Signal, Tool, curl, eventually, tools};

use crate::support::*;
use crate::{replica, valkey};

const LIMITED: &str = "
---
{apiVersion: tombolo.dev/v1alpha1, kind: TrafficPolicy, metadata: {name: limit}, spec: {
  targetRefs: [{kind: Gateway, name: local}], exceptPaths: [/kong],
  rateLimits: [{requests: 200, per: 24h, by: Header, header: X-Client}]}}
---
{apiVersion: configuration.konghq.com/v1, kind: KongPlugin, metadata: {name: limit}, plugin: rate-limiting,
  config: {year: 200, policy: redis, limit_by: header, header_name: X-Client}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: kong, annotations: {konghq.com/plugins: limit}}, spec: {
  parentRefs: [{name: local}], rules: [{matches: [{path: {value: /kong}}], backendRefs: [{name: local, port: 80}]}]}}
";

/// Sends 300 requests to each replica at once, and returns how many got through.
fn admitted(path: &str, client: &str) -> Result<usize> {
    let statuses = |number: u8| {
        let mut curl = Command::new(tools::path(Tool::Curl)?);
        curl.args([
            "-s",
            "--parallel",
            "--parallel-max",
            "4",
            "-o",
            "/dev/null",
            "-w",
            "%{http_code}\n",
            "-H",
        ]);
        tools::output(
            curl.arg(format!("X-Client: {client}"))
                .arg(format!("http://127.0.0.{number}:8080{path}?[1-300]")),
        )
    };
    let all: Result<String> = thread::scope(|scope| {
        let senders = [1, 2, 3].map(|number| scope.spawn(move || statuses(number)));
        senders
            .into_iter()
            .map(|it| it.join().expect("no sender panics"))
            .collect()
    });
    let all = all?;
    let admitted = all.matches("200").count();
    ensure!(
        admitted + all.matches("429").count() == 900,
        "some requests failed: {all}"
    );
    Ok(admitted)
}

#[test]
fn three_replicas_share_a_limit_and_count_alone_while_the_store_is_away() {
    tools::path(Tool::Valkey).unwrap();
    tombolo_lab::run(|lab| {
        let _backend = echo_backend(lab)?;
        let store = valkey(lab)?;
        let files = lab.write("site.yaml", LOCAL.to_owned() + LIMITED)?;
        let flags = "--workers 2 --rate-limit-store redis://:sesame@127.0.0.1";
        let replicas: Vec<_> = (1..=3)
            .map(|number| replica(lab, number, &files, flags))
            .collect::<Result<_>>()?;
        let connected = |times: usize| {
            eventually("every worker to connect", || {
                ensure!(replicas.iter().all(|it| {
                    it.logs()
                        .matches("connected to the rate limit store")
                        .count()
                        >= times * 2
                }));
                Ok(())
            })
        };
        let expect = |client: &str, expected: usize| {
            for path in ["/", "/kong"] {
                let admitted = admitted(path, client)?;
                println!("{client} at {path}: {admitted} of 900 admitted");
                ensure!(
                    admitted.abs_diff(expected) * 50 <= expected,
                    "{admitted} at {path}, and not {expected}"
                );
            }
            Ok(())
        };
        connected(1)?;
        expect("shared", 200)?;

        store.signal(Signal::SIGSTOP)?;
        expect("frozen", 600)?;
        store.signal(Signal::SIGKILL)?;
        store.wait()?;
        expect("killed", 600)?;
        ensure!(
            curl("http://127.0.0.1:9900/metrics")?
                .body
                .contains("tombolo_proxy_counted_alone_total 1200")
        );

        let _store = valkey(lab)?;
        connected(2)?;
        expect("back", 200)?;
        ensure!(replicas.iter().all(|it| !it.logs().contains("sesame")));
        Ok(())
    });
}
