//! Requests at a steady rate, GET and POST, from clients that never try again.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{Method, Request};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio::time::{interval, timeout};

use super::HOST;
use crate::eventually;

pub const RATE: u32 = 200;
const PATIENCE: Duration = Duration::from_secs(6);
const BODY: &[u8] = &[b'x'; 2048];

pub type Connection = SendRequest<Full<Bytes>>;

/// One request.
#[derive(Clone, Debug)]
pub struct Sample {
    pub sent: Instant,
    pub took: Duration,
    /// The cluster that served it, or why none did.
    pub served_by: Result<String, String>,
}

/// It ends when it is dropped.
pub struct Traffic {
    shared: Arc<Shared>,
    pacer: JoinHandle<()>,
}

struct Shared {
    address: SocketAddr,
    idle: Mutex<Vec<Connection>>,
    /// In the order in which they ended.
    samples: Mutex<Vec<Sample>>,
}

impl Traffic {
    /// A slow answer holds up no other request.
    pub fn start(address: SocketAddr) -> Self {
        let shared = Arc::new(Shared {
            address,
            idle: Mutex::default(),
            samples: Mutex::default(),
        });
        let for_requests = shared.clone();
        let pacer = tokio::spawn(async move {
            let mut ticks = interval(Duration::from_secs(1) / RATE);
            for number in 0.. {
                ticks.tick().await;
                tokio::spawn(for_requests.clone().sample(number));
            }
        });
        Self { shared, pacer }
    }

    /// The requests that were sent since then, and have ended.
    pub fn since(&self, time: Instant) -> Vec<Sample> {
        let samples = self.shared.samples.lock().unwrap();
        samples
            .iter()
            .filter(|it| it.sent >= time)
            .cloned()
            .collect()
    }

    /// Waits until a second's worth of requests in a row have been served by one cluster.
    pub fn wait_for_only(&self, cluster: &str) -> Result<()> {
        let began = Instant::now();
        eventually(&format!("{cluster} to serve every request"), || {
            let samples = self.since(began);
            let last = samples
                .last_chunk::<{ RATE as usize }>()
                .context("there are too few")?;
            let other = last.iter().find(|it| !it.is_from(cluster));
            ensure!(other.is_none(), "{other:?}");
            Ok(())
        })
    }

    /// Waits until a cluster has served a request that was sent after this call.
    pub fn wait_for_any(&self, cluster: &str) -> Result<()> {
        let began = Instant::now();
        eventually(&format!("{cluster} to serve a request"), || {
            let samples = self.since(began);
            ensure!(
                samples.iter().any(|it| it.is_from(cluster)),
                "the last was {:?}",
                samples.last()
            );
            Ok(())
        })
    }

    /// Stops, and returns all that were sent since then.
    pub fn finish(self, since: Instant) -> Result<Vec<Sample>> {
        self.pacer.abort();
        eventually("the last requests to end", || {
            ensure!(Arc::strong_count(&self.shared) == 1);
            Ok(self.since(since))
        })
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.pacer.abort();
    }
}

impl Sample {
    pub fn is_from(&self, cluster: &str) -> bool {
        self.served_by.as_deref() == Ok(cluster)
    }
}

impl Shared {
    async fn sample(self: Arc<Self>, number: u64) {
        let sent = Instant::now();
        let exchange = async {
            let idle = self.idle.lock().unwrap().pop();
            let mut connection = match idle.filter(|it| !it.is_closed()) {
                Some(connection) => connection,
                None => connect(self.address).await?,
            };
            let cluster = send(
                &mut connection,
                number,
                if number % 4 < 2 { "/" } else { "/cart" },
            )
            .await?;
            self.idle.lock().unwrap().push(connection);
            Ok(cluster)
        };
        let served_by = timeout(PATIENCE, exchange)
            .await
            .context("no answer")
            .flatten();
        let served_by = served_by.map_err(|error| format!("{error:#}"));
        self.samples.lock().unwrap().push(Sample {
            sent,
            took: sent.elapsed(),
            served_by,
        });
    }
}

pub async fn connect(address: SocketAddr) -> Result<Connection> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    let (connection, driver) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(driver);
    Ok(connection)
}

/// `number` chooses the method. Returns the cluster that answered.
pub async fn send(connection: &mut Connection, number: u64, path: &str) -> Result<String> {
    let (method, body) = if number.is_multiple_of(2) {
        (Method::GET, &[][..])
    } else {
        (Method::POST, BODY)
    };

    let request = Request::builder()
        .method(&method)
        .uri(path)
        .header("host", HOST);
    connection.ready().await?;
    let response = connection
        .send_request(request.body(Full::new(Bytes::from_static(body)))?)
        .await?;
    let status = response.status();
    let body = response.collect().await?.to_bytes();
    ensure!(
        status.is_success(),
        "{method} {path} got {status}: {}",
        String::from_utf8_lossy(&body).trim()
    );
    let echo: Value = serde_json::from_slice(&body)?;
    Ok(echo["pod"]
        .as_str()
        .context("the answer names no cluster")?
        .to_owned())
}
