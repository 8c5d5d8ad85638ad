//! The head of a request or a response.
//!
//! Only this file knows how the fields are stored: as lines of HTTP/1.1 in one buffer, with a list
//! of where they stand. An edit adds a line or strikes one from the list, so a head that passes
//! through is copied in a few runs and never taken apart.

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, Version};
use tombolo_model::matching::Headers;

use super::field_line::{self, FieldError, Scanned};

/// Room for what most requests gain on their way, such as `X-Forwarded-For`.
const SPARE_BYTES: usize = 192;
const SPARE_FIELDS: usize = 5;
/// Enough for a browser's request, and the spare ones.
const USUAL_FIELDS: usize = 24;

pub type RequestHead = Head<RequestLine>;
pub type ResponseHead = Head<StatusLine>;

#[derive(Clone, Default)]
pub struct Head<Line> {
    pub line: Line,
    /// Each field stands here as `name: value\r\n`, with its name in lower case. What lies between
    /// fields means nothing.
    text: Vec<u8>,
    fields: Vec<Field>,
    /// A bit for the [`tag`] of each name. It settles most lookups of absent ones.
    tags: u64,
}

#[derive(Clone, Debug, PartialEq)]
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
    pub phrase: Option<Box<str>>,
}

/// There are several fields of one name.
pub struct Repeated;

/// Where one line stands in the text.
#[derive(Clone, Copy)]
struct Field {
    start: u32,
    colon: u32,
    end: u32,
    tag: u8,
}

impl<Line> Head<Line> {
    fn with_room(line: Line, bytes: usize, fields: usize) -> Self {
        Self {
            line,
            text: Vec::with_capacity(bytes + SPARE_BYTES),
            fields: Vec::with_capacity(fields + SPARE_FIELDS),
            tags: 0,
        }
    }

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

    /// The first value under this name.
    #[inline(always)]
    pub fn get(&self, name: impl AsRef<str>) -> Option<&[u8]> {
        let first = self.position(name.as_ref())?;
        Some(&self.text[self.fields[first].value()])
    }

    /// As [`Self::get`], for a value that must outlive the head or go into another.
    #[inline(always)]
    pub fn get_owned(&self, name: impl AsRef<str>) -> Option<HeaderValue> {
        self.get(name).map(own_value)
    }

    /// As [`Self::get`], for a name that may stand only once.
    #[inline(always)]
    pub fn get_only(&self, name: impl AsRef<str>) -> Result<Option<&[u8]>, Repeated> {
        let name = name.as_ref();
        let Some(first) = self.position(name) else {
            return Ok(None);
        };
        if self.position_from(first + 1, name).is_some() {
            return Err(Repeated);
        }
        Ok(Some(&self.text[self.fields[first].value()]))
    }

    #[inline(always)]
    pub fn get_all(&self, name: impl AsRef<str>) -> impl DoubleEndedIterator<Item = &[u8]> {
        let tag = tag(name.as_ref().as_bytes());
        let candidates = if self.may_have(tag) {
            &self.fields[..]
        } else {
            &[]
        };
        candidates
            .iter()
            .filter(move |field| field.tag == tag && field.is_called(name.as_ref(), &self.text))
            .map(|field| &self.text[field.value()])
    }

    #[inline(always)]
    pub fn contains(&self, name: impl AsRef<str>) -> bool {
        self.position(name.as_ref()).is_some()
    }

