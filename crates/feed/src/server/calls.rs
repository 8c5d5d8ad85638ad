//! The calls that a subscriber can make, and who may make them.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream;
use http::header::AUTHORIZATION;
use http::{Request, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use serde::de::DeserializeOwned;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::time::{sleep, timeout};

use super::Inputs;
use super::metrics::Metrics;
use crate::publisher::{Joined, Publisher};
use crate::wire::{LISTED_PATH, MAX_REQUEST_BYTES, PATH};
use crate::{Edition, Greeting, Position, Roles};

/// So that strangers cannot flood the API server through us.
const MAX_REVIEWS: usize = 8;
/// How long the stream of a deleted pod or an expired token may go on.
const REVIEW_INTERVAL: Duration = Duration::from_secs(300);
/// How long a replica that is behind a subscriber gets to catch up.
const CATCH_UP: Duration = Duration::from_secs(2);
const LINES_PER_FRAME: usize = 32;

type Response = http::Response<UnsyncBoxBody<Bytes, Infallible>>;

pub struct Calls {
    pub inputs: Inputs,
    pub metrics: Metrics,
    publisher: Publisher,
    reviews: Semaphore,
}

struct Refusal {
    status: StatusCode,
    reason: &'static str,
    message: String,
}

impl Calls {
    pub fn new(inputs: Inputs, publisher: Publisher, metrics: Metrics) -> Self {
        Self {
            inputs,
            metrics,
            publisher,
            reviews: Semaphore::new(MAX_REVIEWS),
        }
    }

    pub async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        peer: SocketAddr,
        admitted: &Notify,
    ) -> Response {
        self.clone()
            .try_answer(request, admitted)
            .await
            .unwrap_or_else(
                |Refusal {
                     status,
                     reason,
                     message,
                 }| {
                    self.metrics.refuse(reason);
                    tracing::debug!(%peer, reason, "the feed refuses: {message}");
                    whole(status, message)
                },
            )
    }

    async fn try_answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        admitted: &Notify,
    ) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let token = head
            .headers
            .get(AUTHORIZATION)
            .and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
        let token = token.ok_or_else(Refusal::bad_token)?.to_owned();
        let (account, granted) = self.review(&token).await?;
        let allow = |wanted: Roles| {
            if granted == Roles::default() || !granted.covers(wanted) {
                return Err(Refusal::new(
                    StatusCode::FORBIDDEN,
                    "forbidden",
                    format!("the controller's --feed-allow does not give {account} this role"),
                ));
            }
            Ok(())
        };
        allow(Roles::default())?;
        admitted.notify_one();

        match head.uri.path() {
            PATH => {
                let greeting: Greeting = read(body).await?;
                allow(greeting.roles)?;
                self.wait_to_reach(&greeting.position).await?;
                let (sender, mut frames) = mpsc::channel(1);
                tokio::spawn(self.stream(greeting, token, sender));
                let frames = stream::poll_fn(move |cx| {
                    frames
                        .poll_recv(cx)
                        .map(|it| it.map(|bytes| Ok(Frame::data(bytes))))
                });
                Ok(Response::new(StreamBody::new(frames).boxed_unsync()))
            }
            LISTED_PATH => {
                allow(Roles {
                    proxy: true,
                    dns: false,
                })?;
                let is_listed = self.inputs.host.lists(read(body).await?).await;
                Ok(whole(StatusCode::OK, is_listed.to_string()))
            }
            _ => Err(Refusal::new(
                StatusCode::NOT_FOUND,
                "unknown_version",
                format!("this controller serves only {PATH}; upgrade it"),
            )),
        }
    }

    async fn review(&self, token: &str) -> Result<(String, Roles), Refusal> {
        if !*self.inputs.is_in_touch.borrow() {
            return Err(Refusal::unavailable(
                "this controller cannot reach the API server",
            ));
        }
        let _turn = self.reviews.acquire().await;
        let reviewed = self.inputs.host.identify(token).await;
        reviewed
            .map_err(|why| {
                Refusal::unavailable(&format!("the controller cannot review tokens: {why}"))
            })?
            .ok_or_else(Refusal::bad_token)
    }

    /// Keeps a subscriber from going back to an older Model.
    async fn wait_to_reach(&self, theirs: &Position) -> Result<(), Refusal> {
        let mut editions = self.inputs.editions.clone();
        let has_reached = |it: &Option<Edition>| {
            it.as_ref()
                .is_some_and(|it| it.position.behind(theirs).next().is_none())
        };
        timeout(CATCH_UP, editions.wait_for(has_reached))
            .await
            .map(drop)
            .ok();
        let ours = editions.borrow().as_ref().map(|it| it.position.clone());
        let ours = ours
            .ok_or_else(|| Refusal::unavailable("this controller has not read the cluster yet"))?;
        for (source, mark) in ours.behind(theirs) {
            // A version that the cluster has not reached is from before a restore of its etcd.
            if self
                .inputs
                .host
                .present_version(source)
                .await
                .is_none_or(|present| present >= mark.version)
            {
                return Err(Refusal::new(
                    StatusCode::CONFLICT,
                    "behind",
                    format!("this controller is behind on {source}"),
                ));
            }
        }
        Ok(())
    }

    async fn stream(
        self: Arc<Self>,
        greeting: Greeting,
        token: String,
        frames: mpsc::Sender<Bytes>,
    ) {
        let _presence = self.metrics.enter();
        let mut is_in_touch = self.inputs.is_in_touch.clone();
        let stays_welcome = async {
            loop {
                sleep(REVIEW_INTERVAL).await;
                if self
                    .review(&token)
                    .await
                    .is_err_and(|it| it.status == StatusCode::UNAUTHORIZED)
                {
                    return;
                }
            }
        };
        tokio::select! {
            _ = self.send_all(greeting, &frames) => {}
            _ = is_in_touch.wait_for(|it| !*it) => {}
            () = stays_welcome => {}
            () = frames.closed() => {}
        }
    }

    /// Returns when the subscriber has left.
    async fn send_all(
        &self,
        Greeting {
            roles, mut digest, ..
        }: Greeting,
        frames: &mpsc::Sender<Bytes>,
    ) -> Option<()> {
        let send = |bytes: Bytes| async {
            self.metrics.sent_bytes.inc_by(bytes.len() as u64);
            frames.send(bytes).await.ok()
        };
        loop {
            let Joined {
                lines,
                is_fresh_start,
                mut changes,
            } = self.publisher.join(roles, digest.take()).await?;
            self.metrics.fresh_starts.inc_by(is_fresh_start.into());
            for some in lines.chunks(LINES_PER_FRAME) {
                send(some.concat().into()).await?;
            }
            drop(lines);
            loop {
                match changes.recv().await {
                    Ok(change) => send(change).await?,
                    Err(RecvError::Lagged(_)) => break,
                    Err(RecvError::Closed) => return None,
                }
            }
        }
    }
}

impl Refusal {
    fn new(status: StatusCode, reason: &'static str, message: String) -> Self {
        Self {
            status,
            reason,
            message,
        }
    }

    fn bad_token() -> Self {
        Self::new(
            StatusCode::UNAUTHORIZED,
            "unauthenticated",
            format!(
                "the token is not a current one with the audience {}",
                crate::AUDIENCE
            ),
        )
    }

    fn unavailable(why: &str) -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "unavailable",
            why.to_owned(),
        )
    }
}

async fn read<T: DeserializeOwned>(body: Incoming) -> Result<T, Refusal> {
    let bytes = Limited::new(body, MAX_REQUEST_BYTES).collect().await.ok();
    let value = bytes.and_then(|it| serde_json::from_slice(&it.to_bytes()).ok());
    value.ok_or_else(|| {
        Refusal::new(
            StatusCode::BAD_REQUEST,
            "malformed",
            "the request is malformed".to_owned(),
        )
    })
}

fn whole(status: StatusCode, text: String) -> Response {
    let mut response = Response::new(Full::from(text).boxed_unsync());
    *response.status_mut() = status;
    response
}
