//! Compression of responses that are text. Whatever the backend has sent goes on as soon as it pauses.

use std::cell::Cell;
use std::io::{self, Write};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{
    ACCEPT_ENCODING, ACCEPT_RANGES, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE,
    ETAG, VARY,
};
use http::{HeaderValue, Method, StatusCode};
use http_body::{Body, Frame};
use tombolo_model::{Compression, Encoding};

use super::Resources;
use crate::message::{BoxError, EditedBody, RequestHead, ResponseHead, headers};

/// Each takes up to about a megabyte. Further responses of a worker go as they are.
const MAX_AT_ONCE: usize = 32;
const WINDOW_BITS: u32 = 17;

pub struct Compressed {
    body: EditedBody,
    /// Unset once it has been finished.
    encoder: Option<Encoder>,
    is_flushed: bool,
    trailers: Option<Frame<Bytes>>,
    count: Rc<Cell<usize>>,
}

pub enum Encoder {
    Gzip(flate2::write::GzEncoder<Vec<u8>>),
    Brotli(Box<brotli::CompressorWriter<Vec<u8>>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
}

/// Chooses an encoding, if one is called for, and makes the response's head say so.
pub fn negotiate(
    settings: &Compression,
    request: &RequestHead,
    response: &mut ResponseHead,
    resources: &Resources,
    has_memory: bool,
) -> Option<Encoder> {
    if settings.encodings.is_empty() || !is_compressible(response, settings.min_bytes) {
        return None;
    }
    if !response.has_token(VARY, "accept-encoding") {
        response.append(VARY, HeaderValue::from_static("Accept-Encoding"));
    }
    if request.line.method == Method::HEAD
        || !has_memory
        || resources.compressing.get() >= MAX_AT_ONCE
    {
        return None;
    }
    let liked = settings
        .encodings
        .iter()
        .map(|it| (*it, quality(request, it.name())));
    // Of equals, `max_by` takes the last.
    let (encoding, _) = liked
        .filter(|(_, quality)| *quality > 0.0)
        .rev()
        .max_by(|a, b| a.1.total_cmp(&b.1))?;
    let encoder = Encoder::new(encoding).ok()?;

    response.set(CONTENT_ENCODING, HeaderValue::from_static(encoding.name()));
    response.remove(CONTENT_LENGTH);
    response.remove(ACCEPT_RANGES);
    let strong = response.get(ETAG).filter(|tag| !tag.starts_with(b"W/"));
    if let Some(Ok(weak)) = strong.map(|tag| HeaderValue::try_from([b"W/", tag].concat())) {
        response.set(ETAG, weak);
    }
    Some(encoder)
}

fn is_compressible(response: &ResponseHead, min_bytes: u64) -> bool {
    let status = response.line.status;
    let has_whole_body = !status.is_informational()
        && !matches!(
            status,
            StatusCode::NO_CONTENT | StatusCode::PARTIAL_CONTENT | StatusCode::NOT_MODIFIED
        );
    has_whole_body
        && response.get(CONTENT_TYPE).is_some_and(is_text)
        && !response.contains(CONTENT_ENCODING)
        && !response.has_token(CACHE_CONTROL, "no-transform")
        && headers::content_length(response).is_none_or(|length| length.bytes >= min_bytes.max(1))
}

fn is_text(content_type: &[u8]) -> bool {
    let lower = String::from_utf8_lossy(content_type).to_ascii_lowercase();
    let essence = lower.split(';').next().unwrap_or_default().trim();
    match essence.split_once('/') {
        // It lasts for hours, and would hold its encoder all that time.
        Some(("text", "event-stream")) => false,
        Some(("text", _)) | Some(("font", "ttf" | "otf")) => true,
        Some((
            "application",
            "json" | "x-ndjson" | "javascript" | "x-javascript" | "xml" | "yaml" | "wasm",
        )) => true,
        _ => {
            !essence.starts_with("application/grpc")
                && (essence.ends_with("+json") || essence.ends_with("+xml"))
        }
    }
}

/// How much the client likes an encoding, from 0 to 1.
fn quality(request: &RequestHead, wanted: &str) -> f32 {
    let of = |wanted: &str| {
        request.tokens(ACCEPT_ENCODING).find_map(|item| {
            let item = str::from_utf8(item).ok()?;
            let (name, weight) = item.split_once(';').unwrap_or((item, "q=1"));
            let weight = weight
                .trim()
                .trim_start_matches(['q', 'Q', '='])
                .parse()
                .unwrap_or(0.0);
            name.trim().eq_ignore_ascii_case(wanted).then_some(weight)
        })
    };
    of(wanted).or_else(|| of("*")).unwrap_or(0.0)
}

impl Compressed {
    pub fn new(body: EditedBody, encoder: Encoder, resources: &Resources) -> Self {
        let count = resources.compressing.clone();
        count.update(|count| count + 1);
        Self {
            body,
            encoder: Some(encoder),
            is_flushed: true,
            trailers: None,
            count,
        }
    }
}

impl Body for Compressed {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        while let Some(encoder) = &mut this.encoder {
            let output = match this.body.as_mut().poll_frame(cx)? {
                Poll::Pending if this.is_flushed => return Poll::Pending,
                Poll::Pending => {
                    this.is_flushed = true;
                    encoder.apply(|writer| writer.flush())?
                }
                Poll::Ready(frame) => match frame.map(Frame::into_data) {
                    Some(Ok(data)) => {
                        this.is_flushed = false;
                        encoder.apply(|writer| writer.write_all(&data))?
                    }
                    end => {
                        this.trailers = end.and_then(Result::err);
                        this.encoder
                            .take()
                            .map_or(Ok(Vec::new()), Encoder::finish)?
                    }
                },
            };
            if !output.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(output.into()))));
            }
        }
        Poll::Ready(this.trailers.take().map(Ok))
    }
}

impl Drop for Compressed {
    fn drop(&mut self) {
        self.count.update(|count| count - 1);
    }
}

impl Encoder {
    /// At levels that suit compressing as a response passes.
    fn new(encoding: Encoding) -> io::Result<Self> {
        Ok(match encoding {
            Encoding::Gzip => Self::Gzip(flate2::write::GzEncoder::new(
                Vec::new(),
                flate2::Compression::new(4),
            )),
            Encoding::Brotli => Self::Brotli(Box::new(brotli::CompressorWriter::new(
                Vec::new(),
                4096,
                3,
                WINDOW_BITS,
            ))),
            Encoding::Zstd => {
                let mut encoder = zstd::Encoder::new(Vec::new(), 2)?;
                encoder.window_log(WINDOW_BITS)?;
                Self::Zstd(encoder)
            }
        })
    }

    /// Returns the output that is ready after `step`.
    fn apply(
        &mut self,
        step: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Vec<u8>> {
        let output = match self {
            Self::Gzip(encoder) => step(encoder).map(|()| encoder.get_mut()),
            Self::Brotli(encoder) => step(encoder).map(|()| encoder.get_mut()),
            Self::Zstd(encoder) => step(encoder).map(|()| encoder.get_mut()),
        };
        output.map(std::mem::take)
    }

    fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip(encoder) => encoder.finish(),
            Self::Brotli(encoder) => Ok(encoder.into_inner()),
            Self::Zstd(encoder) => encoder.finish(),
        }
    }
}