    /// In the order in which they came or were added.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.fields.iter().map(|field| {
            let name = str::from_utf8(&self.text[field.name()]).expect(IS_VALID);
            (name, &self.text[field.value()])
        })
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

    /// The name of each field, so some may come more than once.
    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.fields.iter().map(|field| &self.text[field.name()])
    }

    /// The items of a list that may be spread over several fields.
    #[inline(always)]
    pub fn tokens(&self, name: impl AsRef<str>) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.get_all(name)
            .flat_map(|value| value.split(|&byte| byte == b','))
            .map(<[u8]>::trim_ascii)
    }

    #[inline(always)]
    pub fn has_token(&self, name: impl AsRef<str>, wanted: &str) -> bool {
        self.contains(&name) && self.find_token(name.as_ref(), wanted)
    }

    fn find_token(&self, name: &str, wanted: &str) -> bool {
        let is_wanted = |token: &[u8]| token.eq_ignore_ascii_case(wanted.as_bytes());
        match self.get_only(name) {
            Ok(Some(only)) if only.iter().all(|&byte| byte != b',') => is_wanted(only.trim_ascii()),
            _ => self.tokens(name).any(is_wanted),
        }
    }

    /// Replaces all fields of this name.
    #[inline]
    pub fn set(&mut self, name: impl Borrow<HeaderName>, value: impl Borrow<HeaderValue>) {
        self.remove(name.borrow());
        self.append(name, value);
    }

    #[inline(always)]
    pub fn set_if_absent(
        &mut self,
        name: impl Borrow<HeaderName>,
        value: impl Borrow<HeaderValue>,
    ) {
        if !self.contains(name.borrow()) {
            self.append(name, value);
        }
    }

    #[inline(always)]
    pub fn append(&mut self, name: impl Borrow<HeaderName>, value: impl Borrow<HeaderValue>) {
        self.push(name.borrow().as_ref(), value.borrow().as_bytes());
    }

    /// Makes one field of all those called `name`.
    pub fn join(&mut self, name: HeaderName, separator: &str) {
        if self.get_all(&name).nth(1).is_some() {
            let values: Vec<_> = self.get_all(&name).collect();
            let joined = values.join(separator.as_bytes());
            self.set(name, own_value(&joined));
        }
    }

    /// Returns whether there was any field of this name.
    #[inline(always)]
    pub fn remove(&mut self, name: impl AsRef<str>) -> bool {
        let is_present = self.contains(&name);
        if is_present {
            self.remove_present(name.as_ref());
        }
        is_present
    }

    fn remove_present(&mut self, name: &str) {
        let tag = tag(name.as_bytes());
        self.remove_fields(|field, text| field.tag == tag && field.is_called(name, text));
    }

    /// Removes the fields whose name `is_unwanted`.
    #[inline(always)]
    pub fn remove_all(&mut self, is_unwanted: impl Fn(&[u8]) -> bool) {
        self.remove_fields(
            #[inline(always)]
            |field, text| is_unwanted(&text[field.name()]),
        );
    }

    #[inline(always)]
    fn remove_fields(&mut self, is_unwanted: impl Fn(&Field, &[u8]) -> bool) {
        let fields = &mut self.fields[..];
        let text = &self.text[..];
        let mut kept = 0;
        let mut tags = 0;
        for at in 0..fields.len() {
            let field = fields[at];
            if !is_unwanted(&field, text) {
                fields[kept] = field;
                kept += 1;
                tags |= 1 << field.tag;
            }
        }
        self.fields.truncate(kept);
        self.tags = tags;
    }

    /// Drops every field, and the memory that they held.
    pub fn clear(&mut self) {
        self.text = Vec::new();
        self.fields = Vec::new();
        self.tags = 0;
    }

    /// At least as many bytes as [`Self::write_fields`] writes.
    pub fn most_bytes(&self) -> usize {
        self.text.len()
    }

    /// Writes the fields for HTTP/1, but for those that are `left_out`.
    #[inline(always)]
    pub fn write_fields(&self, bytes: &mut Vec<u8>, left_out: &[HeaderName]) {
        let tags = left_out.iter().map(|name| 1 << tag(name.as_ref()));
        let tags = tags.fold(0_u64, |all, one| all | one);
        let text = &self.text[..];
        let is_left_out = |field: &Field| {
            tags & 1 << field.tag != 0
                && (left_out.iter()).any(|name| text[field.name()] == *name.as_str().as_bytes())
        };
        let mut run = 0..0;
        for field in self.fields.iter().filter(|field| !is_left_out(field)) {
            if field.start as usize != run.end {
                if !run.is_empty() {
                    bytes.extend_from_slice(&text[run.clone()]);
                }
                run.start = field.start as usize;
            }
            run.end = field.end as usize;
        }
        bytes.extend_from_slice(&text[run]);
    }

    #[inline(always)]
    fn position(&self, name: &str) -> Option<usize> {
        if !self.may_have(tag(name.as_bytes())) {
            return None;
        }
        self.position_from(0, name)
    }

    #[inline(always)]
    fn position_from(&self, start: usize, name: &str) -> Option<usize> {
        let tag = tag(name.as_bytes());
        (start..self.fields.len()).find(|&at| {
            let field = &self.fields[at];
            field.tag == tag && field.is_called(name, &self.text)
        })
    }

    fn may_have(&self, tag: u8) -> bool {
        self.tags & 1 << tag != 0
    }

    #[inline(always)]
    fn push(&mut self, name: &[u8], value: &[u8]) {
        let start = self.text.len();
        write_field(&mut self.text, name, value);
        self.list(start, start + name.len(), self.text.len(), tag(name));
    }

    #[inline(always)]
    fn list(&mut self, start: usize, colon: usize, end: usize, tag: u8) {
        self.tags |= 1 << tag;
        self.fields.push(Field {
            start: start as u32,
            colon: colon as u32,
            end: u32::try_from(end).expect("a head is far smaller than 4 GiB"),
            tag,
        });
    }
}

