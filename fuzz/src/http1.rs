//! HTTP/1, as we read it and as httparse and hyper do.

use std::cell::RefCell;
use std::io::Cursor;
use std::pin::pin;

use bytes::BytesMut;
use futures::FutureExt;
use http::{HeaderMap, Method, Uri, Version};
use http_body_util::{BodyExt, Empty};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, duplex, join, sink};
use tombolo_proxy::http1::{
    Framing, Head, RequestReader, ResponseReader, Step, has_ambiguous_framing,
};

const MAX_FIELDS: usize = 100;
const MAX_HEAD_BYTES: usize = 64 * 1024;

/// A request that has come whole.
#[derive(Debug, PartialEq)]
struct Request {
    method: Method,
    target: Uri,
    version: Version,
    fields: HeaderMap,
    body: Vec<u8>,
    trailers: HeaderMap,
    is_ambiguous: bool,
}

/// Some bytes, as a network might cut them up.
struct Wire<'a> {
    unread: BytesMut,
    pieces: std::slice::Chunks<'a, u8>,
}

/// Fields are taken exactly where httparse takes them, with the same names, values and end.
pub fn fields(input: &[u8]) {
    let mut room = [httparse::EMPTY_HEADER; MAX_FIELDS];
    let theirs = match httparse::parse_headers(input, &mut room) {
        Ok(httparse::Status::Complete((length, fields))) => {
            let fields = fields.iter();
            let fields = fields.map(|it| (it.name.to_ascii_lowercase(), it.value.to_vec()));
            Some((fields.collect::<Vec<_>>(), length))
        }
        _ => None,
    };
    let mut bytes = input.to_vec();
    let ours = Head::parse(&mut bytes, MAX_FIELDS).ok().flatten();
    let ours = ours.map(|(head, length)| {
        assert_eq!(bytes[length..], input[length..]);
        let fields = head.owned_fields(|_| true);
        let fields = fields.map(|(name, value)| (name.to_string(), value.as_bytes().to_vec()));
        (fields.collect(), length)
    });
    assert_eq!(ours, theirs, "{}", input.escape_ascii());
}

/// A client's bytes hold the same requests however the network cuts them up, and the same as for hyper's server.
pub fn request(input: &[u8]) {
    let ours = our_requests(input, input.len().max(1));
    let shown = input.escape_ascii();
    assert_eq!(our_requests(input, 1), ours, "{shown}");
    assert_eq!(our_requests(input, 7), ours, "{shown}");

    let theirs = hypers_requests(input);
    for (position, ours) in ours.iter().enumerate() {
        // Routing refuses it, whatever hyper makes of it, and ends the connection.
        if ours.is_ambiguous {
            return;
        }
        match theirs.get(position) {
            Some(theirs) => assert_eq!(ours, theirs, "{shown}"),
            // What we have escaped may lie in a fragment, which is dropped.
            None if ours.target.to_string().contains('%') || input.contains(&b'#') => return,
            None => panic!("hyper refuses {ours:?}, though we have escaped nothing, in {shown}"),
        }
        // hyper reads no word of a `Connection` that has a byte outside ASCII, and so may not close where we do.
        let mut connection = ours.fields.get_all("connection").iter();
        if connection.any(|value| value.to_str().is_err()) {
            return;
        }
    }
    if let Some(only_theirs) = theirs.get(ours.len()) {
        panic!("we refuse {only_theirs:?} in {shown}");
    }
}

fn our_requests(input: &[u8], piece_length: usize) -> Vec<Request> {
    let mut wire = Wire::new(input, piece_length);
    let mut may_go_on = true;
    let next = || {
        if !may_go_on {
            return None;
        }
        let mut reader = RequestReader::new(MAX_HEAD_BYTES);
        let arrived = wire.read_until(|unread| reader.read(unread))?;
        may_go_on = arrived.terms.keep_alive;
        let (body, trailers) = wire.read_body(arrived.framing)?;
        let is_ambiguous = has_ambiguous_framing(&arrived.head);
        let (line, fields) = arrived.head.into_map();
        Some(Request {
            method: line.method,
            target: line.target,
            version: line.version,
            fields: without_length(fields),
            body,
            trailers,
            is_ambiguous,
        })
    };
    std::iter::from_fn(next).collect()
}

