//! HTTP and DNS clients that never try again.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use hickory_proto::op::ResponseCode;
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::runtime::Handle;

use super::objects::REQUEST_TIMEOUT;

/// The routes' own timeout, and time for a loaded machine to act on it.
const PATIENCE: Duration = REQUEST_TIMEOUT.saturating_add(Duration::from_secs(3));

/// Keeps its connection for as long as the server does.
pub struct Client {
    address: SocketAddr,
    connection: Option<SendRequest<Empty<Bytes>>>,
}

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        Self {
            address,
            connection: None,
        }
    }

    pub fn get(&mut self, host: &str, path: &str) -> Result<http::Response<String>> {
        Handle::current().block_on(self.send(http::Request::get(path).header("host", host)))?
    }

    /// The outer error means that the server neither answered nor gave up in time.
    pub async fn send(
        &mut self,
        request: http::request::Builder,
    ) -> Result<Result<http::Response<String>>> {
        tokio::time::timeout(PATIENCE, self.exchange(request))
            .await
            .with_context(|| format!("no end in {PATIENCE:?}"))
    }

    async fn exchange(
        &mut self,
        request: http::request::Builder,
    ) -> Result<http::Response<String>> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                let (sender, driver) =
                    http1::handshake(TokioIo::new(TcpStream::connect(self.address).await?)).await?;
                tokio::spawn(driver);
                sender
            }
        };
        connection.ready().await?;
        let (head, body) = connection
            .send_request(request.body(Empty::new())?)
            .await?
            .into_parts();
        let body = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
        self.connection = head
            .headers
            .get("connection")
            .is_none_or(|value| value != "close")
            .then_some(connection);
        Ok(http::Response::from_parts(head, body))
    }
}

/// The sorted addresses of a name, of which one that does not exist has none.
pub fn resolve(server: SocketAddr, name: &str) -> Result<Vec<String>> {
    let answer = tombolo_lab::dns_query(server, name, "A")?;
    let code = answer.metadata.response_code;
    ensure!(
        matches!(code, ResponseCode::NoError | ResponseCode::NXDomain),
        "{name} got {code}"
    );
    let mut addresses: Vec<_> = answer
        .answers
        .iter()
        .map(|record| record.data.to_string())
        .collect();
    addresses.sort();
    Ok(addresses)
}
