//! One request on an HTTP/2 connection.

use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::SystemTime;

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use http::header::{CONTENT_LENGTH, DATE};
use http::{HeaderValue, Method};
use http_body::Body;

use crate::exchange::{Client, ResponseBody, handle};
use crate::message::http2::{FirstFrame, StreamBody, send_body};
use crate::message::{BodySource, RequestHead, ResponseHead, headers};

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
        // If it fails, nobody is left to tell.
        let _ = send_body(&mut body, &mut stream, FirstFrame::WaitsForRoom).await;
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