fn hypers_requests(input: &[u8]) -> Vec<Request> {
    let requests = RefCell::new(Vec::new());
    let record = async |request: http::Request<Incoming>| {
        let (parts, body) = request.into_parts();
        let body = body.collect().await?;
        requests.borrow_mut().push(Request {
            method: parts.method,
            target: parts.uri,
            version: parts.version,
            fields: without_length(parts.headers),
            trailers: body.trailers().cloned().unwrap_or_default(),
            body: body.to_bytes().into(),
            is_ambiguous: false,
        });
        // Not a success, which would end the connection after a CONNECT.
        let mut response = http::Response::new(Empty::<Bytes>::new());
        *response.status_mut() = http::StatusCode::NOT_FOUND;
        Ok::<_, hyper::Error>(response)
    };
    // The client stays, as hyper drops a request whose client has left.
    let (silence, _client) = duplex(1);
    let stream = join(Cursor::new(input).chain(silence), sink());
    let mut builder = Builder::new();
    builder
        .allow_multiple_spaces_in_request_line_delimiters(true)
        .max_headers(1000)
        .max_header_size(MAX_HEAD_BYTES);
    let service = service_fn(&record);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    // Each turn takes at least a chunk, or a request.
    for _ in 0..input.len() / 2 + 4 {
        if connection.as_mut().now_or_never().is_some() {
            break;
        }
    }
    requests.take()
}

/// The body shows it, and its leading zeros do not count.
fn without_length(mut fields: HeaderMap) -> HeaderMap {
    fields.remove("content-length");
    fields
}

/// A backend's response is read the same, and ends at the same byte, however the network cuts it up.
pub fn response(input: &[u8]) {
    let read = |piece_length: usize| {
        let mut wire = Wire::new(input, piece_length);
        let mut reader = ResponseReader::new(&Method::GET);
        let response = wire.read_until(|unread| reader.read(unread))?;
        let body = wire.read_body(response.framing)?;
        let left = wire.unread.len() + wire.pieces.flatten().count();
        Some((response.head, response.keep_alive, body, left))
    };
    let whole = read(input.len().max(1));
    assert_eq!(read(1), whole);
    assert_eq!(read(7), whole);
}

impl<'a> Wire<'a> {
    fn new(input: &'a [u8], piece_length: usize) -> Self {
        Self {
            unread: BytesMut::new(),
            pieces: input.chunks(piece_length),
        }
    }

    /// Returns nothing if `read` fails, or still wants more at the end.
    fn read_until<T, E>(
        &mut self,
        mut read: impl FnMut(&mut BytesMut) -> Result<Option<T>, E>,
    ) -> Option<T> {
        loop {
            if let Some(found) = read(&mut self.unread).ok()? {
                return Some(found);
            }
            self.unread.extend_from_slice(self.pieces.next()?);
        }
    }

    /// Returns its data and its trailers, if it is whole.
    fn read_body(&mut self, mut framing: Framing) -> Option<(Vec<u8>, HeaderMap)> {
        let mut body = Vec::new();
        let mut trailers = HeaderMap::new();
        loop {
            match framing.next(&mut self.unread).ok()? {
                Step::Frame(frame) => match frame.into_data() {
                    Ok(data) => body.extend(data),
                    Err(frame) => trailers = frame.into_trailers().ok()?,
                },
                Step::More => match self.pieces.next() {
                    Some(piece) => self.unread.extend_from_slice(piece),
                    None if framing.close() => {}
                    None => return None,
                },
                Step::End => return Some((body, trailers)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::tests::seeds;

    #[test]
    fn seeds_with_a_few_edits_pass_their_checks() {
        let mut random = StdRng::seed_from_u64(1);
        let checks = [
            ("fields", fields as fn(&[u8])),
            ("request", request),
            ("response", response),
        ];
        for (name, check) in checks {
            let seeds = seeds(name);
            for _ in 0..5000 {
                let mut input = seeds.choose(&mut random).unwrap().clone();
                for _ in 0..random.random_range(1..4) {
                    let at = random.random_range(0..input.len());
                    let telling = *b"\r\n\t :;,0aZ".choose(&mut random).unwrap();
                    match random.random_range(0..4) {
                        0 => input[at] = random.random(),
                        1 => input[at] = telling,
                        2 => input.insert(at, telling),
                        _ => _ = input.remove(at),
                    }
                }
                check(&input);
            }
        }
    }

    #[test]
    fn both_readers_find_every_request_of_a_seed() {
        let input = include_bytes!("../seeds/request/pipelined");
        assert_eq!(our_requests(input, 1).len(), 4);
        assert_eq!(hypers_requests(input).len(), 4);
    }
}
