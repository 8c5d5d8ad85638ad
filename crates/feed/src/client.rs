//! One call to a controller, on a connection of its own.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Serialize;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::Greeting;
use crate::authority::SERVER_NAME;
use crate::wire::{LISTED_PATH, PATH};

/// For the name's lookup, the connection and its handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// A controller that is frozen or cut off is left after these two.
const PING_INTERVAL: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_TEXT_BYTES: usize = 4096;

/// Where a controller listens.
#[derive(Clone, Debug)]
pub struct Url {
    host: String,
    port: u16,
}

/// Both files are read for each call, as both are renewed in place.
#[derive(Clone, Debug)]
pub struct Credentials {
    pub token_file: PathBuf,
    pub ca_file: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("cannot read {path}: {cause}")]
    File {
        path: PathBuf,
        cause: std::io::Error,
    },
    #[error("{0} holds no PEM certificate; copy ca.crt from the feed's ConfigMap")]
    NoAuthority(PathBuf),
    #[error("{0} must hold a token, and nothing else")]
    NoToken(PathBuf),
    #[error("it did not answer in time")]
    TimedOut(#[from] tokio::time::error::Elapsed),
    #[error("it answered {0}: {1}")]
    Refused(StatusCode, String),
    #[error("{0}")]
    Failed(Box<dyn std::error::Error + Send + Sync>),
}

/// The lines of the feed, cut up anyhow.
pub struct Stream(Incoming);

impl Credentials {
    pub async fn subscribe(&self, url: &Url, greeting: &Greeting) -> Result<Stream, CallError> {
        self.call(url, PATH, greeting).await.map(Stream)
    }

    /// Whether a Gateway's Service still leads to any of these addresses.
    pub async fn is_listed(&self, url: &Url, addresses: &[IpAddr]) -> Result<bool, CallError> {
        Ok(text(self.call(url, LISTED_PATH, &addresses).await?).await? == "true")
    }

    async fn call(
        &self,
        url: &Url,
        path: &str,
        body: &impl Serialize,
    ) -> Result<Incoming, CallError> {
        let mut bearer =
            HeaderValue::try_from(format!("Bearer {}", read(&self.token_file)?.trim()))
                .map_err(|_| CallError::NoToken(self.token_file.clone()))?;
        bearer.set_sensitive(true);
        let request = Request::post(format!("https://{SERVER_NAME}{path}"))
            .header(AUTHORIZATION, bearer)
            .body(Full::from(serde_json::to_vec(body).map_err(failed)?))
            .map_err(failed)?;
        let mut sender = timeout(CONNECT_TIMEOUT, self.connect(url)).await??;
        let response = timeout(ANSWER_TIMEOUT, sender.send_request(request))
            .await?
            .map_err(failed)?;
        match response.status() {
            StatusCode::OK => Ok(response.into_body()),
            status => Err(CallError::Refused(
                status,
                text(response.into_body()).await?,
            )),
        }
    }

    async fn connect(&self, url: &Url) -> Result<http2::SendRequest<Full<Bytes>>, CallError> {
        let authorities: Vec<_> = CertificateDer::pem_slice_iter(read(&self.ca_file)?.as_bytes())
            .flatten()
            .collect();
        if authorities.is_empty() {
            return Err(CallError::NoAuthority(self.ca_file.clone()));
        }
        let mut config = tombolo_http_client::tls_trusting(Some(authorities))
            .map_err(failed)?
            .with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec()];

        let stream = TcpStream::connect((url.host.as_str(), url.port))
            .await
            .map_err(failed)?;
        stream.set_nodelay(true).map_err(failed)?;
        let name = SERVER_NAME.try_into().map_err(failed)?;
        let stream = TlsConnector::from(Arc::new(config))
            .connect(name, stream)
            .await
            .map_err(failed)?;
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            // The sender is dropped once the response has begun, which hyper takes for being idle.
            .keep_alive_while_idle(true)
            .initial_stream_window_size(256 * 1024)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(failed)?;
        tokio::spawn(connection);
        Ok(sender)
    }
}

impl Stream {
    /// Returns nothing once the controller has ended it.
    pub async fn next(&mut self) -> Result<Option<Bytes>, CallError> {
        let frame = self.0.frame().await.transpose().map_err(failed)?;
        Ok(frame.map(|it| it.into_data().unwrap_or_default()))
    }
}

impl std::str::FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "expected https://HOST:PORT";
        let url: Uri = text.parse().map_err(|_| FORM)?;
        let host = url
            .host()
            .filter(|_| url.scheme_str() == Some("https") && url.path() == "/")
            .ok_or(FORM)?;
        Ok(Self {
            host: host.trim_matches(['[', ']']).to_owned(),
            port: url.port_u16().unwrap_or(443),
        })
    }
}

impl std::fmt::Display for Url {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.host.contains(':') {
            write!(f, "https://[{}]:{}", self.host, self.port)
        } else {
            write!(f, "https://{}:{}", self.host, self.port)
        }
    }
}

fn read(path: &Path) -> Result<String, CallError> {
    let text = std::fs::read_to_string(path).map_err(|cause| CallError::File {
        path: path.to_owned(),
        cause,
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

async fn text(body: Incoming) -> Result<String, CallError> {
    let collected = timeout(ANSWER_TIMEOUT, Limited::new(body, MAX_TEXT_BYTES).collect())
        .await?
        .map_err(CallError::Failed)?;
    Ok(String::from_utf8_lossy(&collected.to_bytes()).into_owned())
}

fn failed(cause: impl std::error::Error + Send + Sync + 'static) -> CallError {
    CallError::Failed(cause.into())
}
