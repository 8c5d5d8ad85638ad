//! One controller with 5,000 routes feeds 10 proxies, and then 200 subscribers that only read.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Result, ensure};
use tokio::task::JoinSet;
use tombolo_feed::client::Credentials;
use tombolo_feed::{AUDIENCE, Greeting, Roles};
use tombolo_lab::{Cluster, Lab, Setup, feed, tombolo_binary};

use super::gateway::Gateway;
use super::routes::{Bench, Contender, PORT, ROUTES, TOMBOLO};
use super::traffic::Client;
use super::{objects, record, record_latencies};

const PROXIES: u8 = 10;
const SUBSCRIBERS: u32 = 200;
const URL: &str = "https://127.0.0.1:9902";

const CONTROLLER: Contender = Contender {
    start: |lab, cluster| {
        let flags =
            "--roles controller --feed-listen 127.0.0.1:9902 --feed-allow proxy=default/proxy";
        Gateway::tombolo(
            lab,
            &format!("--kubeconfig {} {flags}", cluster.kubeconfig().display()),
        )
    },
    ..TOMBOLO
};

pub fn run(lab: &Lab, rounds: u32) -> Result<()> {
    let cluster = lab.cluster(Setup::gateway_api())?;
    cluster.kubectl("create serviceaccount proxy")?;
    let bench = Bench::new(lab, &cluster)?;
    let status = bench.status_by(TOMBOLO)?;
    bench.api.give_way()?;
    for _ in 0..rounds {
        tombolo_tools::uncache(&tombolo_binary()?)?;
        let (controller, ..) = bench.launch(CONTROLLER, Some(&status))?;
        let credentials = feed::credentials(lab, &cluster, "default", "proxy", AUDIENCE)?;
        serve_through_proxies(lab, &cluster, &bench, &credentials)?;
        feed_many(lab, &bench, &controller, &credentials)?;
        drop(controller);
        bench.watch_additions()?;
    }
    Ok(())
}

fn serve_through_proxies(
    lab: &Lab,
    cluster: &Cluster,
    bench: &Bench<'_>,
    credentials: &Credentials,
) -> Result<()> {
    let mut proxies = Vec::new();
    let mut clients = Vec::new();
    for number in 1..=PROXIES {
        let address = Ipv4Addr::new(127, 0, 1, number);
        let copy = lab.dir().join(format!("copy-{number}"));
        std::fs::remove_file(&copy).ok();
        let flags = format!(
            "--roles proxy --bind-address {address} --feed {URL} {} --feed-copy {}",
            feed::flags(credentials),
            copy.display()
        );
        proxies.push((Gateway::tombolo_on(1, lab, &flags)?, copy));
        let mut client = Client::of(SocketAddr::from((address, PORT)));
        for n in 0..ROUTES {
            client.reach(&objects::name(n), n, false)?;
        }
        clients.push(client);
        match number {
            1 => record("one", "watches", watches(cluster)?),
            PROXIES => record("ten", "watches", watches(cluster)?),
            _ => {}
        }
    }

    // Asking all ten at once would take the cores that they need, so each addition asks the next.
    let count = clients.len();
    let times =
        bench.time_additions("served", |name, n| clients[n % count].reach(name, n, false))?;
    let median_of = |proxy: usize| {
        let mut own: Vec<f64> = times.iter().copied().skip(proxy).step_by(count).collect();
        own.sort_by(f64::total_cmp);
        own[own.len() / 2]
    };
    record(
        "proxy",
        "slowest-median-ms",
        (0..count).map(median_of).fold(0.0, f64::max) * 1e3,
    );
    record_latencies("proxy", times);

    let mut sizes = Vec::new();
    for (proxy, copy) in &proxies {
        sizes.push([
            proxy.megabytes()?[0],
            proxy.private_megabytes()?,
            copy.metadata()?.len() as f64 / 1e6,
        ]);
    }
    for (at, measure) in ["mb", "private-mb", "copy-mb"].into_iter().enumerate() {
        record(
            "proxy",
            measure,
            sizes.iter().map(|it| it[at]).fold(0.0, f64::max),
        );
    }
    Ok(())
}

fn feed_many(
    lab: &Lab,
    bench: &Bench<'_>,
    controller: &Gateway,
    credentials: &Credentials,
) -> Result<()> {
    let each = |before: f64, after: f64| (after - before) / f64::from(SUBSCRIBERS);
    let alone = bench.addition_cpu_us("alone", controller)?;
    let cpu = controller.settle()?;
    let [memory, _] = controller.megabytes()?;

    let url = URL.parse().map_err(anyhow::Error::msg)?;
    let greeting = Greeting {
        roles: Roles {
            proxy: true,
            dns: false,
        },
        ..Greeting::default()
    };
    let mut readers = JoinSet::new();
    for _ in 0..SUBSCRIBERS {
        let mut stream = lab.block_on(credentials.subscribe(&url, &greeting))?;
        readers.spawn(async move { while let Ok(Some(_)) = stream.next().await {} });
    }
    record(
        "subscriber",
        "start-cpu-ms",
        each(cpu, controller.settle()?) * 1e3,
    );
    record(
        "subscriber",
        "change-cpu-us",
        each(alone, bench.addition_cpu_us("shared", controller)?),
    );
    record(
        "subscriber",
        "kb",
        each(memory, controller.megabytes()?[0]) * 1e3,
    );
    record("controller", "mb", controller.megabytes()?[0]);
    ensure!(
        readers.try_join_next().is_none(),
        "a subscriber has lost its stream"
    );
    Ok(())
}

/// Those of all clients, the API server's own included.
fn watches(cluster: &Cluster) -> Result<f64> {
    let metrics = cluster.kubectl("get --raw /metrics")?;
    let series = metrics.lines().filter(|line| {
        line.starts_with("apiserver_longrunning_requests{") && line.contains("verb=\"WATCH\"")
    });
    series
        .map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<f64>()?))
        .sum()
}
