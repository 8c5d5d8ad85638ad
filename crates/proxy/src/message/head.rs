//! The head of a request or a response.
//!
//! Only this file knows how the fields are stored. The rest of the proxy reads and edits them by
//! name, so they can become spans over a read buffer without its noticing.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::{self, AsHeaderName, CONTENT_LENGTH, Entry, HOST, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, Version};
use hyper::ext::ReasonPhrase;
use tombolo_model::matching::Headers;

pub type RequestHead = Head<RequestLine>;
pub type ResponseHead = Head<StatusLine>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Head<Line> {
    pub line: Line,
    fields: HeaderMap,
}

#[derive(Clone, Debug)]
pub struct RequestLine {
    pub method: Method,
    /// A backend gets only its path and query.
    pub target: Uri,
    /// The client's.
    pub version: Version,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StatusLine {
    pub status: StatusCode,
    /// A backend's, where it is not the usual one.
    pub phrase: Option<Box<ReasonPhrase>>,
}

/// There are several fields of one name.
pub struct Repeated;

impl<Line> Head<Line> {
    /// The values share one copy of `block`, which holds them all. One that HPACK keeps thus keeps
    /// no read buffer. Returns nothing if a field is invalid.
    pub fn parsed(
        line: Line,
        block: &[u8],
        parsed: &[httparse::Header],
        keep: impl Fn(&httparse::Header) -> bool,
    ) -> Option<Self> {
        let copy = Bytes::copy_from_slice(block);
        let mut fields = HeaderMap::with_capacity(parsed.len());
        for field in parsed.iter().filter(|field| keep(field)) {
            let start = field.value.first().and_then(|it| block.element_offset(it));
            let value = match start {
                Some(start) => copy.slice(start..start + field.value.len()),
                None => Bytes::new(),
            };
            let name = parse_name(field.name)?;
            fields.append(name, HeaderValue::from_maybe_shared(value).ok()?);
        }
        Some(Self { line, fields })
    }

    /// The first value under this name.
    pub fn get(&self, name: impl AsHeaderName) -> Option<&[u8]> {
        self.fields.get(name).map(HeaderValue::as_bytes)
    }

    /// As [`Self::get`], for a value that must outlive the head or go into another.
    pub fn get_owned(&self, name: impl AsHeaderName) -> Option<HeaderValue> {
        self.fields.get(name).cloned()
    }

    /// As [`Self::get_owned`], for a name that may stand only once.
    pub fn get_only(&self, name: impl AsHeaderName) -> Result<Option<HeaderValue>, Repeated> {
        let mut values = self.fields.get_all(name).into_iter();
        match (values.next(), values.next()) {
            (value, None) => Ok(value.cloned()),
            (_, Some(_)) => Err(Repeated),
        }
    }

    pub fn get_all(&self, name: impl AsHeaderName) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.fields
            .get_all(name)
            .into_iter()
            .map(HeaderValue::as_bytes)
    }

    pub fn contains(&self, name: impl AsHeaderName) -> bool {
        self.fields.contains_key(name)
    }

    /// As [`Self::contains`], by comparing with every name. A head of the usual size has so few that
    /// this costs less than hashing one.
    pub fn has(&self, name: &HeaderName) -> bool {
        self.names().any(|it| it == name)
    }

    pub fn fields(&self) -> impl Iterator<Item = (&HeaderName, &HeaderValue)> {
        self.fields.iter()
    }

    /// Each name once.
    pub fn names(&self) -> impl Iterator<Item = &HeaderName> {
        self.fields.keys()
    }

    /// The items of a list that may be spread over several fields.
    pub fn tokens(&self, name: impl AsHeaderName) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.get_all(name)
            .flat_map(|value| value.split(|&byte| byte == b','))
            .map(<[u8]>::trim_ascii)
    }

    pub fn has_token(&self, name: impl AsHeaderName, wanted: &str) -> bool {
        self.tokens(name)
            .any(|token| token.eq_ignore_ascii_case(wanted.as_bytes()))
    }

    /// Replaces all fields of this name.
    pub fn set(&mut self, name: HeaderName, value: HeaderValue) {
        self.fields.insert(name, value);
    }

    pub fn set_if_absent(&mut self, name: HeaderName, value: impl FnOnce() -> HeaderValue) {
        self.fields.entry(name).or_insert_with(value);
    }

    pub fn append(&mut self, name: HeaderName, value: HeaderValue) {
        self.fields.append(name, value);
    }

    /// Makes one field of all those called `name`, followed by `last`.
    pub fn join(&mut self, name: HeaderName, separator: &[u8], last: Option<&HeaderValue>) {
        match (self.fields.entry(name), last) {
            (Entry::Vacant(entry), Some(last)) => {
                entry.insert(last.clone());
            }
            (Entry::Occupied(mut entry), _) if entry.iter().chain(last).nth(1).is_some() => {
                let values: Vec<_> = entry
                    .iter()
                    .chain(last)
                    .map(HeaderValue::as_bytes)
                    .collect();
                let joined = values.join(separator).try_into();
                entry.insert(joined.expect("valid values stay valid when joined"));
            }
            _ => {}
        }
    }

    /// Returns whether there was any field of this name.
    pub fn remove(&mut self, name: impl AsHeaderName) -> bool {
        self.fields.remove(name).is_some()
    }

    /// Makes room for this many more fields.
    pub fn reserve(&mut self, count: usize) {
        self.fields.reserve(count);
    }

    /// Drops every field, and the memory that they held.
    pub fn clear(&mut self) {
        self.fields = HeaderMap::new();
    }

    /// The fields in the form that hyper takes trailers in.
    pub fn into_trailers(self) -> HeaderMap {
        self.fields
    }
}

