//! Sending a body on a stream.

use std::error::Error;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::{Reason, SendStream};
use http_body::{Body, Frame};

use crate::message::{BoxError, headers};

#[derive(Clone, Copy, PartialEq)]
pub enum FirstFrame {
    WaitsForRoom,
    /// A request's stream has no room until its head has left, and a short body should leave with that.
    FollowsHead,
}

/// A frame is given to the stream only when that has room, and the next is read only then. A body that breaks
/// resets the stream. It fails only once the stream or the connection has ended.
pub async fn send_body(
    body: &mut (impl Body<Data = Bytes, Error: Into<BoxError>> + Unpin),
    stream: &mut SendStream<Bytes>,
    first: FirstFrame,
) -> Result<(), h2::Error> {
    let mut waits = first == FirstFrame::WaitsForRoom;
    loop {
        let next = poll_fn(|cx| match Pin::new(&mut *body).poll_frame(cx) {
            Poll::Ready(frame) => Poll::Ready(Ok(frame)),
            Poll::Pending => Poll::Ready(Err(h2::Error::from(ready!(stream.poll_reset(cx))?))),
        });
        let data = match next.await?.map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(data))) => data,
            Some(Ok(Err(last))) => {
                stream.reserve_capacity(0);
                let mut trailers = last.into_trailers().unwrap_or_default();
                headers::remove_barred_from_http2_trailers(&mut trailers);
                return stream.send_trailers(trailers);
            }
            Some(Err(error)) => {
                stream.send_reset(reset_reason(&error.into()));
                return Ok(());
            }
            None => return stream.send_data(Bytes::new(), true),
        };
        if !data.is_empty() && std::mem::replace(&mut waits, true) {
            stream.reserve_capacity(1);
            poll_fn(|cx| poll_room(stream, cx)).await?;
        }
        let is_last = body.is_end_stream();
        stream.send_data(data, is_last)?;
        if is_last {
            return Ok(());
        }
    }
}

fn poll_room(stream: &mut SendStream<Bytes>, cx: &mut Context<'_>) -> Poll<Result<(), h2::Error>> {
    while stream.capacity() == 0 {
        // A stream that has been reset has no capacity left to wait for.
        ready!(stream.poll_capacity(cx)).ok_or(Reason::CANCEL)??;
    }
    Poll::Ready(Ok(()))
}

/// The code with which a backend has reset its stream goes on to the client.
fn reset_reason(error: &BoxError) -> Reason {
    let first: &(dyn Error + 'static) = &**error;
    std::iter::successors(Some(first), |&error| error.source())
        .find_map(|error| error.downcast_ref::<h2::Error>()?.reason())
        .unwrap_or(Reason::INTERNAL_ERROR)
}
