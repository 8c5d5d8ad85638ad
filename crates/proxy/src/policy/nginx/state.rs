//! What a request has come to on its way through locations.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use http::{HeaderValue, Uri};
use percent_encoding::{percent_decode_str, percent_encode_byte};
use tombolo_model::Groups;
use tombolo_model::matching::PathMatcher;
use tombolo_model::nginx::{Block, Variable};

use super::{Location, Place};
use crate::message::headers::{X_REQUEST_ID, new_request_id};
use crate::message::path::{escape, join};
use crate::message::{Reason, Reply, Request, RequestHead};
use crate::tls::{Session, Verdict};

/// The client's connection, as variables tell of it.
pub struct Connection {
    pub peer: SocketAddr,
    pub port: u16,
    pub tls: Option<Rc<Session>>,
}

pub struct State {
    pub(super) connection: Connection,
    /// The client's, if it has sent one.
    pub(super) request_id: HeaderValue,
    /// Never the client's, as snippets make nonces of it.
    pub(super) random_id: HeaderValue,
    pub(super) sent_target: Uri,
    /// The path as patterns see it. See [`readable`].
    pub(super) uri: String,
    pub(super) args: String,
    /// Whether the backend is asked for `uri` and `args`, and not for what the client sent.
    pub(super) is_rewritten: bool,
    pub(super) needs_new_match: bool,
    /// What `set` and named groups have given.
    pub(super) values: Vec<(Variable, Vec<u8>)>,
    /// Those of the last pattern that matched.
    pub(super) groups: Captured,
    /// Those of the Ingress's own path, until the request enters its location.
    pub(super) path_groups: Option<Captured>,
    /// The host's block, once its steps have run.
    pub(super) server: Option<Arc<Block>>,
    /// Those that hold for the request within its host's, from the outermost on.
    pub(super) blocks: Vec<Arc<Block>>,
    /// What the script has answered, held back until every guard is passed.
    pub(super) answer: Option<Reply>,
    pub(super) certificate: Option<Verdict>,
    pub(super) user: Option<String>,
    pub(super) forwarded_prefix: Option<Vec<u8>>,
    /// The head before it was edited for the backend.
    pub(super) unedited: Option<RequestHead>,
    /// The auth server's, and whether even an error carries them.
    pub(super) cookies: (Vec<HeaderValue>, bool),
    pub place: Option<Place>,
}

/// The numbered groups of one match.
#[derive(Default)]
pub(super) struct Captured {
    /// From the first on.
    pub texts: Vec<String>,
    /// They are parts of the decoded path, and not of something as the client sent it.
    pub are_decoded: bool,
}

impl Captured {
    pub fn new(groups: &Groups<'_>, are_decoded: bool) -> Self {
        let text = |at| groups.numbered(at).unwrap_or_default().to_owned();
        Self {
            texts: (1..=9).map(text).collect(),
            are_decoded,
        }
    }
}

impl State {
    pub fn new(connection: Connection, request: &Request, request_id: HeaderValue) -> Self {
        let random_id = if request.head.contains(X_REQUEST_ID) {
            new_request_id()
        } else {
            request_id.clone()
        };
        Self {
            connection,
            request_id,
            random_id,
            sent_target: request.head.line.target.clone(),
            uri: readable(request.path()),
            args: request.query().unwrap_or_default().to_owned(),
            is_rewritten: false,
            needs_new_match: false,
            values: Vec::new(),
            groups: Captured::default(),
            path_groups: None,
            server: None,
            blocks: Vec::new(),
            answer: None,
            certificate: None,
            user: None,
            forwarded_prefix: None,
            unedited: None,
            cookies: (Vec::new(), false),
            place: None,
        }
    }

    /// Keeps the groups of the rule's path, if its location has any directive that could read them.
    pub fn note_match(&mut self, location: &Location, path: PathMatcher<'_>) {
        self.path_groups = None;
        if location.has_directives {
            self.path_groups = path.captures(&self.uri).map(|it| Captured::new(&it, true));
        }
    }

    /// Whether a rewrite has asked for another rule, whose checks count in place of this one's.
    pub fn needs_new_match(&self) -> bool {
        self.needs_new_match
    }

    /// Leaves the location, and returns what to find the next one for.
    pub fn begin_new_match(&mut self) -> Result<Uri, Reason> {
        self.needs_new_match = false;
        self.blocks.clear();
        self.target()
    }

    pub fn take_answer(&mut self) -> Option<Reply> {
        self.answer.take()
    }

    pub(super) fn target(&self) -> Result<Uri, Reason> {
        let path = join(&escape(&self.uri), "");
        let target = if self.args.is_empty() {
            path
        } else {
            format!("{path}?{}", super::variables::escape_query(&self.args))
        };
        target.try_into().map_err(|_| Reason::BadPath)
    }

    /// Every block that holds for the request, from the outermost on.
    pub(super) fn blocks<'a>(
        &'a self,
        location: &'a Location,
    ) -> impl DoubleEndedIterator<Item = &'a Block> + Clone {
        // A request that is refused before the script has run still gets its Ingress's headers.
        let own = self.blocks.is_empty().then_some(&location.settings().block);
        let global = location.global().map(|it| &it.block);
        global
            .into_iter()
            .chain([&location.declared.server.block])
            .chain(own)
            .chain(&self.blocks)
            .map(|it| &**it)
    }

    pub(super) fn set(&mut self, variable: &Variable, value: Vec<u8>) {
        if *variable == Variable::Args {
            self.args = String::from_utf8_lossy(&value).into_owned();
            self.is_rewritten = true;
            return;
        }
        self.values.retain(|(known, _)| known != variable);
        self.values.push((variable.clone(), value));
    }

    pub fn is_logged(&self, location: &Location) -> bool {
        let target = self
            .sent_target
            .path_and_query()
            .map_or("", |it| it.as_str());
        let is_skipped = location
            .global()
            .is_some_and(|it| it.unlogged_targets.iter().any(|it| it == target));
        !is_skipped
            && self
                .blocks(location)
                .rev()
                .find_map(|it| it.is_logged)
                .unwrap_or(true)
    }
}

/// A normalised path with its escapes decoded, as nginx matches it. Those of `%`, of control characters
/// and of what is not UTF-8 stay, so that the text is fit for a header and nothing is decoded twice.
pub(super) fn readable(path: &str) -> String {
    let mut decoded = String::with_capacity(path.len());
    let bytes: Cow<'_, [u8]> = percent_decode_str(path).into();
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if c == '%' || c.is_ascii_control() {
                decoded.push_str(percent_encode_byte(c as u8));
            } else {
                decoded.push(c);
            }
        }
        decoded.extend(chunk.invalid().iter().copied().map(percent_encode_byte));
    }
    if !decoded.contains("//") && !decoded.contains("/./") {
        return decoded;
    }
    let segments = decoded.split('/').filter(|it| !matches!(*it, "" | "."));
    let mut merged: String = segments.flat_map(|it| ["/", it]).collect();
    if decoded.ends_with('/') || merged.is_empty() {
        merged.push('/');
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::readable;

    #[test]
    fn a_path_is_decoded_once_and_stays_fit_for_a_header() {
        for (sent, read) in [
            ("/a%20b%3Fc", "/a b?c"),
            ("/%2Fadmin", "/admin"),
            ("/x%2F.%2Fy/", "/x/y/"),
            ("/%252F", "/%252F"),
            ("/a%0D%0Ab", "/a%0D%0Ab"),
            ("/caf%c3%a9%FF", "/café%FF"),
        ] {
            assert_eq!(readable(sent), read);
        }
    }
}
