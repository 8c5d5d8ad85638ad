//! The directives that decide where a request goes, and whether it goes at all.

use std::sync::Arc;

use tombolo_model::nginx::{
    AddressRule, Block, Condition, Pattern, Return, Rewrite, Selector, Step, Test, Then, Variable,
};

use super::syntax::Directive;
use super::{Place, Reader, Refusal};
use crate::annotations::ranges;
use crate::nginx::variables::Names;

const URL_STARTS: [&str; 3] = ["http://", "https://", "$scheme"];

impl Reader {
    pub(super) fn step(
        &mut self,
        block: &mut Block,
        name: &str,
        arguments: &[&str],
    ) -> Result<(), Refusal> {
        let names = &mut self.snippet.names;
        let step = match (name, arguments) {
            ("set", [variable, value]) => {
                Step::Set(names.setting(variable)?, names.template(value)?)
            }
            ("break", []) => Step::Break,
            ("return", [url]) if is_url(url) => Step::Return(Return {
                status: 302,
                text: Some(names.template(url)?),
            }),
            ("return", [status, text @ ..]) if text.len() <= 1 => {
                let Ok(status @ 200..=599) = status.parse() else {
                    return Err("needs a status from 200 to 599".into());
                };
                block.restricts_access |= status >= 400;
                let text = text.first().map(|text| names.template(text)).transpose()?;
                Step::Return(Return { status, text })
            }
            ("rewrite", [pattern, target, flag @ ..]) => {
                let then = match flag {
                    [] => Then::Continue,
                    ["last"] => Then::Last,
                    ["break"] => Then::Break,
                    ["redirect"] => Then::Redirect(302),
                    ["permanent"] => Then::Redirect(301),
                    _ => return Err("must end in last, break, redirect or permanent".into()),
                };
                let pattern = names.pattern(pattern, &mut self.budget)?;
                Step::Rewrite(rewrite(names, pattern, target, then)?)
            }
            _ => return Err("has the wrong number of arguments".into()),
        };
        block.steps.push(step);
        Ok(())
    }

    pub(super) fn nested(
        &mut self,
        block: &mut Block,
        name: &str,
        arguments: &[&str],
        inner: &[Directive],
        place: Place,
    ) -> Result<(), Refusal> {
        let inner = match name {
            "if" => {
                let condition = self.condition(arguments)?;
                let inner = self.block(inner, place);
                if !inner.addresses.is_empty() || inner.passes {
                    return Err("cannot hold allow, deny or proxy_pass".into());
                }
                block.steps.push(Step::If(condition, inner.clone()));
                inner
            }
            // Only error_page leads to one with a name, and that closes its own block.
            "location" if arguments.first().is_some_and(|it| it.starts_with('@')) => return Ok(()),
            "location" if self.depth == 1 => {
                let selector = self.selector(arguments)?;
                let inner = self.block(inner, Place::Nested);
                block.locations.push((selector, inner.clone()));
                inner
            }
            "limit_except" => {
                let (condition, refusal) = self.limit_except(arguments, inner)?;
                block.steps.insert(0, Step::If(condition, refusal.clone()));
                refusal
            }
            _ => return Err("is not supported here".into()),
        };
        block.restricts_access |= inner.restricts_access;
        Ok(())
    }

    fn condition(&mut self, arguments: &[&str]) -> Result<Condition, Refusal> {
        let mut words = arguments.to_vec();
        let malformed =
            || Refusal::from("needs a condition such as ($a), ($a = b) or ($a ~ pattern)");
        let first = words.first_mut().ok_or_else(malformed)?;
        *first = first.strip_prefix('(').ok_or_else(malformed)?;
        let last = words.last_mut().ok_or_else(malformed)?;
        *last = last.strip_suffix(')').ok_or_else(malformed)?;
        // A bracket may stand alone. An empty word between the two is a value.
        words.pop_if(|last| last.is_empty());
        let words = words.strip_prefix(&[""]).unwrap_or(&words);

        let (variable, rest) = words.split_first().ok_or_else(malformed)?;
        let name = variable.strip_prefix('$').ok_or_else(malformed)?;
        let names = &mut self.snippet.names;
        let variable = names.reading(name.trim_matches(['{', '}']));
        let test = match rest {
            [] => Test::IsSet,
            ["=" | "!=", value] => Test::Equals(names.template(value)?),
            ["~" | "!~", pattern] => Test::Matches(names.pattern(pattern, &mut self.budget)?),
            ["~*" | "!~*", pattern] => {
                Test::Matches(names.pattern(&format!("(?i){pattern}"), &mut self.budget)?)
            }
            _ => return Err(malformed()),
        };
        let is_negated = rest.first().is_some_and(|it| it.starts_with('!'));
        Ok(Condition {
            variable,
            test,
            is_negated,
        })
    }

