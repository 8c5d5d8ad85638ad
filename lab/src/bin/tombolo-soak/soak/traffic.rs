//! Steady requests and queries to every replica of the members, and the judgement of each that
//! fails.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use http::{Method, StatusCode};
use k8s_openapi::jiff::Timestamp;

use super::backends::{Backends, ID_HEADER};
use super::client::{Client, resolve};
use super::objects::hostname;
use super::replica::Replica;
use super::world::{GATEWAY_ADDRESSES, WEST_NAME, World};

/// The method of each replica's clients, and how many requests they send on one connection. The
/// proxy may not repeat a POST.
const CLIENTS: [(Method, u64); 4] = [
    (Method::GET, 1),
    (Method::POST, 1),
    (Method::GET, u64::MAX),
    (Method::POST, u64::MAX),
];

pub struct Traffic(Arc<Tally>);

struct Tally {
    backends: Arc<Backends>,
    ids: AtomicU64,
    requests: AtomicU64,
    queries: AtomicU64,
    /// The requests that failed because a fault touched them, and ended in time.
    excused: Arc<AtomicU64>,
    failures: Mutex<Vec<String>>,
}

impl Traffic {
    pub fn start(world: &World<'_>, rate: u32) -> Self {
        let tally = Arc::new(Tally {
            backends: world.backends.clone(),
            ids: AtomicU64::default(),
            requests: AtomicU64::default(),
            queries: AtomicU64::default(),
            excused: world.failed_requests.clone(),
            failures: Mutex::default(),
        });
        let replicas: Vec<_> = world
            .members
            .iter()
            .flat_map(|member| member.servers())
            .collect();
        let pause = Duration::from_secs(1) * replicas.len() as u32 / rate;
        for replica in replicas {
            let gateway = replica.gateway();
            for (method, reuse) in CLIENTS {
                let pause = pause * CLIENTS.len() as u32;
                tokio::spawn(
                    tally
                        .clone()
                        .request(replica.clone(), gateway, method, reuse, pause),
                );
            }
            let tally = tally.clone();
            let replica = replica.clone();
            std::thread::spawn(move || tally.query(&replica, pause));
        }
        Self(tally)
    }

    pub fn verdict(&self) -> Result<String> {
        let Tally {
            requests,
            queries,
            excused,
            failures,
            ..
        } = &*self.0;
        let failures = failures.lock().unwrap();
        let first = failures[..failures.len().min(10)].join("\n");
        ensure!(
            failures.is_empty(),
            "{} requests or queries failed that should not have:\n{first}",
            failures.len()
        );
        let [requests, queries, excused] =
            [requests, queries, excused].map(|count| count.load(Relaxed));
        ensure!(requests > 0 && queries > 0, "there was no load");
        Ok(format!(
            "{requests} requests and {queries} queries; {excused} requests failed, each touched by a fault"
        ))
    }
}

impl Tally {
    async fn request(
        self: Arc<Self>,
        replica: Arc<Replica>,
        gateway: SocketAddr,
        method: Method,
        reuse: u64,
        pause: Duration,
    ) {
        let mut client = Client::new(gateway);
        let mut connected = replica.down.mark();
        for sent in 0.. {
            tokio::time::sleep(pause).await;
            let id = self.ids.fetch_add(1, Relaxed);
            let down = replica.down.mark();
            let starved = replica.starved.mark();
            if sent % reuse == 0 || replica.down.has_held_since(connected) {
                (client, connected) = (Client::new(gateway), down);
            }
            if replica.down.has_held_since(down) {
                continue;
            }
            let request = http::Request::builder()
                .method(&method)
                .header("host", hostname("shop"));
            let outcome = client.send(request.header(ID_HEADER, id)).await;
            if replica.down.has_held_since(down) {
                continue;
            }
            self.requests.fetch_add(1, Relaxed);
            let lacked_socket =
                |body: &str| replica.starved.has_held_since(starved) && body.contains("no_socket");
            match outcome {
                Ok(Ok(answer)) if answer.status() == StatusCode::OK => {}
                Ok(Ok(answer)) if lacked_socket(answer.body()) => {
                    _ = self.excused.fetch_add(1, Relaxed)
                }
                Ok(_) if self.backends.has_harmed(id) => _ = self.excused.fetch_add(1, Relaxed),
                Ok(Ok(answer)) => self.fail(
                    &replica,
                    &anyhow!("{method} got {} {}", answer.status(), answer.body()),
                ),
                Ok(Err(error)) | Err(error) => self.fail(&replica, &error.context(method.clone())),
            }
        }
    }

    /// Asks for two names that only the hub's writes keep alive in all members.
    fn query(&self, replica: &Replica, pause: Duration) {
        let questions = [
            (hostname("shop"), &GATEWAY_ADDRESSES[..]),
            (WEST_NAME.to_owned(), &GATEWAY_ADDRESSES[1..]),
        ];
        for (name, allowed) in questions.iter().cycle() {
            std::thread::sleep(pause);
            let down = replica.down.mark();
            if replica.down.has_held_since(down) {
                continue;
            }
            let outcome = resolve(replica.dns(), name).and_then(|found| {
                let is_right = !found.is_empty()
                    && found
                        .iter()
                        .all(|address| allowed.contains(&address.as_str()));
                is_right
                    .then_some(())
                    .ok_or_else(|| anyhow!("{name} resolved to {found:?}"))
            });
            if !replica.down.has_held_since(down) {
                self.queries.fetch_add(1, Relaxed);
                outcome.unwrap_or_else(|error| self.fail(replica, &error));
            }
        }
    }

    fn fail(&self, replica: &Replica, error: &anyhow::Error) {
        self.failures.lock().unwrap().push(format!(
            "{:.3} {}: {error:#}",
            Timestamp::now(),
            replica.name
        ));
    }
}
