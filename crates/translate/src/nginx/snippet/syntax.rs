//! Splits nginx's configuration into directives, with no regard to what they mean.

use std::iter::Peekable;
use std::str::Chars;

const MAX_BYTES: usize = 64 * 1024;
const MAX_DIRECTIVES: usize = 2048;
const MAX_DEPTH: usize = 4;

#[derive(Debug, PartialEq)]
pub(super) struct Directive {
    pub line: usize,
    pub name: String,
    pub arguments: Vec<String>,
    pub block: Option<Vec<Directive>>,
}

enum Token {
    Word(String),
    Semicolon,
    Open,
    Close,
}

struct Parser<'a> {
    chars: Peekable<Chars<'a>>,
    line: usize,
    directives: usize,
}

/// The error completes a sentence about the snippet, and quotes nothing of it.
pub(super) fn parse(text: &str) -> Result<Vec<Directive>, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("is longer than {MAX_BYTES} bytes"));
    }
    let mut parser = Parser {
        chars: text.trim_start_matches('\u{feff}').chars().peekable(),
        line: 1,
        directives: 0,
    };
    parser
        .block(0)
        .map_err(|why| format!("{why} in line {}", parser.line))
}

impl Parser<'_> {
    fn block(&mut self, depth: usize) -> Result<Vec<Directive>, String> {
        if depth > MAX_DEPTH {
            return Err(format!("has blocks more than {MAX_DEPTH} deep"));
        }
        let mut directives = Vec::new();
        loop {
            match self.token()? {
                Some(Token::Word(name)) => directives.push(self.directive(name, depth)?),
                Some(Token::Close) if depth > 0 => return Ok(directives),
                None if depth == 0 => return Ok(directives),
                None => return Err("lacks a '}'".to_owned()),
                Some(_) => return Err("has a stray ';', '{' or '}'".to_owned()),
            }
        }
    }

    fn directive(&mut self, name: String, depth: usize) -> Result<Directive, String> {
        self.directives += 1;
        if self.directives > MAX_DIRECTIVES {
            return Err(format!("has more than {MAX_DIRECTIVES} directives"));
        }
        let line = self.line;
        let mut arguments = Vec::new();
        let block = loop {
            match self.token()? {
                Some(Token::Word(word)) => arguments.push(word),
                Some(Token::Semicolon) => break None,
                // What follows is no configuration, so nothing after it could be trusted to be.
                Some(Token::Open) if name.ends_with("_by_lua_block") => {
                    return Err("has Lua, which is not supported,".to_owned());
                }
                Some(Token::Open) => break Some(self.block(depth + 1)?),
                Some(Token::Close) | None => return Err("lacks a ';'".to_owned()),
            }
        };
        Ok(Directive {
            line,
            name,
            arguments,
            block,
        })
    }

    fn token(&mut self) -> Result<Option<Token>, String> {
        loop {
            let Some(first) = self.advance() else {
                return Ok(None);
            };
            return Ok(Some(match first {
                '#' => {
                    while self.chars.next_if(|c| *c != '\n').is_some() {}
                    continue;
                }
                _ if first.is_ascii_whitespace() => continue,
                ';' => Token::Semicolon,
                '{' => Token::Open,
                '}' => Token::Close,
                '"' | '\'' => Token::Word(self.quoted(first)?),
                _ => Token::Word(self.bare(first)),
            }));
        }
    }

    fn quoted(&mut self, quote: char) -> Result<String, String> {
        let mut word = String::new();
        loop {
            match self.advance().ok_or("has a quote that is not closed")? {
                next if next == quote => return Ok(word),
                next => self.push(&mut word, next),
            }
        }
    }

    fn bare(&mut self, first: char) -> String {
        let mut word = String::new();
        self.push(&mut word, first);
        // A brace after `$` is part of a variable.
        while let Some(next) = self.chars.next_if(|c| {
            !c.is_ascii_whitespace() && *c != ';' && (*c != '{' || word.ends_with('$'))
        }) {
            self.push(&mut word, next);
        }
        word
    }

    /// Any other backslash stays, as patterns need it.
    fn push(&mut self, word: &mut String, next: char) {
        if next != '\\' {
            return word.push(next);
        }
        match self.advance() {
            Some(plain @ ('"' | '\'' | '\\')) => word.push(plain),
            Some('t') => word.push('\t'),
            Some('r') => word.push('\r'),
            Some('n') => word.push('\n'),
            other => word.extend(std::iter::once('\\').chain(other)),
        }
    }

    fn advance(&mut self) -> Option<char> {
        let next = self.chars.next()?;
        self.line += usize::from(next == '\n');
        Some(next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_split_as_nginx_splits_them() {
        let parsed =
            parse("# a comment\r\nset $a ${b}c#d;\nif ($a ~ \"x\\\"; \\d\") {\n return 204; }")
                .unwrap();
        assert_eq!(parsed[0].arguments, ["$a", "${b}c#d"]);
        assert_eq!(parsed[1].arguments, ["($a", "~", "x\"; \\d", ")"]);
        assert_eq!(parsed[1].block.as_ref().unwrap()[0].line, 4);
    }

    #[test]
    fn what_is_broken_or_too_large_is_refused_with_its_line() {
        let refusal = |text: &str| parse(text).unwrap_err();
        assert_eq!(refusal("a;\nb"), "lacks a ';' in line 2");
        assert_eq!(
            refusal("a; } server {"),
            "has a stray ';', '{' or '}' in line 1"
        );
        assert_eq!(
            refusal(&"a {".repeat(9)),
            "has blocks more than 4 deep in line 1"
        );
        assert_eq!(
            refusal(&"a;".repeat(3000)),
            "has more than 2048 directives in line 1"
        );
        assert_eq!(refusal(&" ".repeat(70_000)), "is longer than 65536 bytes");
    }
}
