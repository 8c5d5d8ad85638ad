//! The head of a request or a response.
//!
//! Only this module knows how the fields are stored: as lines of HTTP/1.1 in one buffer, with a list
//! of where they stand. An edit adds a line or strikes one from the list, so a head that passes
//! through is copied in a few runs and never taken apart.

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::ops::Range;

use http::{HeaderName, HeaderValue, Method, StatusCode, Uri, Version};
use tombolo_model::matching::Headers;

mod convert;
mod parse;

/// Room for what most requests gain on their way, such as `X-Forwarded-For`.
const SPARE_BYTES: usize = 192;
const SPARE_FIELDS: usize = 5;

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

/// Writes one line of an HTTP/1.1 head, or of its trailers.
#[inline(always)]
pub fn write_field(bytes: &mut Vec<u8>, name: impl AsRef<[u8]>, value: &[u8]) {
    bytes.extend_from_slice(name.as_ref());
    bytes.extend_from_slice(b": ");
    bytes.extend_from_slice(value);
    bytes.extend_from_slice(b"\r\n");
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
}

impl From<StatusCode> for StatusLine {
    fn from(status: StatusCode) -> Self {
        Self {
            status,
            phrase: None,
        }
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
mod tests;
