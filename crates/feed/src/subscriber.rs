//! A proxy's or a DNS server's end of the feed. It never gives up, and meanwhile its last Model stands.

use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use crate::client::{CallError, Credentials, Url};
use crate::copy::Copy;
use crate::{DecodeError, Decoder, Edition, Roles};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How often a failure that goes on is logged.
const LOG_INTERVAL: Duration = Duration::from_secs(60);

pub struct Subscriber {
    /// Tried in turn.
    urls: Vec<Url>,
    credentials: Credentials,
    roles: Roles,
    decoder: Decoder,
    copy: Option<Copy>,
}

pub enum Event<'a> {
    /// From the copy, while no controller has been reached.
    Restored(&'a Edition),
    Received(&'a Edition),
    /// Why there is no stream.
    Lost(&'a str),
}

#[derive(Debug, thiserror::Error)]
enum StreamError {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error(transparent)]
    Decode(#[from] DecodeError),
}

impl Subscriber {
    /// `bind_address` takes the place of the controller's.
    pub fn new(
        urls: Vec<Url>,
        credentials: Credentials,
        roles: Roles,
        bind_address: Option<IpAddr>,
    ) -> Self {
        Self {
            urls,
            credentials,
            roles,
            decoder: Decoder::new(bind_address),
            copy: None,
        }
    }

    /// Keeps a copy in this file, and starts from the one that is there.
    pub fn keep_copy(&mut self, path: &Path) -> io::Result<()> {
        self.copy = Some(Copy::open(path, &mut self.decoder)?);
        Ok(())
    }

    /// The future is not `Send`.
    pub async fn run(mut self, mut tell: impl FnMut(Event<'_>)) {
        if let Some(edition) = self.decoder.edition() {
            tell(Event::Restored(edition));
        }
        let mut pause = FIRST_PAUSE;
        let mut logged: Option<(String, Instant)> = None;
        let urls = self.urls.clone();
        for url in urls
            .iter()
            .cycle()
            .skip(rand::random_range(0..urls.len().max(1)))
        {
            let mut has_received = false;
            let ended = self
                .follow(url, |edition| {
                    if !std::mem::replace(&mut has_received, true) {
                        info!(%url, "following the feed");
                    }
                    tell(Event::Received(edition));
                })
                .await;
            if has_received {
                pause = FIRST_PAUSE;
                logged = None;
            }
            if let Err(error) = ended {
                let why = error.to_string();
                if logged
                    .as_ref()
                    .is_none_or(|(last, at)| *last != why || at.elapsed() > LOG_INTERVAL)
                {
                    warn!(%url, "cannot follow the feed: {why}");
                    logged = Some((why.clone(), Instant::now()));
                }
                tell(Event::Lost(&format!("cannot follow {url}: {why}")));
            }
            // With jitter, the subscribers of a controller that has gone do not all come at once.
            tokio::time::sleep(pause.mul_f64(rand::random_range(0.5..1.0))).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn follow(
        &mut self,
        url: &Url,
        mut receive: impl FnMut(&Edition),
    ) -> Result<(), StreamError> {
        let mut greeting = self.decoder.greet(self.roles);
        if self.copy.as_ref().is_some_and(Copy::wants_fresh_start) {
            greeting.digest = None;
        }
        let mut stream = self.credentials.subscribe(url, &greeting).await?;
        while let Some(bytes) = stream.next().await? {
            let has_committed = self.decoder.read_lines(&bytes, |line, read| {
                if let Some(copy) = &mut self.copy {
                    copy.append(line, read);
                }
            })?;
            if let Some(edition) = self.decoder.edition().filter(|_| has_committed) {
                receive(edition);
                if self.copy.as_ref().is_some_and(Copy::is_overgrown) {
                    break;
                }
            }
        }
        Ok(())
    }
}
