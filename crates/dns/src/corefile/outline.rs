//! Reads a Corefile, as far as its server blocks and their directives.

use super::Error;

/// A block that serves plain DNS on the default port.
pub(super) struct ServerBlock {
    /// The root is the empty string.
    pub zones: Vec<String>,
    pub directives: Vec<Directive>,
}

pub(super) struct Directive {
    pub name: String,
    /// Whole lines, indented for a server block, without comments.
    pub text: String,
}

pub(super) fn parse(corefile: &str) -> Result<Vec<ServerBlock>, Error> {
    let mut blocks = Vec::new();
    let mut zones = Vec::new();
    let mut directives: Vec<Directive> = Vec::new();
    let mut depth = 0usize;
    for line in corefile.trim_start_matches('\u{feff}').lines() {
        let mut is_first = true;
        for word in words(line) {
            let outer = depth;
            match word {
                "{" => depth += 1,
                "}" => depth = depth.checked_sub(1).ok_or(Error::Unbalanced)?,
                _ => {}
            }
            match (outer, depth) {
                (0, 0) => {
                    let key = word.trim_end_matches(',').trim_start_matches("dns://");
                    zones.push(normalise(key.trim_end_matches(":53")));
                }
                (0, _) => {}
                (_, 0) => blocks.push(ServerBlock {
                    zones: std::mem::take(&mut zones),
                    directives: std::mem::take(&mut directives),
                }),
                _ => {
                    if is_first && outer == 1 {
                        directives.push(Directive {
                            name: word.to_owned(),
                            text: String::new(),
                        });
                    }
                    if let Some(directive) = directives.last_mut() {
                        directive.push(word, is_first.then_some(outer.min(depth)));
                    }
                    is_first = false;
                }
            }
        }
    }
    if depth == 0 {
        Ok(blocks)
    } else {
        Err(Error::Unbalanced)
    }
}

impl ServerBlock {
    /// The longest of its zones that lies above `zone`.
    pub fn parent_of(&self, zone: &str) -> Option<&str> {
        let is_above = |own: &&String| own.is_empty() || zone.ends_with(&format!(".{own}"));
        self.zones
            .iter()
            .filter(is_above)
            .map(String::as_str)
            .max_by_key(|it| it.len())
    }
}

impl Directive {
    /// `indent` is set for a word that starts a line.
    fn push(&mut self, word: &str, indent: Option<usize>) {
        match indent {
            // Deeper than this nothing nests, and the text would grow by the square of the depth.
            Some(depth) => self.text += &"    ".repeat(depth.min(4)),
            None => {
                self.text.pop();
                self.text.push(' ');
            }
        }
        self.text += word;
        self.text.push('\n');
    }
}

/// Splits a line into words, without its comment. A quoted string is one word.
fn words(line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = line.trim_start();
    while !rest.is_empty() && !rest.starts_with('#') {
        let end = match rest.strip_prefix('"') {
            Some(quoted) => quoted
                .match_indices('"')
                .find(|(at, _)| !quoted[..*at].ends_with('\\'))
                .map(|(at, _)| at + 2),
            None => rest.find(|character: char| character.is_whitespace() || character == '#'),
        };
        let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
        words.push(word);
        rest = after.trim_start();
    }
    words
}

pub(super) fn normalise(zone: &str) -> String {
    zone.strip_suffix('.').unwrap_or(zone).to_ascii_lowercase()
}
