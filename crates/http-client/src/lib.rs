//! A small HTTP/1.1 client for tombolo's own calls: to Kong, AWS, proxy pods and identity providers.
//!
//! Each call has its own connection, which closes when the call ends or is dropped, and its own
//! bounds on time and size. Nothing is retried, and no redirect is followed.

#![forbid(unsafe_code)]

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http::uri::{PathAndQuery, Scheme};
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::client::WantsClientCert;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

pub struct Client {
    tls: Option<TlsConnector>,
    server_name: Option<String>,
}

/// The bounds of one call.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For the whole call, from looking up the host to the end of the body.
    pub timeout: Duration,
    pub max_body_bytes: usize,
    /// A response with this status comes back at once, without its body.
    pub skip_body_of: Option<StatusCode>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the call timed out")]
    TimedOut,
    /// It prints as its innermost cause, which is the one that says what to put right.
    #[error("{}", innermost(.0.as_ref()))]
    Failed(BoxError),
}

impl Client {
    /// A client for `http` URLs only.
    pub fn plain() -> Self {
        Self {
            tls: None,
            server_name: None,
        }
    }

    /// A client for `https` URLs too. A certificate must be for `server_name`, or else for the
    /// URL's host.
    pub fn with_tls(config: ClientConfig, server_name: Option<String>) -> Self {
        Self {
            tls: Some(Arc::new(config).into()),
            server_name,
        }
    }

    /// Sends a request to its absolute URL. A response is no error, whatever its status.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        limits: Limits,
    ) -> Result<Response<Bytes>, Error> {
        self.send_to(&[], request, limits).await
    }

    /// As [`Self::send`], to the first of these addresses that answers. With none, the URL's host is
    /// looked up.
    pub async fn send_to(
        &self,
        addresses: &[SocketAddr],
        request: Request<Bytes>,
        limits: Limits,
    ) -> Result<Response<Bytes>, Error> {
        tokio::time::timeout(
            limits.timeout,
            self.connect_and_send(addresses, request, limits),
        )
        .await
        .map_err(|_| Error::TimedOut)?
        .map_err(Error::Failed)
    }

    async fn connect_and_send(
        &self,
        addresses: &[SocketAddr],
        mut request: Request<Bytes>,
        limits: Limits,
    ) -> Result<Response<Bytes>, BoxError> {
        let url = request.uri().clone();
        let (tls, default_port) = match (url.scheme(), &self.tls) {
            (Some(scheme), _) if *scheme == Scheme::HTTP => (None, 80),
            (Some(scheme), Some(tls)) if *scheme == Scheme::HTTPS => (Some(tls), 443),
            _ => return Err("the URL's scheme is missing or not supported".into()),
        };
        let authority = url.authority().ok_or("the URL has no host")?;
        request
            .headers_mut()
            .insert(HOST, authority.as_str().parse()?);
        let target = url.path_and_query().map_or("/", PathAndQuery::as_str);
        *request.uri_mut() = target.parse()?;

        // An IPv6 address has brackets only in a URL.
        let host = authority.host().trim_matches(['[', ']']);
        let port = authority.port_u16().unwrap_or(default_port);
        let stream = match addresses {
            [] => TcpStream::connect((host, port)).await?,
            _ => TcpStream::connect(addresses).await?,
        };
        let Some(tls) = tls else {
            return exchange(stream, request, limits).await;
        };
        let name = self.server_name.as_deref().unwrap_or(host);
        let name = ServerName::try_from(name.to_owned())?;
        exchange(tls.connect(name, stream).await?, request, limits).await
    }
}

/// Starts a TLS configuration that trusts these authorities, or else the system's.
pub fn tls_trusting(
    authorities: Option<Vec<CertificateDer<'static>>>,
) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, rustls::Error> {
    let authorities = authorities.unwrap_or_else(|| rustls_native_certs::load_native_certs().certs);
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    Ok(ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots))
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    request: Request<Bytes>,
    limits: Limits,
) -> Result<Response<Bytes>, BoxError> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    // This owns the sender, so that the connection ends once the response is in.
    let response = async move {
        let (head, body) = sender
            .send_request(request.map(Full::new))
            .await?
            .into_parts();
        if limits.skip_body_of == Some(head.status) {
            return Ok(Response::from_parts(head, Bytes::new()));
        }
        let body = Limited::new(body, limits.max_body_bytes).collect().await?;
        Ok(Response::from_parts(head, body.to_bytes()))
    };
    // Whatever breaks the connection also fails the response.
    let (response, _) = tokio::join!(response, connection);
    response
}

fn innermost(mut error: &dyn std::error::Error) -> &dyn std::error::Error {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    const LIMITS: Limits = Limits {
        timeout: Duration::from_secs(30),
        max_body_bytes: 4,
        skip_body_of: None,
    };

    /// Calls a server that sends this much of a response, and then reads until the client closes.
    /// Returns the outcome, and what the server read with `ADDRESS` for its own.
    async fn call(response: &str, limits: Limits) -> (Result<Response<Bytes>, Error>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let request = Request::get(format!("http://{address}/a?b")).body(Bytes::new());
        let server = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.peek(&mut [0]).await.unwrap();
            stream.write_all(response.as_bytes()).await.unwrap();
            let mut received = String::new();
            stream.read_to_string(&mut received).await.unwrap();
            received.replace(&address, "ADDRESS")
        };
        let client = Client::plain();
        tokio::join!(client.send(request.unwrap(), limits), server)
    }

    #[tokio::test]
    async fn the_url_becomes_a_target_and_a_host_and_any_status_comes_back() {
        let (response, received) =
            call("HTTP/1.1 404 \r\ncontent-length: 4\r\n\r\ngone", LIMITS).await;
        assert_eq!(received, "GET /a?b HTTP/1.1\r\nhost: ADDRESS\r\n\r\n");
        let response = response.unwrap();
        assert_eq!(response.status(), StatusCode::NOT_FOUND);
        assert_eq!(response.body(), "gone");
    }

    #[tokio::test]
    async fn a_body_past_the_limit_fails_the_call() {
        let (response, _) = call("HTTP/1.1 200 \r\ncontent-length: 5\r\n\r\nlarge", LIMITS).await;
        assert_eq!(response.unwrap_err().to_string(), "length limit exceeded");
    }

    #[tokio::test]
    async fn a_stalled_body_times_out_and_its_connection_closes() {
        let limits = Limits {
            timeout: Duration::from_millis(500),
            ..LIMITS
        };
        let (response, _) = call("HTTP/1.1 200 \r\ncontent-length: 4\r\n\r\nha", limits).await;
        assert!(matches!(response, Err(Error::TimedOut)));
    }

    #[tokio::test]
    async fn a_plain_client_refuses_an_https_url() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let request = Request::get(url).body(Bytes::new()).unwrap();
        let error = Client::plain().send(request, LIMITS).await.unwrap_err();
        assert!(error.to_string().contains("scheme"), "{error}");
    }
}
