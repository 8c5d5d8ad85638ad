//! The HTTP server for probes and metrics.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ALLOW, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Method, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::registry::Registry;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::Readiness;
use crate::scrape::Scrapes;

const MAX_CONNECTIONS: usize = 256;
const MAX_HEADER_BYTES: usize = 16 * 1024;
const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
/// Bounds a client that never reads its answer.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(60);

/// A `GET` or `HEAD` request, as a handler sees it.
pub type Request = http::Request<()>;
/// A complete answer.
pub type Response = http::Response<Bytes>;

type Handler = Box<dyn Fn(Request) -> Pin<Box<dyn Future<Output = Response> + Send>> + Send + Sync>;

type Liveness = Box<dyn Fn() -> Result<(), String> + Send + Sync>;

/// Serves `/healthz`, `/readyz` and `/metrics`. It binds first and serves later, so that a taken
/// port fails early.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    handler: Option<Handler>,
    liveness: Liveness,
    registries: Vec<Arc<Registry>>,
}

/// The server's address could not be bound.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}")]
pub struct BindError {
    address: SocketAddr,
    source: io::Error,
}

impl Server {
    /// Binds the address. Connections wait in the backlog until [`Server::serve`] runs.
    pub async fn bind(address: SocketAddr) -> Result<Self, BindError> {
        let error = |source| BindError { address, source };
        let listener = TcpListener::bind(address).await.map_err(error)?;
        Ok(Self {
            address: listener.local_addr().map_err(error)?,
            listener,
            handler: None,
            liveness: Box::new(|| Ok(())),
            registries: Vec::new(),
        })
    }

    /// Returns the bound address, which tells the port if 0 was asked for.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Passes requests for all other paths to `handler`. Without one they get 404.
    pub fn with_handler<F>(mut self, handler: impl Fn(Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Response> + Send + 'static,
    {
        self.handler = Some(Box::new(move |request| Box::pin(handler(request))));
        self
    }

    /// Makes `/healthz` fail, with the text of the error, while `check` does.
    pub fn with_liveness(
        mut self,
        check: impl Fn() -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.liveness = Box::new(check);
        self
    }

    /// Adds metrics whose names have another prefix than the rest.
    pub fn with_registry(mut self, registry: Arc<Registry>) -> Self {
        self.registries.push(registry);
        self
    }

    /// Serves until `stop` is cancelled. Cancel it last, so that probes are answered while the
    /// process drains.
    pub async fn serve(
        self,
        readiness: Readiness,
        registry: Arc<Registry>,
        stop: CancellationToken,
    ) {
        let routes = Arc::new(Routes {
            readiness,
            scrapes: Scrapes::new([vec![registry], self.registries].concat()),
            handler: self.handler,
            liveness: self.liveness,
        });
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                () = stop.cancelled() => return,
                Some(_) = connections.join_next() => {}
                accepted = self.listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => drop(connections.spawn(serve_connection(stream, routes.clone()))),
                    Err(error) => {
                        tracing::warn!(address = %self.address, %error, "cannot accept a connection");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                },
            }
        }
    }
}

/// Builds a plain-text answer.
pub fn text_response(status: StatusCode, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(
        CONTENT_TYPE,
        HeaderValue::from_static("text/plain; charset=utf-8"),
    );
    response
}

async fn serve_connection(stream: TcpStream, routes: Arc<Routes>) {
    let service = service_fn(|request: http::Request<_>| async {
        let mut response = routes.answer(request.map(drop)).await;
        response
            .headers_mut()
            .insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        Ok::<_, Infallible>(response.map(Full::new))
    });
    // Without keep-alive, no idle client holds one of the few connections.
    let connection = http1::Builder::new()
        .keep_alive(false)
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(MAX_HEADER_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    if let Ok(Err(error)) = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await {
        tracing::debug!(%error, "an admin connection failed");
    }
}

struct Routes {
    readiness: Readiness,
    scrapes: Scrapes,
    handler: Option<Handler>,
    liveness: Liveness,
}

impl Routes {
    async fn answer(&self, request: Request) -> Response {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let mut response =
                text_response(StatusCode::METHOD_NOT_ALLOWED, "method not allowed\n");
            response
                .headers_mut()
                .insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return response;
        }
        match (request.uri().path(), &self.handler) {
            ("/healthz", _) => match (self.liveness)() {
                Ok(()) => text_response(StatusCode::OK, "ok\n"),
                Err(why) => text_response(StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
            },
            ("/readyz", _) => match self.readiness.pending().as_slice() {
                [] => text_response(StatusCode::OK, "ok\n"),
                pending => {
                    text_response(StatusCode::SERVICE_UNAVAILABLE, pending.join("\n") + "\n")
                }
            },
            ("/metrics", _) => self.scrapes.answer(),
            (_, Some(handler)) => handler(request).await,
            (_, None) => text_response(StatusCode::NOT_FOUND, "not found\n"),
        }
    }
}

#[cfg(test)]
mod tests {
    use prometheus_client::metrics::counter::Counter;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    async fn start(readiness: &Readiness, configure: impl FnOnce(Server) -> Server) -> SocketAddr {
        let mut registry = Registry::default();
        registry.register("things", "Things", Counter::<u64>::default());
        let server = configure(Server::bind(([127, 0, 0, 1], 0).into()).await.unwrap());
        let address = server.local_addr();
        tokio::spawn(server.serve(
            readiness.clone(),
            Arc::new(registry),
            CancellationToken::new(),
        ));
        address
    }

    /// Returns the status code and the body, with a space between.
    async fn ask(address: SocketAddr, request: &str) -> String {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream
            .write_all(format!("{request} HTTP/1.1\r\nhost: test\r\n\r\n").as_bytes())
            .await
            .unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        format!(
            "{} {}",
            &answer[9..12],
            answer.split_once("\r\n\r\n").unwrap().1
        )
    }

    #[tokio::test]
    async fn readiness_lists_closed_gates_while_health_stays_green() {
        let readiness = Readiness::default();
        let sync = readiness.gate("sync");
        let dns = readiness.gate("dns");
        let address = start(&readiness, |server| server).await;
        sync.close("waiting for Services");
        assert_eq!(
            ask(address, "GET /readyz").await,
            "503 dns: starting\nsync: waiting for Services\n"
        );
        sync.open();
        dns.open();
        readiness.ready().await;
        assert_eq!(ask(address, "GET /readyz").await, "200 ok\n");
        readiness.shut_down();
        assert_eq!(
            ask(address, "GET /readyz").await,
            "503 shutdown: draining\n"
        );
        assert_eq!(ask(address, "GET /healthz").await, "200 ok\n");
    }

    #[tokio::test]
    async fn only_a_server_with_a_handler_serves_other_paths() {
        let probes = start(&Readiness::default(), |server| server).await;
        assert!(ask(probes, "GET /metrics").await.contains("things_total 0"));
        assert_eq!(ask(probes, "GET /status").await, "404 not found\n");

        let echo =
            async |request: Request| text_response(StatusCode::OK, request.uri().to_string());
        let admin = start(&Readiness::default(), |server| server.with_handler(echo)).await;
        assert_eq!(ask(admin, "GET /status?a").await, "200 /status?a");
        assert_eq!(ask(admin, "POST /status").await, "405 method not allowed\n");
    }
}
