//! One unary gRPC call, on a connection of its own.

use std::error::Error;
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use http::header::{CONTENT_TYPE, TE};
use http::{HeaderValue, Request};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ClientConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

pub(super) const MAX_RESPONSE_BYTES: usize = 64 * 1024;
/// A message follows a byte that says whether it is compressed, and its length.
const PREFIX_BYTES: usize = 5;

pub(super) type CallError = Box<dyn Error + Send + Sync>;

/// The request has an absolute URL, and the message as its body. Returns the response's message.
pub(super) async fn call(
    request: Request<Bytes>,
    tls: Option<&ClientConfig>,
) -> Result<Bytes, CallError> {
    let url = request.uri().clone();
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let default_port = if tls.is_some() { 443 } else { 80 };
    let stream = TcpStream::connect((host, url.port_u16().unwrap_or(default_port))).await?;
    let Some(tls) = tls else {
        return exchange(stream, request).await;
    };
    let mut tls = tls.clone();
    tls.alpn_protocols = vec![b"h2".into()];
    let connecting = TlsConnector::from(Arc::new(tls)).connect(host.to_owned().try_into()?, stream);
    exchange(connecting.await?, request).await
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    mut request: Request<Bytes>,
) -> Result<Bytes, CallError> {
    let headers = request.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    headers.insert(TE, HeaderValue::from_static("trailers"));
    let request = request.map(|message| {
        let mut framed = vec![0];
        framed.put_u32(message.len() as u32);
        framed.put(message);
        Full::new(Bytes::from(framed))
    });
    let (mut sender, connection) =
        http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
    // It ends once the sender and the response are dropped.
    tokio::spawn(connection);
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = Limited::new(body, MAX_RESPONSE_BYTES).collect().await?;
    // A call that fails at once has its status in the head.
    let status = body.trailers().unwrap_or(&head.headers).get("grpc-status");
    match status.and_then(|it| it.to_str().ok()?.parse::<u8>().ok()) {
        Some(0) => {
            let framed = body.to_bytes();
            Ok(framed.slice(PREFIX_BYTES.min(framed.len())..))
        }
        Some(status) => Err(format!("it answered with gRPC status {status}").into()),
        None => Err(format!("it answered {}, with no gRPC status", head.status).into()),
    }
}
