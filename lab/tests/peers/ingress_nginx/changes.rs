//! What takes more than a list of requests to show: endpoints and settings that change.

use std::collections::BTreeSet;
use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use tombolo_lab::{Tool, eventually};

use super::case::Case;
use super::stage::{Proxy, Stage, TOMBOLO};
use super::{backends, client, manifests};

const STICKY: &str = "
configMap: {proxy-next-upstream: error http_502}
hosts:
  - {host: plain.test, service: pool}
  - {host: balanced.test, service: pool, annotations: {affinity: cookie}}
  - {host: persistent.test, service: pool, annotations: {affinity: cookie, affinity-mode: persistent}}
  - {host: changing.test, service: pool, annotations: {affinity: cookie, session-cookie-change-on-failure: 'true'}}
";

struct Visit {
    /// The one that answered.
    endpoint: IpAddr,
    new_cookie: Option<String>,
}

#[test]
fn new_endpoints_take_balanced_clients_and_no_persistent_ones() {
    crate::run(&[Tool::Nginx], |lab| {
        let stage = Stage::start(lab, &Case::parse(STICKY)?)?;
        let scale = |count: usize| {
            let pool = backends::addresses("pool");
            let slices = manifests::slices(|it| !pool[count..].contains(&it));
            lab.write("manifests/slices.yaml", slices)?;
            eventually("the endpoints to change", || {
                client::send(TOMBOLO, "plain.test", "/[1-12]")?;
                let calls = stage.backends.take(Proxy::Tombolo);
                let reached: BTreeSet<_> = calls.iter().map(|it| it.endpoint).collect();
                ensure!(reached.len() == count, "{reached:?}");
                Ok(())
            })
        };

        scale(1)?;
        let mut clients = Vec::new();
        for host in ["balanced.test", "persistent.test"].repeat(12) {
            clients.push((host, visit(&stage, host, "")?));
        }
        scale(6)?;
        let mut moved = BTreeSet::new();
        for (host, first) in clients {
            let cookie = first.new_cookie.context("no cookie")?;
            if visit(&stage, host, &format!("-b '{cookie}'"))?.endpoint != first.endpoint {
                moved.insert(host);
            }
        }
        ensure!(moved == ["balanced.test"].into(), "{moved:?}");
        Ok(())
    });
}

#[test]
fn a_client_returns_to_an_endpoint_that_failed_unless_it_changes_on_failure() {
    crate::run(&[Tool::Nginx], |lab| {
        let stage = Stage::start(lab, &Case::parse(STICKY)?)?;
        for (host, changes) in [
            ("balanced.test", false),
            ("persistent.test", false),
            ("changing.test", true),
        ] {
            let first = visit(&stage, host, "")?;
            let cookie = first.new_cookie.context("no cookie")?;
            let failing = format!("-b '{cookie}' -H pool-fails:{}", first.endpoint);
            let retried = visit(&stage, host, &failing)?;
            ensure!(retried.endpoint != first.endpoint, "{host}");
            ensure!(retried.new_cookie.is_some() == changes, "{host}");

            let cookie = retried.new_cookie.unwrap_or(cookie);
            let last = visit(&stage, host, &format!("-b '{cookie}'"))?;
            let expected = if changes {
                retried.endpoint
            } else {
                first.endpoint
            };
            ensure!(last.endpoint == expected, "{host}");
        }
        Ok(())
    });
}

#[test]
fn the_config_map_is_followed_and_outlasts_a_bad_edit() {
    crate::run(&[Tool::Nginx], |lab| {
        let with =
            |data: &str| Case::parse(&format!("configMap: {{{data}}}\nhosts: [{{host: a.test}}]"));
        let edit = |data: &str| lab.write("manifests/case.yaml", manifests::of(&with(data)?)?);
        let gets = |client: &str, fact: &str| {
            let outcome = client::send(TOMBOLO, "a.test", &format!("/ --interface {client}"))?;
            let facts = outcome.facts();
            ensure!(facts.has(fact), "{facts:?}");
            Ok(())
        };
        let stage = Stage::start(lab, &with("")?)?;
        gets("127.0.0.9", "status 200")?;

        edit("block-cidrs: 127.0.0.9")?;
        eventually("the block", || gets("127.0.0.9", "status 403"))?;

        edit("block-cidrs: nonsense")?;
        stage.tombolo.wait_for_log("the last good settings stay")?;
        gets("127.0.0.9", "status 403")?;
        gets("127.0.0.8", "status 200")?;

        edit("")?;
        eventually("the block to end", || gets("127.0.0.9", "status 200"))
    });
}

fn visit(stage: &Stage, host: &str, args: &str) -> Result<Visit> {
    let outcome = client::send(TOMBOLO, host, &format!("/ {args}"))?;
    let facts = outcome.facts();
    ensure!(facts.has("status 200"), "{host}: {facts:?}");
    let mut fields = outcome.heads[0].fields.iter();
    let cookie = fields.find(|(name, _)| name == "set-cookie");
    let last_call = stage.backends.take(Proxy::Tombolo).pop();
    Ok(Visit {
        endpoint: last_call.context("no call")?.endpoint.ip(),
        new_cookie: cookie.and_then(|(_, value)| Some(value.split(';').next()?.to_owned())),
    })
}
