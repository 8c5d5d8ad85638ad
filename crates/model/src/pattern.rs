//! Users' regular expressions, and their limits.
//!
//! They run on the engine inside the `regex` crate, which unlike that crate tells how much memory
//! each takes.

use std::collections::HashMap;

use regex_automata::hybrid::dfa::DFA;
use regex_automata::meta::Regex;
use regex_automata::nfa::thompson;
use regex_automata::util::captures::Captures;
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, MatchKind};

use crate::Str;

/// The longest that Gateway API allows anywhere. Parsing alone can take thousands of times a
/// pattern's length.
const MAX_PATTERN_BYTES: usize = 4096;
/// The most memory that one automaton may take. A compiled expression has up to three.
const MAX_AUTOMATON_BYTES: usize = 256 * 1024;
/// The most memory that the compiled expressions of one object may take together.
const MAX_OBJECT_MIB: usize = 64;

/// Why a pattern is not compiled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    #[error("{0}")]
    Syntax(String),
    #[error("it is longer than {MAX_PATTERN_BYTES} bytes")]
    TooLong,
    #[error("it exceeds the size limit of {MAX_AUTOMATON_BYTES} bytes")]
    TooLarge,
    #[error("those before it already take {MAX_OBJECT_MIB} MiB; move it to another object")]
    OverBudget,
}

/// Keeps one object from taking the memory and time that all share.
#[derive(Default)]
pub struct PatternBudget {
    verdicts: HashMap<Str, Result<Str, PatternError>>,
    spent: usize,
}

/// What the groups of an expression matched.
pub struct Groups<'t> {
    text: &'t str,
    captures: Captures,
}

impl PatternBudget {
    /// Returns the pattern if it compiles. One that is repeated counts once, since a router
    /// compiles it once.
    pub fn admit(&mut self, pattern: &str) -> Result<Str, PatternError> {
        if let Some(verdict) = self.verdicts.get(pattern) {
            return verdict.clone();
        }
        if self.spent >= MAX_OBJECT_MIB << 20 {
            return Err(PatternError::OverBudget);
        }
        let compiled = compile_regex(pattern, true);
        self.spent += match &compiled {
            Ok(regex) => regex.memory_usage(),
            // Finding that out took as long as building it.
            Err(PatternError::TooLarge) => MAX_AUTOMATON_BYTES,
            Err(_) => 0,
        };
        let pattern = Str::from(pattern);
        self.verdicts
            .entry(pattern.clone())
            .or_insert(compiled.map(|_| pattern))
            .clone()
    }
}

impl<'t> Groups<'t> {
    pub(crate) fn find(regex: &Regex, text: &'t str) -> Option<Self> {
        let mut captures = regex.create_captures();
        regex.captures(text, &mut captures);
        captures.is_match().then_some(Self { text, captures })
    }

    pub fn numbered(&self, number: usize) -> Option<&'t str> {
        Some(&self.text[self.captures.get_group(number)?])
    }

    pub fn named(&self, name: &str) -> Option<&'t str> {
        Some(&self.text[self.captures.get_group_by_name(name)?])
    }
}

/// Compiles a user's pattern, anchored at the start and, if `whole`, at the end.
pub fn compile_regex(pattern: &str, whole: bool) -> Result<Regex, PatternError> {
    check_syntax(pattern)?;
    let anchored = format!("^(?:{pattern}){}", if whole { "$" } else { "" });
    build(&anchored).or_else(|_| build(&with_ascii_classes(&anchored)))
}

/// A pattern is parsed alone first, so that an unbalanced bracket cannot pair up with a group that
/// is put round it.
pub(crate) fn check_syntax(pattern: &str) -> Result<(), PatternError> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(PatternError::TooLong);
    }
    syntax::parse(pattern)
        .map(drop)
        .map_err(|error| syntax_error(&error))
}

