//! Between a head and the types of the http crate, which HTTP/2 and policies use.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{Head, IS_VALID, RequestHead, RequestLine, ResponseHead, own_value};

impl<Line> Head<Line> {
    pub fn from_map(line: Line, map: &HeaderMap) -> Self {
        let mut head = Self::with_room(line, 64 * map.len(), map.len());
        for (name, value) in map {
            head.append(name, value);
        }
        head
    }

    /// The values share the head's buffer.
    pub fn into_map(self) -> (Line, HeaderMap) {
        let text = Bytes::from(self.text);
        // A map has room for only so many names, but for any number of fields that repeat one.
        let mut map = HeaderMap::with_capacity(self.fields.len().min(1024));
        for field in self.fields {
            let value = HeaderValue::from_maybe_shared(text.slice(field.value()));
            map.append(own_name(&text[field.name()]), value.expect(IS_VALID));
        }
        (self.line, map)
    }

    /// Copies of the fields whose name `is_wanted`.
    pub fn owned_fields(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
        self.fields()
            .filter(move |(name, _)| is_wanted(name))
            .map(|(name, value)| (own_name(name.as_bytes()), own_value(value)))
    }
}

impl ResponseHead {
    pub fn into_response<B>(self, body: B) -> http::Response<B> {
        let mut response = http::Response::new(body);
        let (line, fields) = self.into_map();
        *response.status_mut() = line.status;
        *response.headers_mut() = fields;
        response
    }
}

impl From<http::request::Parts> for RequestHead {
    fn from(parts: http::request::Parts) -> Self {
        let line = RequestLine {
            method: parts.method,
            target: parts.uri,
            version: parts.version,
        };
        Self::from_map(line, &parts.headers)
    }
}

impl From<http::response::Parts> for ResponseHead {
    fn from(parts: http::response::Parts) -> Self {
        Self::from_map(parts.status.into(), &parts.headers)
    }
}

/// Nearly every message has some of these names, which need no check of each byte and no copy.
fn own_name(name: &[u8]) -> HeaderName {
    use http::header;
    match name {
        b"accept" => header::ACCEPT,
        b"accept-encoding" => header::ACCEPT_ENCODING,
        b"accept-ranges" => header::ACCEPT_RANGES,
        b"cache-control" => header::CACHE_CONTROL,
        b"content-encoding" => header::CONTENT_ENCODING,
        b"content-length" => header::CONTENT_LENGTH,
        b"content-type" => header::CONTENT_TYPE,
        b"date" => header::DATE,
        b"etag" => header::ETAG,
        b"last-modified" => header::LAST_MODIFIED,
        b"server" => header::SERVER,
        b"set-cookie" => header::SET_COOKIE,
        b"user-agent" => header::USER_AGENT,
        b"vary" => header::VARY,
        b"x-forwarded-for" => const { HeaderName::from_static("x-forwarded-for") },
        b"x-forwarded-host" => const { HeaderName::from_static("x-forwarded-host") },
        b"x-forwarded-port" => const { HeaderName::from_static("x-forwarded-port") },
        b"x-forwarded-proto" => const { HeaderName::from_static("x-forwarded-proto") },
        _ => HeaderName::from_bytes(name).expect(IS_VALID),
    }
}
