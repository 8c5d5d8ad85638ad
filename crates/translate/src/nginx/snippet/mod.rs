//! Snippets, read into typed blocks. A directive that is not understood closes the block that it is in.

use std::sync::Arc;

use tombolo_model::PatternBudget;
use tombolo_model::nginx::{Block, Step};

use super::variables::Names;

mod flow;
mod headers;
mod syntax;

pub(crate) use flow::rewrite;
pub(crate) use headers::{backend_header, replacement};
use syntax::Directive;

/// Those that tune nginx itself, or ask for what the proxy does in any case.
const MOOT: [&str; 34] = [
    "chunked_transfer_encoding",
    "client_body_buffer_size",
    "client_body_timeout",
    "client_header_buffer_size",
    "client_header_timeout",
    "etag",
    "grpc_buffer_size",
    "grpc_socket_keepalive",
    "http2_push_preload",
    "if_modified_since",
    "keepalive_requests",
    "keepalive_timeout",
    "large_client_header_buffers",
    "log_not_found",
    "proxy_buffer_size",
    "proxy_buffering",
    "proxy_buffers",
    "proxy_busy_buffers_size",
    "proxy_cache_bypass",
    "proxy_headers_hash_bucket_size",
    "proxy_headers_hash_max_size",
    "proxy_http_version",
    "proxy_max_temp_file_size",
    "proxy_no_cache",
    "proxy_pass_header",
    "proxy_request_buffering",
    "proxy_socket_keepalive",
    "rewrite_log",
    "send_timeout",
    "sendfile",
    "server_tokens",
    "sub_filter_last_modified",
    "tcp_nodelay",
    "tcp_nopush",
];

/// ingress-nginx sets these in every location, so they count for nothing in a server.
const OVERRULED: [&str; 9] = [
    "client_max_body_size",
    "grpc_connect_timeout",
    "grpc_read_timeout",
    "grpc_send_timeout",
    "grpc_set_header",
    "proxy_connect_timeout",
    "proxy_read_timeout",
    "proxy_send_timeout",
    "proxy_set_header",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Snippet {
    pub block: Arc<Block>,
    pub names: Names,
    /// What `satisfy` says.
    pub any_suffices: Option<bool>,
}

/// A directive that is not applied.
#[derive(Debug, PartialEq)]
pub(crate) struct Problem {
    /// It names the directive and its line, and quotes no argument, which may be a credential.
    pub message: String,
    pub closes: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Server,
    Location,
    /// A `location` within either.
    Nested,
    /// The call to an auth server.
    Auth,
}

enum Refusal {
    Closes(String),
    Harmless(&'static str),
}

struct Reader {
    snippet: Snippet,
    budget: PatternBudget,
    problems: Vec<Problem>,
    /// How many blocks are open.
    depth: usize,
}

/// The error is for text that is no configuration at all.
pub(crate) fn read(text: &str, place: Place) -> Result<(Snippet, Vec<Problem>), String> {
    let mut reader = Reader {
        snippet: Snippet::default(),
        budget: PatternBudget::default(),
        problems: Vec::new(),
        depth: 0,
    };
    let block = reader.block(&syntax::parse(text)?, place);
    Ok((
        Snippet {
            block,
            ..reader.snippet
        },
        reader.problems,
    ))
}

impl Reader {
    fn block(&mut self, directives: &[Directive], place: Place) -> Arc<Block> {
        let mut block = Block::default();
        self.depth += 1;
        for directive in directives {
            let (why, closes) = match self.directive(&mut block, directive, place) {
                Ok(()) => continue,
                Err(Refusal::Closes(why)) => (why, true),
                Err(Refusal::Harmless(why)) => (why.to_owned(), false),
            };
            let name = &directive.name[..directive.name.floor_char_boundary(64)];
            let message = format!("line {}: {name:?} {why}", directive.line);
            if closes {
                // First, since it might have guarded whatever the block does.
                block.steps.insert(0, Step::Closed(message.as_str().into()));
                block.restricts_access = true;
            }
            self.problems.push(Problem { message, closes });
        }
        self.depth -= 1;
        Arc::new(block)
    }

    fn directive(
        &mut self,
        block: &mut Block,
        directive: &Directive,
        place: Place,
    ) -> Result<(), Refusal> {
        let name = directive.name.as_str();
        let arguments: Vec<&str> = directive.arguments.iter().map(String::as_str).collect();
        if place == Place::Auth
            && !["proxy_set_header", "more_set_input_headers"].contains(&name)
            && !MOOT.contains(&name)
        {
            return Err("is not supported in a call to an auth server".into());
        }
        if let Some(inner) = &directive.block {
            return self.nested(block, name, &arguments, inner, place);
        }
        match (name, &arguments[..]) {
            _ if MOOT.contains(&name) => {}
            _ if place == Place::Server && OVERRULED.contains(&name) => {}
            ("set" | "return" | "rewrite" | "break", _) => self.step(block, name, &arguments)?,
            ("allow" | "deny", [range]) => flow::address_rule(block, name == "allow", range)?,
            ("satisfy", [which @ ("any" | "all")]) if self.depth == 1 => {
                self.snippet.any_suffices = Some(*which == "any")
            }
            ("auth_basic" | "auth_request", ["off"]) | ("satisfy", _) => {
                return Err(Refusal::Harmless(
                    "cannot open a path that its Ingress guards; give that path an Ingress of its own",
                ));
            }
            ("auth_request_set", [variable, value]) => {
                let variable = self.snippet.names.setting(variable)?;
                block
                    .after_auth
                    .push((variable, self.snippet.names.template(value)?));
            }
            ("proxy_pass", ["http://upstream_balancer" | "https://upstream_balancer"])
                if place == Place::Nested =>
            {
                block.passes = true
            }
            ("internal", []) if place == Place::Nested => self.step(block, "return", &["404"])?,
            ("access_log", ["off"]) => block.is_logged = Some(false),
            ("access_log", ["/dev/stdout" | "/var/log/nginx/access.log", ..]) => {
                block.is_logged = Some(true)
            }
            ("access_log" | "error_log", _) => {
                return Err(Refusal::Harmless(
                    "names a file, and logs go to standard error",
                ));
            }
            _ if name.starts_with("gzip") || name.starts_with("brotli") => {
                return Err(Refusal::Harmless(
                    "is set for all hosts, by use-gzip and enable-brotli, or for one by a TrafficPolicy",
                ));
            }
            ("underscores_in_headers" | "ignore_invalid_headers", _) => {
                return Err(Refusal::Harmless("is set for all hosts, in the ConfigMap"));
            }
            _ if name.ends_with("_timeout") && OVERRULED.contains(&name) => {
                return Err(Refusal::Harmless(
                    "is set by an annotation, such as proxy-read-timeout",
                ));
            }
            _ => self.edit(block, name, &arguments)?,
        }
        Ok(())
    }
}

impl From<String> for Refusal {
    fn from(why: String) -> Self {
        Self::Closes(why)
    }
}

impl From<&str> for Refusal {
    fn from(why: &str) -> Self {
        Self::Closes(why.to_owned())
    }
}

/// For the fuzzer: reads a snippet in every place, and returns how many directives it refused.
#[doc(hidden)]
pub fn count_refused_directives(text: &str) -> usize {
    let places = [Place::Server, Place::Location, Place::Auth];
    let mut refused = 0;
    for (snippet, problems) in places
        .into_iter()
        .filter_map(|place| read(text, place).ok())
    {
        assert!(
            snippet.block.restricts_access || problems.iter().all(|it| !it.closes),
            "a refused directive closed nothing"
        );
        refused += problems.len();
    }
    refused
}