/// Whether the pattern, compiled as by [`compile_regex`], matches any text that begins with `start`.
/// It errs towards yes.
pub(crate) fn can_match_from(pattern: &str, whole: bool, start: &str) -> bool {
    let walk = || {
        let automaton = DFA::builder()
            .configure(DFA::config().match_kind(MatchKind::All))
            .thompson(thompson::Config::new().nfa_size_limit(Some(MAX_AUTOMATON_BYTES)))
            .build(pattern)
            .ok()?;
        let mut cache = automaton.create_cache();
        let anchored = start::Config::new().anchored(Anchored::Yes);
        let mut state = automaton.start_state(&mut cache, &anchored).ok()?;

        for byte in start.bytes() {
            state = automaton.next_state(&mut cache, state, byte).ok()?;
            if state.is_match() && !whole {
                return Some(true);
            }
        }
        // A match shows one byte late, so a state may live only to report one that has ended.

        let ends_here = automaton.next_eoi_state(&mut cache, state).ok()?.is_match();
        let goes_on = (0..=u8::MAX).any(|byte| {
            !automaton
                .next_state(&mut cache, state, byte)
                .is_ok_and(|next| next.is_dead())
        });
        Some(ends_here || goes_on)
    };
    walk().unwrap_or(true)
}

/// Whether a `|` stands outside every group, where an anchor at either end would bind only one side
/// of it.
pub fn has_bare_alternatives(pattern: &str) -> bool {
    let mut depth = 0;
    let mut chars = pattern.chars();
    while let Some(next) = chars.next() {
        match next {
            '\\' => _ = chars.next(),
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            '|' if depth == 0 => return true,
            _ => {}
        }
    }
    false
}

fn build(pattern: &str) -> Result<Regex, PatternError> {
    let limit = Some(MAX_AUTOMATON_BYTES);
    let built = Regex::builder()
        .configure(
            Regex::config()
                .nfa_size_limit(limit)
                .onepass_size_limit(limit),
        )
        .build(pattern);
    built.map_err(|error| {
        error
            .syntax_error()
            .map_or(PatternError::TooLarge, syntax_error)
    })
}

/// The last line names the fault; those before it draw the pattern.
fn syntax_error(error: &impl ToString) -> PatternError {
    PatternError::Syntax(
        error
            .to_string()
            .lines()
            .last()
            .unwrap_or_default()
            .trim_start_matches("error: ")
            .to_owned(),
    )
}

/// Gives `\w`, `\d` and `\s` the meaning that they have in RE2 and PCRE. Over all of Unicode,
/// `\w{8}` is too large.
fn with_ascii_classes(pattern: &str) -> String {
    let mut out = String::with_capacity(pattern.len());
    let mut chars = pattern.chars();
    while let Some(next) = chars.next() {
        match (next == '\\').then(|| chars.next()).flatten() {
            Some('w') => out += "[[:word:]]",
            Some('W') => out += "[[:^word:]]",
            Some('d') => out += "[[:digit:]]",
            Some('D') => out += "[[:^digit:]]",
            Some('s') => out += "[[:space:]]",
            Some('S') => out += "[[:^space:]]",
            escaped => out.extend([next].into_iter().chain(escaped)),
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everyday_patterns_fit() {
        for (pattern, path) in [
            (
                r"/users/[\w-]{1,64}/orders/\d{1,20}",
                "/users/ada_l-1/orders/42",
            ),
            (r"(?i)/files/[^/]{1,128}\.PDF", "/Files/a.pdf"),
            (r"/\S+/[^\W\d]\D", "/a.b/c-"),
            (r"/a\\w", r"/a\w"),
        ] {
            let regex = compile_regex(pattern, true).unwrap();
            assert!(
                regex.is_match(path) && !regex.is_match(&format!("{path} ")),
                "{pattern}"
            );
        }
    }

    #[test]
    fn classes_cover_unicode_where_that_fits() {
        assert!(compile_regex(r"\w+", true).unwrap().is_match("café"));
        assert!(!compile_regex(r"\w{1,64}", true).unwrap().is_match("café"));
    }

    #[test]
    fn a_budget_holds_hundreds_of_heavy_patterns_and_counts_each_once() {
        let mut budget = PatternBudget::default();
        let heavy = |n| format!(r"(?i)/{n}/([\w-]+)/(\w+)/(.*)");
        assert!((0..2000).all(|_| budget.admit(&heavy(0)).is_ok()));
        assert!((0..2000).all(|_| budget.admit("a{1000}{1000}") == Err(PatternError::TooLarge)));
        let admitted = (0..2000)
            .take_while(|n| budget.admit(&heavy(*n)).is_ok())
            .count();
        assert!((500..1000).contains(&admitted), "{admitted}");
        assert_eq!(budget.admit("/a"), Err(PatternError::OverBudget));
        assert!(budget.admit(&heavy(0)).is_ok());
    }

    #[test]
    fn a_bracket_cannot_escape_the_anchors() {
        assert!(compile_regex("/a)|(?:/b", true).is_err());
    }
}
