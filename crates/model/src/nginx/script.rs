//! A snippet's directives, and the annotations that nginx would turn into such.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{FieldName, Pattern, Template, Variable};
use crate::Str;

/// The directives of a server, a location or an `if`. Only `steps` run in order. The rest hold for a
/// request that has entered the block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub steps: Vec<Step>,
    pub locations: Vec<(Selector, Arc<Block>)>,
    /// Whether anything in it, however deep, refuses requests.
    pub restricts_access: bool,
    /// The first that covers the client decides.
    pub addresses: Vec<AddressRule>,
    /// A nested location that does not pass requests to the backend answers 404.
    pub passes: bool,

    /// For the auth server and the backend. In both lists, an empty value removes the header.
    pub input_headers: Vec<(FieldName, Template)>,
    pub backend_headers: Vec<(FieldName, Template)>,
    /// Set once the auth server has answered.
    pub after_auth: Vec<(Variable, Template)>,

    /// Those of the backend's that the client does not get.
    pub hidden_headers: Vec<FieldName>,
    /// They count only where no inner block has any.
    pub added_headers: Vec<AddedHeader>,
    pub set_headers: Vec<SetHeader>,
    pub expires: Option<Expires>,
    pub redirect_edits: Vec<Replacement>,
    pub cookie_paths: Vec<Replacement>,
    pub cookie_domains: Vec<Replacement>,
    pub substitutions: Substitutions,
    /// Of what `return` sends.
    pub content_type: Option<Str>,
    pub is_logged: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Set(Variable, Template),
    If(Condition, Arc<Block>),
    Rewrite(Rewrite),
    Return(Return),
    Break,
    /// Something that may guard is not understood, so a request that gets here answers 500.
    Closed(Str),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    pub variable: Variable,
    pub test: Test,
    pub is_negated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Test {
    /// It is neither empty nor `0`.
    IsSet,
    Equals(Template),
    Matches(Pattern),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rewrite {
    pub pattern: Pattern,
    pub path: Template,
    pub query: Option<Template>,
    /// The request's own query follows the new one.
    pub keeps_query: bool,
    pub then: Then,
    /// The backend gets it as `X-Forwarded-Prefix`.
    pub prefix: Option<Template>,
}

/// What follows a rewrite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Then {
    /// The next step, and in the end a new match of the path.
    Continue,
    /// A new match at once.
    Last,
    /// This rule's backend.
    Break,
    Redirect(u16),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Return {
    pub status: u16,
    /// The `Location` of a redirect, and the body of anything else.
    pub text: Option<Template>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Selector {
    Exact(Str),
    Prefix(Str),
    /// A prefix that no pattern overrules.
    Dominant(Str),
    Pattern(Pattern),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AddressRule {
    /// Unset covers everybody.
    pub range: Option<IpNet>,
    pub allows: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AddedHeader {
    pub name: FieldName,
    pub value: Template,
    /// Errors get it too.
    pub is_always: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetHeader {
    /// In lower case. One that ends in `*` has no value, and removes all that start so.
    pub name: Str,
    /// An empty one removes the header.
    pub value: Template,
    /// Where not empty, only responses with one of these statuses, or of these types.
    pub statuses: Vec<u16>,
    pub types: Vec<Str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expires {
    Off,
    Epoch,
    Max,
    Seconds(i64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replacement {
    pub from: Sought,
    pub to: Template,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sought {
    Text(Template),
    /// The whole value is replaced.
    Pattern(Pattern),
}

/// Replacements in a response's body, which ignore case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Substitutions {
    pub pairs: Vec<(Template, Template)>,
    /// By default, each is made once.
    pub are_repeated: Option<bool>,
    /// Beside HTML. `*` stands for all.
    pub types: Vec<Str>,
}

impl SetHeader {
    pub fn always(name: &str, value: Template) -> Self {
        Self {
            name: name.to_ascii_lowercase().into(),
            value,
            statuses: Vec::new(),
            types: Vec::new(),
        }
    }
}

impl Return {
    /// nginx's sign for closing the connection with no answer.
    pub const DROP: u16 = 444;

    pub fn is_redirect(&self) -> bool {
        matches!(self.status, 301..=303 | 307 | 308)
    }
}

impl Block {
    pub fn closed(why: Str) -> Self {
        Self {
            steps: vec![Step::Closed(why)],
            restricts_access: true,
            ..Self::default()
        }
    }

    /// Whether its address rules let the client in. Unset if none covers it.
    pub fn admits(&self, client: IpAddr) -> Option<bool> {
        let rule = self
            .addresses
            .iter()
            .find(|it| it.range.is_none_or(|range| range.contains(&client)))?;
        Some(rule.allows)
    }

    /// The nested location for a decoded path, by nginx's rules. `taken` is how much of the path the
    /// Ingress's own rule has matched, which a prefix must reach.
    pub fn location(&self, path: &str, taken: usize) -> Option<&Arc<Block>> {
        let mut longest: Option<(usize, bool, &Arc<Block>)> = None;
        for (selector, block) in &self.locations {
            match selector {
                Selector::Exact(text) if text == path => return Some(block),
                Selector::Prefix(text) | Selector::Dominant(text)
                    if path.starts_with(text.as_str())
                        // One that guards is not hidden by a longer path of some Ingress.
                        && (text.len() >= taken || block.restricts_access)
                        && longest.is_none_or(|(length, ..)| text.len() > length) =>
                {
                    longest = Some((text.len(), matches!(selector, Selector::Dominant(_)), block));
                }
                _ => {}
            }
        }
        if let Some((_, true, block)) = longest {
            return Some(block);
        }
        let by_pattern = self
            .locations
            .iter()
            .find_map(|(selector, block)| match selector {
                Selector::Pattern(pattern) if pattern.is_match(path) => Some(block),
                _ => None,
            });
        by_pattern.or(longest.map(|(.., block)| block))
    }

    /// Adds another block's directives, as if they stood after its own.
    pub fn extend(&mut self, other: &Self) {
        let Self {
            steps,
            locations,
            restricts_access,
            addresses,
            passes,
            input_headers,
            backend_headers,
            after_auth,
            hidden_headers,
            added_headers,
            set_headers,
            expires,
            redirect_edits,
            cookie_paths,
            cookie_domains,
            substitutions,
            content_type,
            is_logged,
        } = other.clone();
        self.steps.extend(steps);
        self.locations.extend(locations);
        self.restricts_access |= restricts_access;
        self.addresses.extend(addresses);
        self.passes |= passes;
        self.input_headers.extend(input_headers);
        self.backend_headers.extend(backend_headers);
        self.after_auth.extend(after_auth);
        self.hidden_headers.extend(hidden_headers);
        self.added_headers.extend(added_headers);
        self.set_headers.extend(set_headers);
        self.expires = expires.or(self.expires);
        self.redirect_edits.extend(redirect_edits);
        self.cookie_paths.extend(cookie_paths);
        self.cookie_domains.extend(cookie_domains);
        self.substitutions.pairs.extend(substitutions.pairs);
        self.substitutions.types.extend(substitutions.types);
        self.substitutions.are_repeated = substitutions
            .are_repeated
            .or(self.substitutions.are_repeated);
        self.content_type = content_type.or(self.content_type.take());
        self.is_logged = is_logged.or(self.is_logged);
    }
}
