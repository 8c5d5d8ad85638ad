//! HTTP servers and clients.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures::StreamExt;
use futures::channel::mpsc;
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::soon;

pub type Payload = BoxBody<Bytes, Infallible>;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

pub fn full(bytes: impl Into<Bytes>) -> Payload {
    Full::new(bytes.into()).boxed()
}

/// A body that yields what is sent to it, and takes no more than its reader does.
pub fn channel() -> (mpsc::Sender<Frame<Bytes>>, Payload) {
    let (sender, frames) = mpsc::channel(0);
    (sender, BodyExt::boxed(StreamBody::new(frames.map(Ok))))
}

/// Runs `serve` on every connection to a new address.
pub async fn tcp_server<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output = ()> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream));
        }
    });
    address
}

/// A backend that speaks HTTP/1.1 and HTTP/2, and names its address in the `endpoint` header.
pub struct Server {
    pub address: SocketAddr,
    connections: Arc<AtomicUsize>,
    stop: watch::Sender<bool>,
}

impl Server {
    /// Answers with the request line, the headers, an empty line and the body.
    pub async fn echo() -> Self {
        Self::start(echo).await
    }

    pub async fn start<F>(
        handle: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Response<Payload>> + Send + 'static,
    {
        Self::start_with(None, handle).await
    }

    pub async fn start_with<F>(
        tls: Option<TlsAcceptor>,
        handle: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Response<Payload>> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let connections = Arc::new(AtomicUsize::new(0));
        let (stop, mut stopped) = watch::channel(false);
        let counted = connections.clone();
        let serve = async move |stream: TcpStream, mut stopped: watch::Receiver<bool>| {
            stream.set_nodelay(true).ok()?;
            let stream: Box<dyn Stream> = match tls {
                Some(tls) => Box::new(tls.accept(stream).await.ok()?),
                None => Box::new(stream),
            };
            let service = service_fn(move |request| {
                let response = handle(request);
                async move {
                    let mut response = response.await;
                    response
                        .headers_mut()
                        .insert("endpoint", address.to_string().parse().unwrap());
                    Ok::<_, Infallible>(response)
                }
            });
            let builder = auto::Builder::new(TokioExecutor::new());
            let mut connection =
                Box::pin(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
            tokio::select! {
                ended = &mut connection => return ended.ok(),
                Ok(()) = stopped.changed() => connection.as_mut().graceful_shutdown(),
            }
            connection.await.ok()
        };
        tokio::spawn(async move {
            loop {
                let stream = tokio::select! {
                    accepted = listener.accept() => accepted.unwrap().0,
                    Ok(()) = stopped.changed() => return,
                };
                counted.fetch_add(1, Ordering::Relaxed);
                let serve = serve.clone();
                let stopped = stopped.clone();
                tokio::spawn(async move { serve(stream, stopped).await });
            }
        });
        Self {
            address,
            connections,
            stop,
        }
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }

    /// Stops listening and closes each connection after its open requests, as a pod does on
    /// SIGTERM.
    pub fn stop(&self) {
        self.stop.send_replace(true);
    }
}

pub async fn echo(request: Request<Incoming>) -> Response<Payload> {
    let (head, body) = request.into_parts();
    let mut text = format!("{} {} {:?}\n", head.method, head.uri, head.version);
    for (name, value) in &head.headers {
        text += &format!("{name}: {}\n", value.to_str().unwrap());
    }
    let body = body
        .collect()
        .await
        .map(|body| body.to_bytes())
        .unwrap_or_default();
    Response::new(full(format!("{text}\n{}", String::from_utf8_lossy(&body))))
}

pub fn status(status: u16) -> Response<Payload> {
    Response::builder().status(status).body(full("")).unwrap()
}

/// A request to `app.test`, unless `headers` name another host.
pub fn request(method: &str, target: &str, headers: &[(&str, &str)]) -> Request<Payload> {
    let builder = Request::builder().method(method).uri(target);
    let mut request = headers
        .iter()
        .fold(builder, |builder, &(k, v)| builder.header(k, v))
        .body(full(""))
        .unwrap();
    request
        .headers_mut()
        .entry("host")
        .or_insert("app.test".parse().unwrap());
    request
}

pub fn post(target: &str, body: Payload) -> Request<Payload> {
    request("POST", target, &[]).map(|_| body)
}

pub async fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).await.unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

/// Writes `bytes`, and returns all that comes back until the other side closes.
pub async fn exchange(address: SocketAddr, bytes: impl AsRef<[u8]>) -> String {
    let mut stream = connect(address).await;
    let _ = stream.write_all(bytes.as_ref()).await;
    read_to_close(stream).await
}

pub async fn read_to_close(mut stream: impl Stream) -> String {
    let mut bytes = Vec::new();
    let _ = soon(stream.read_to_end(&mut bytes)).await;
    String::from_utf8_lossy(&bytes).into()
}

pub async fn read_head(stream: &mut TcpStream) -> Option<String> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.ok()?);
    }
    Some(String::from_utf8_lossy(&head).into_owned())
}

/// One connection.
pub enum Client {
    Http1(http1::SendRequest<Payload>),
    Http2(http2::SendRequest<Payload>),
}

impl Client {
    pub async fn http1(stream: impl Stream) -> Self {
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        Self::Http1(sender)
    }

    pub async fn http2(stream: impl Stream) -> Self {
        let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream))
            .await
            .unwrap();
        tokio::spawn(connection);
        Self::Http2(sender)
    }

    pub async fn open(
        &mut self,
        mut request: Request<Payload>,
    ) -> hyper::Result<Response<Incoming>> {
        match self {
            Self::Http1(sender) => {
                sender.ready().await?;
                soon(sender.send_request(request)).await
            }
            Self::Http2(sender) => {
                let host = request.headers_mut().remove("host").unwrap();
                *request.uri_mut() = format!("http://{}{}", host.to_str().unwrap(), request.uri())
                    .parse()
                    .unwrap();
                soon(sender.send_request(request)).await
            }
        }
    }

    pub async fn send(&mut self, request: Request<Payload>) -> Reply {
        let (head, body) = self.open(request).await.unwrap().into_parts();
        let body = soon(body.collect()).await.unwrap();
        let trailers = body.trailers().cloned().unwrap_or_default();
        let body = String::from_utf8_lossy(&body.to_bytes()).into();
        Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            body,
            trailers,
        }
    }

    pub async fn get(&mut self, target: &str) -> Reply {
        self.send(request("GET", target, &[])).await
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
    pub trailers: HeaderMap,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn endpoint(&self) -> SocketAddr {
        self.header("endpoint")
            .unwrap_or_else(|| panic!("no backend answered: {self:?}"))
            .parse()
            .unwrap()
    }

    /// The request target that an echo server got.
    pub fn target(&self) -> &str {
        self.body.split(' ').nth(1).unwrap()
    }

    /// The values of a header that an echo server got.
    pub fn echoed(&self, name: &str) -> Vec<&str> {
        self.body
            .lines()
            .filter_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
            .collect()
    }
}

/// A backend whose every response has no end.
pub async fn endless() -> SocketAddr {
    tcp_server(|mut stream| async move {
        read_head(&mut stream).await;
        let mut sent = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await;
        while sent.is_ok() {
            sent = stream.write_all(&[b'x'; 65_536]).await;
        }
    })
    .await
}
