//! One request on an HTTP/2 connection.

use std::error::Error;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::SystemTime;

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use http::header::{CONTENT_LENGTH, DATE};
use http::{HeaderValue, Method};
use http_body::{Body, Frame};

use crate::exchange::{Client, ResponseBody, handle};
use crate::message::{BodySource, BoxError, RequestHead, ResponseHead, StreamBody, headers};

/// Ends as soon as the client resets the stream.
pub(super) async fn serve(
    client: Rc<Client>,
    request: http::Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
) {
    let (parts, stream) = request.into_parts();
    let head = RequestHead::from(parts);
    let has_body = !stream.is_end_stream() && head.line.method != Method::CONNECT;
    let source = has_body.then(|| BodySource::Http2(StreamBody::new(stream, &head)));

    let mut answering = pin!(handle(&client, head, source));
    let answered = poll_fn(|cx| match answering.as_mut().poll(cx) {
        Poll::Ready(answered) => Poll::Ready(Some(answered)),
        Poll::Pending => respond.poll_reset(cx).map(|_| None),
    });
    let (head, mut body) = match answered.await {
        Some(Ok(response)) => response,
        Some(Err(_)) => return respond.send_reset(Reason::INTERNAL_ERROR),
        None => return,
    };

    let is_empty = body.is_end_stream();
    let mut stream = match respond.send_response(complete(head, &body), is_empty) {
        Ok(stream) => stream,
        Err(_) => return respond.send_reset(Reason::INTERNAL_ERROR),
    };
    if !is_empty {
        // It fails only once the stream or the connection has ended, and then nobody is left to tell.
        let _ = send_body(&mut body, &mut stream).await;
    }
}

fn complete(mut head: ResponseHead, body: &ResponseBody) -> http::Response<()> {
    headers::remove_barred_from_http2(&mut head);
    if !head.contains(DATE)
        && let Ok(now) = HeaderValue::try_from(httpdate::fmt_http_date(SystemTime::now()))
    {
        head.append(DATE, now);
    }
    if !head.contains(CONTENT_LENGTH)
        && !body.is_end_stream()
        && let Some(length) = body.size_hint().exact()
    {
        head.append(CONTENT_LENGTH, HeaderValue::from(length));
    }
    head.into_response(())
}

/// A frame is given to the stream only when that has room, and the next is read only then.
async fn send_body(
    body: &mut ResponseBody,
    stream: &mut SendStream<Bytes>,
) -> Result<(), h2::Error> {
    loop {
        let next = poll_fn(|cx| match Pin::new(&mut *body).poll_frame(cx) {
            Poll::Ready(frame) => Poll::Ready(Ok(frame)),
            Poll::Pending => Poll::Ready(Err(h2::Error::from(ready!(stream.poll_reset(cx))?))),
        });
        let data = match next.await?.map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(data))) => data,
            Some(Ok(Err(last))) => {
                stream.reserve_capacity(0);
                return stream.send_trailers(last.into_trailers().unwrap_or_default());
            }
            Some(Err(error)) => {
                stream.send_reset(reset_reason(&error));
                return Ok(());
            }
            None => return stream.send_data(Bytes::new(), true),
        };
        if !data.is_empty() {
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