    fn selector(&mut self, arguments: &[&str]) -> Result<Selector, Refusal> {
        let (modifier, text) = match arguments {
            [modifier, text] => (*modifier, *text),
            [both] => ["=", "~*", "~"]
                .into_iter()
                .find_map(|it| Some((it, both.strip_prefix(it)?)))
                .unwrap_or(("", both)),
            _ => return Err("needs a path".into()),
        };
        let names = &mut self.snippet.names;
        // The path that it is compared with keeps this one escape.
        let literal = || text.replace('%', "%25").into();
        Ok(match modifier {
            "" => Selector::Prefix(literal()),
            "=" => Selector::Exact(literal()),
            "^~" => Selector::Dominant(literal()),
            "~" => Selector::Pattern(names.pattern(text, &mut self.budget)?),
            "~*" => Selector::Pattern(names.pattern(&format!("(?i){text}"), &mut self.budget)?),
            _ => return Err("must have =, ^~, ~ or ~* before its path".into()),
        })
    }

    fn limit_except(
        &mut self,
        methods: &[&str],
        inner: &[Directive],
    ) -> Result<(Condition, Arc<Block>), Refusal> {
        let denies_all =
            matches!(inner, [only] if only.name == "deny" && only.arguments == ["all"]);
        if !denies_all
            || methods
                .iter()
                .any(|it| !it.bytes().all(|byte| byte.is_ascii_alphabetic()))
        {
            return Err("is supported only with methods and { deny all; }".into());
        }
        let allowed = methods
            .join("|")
            .to_ascii_uppercase()
            .replace("GET", "GET|HEAD");
        let pattern = self
            .snippet
            .names
            .pattern(&format!("^(?:{allowed})$"), &mut self.budget)?;
        let mut refusal = Block::default();
        self.step(&mut refusal, "return", &["403"])?;
        let condition = Condition {
            variable: Variable::Method,
            test: Test::Matches(pattern),
            is_negated: true,
        };
        Ok((condition, Arc::new(refusal)))
    }
}

pub(super) fn address_rule(block: &mut Block, allows: bool, text: &str) -> Result<(), Refusal> {
    let range = match (text, ranges(text).as_deref()) {
        ("all", _) => None,
        (_, Ok([range])) => Some(*range),
        _ => return Err("needs an address, a CIDR range or all".into()),
    };
    block.addresses.push(AddressRule { range, allows });
    block.restricts_access |= !allows;
    Ok(())
}

/// A target that is a whole URL redirects, and one that ends in `?` drops the request's query.
pub(crate) fn rewrite(
    names: &mut Names,
    pattern: Pattern,
    target: &str,
    then: Then,
) -> Result<Rewrite, String> {
    let kept = target.strip_suffix('?').unwrap_or(target);
    let (path, query) = kept
        .split_once('?')
        .map_or((kept, None), |(path, query)| (path, Some(query)));
    Ok(Rewrite {
        pattern,
        path: names.template(path)?,
        query: query.map(|query| names.template(query)).transpose()?,
        keeps_query: kept.len() == target.len(),
        then: match then {
            Then::Continue | Then::Last | Then::Break if is_url(target) => Then::Redirect(302),
            other => other,
        },
        prefix: None,
    })
}

fn is_url(text: &str) -> bool {
    URL_STARTS.iter().any(|start| text.starts_with(start))
}