impl Field {
    fn name(&self) -> Range<usize> {
        self.start as usize..self.colon as usize
    }

    fn value(&self) -> Range<usize> {
        self.colon as usize + ": ".len()..self.end as usize - "\r\n".len()
    }

    #[inline(always)]
    fn is_called(&self, name: &str, text: &[u8]) -> bool {
        let own = &text[self.name()];
        // Names are nearly always asked for in lower case, and the first comparison is much cheaper.
        own.len() == name.len() && (own == name.as_bytes() || is_other_case(own, name))
    }
}

#[cold]
fn is_other_case(own: &[u8], name: &str) -> bool {
    own.eq_ignore_ascii_case(name.as_bytes())
}

/// A hash of a name in any case, below 64. For a constant name the compiler works it out.
#[inline(always)]
fn tag(name: &[u8]) -> u8 {
    // Even factors cancel the 32 between the cases of a letter. With these, few common names share a tag.
    let first = name.first().map_or(0, |&byte| usize::from(byte));
    let last = name.last().map_or(0, |&byte| usize::from(byte));
    ((4 * first + 10 * last + 3 * name.len()) % 64) as u8
}

const IS_VALID: &str = "a head holds only valid names and values";

fn own_value(value: &[u8]) -> HeaderValue {
    HeaderValue::from_bytes(value).expect(IS_VALID)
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

/// Writes one line of an HTTP/1.1 head, or of its trailers.
#[inline(always)]
pub fn write_field(bytes: &mut Vec<u8>, name: impl AsRef<[u8]>, value: &[u8]) {
    bytes.extend_from_slice(name.as_ref());
    bytes.extend_from_slice(b": ");
    bytes.extend_from_slice(value);
    bytes.extend_from_slice(b"\r\n");
}

impl Head<()> {
    /// Reads fields up to an empty line, and returns them with their length. Returns nothing if that line has yet to
    /// come. It may change the case of names in `bytes`.
    #[inline(never)]
    pub fn parse(bytes: &mut [u8], max_fields: usize) -> Result<Option<(Self, usize)>, FieldError> {
        let mut head = Self {
            fields: Vec::with_capacity(USUAL_FIELDS),
            ..Self::default()
        };
        let mut start = 0;
        let mut are_tidy = true;
        let last_line = loop {
            match field_line::scan(&mut bytes[start..])? {
                Scanned::Field { .. } if head.fields.len() == max_fields => {
                    return Err(FieldError::TooLarge);
                }
                Scanned::Field {
                    colon,
                    length,
                    is_tidy,
                } => {
                    let tag = tag(&bytes[start..start + colon]);
                    head.list(start, start + colon, start + length, tag);
                    are_tidy &= is_tidy;
                    start += length;
                }
                Scanned::Empty { length } => break length,
                Scanned::Incomplete => return Ok(None),
            }
        };
        head.text = Vec::with_capacity(start + SPARE_BYTES);
        if are_tidy {
            head.text.extend_from_slice(&bytes[..start]);
        } else {
            for field in std::mem::take(&mut head.fields) {
                let value = &bytes[field.colon as usize + 1..field.end as usize];
                head.push(&bytes[field.name()], value.trim_ascii());
            }
        }
        Ok(Some((head, start + last_line)))
    }

    #[inline(always)]
    pub fn under<Line>(self, line: Line) -> Head<Line> {
        Head {
            line,
            text: self.text,
            fields: self.fields,
            tags: self.tags,
        }
    }
}

impl RequestHead {
    pub fn new(method: Method, target: Uri) -> Self {
        let line = RequestLine {
            method,
            target,
            version: Version::HTTP_11,
        };
        Self::with_room(line, 0, 0)
    }
}

impl ResponseHead {
    pub fn new(status: StatusCode) -> Self {
        Self::with_room(status.into(), 0, 0)
    }

    pub fn into_response<B>(self, body: B) -> http::Response<B> {
        let mut response = http::Response::new(body);
        let (line, fields) = self.into_map();
        *response.status_mut() = line.status;
        *response.headers_mut() = fields;
        response
    }
}

impl From<StatusCode> for StatusLine {
    fn from(status: StatusCode) -> Self {
        Self {
            status,
            phrase: None,
        }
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

impl Headers for RequestHead {
    fn joined(&self, name: &str) -> Option<Cow<'_, str>> {
        self.get_all(name)
            .map(String::from_utf8_lossy)
            .reduce(|joined, value| format!("{joined},{value}").into())
    }
}

impl<Line: PartialEq> PartialEq for Head<Line> {
    fn eq(&self, other: &Self) -> bool {
        self.line == other.line && self.fields().eq(other.fields())
    }
}

/// Values may be secrets, so only the names show.
impl<Line: fmt::Debug> fmt::Debug for Head<Line> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.fields().map(|(name, _)| name).collect();
        f.debug_tuple("Head")
            .field(&self.line)
            .field(&names)
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn parsed(block: &str) -> Head<()> {
        let parsed = Head::parse(&mut Vec::from(block), 16);
        parsed.unwrap().unwrap().0
    }

    fn written(head: &Head<()>) -> String {
        let mut bytes = Vec::new();
        head.write_fields(&mut bytes, &[]);
        assert!(bytes.len() <= head.most_bytes());
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn every_spelling_of_a_field_is_written_the_same_way() {
        let head = parsed("A: 1\r\nB:2\r\nC:  3\r\nD:\t4\r\nE: 5 \r\nF: 6\nG:\r\nH: \r\nI:\n\r\n");
        assert_eq!(
            written(&head),
            "a: 1\r\nb: 2\r\nc: 3\r\nd: 4\r\ne: 5\r\nf: 6\r\ng: \r\nh: \r\ni: \r\n"
        );
    }

    #[test]
    fn a_name_of_any_length_is_kept_in_lower_case() {
        for length in 1..40 {
            for letters in ["AZ-09Mq", "AZ-_^09Mq"] {
                let name: String = letters.chars().cycle().take(length).collect();
                let line = |name: &str| format!("{name}: A VALUE OF SOME LENGTH\r\n");
                let head = parsed(&(line(&name) + "\r\n"));
                assert_eq!(written(&head), line(&name.to_lowercase()));
            }
        }
    }

    #[test]
    fn a_name_may_be_repeated_more_often_than_a_map_has_names() {
        let mut head = Head::<()>::default();
        for _ in 0..40_000 {
            head.append(http::header::VIA, HeaderValue::from(1));
        }
        assert_eq!(head.into_map().1.len(), 40_000);
    }

    #[test]
    fn edits_give_what_they_would_in_a_header_map() {
        // The first three share a tag.
        let names = ["x-one-a", "x-two-a", "x-ten-a", "host", "cookie"];
        let mut random = StdRng::seed_from_u64(1);
        let mut head = parsed("X-One-A: 1\r\nHost: a\r\nx-one-a: 2\r\n\r\n");
        let mut map = head.clone().into_map().1;
        for step in 0..2000_u32 {
            let name = HeaderName::from_static(names.choose(&mut random).unwrap());
            let value = HeaderValue::from(step);
            match random.random_range(0..3) {
                0 => assert_eq!(head.remove(&name), map.remove(&name).is_some()),
                1 => {
                    head.set(&name, &value);
                    map.insert(name, value);
                }
                _ => {
                    head.append(&name, &value);
                    map.append(name, value);
                }
            }
            for name in names {
                assert!(head.get_all(name.to_uppercase()).eq(map.get_all(name)));
            }
            let lines = head.owned_fields(|_| true);
            let lines =
                lines.map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap()));
            assert_eq!(written(&head), lines.collect::<String>());
        }
        assert_eq!(head.into_map().1, map);
    }
}
