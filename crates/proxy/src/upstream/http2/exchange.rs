//! A stream from its request's head on: the upload, and the body of the response.

use std::future::poll_fn;
use std::rc::Rc;

use bytes::Bytes;
use futures::FutureExt;
use h2::client::ResponseFuture;
use h2::{RecvStream, SendStream};
use http_body::Body;
use tokio::task::spawn_local;

use super::Connection;
use crate::message::RequestBody;
use crate::message::http2::{FirstFrame, StreamBody, send_body};
use crate::upstream::{Task, late_upload, spawn_task};

/// A stream whose response has begun. Dropping it resets the stream, unless both directions have ended.
pub(in crate::upstream) struct Exchange {
    pub body: StreamBody,
    pub(super) upload: Option<Task>,
}

impl Exchange {
    /// Lets the upload go on for a while if the response was whole.
    pub fn finish(self, connection: Rc<Connection>) {
        if let Some(upload) = self.upload.filter(|upload| !upload.is_finished())
            && (self.body.is_end_stream() || self.body.size_hint().exact() == Some(0))
        {
            spawn_local(async move {
                late_upload::finish(upload).await;
                // Until now the stream has counted against the backend's limit.
                drop(connection);
            });
        }
    }
}

/// Sends a request's body while its response is awaited. What is left by then goes on in a task of its own.
pub(super) async fn upload_until(
    mut response: ResponseFuture,
    mut body: RequestBody,
    mut stream: SendStream<Bytes>,
) -> Result<(http::Response<RecvStream>, Option<Task>), h2::Error> {
    // Why an upload has failed shows in the response.
    let mut upload = Some(Box::pin(async move {
        let _ = send_body(&mut body, &mut stream, FirstFrame::FollowsHead).await;
    }));
    let response = poll_fn(|cx| {
        upload.take_if(|upload| upload.poll_unpin(cx).is_ready());
        response.poll_unpin(cx)
    })
    .await?;
    Ok((response, upload.map(spawn_task)))
}
