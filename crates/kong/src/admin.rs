//! A client for the two calls of Kong's Admin API that we need.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Request, Response, StatusCode, Uri};
use serde_json::{Value, json};
use tombolo_http_client::Limits;

use crate::SetupError;

const STATUS_TIMEOUT: Duration = Duration::from_secs(5);
/// Kong itself gives up on loading after a minute.
const PUSH_TIMEOUT: Duration = Duration::from_secs(70);
const MAX_ANSWER_BYTES: usize = 64 * 1024 * 1024;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// How to be let in. It never prints.
#[derive(Default)]
pub struct Access {
    pub token: Option<String>,
    /// Read for every call, so that a rotated token is picked up.
    pub token_file: Option<PathBuf>,
    pub authorities: Option<PathBuf>,
    pub server_name: Option<String>,
    pub skip_verify: bool,
    /// A client certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// Where one Admin API is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AdminUrl {
    is_tls: bool,
    /// An IPv6 address has its brackets.
    host: String,
    port: u16,
    prefix: String,
}

pub(crate) struct Client {
    access: Access,
    http: tombolo_http_client::Client,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The answer's body can quote the configuration, so it is not shown.
    #[error("it rejected the configuration")]
    Invalid(Value),
    #[error("it answered {status}{}", hint(*.status))]
    Status {
        status: StatusCode,
        retry_after: Option<Duration>,
    },
    #[error("{0}")]
    Transport(BoxError),
}

impl Client {
    pub fn new(access: Access) -> Result<Self, SetupError> {
        let tls = crate::tls::config(&access)?;
        let http = tombolo_http_client::Client::with_tls(tls, access.server_name.clone());
        Ok(Self { access, http })
    }

    /// The hash of what an instance runs, or `None` if it runs nothing.
    pub async fn hash(&self, url: &AdminUrl) -> Result<Option<String>, Error> {
        let status = self
            .call(url, Method::GET, "/status", Bytes::new(), STATUS_TIMEOUT)
            .await?;
        let hash = status["configuration_hash"]
            .as_str()
            .ok_or_else(|| Error::Transport("it has a database; run it DB-less".into()))?;
        Ok(hash
            .bytes()
            .any(|digit| digit != b'0')
            .then(|| hash.to_owned()))
    }

    /// Sent as text, because only then does Kong skip the reload of a configuration that it already
    /// runs.
    pub async fn push(&self, url: &AdminUrl, config: &str) -> Result<(), Error> {
        let body = json!({ "config": config }).to_string().into();
        self.call(
            url,
            Method::POST,
            "/config?check_hash=1&flatten_errors=1",
            body,
            PUSH_TIMEOUT,
        )
        .await
        .map(drop)
    }

    async fn call(
        &self,
        url: &AdminUrl,
        method: Method,
        path: &str,
        body: Bytes,
        timeout: Duration,
    ) -> Result<Value, Error> {
        let response = self
            .send(url, method, path, body, timeout)
            .await
            .map_err(Error::Transport)?;
        let status = response.status();
        let answer = || serde_json::from_slice(response.body()).unwrap_or_default();
        let retry_after = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        match status {
            StatusCode::OK | StatusCode::CREATED | StatusCode::NOT_MODIFIED => Ok(answer()),
            StatusCode::BAD_REQUEST => Err(Error::Invalid(answer())),
            _ => Err(Error::Status {
                status,
                retry_after: retry_after.map(Duration::from_secs),
            }),
        }
    }

    async fn send(
        &self,
        url: &AdminUrl,
        method: Method,
        path: &str,
        body: Bytes,
        timeout: Duration,
    ) -> Result<Response<Bytes>, BoxError> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{url}{path}"))
            .header(CONTENT_TYPE, "application/json");
        let token = match &self.access.token_file {
            Some(path) => Some(
                tokio::fs::read_to_string(path)
                    .await
                    .map_err(|error| format!("cannot read {}: {error}", path.display()))?,
            ),
            None => self.access.token.clone(),
        };
        if let Some(token) = token {
            request = request.header("Kong-Admin-Token", token.trim());
        }
        let limits = Limits {
            timeout,
            max_body_bytes: MAX_ANSWER_BYTES,
            // Kong echoes all that it has loaded, with every default filled in.
            skip_body_of: Some(StatusCode::CREATED),
        };
        Ok(self.http.send(request.body(body)?, limits).await?)
    }
}

fn hint(status: StatusCode) -> &'static str {
    match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "; check --kong-admin-token",
        StatusCode::PAYLOAD_TOO_LARGE => {
            "; raise Kong's nginx_admin_client_max_body_size, or else its lmdb_map_size"
        }
        _ => "",
    }
}

impl FromStr for AdminUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a URL such as https://kong:8444, with no user name";
        let uri: Uri = text.parse().map_err(|_| EXPECTED)?;
        let authority = uri
            .authority()
            .filter(|authority| !authority.as_str().contains('@'))
            .ok_or(EXPECTED)?;
        let is_tls = uri
            .scheme_str()
            .filter(|scheme| ["http", "https"].contains(scheme))
            .ok_or(EXPECTED)?
            == "https";
        let port = authority
            .port_u16()
            .unwrap_or(if is_tls { 443 } else { 80 });
        Ok(Self {
            is_tls,
            host: authority.host().to_owned(),
            port,
            prefix: uri.path().trim_end_matches('/').to_owned(),
        })
    }
}

impl From<SocketAddr> for AdminUrl {
    fn from(address: SocketAddr) -> Self {
        let host = if address.is_ipv6() {
            format!("[{}]", address.ip())
        } else {
            address.ip().to_string()
        };
        Self {
            is_tls: true,
            host,
            port: address.port(),
            prefix: String::new(),
        }
    }
}

impl fmt::Display for AdminUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}://{}:{}{}",
            if self.is_tls { "https" } else { "http" },
            self.host,
            self.port,
            self.prefix
        )
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    /// Pushes to a server that sends this much of a response, and no more.
    async fn push(response: &str) -> Result<(), Error> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap())
            .parse()
            .unwrap();
        let client = Client::new(Access::default()).unwrap();
        let server = async {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            stream.fill_buf().await.unwrap();
            stream.write_all(response.as_bytes()).await.unwrap();
            stream
        };
        tokio::join!(client.push(&url, "{}"), server).0
    }

    #[tokio::test]
    async fn a_push_is_taken_however_large_its_echo() {
        push("HTTP/1.1 201 Created\r\ncontent-length: 1000000000\r\n\r\n{")
            .await
            .unwrap();
    }

    #[tokio::test]
    async fn a_push_that_is_too_large_names_both_of_kongs_limits() {
        let error = push("HTTP/1.1 413 \r\ncontent-length: 0\r\n\r\n")
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("nginx_admin_client_max_body_size") && error.contains("lmdb_map_size"),
            "{error}"
        );
    }
}