impl RequestHead {
    pub fn new(method: Method, target: Uri) -> Self {
        Self {
            line: RequestLine {
                method,
                target,
                version: Version::HTTP_11,
            },
            fields: HeaderMap::new(),
        }
    }

    /// Writes the request line and the fields for HTTP/1.1, with `host` as `Host`. The framing
    /// fields are left to whoever sends the body. Returns whether a `Content-Length` was among them.
    pub fn write_to(&self, bytes: &mut Vec<u8>, host: &[u8]) -> bool {
        let target = self
            .line
            .target
            .path_and_query()
            .map_or("/", |target| target.as_str());
        for part in [self.line.method.as_str(), " ", target, " HTTP/1.1\r\n"] {
            bytes.extend_from_slice(part.as_bytes());
        }
        write_field(bytes, &HOST, host);
        let mut has_length = false;
        for (name, value) in &self.fields {
            match *name {
                CONTENT_LENGTH => has_length = true,
                HOST | TRANSFER_ENCODING => {}
                _ => write_field(bytes, name, value.as_bytes()),
            }
        }
        has_length
    }

    /// A copy for hyper's HTTP/2 client, which takes the host from `uri`.
    pub fn to_http2<B>(&self, uri: Uri, body: B) -> http::Request<B> {
        let mut request = http::Request::new(body);
        *request.method_mut() = self.line.method.clone();
        *request.uri_mut() = uri;
        *request.version_mut() = Version::HTTP_2;
        request.headers_mut().clone_from(&self.fields);
        request.headers_mut().remove(HOST);
        request
    }
}

impl ResponseHead {
    pub fn new(status: StatusCode) -> Self {
        Self {
            line: StatusLine {
                status,
                phrase: None,
            },
            fields: HeaderMap::new(),
        }
    }

    pub fn into_response<B>(self, body: B) -> http::Response<B> {
        let mut response = http::Response::new(body);
        *response.status_mut() = self.line.status;
        *response.headers_mut() = self.fields;
        if let Some(phrase) = self.line.phrase {
            response.extensions_mut().insert(*phrase);
        }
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
        Self {
            line,
            fields: parts.headers,
        }
    }
}

impl From<http::response::Parts> for ResponseHead {
    fn from(parts: http::response::Parts) -> Self {
        Self {
            fields: parts.headers,
            ..Self::new(parts.status)
        }
    }
}

impl Headers for RequestHead {
    fn joined(&self, name: &str) -> Option<Cow<'_, str>> {
        self.fields.joined(name)
    }
}

/// Nearly every response has some of these names in these spellings, which need no check of each byte.
fn parse_name(name: &str) -> Option<HeaderName> {
    Some(match name {
        "Accept-Ranges" | "accept-ranges" => header::ACCEPT_RANGES,
        "Cache-Control" | "cache-control" => header::CACHE_CONTROL,
        "Content-Encoding" | "content-encoding" => header::CONTENT_ENCODING,
        "Content-Length" | "content-length" => CONTENT_LENGTH,
        "Content-Type" | "content-type" => header::CONTENT_TYPE,
        "Date" | "date" => header::DATE,
        "ETag" | "etag" => header::ETAG,
        "Last-Modified" | "last-modified" => header::LAST_MODIFIED,
        "Server" | "server" => header::SERVER,
        "Set-Cookie" | "set-cookie" => header::SET_COOKIE,
        "Transfer-Encoding" | "transfer-encoding" => TRANSFER_ENCODING,
        "Vary" | "vary" => header::VARY,
        _ => HeaderName::from_bytes(name.as_bytes()).ok()?,
    })
}

/// Writes one line of an HTTP/1.1 head, or of its trailers.
#[inline(always)]
pub fn write_field(bytes: &mut Vec<u8>, name: &HeaderName, value: &[u8]) {
    bytes.extend_from_slice(name.as_str().as_bytes());
    bytes.extend_from_slice(b": ");
    bytes.extend_from_slice(value);
    bytes.extend_from_slice(b"\r\n");
}
