//! Password files, as `htpasswd` writes them.

use std::collections::BTreeMap;

use crate::Str;

/// Each step doubles the work, and this one takes about a second.
const MAX_BCRYPT_COST: u32 = 14;
const MAX_ROUNDS: u32 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Bcrypt,
    Apr1,
    /// What `crypt(3)` reads: DES, `$1$`, `$5$` and `$6$`.
    Crypt,
    /// `{SHA}`, or `{SSHA}` with a salt.
    Sha1,
    Plain,
}

/// Returns each user's hash, and what is wrong with the other lines. It quotes nothing of them.
pub fn parse(text: &str) -> (BTreeMap<Str, Str>, Vec<String>) {
    let mut users = BTreeMap::new();
    let mut problems = Vec::new();
    for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        // A third field is a comment.
        let mut fields = line.split(':');
        let entry = match (fields.next(), fields.next()) {
            (Some(user), Some(hash)) if !user.is_empty() => Scheme::of(hash).map(|_| (user, hash)),
            _ => Err("is not USER:HASH"),
        };
        match entry {
            Ok((user, hash)) => _ = users.entry(user.into()).or_insert_with(|| hash.into()),
            Err(why) => problems.push(format!("line {} {why}", index + 1)),
        }
    }
    (users, problems)
}

impl Scheme {
    /// The error completes a sentence about the hash's line.
    pub fn of(hash: &str) -> Result<Self, &'static str> {
        let is_crypt_text = |text: &str, length: usize| {
            text.len() == length
                && text
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"./".contains(&byte))
        };
        let at_most = |number: &str, most: u32, scheme| match number.parse::<u32>() {
            Ok(number) if number <= most => Ok(scheme),
            _ => Err("would take too long to check; use bcrypt with a cost of at most 14"),
        };
        if hash.starts_with("{PLAIN}") {
            return Ok(Self::Plain);
        }
        if hash.starts_with("{SHA}") || hash.starts_with("{SSHA}") {
            return Ok(Self::Sha1);
        }
        let is_sha_sum = |version, sum| is_crypt_text(sum, if version == "5" { 43 } else { 86 });
        match hash.split('$').collect::<Vec<_>>()[..] {
            ["", "2a" | "2b" | "2y", cost, sum] if is_crypt_text(sum, 53) => {
                at_most(cost, MAX_BCRYPT_COST, Self::Bcrypt)
            }
            ["", "apr1", salt, sum] if salt.len() <= 8 && is_crypt_text(sum, 22) => Ok(Self::Apr1),
            ["", "1", salt, sum] if salt.is_ascii() && is_crypt_text(sum, 22) => Ok(Self::Crypt),
            ["", version @ ("5" | "6"), salt, sum]
                if salt.is_ascii() && !salt.starts_with("rounds=") && is_sha_sum(version, sum) =>
            {
                Ok(Self::Crypt)
            }
            ["", version @ ("5" | "6"), rounds, salt, sum]
                if salt.is_ascii() && is_sha_sum(version, sum) =>
            {
                at_most(
                    rounds.trim_start_matches("rounds="),
                    MAX_ROUNDS,
                    Self::Crypt,
                )
            }
            [des] if is_crypt_text(des, 13) => Ok(Self::Crypt),
            _ => Err("has no hash of a known form; make one with htpasswd -B"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_may_be_saved_in_any_way_and_a_bad_line_costs_only_its_user() {
        let slow = format!("$2y$31${}", "a".repeat(53));
        let text = format!(
            "\u{feff}a:{{PLAIN}}1:note\r\n\r\n# b\r\nc:secret\r\na:{{PLAIN}}2\r\nd:{slow}\r\nsecret"
        );
        let (users, problems) = parse(&text);
        assert_eq!(users, BTreeMap::from([("a".into(), "{PLAIN}1".into())]));
        let starts = [
            "line 4 has no hash",
            "line 6 would take too long",
            "line 7 is not",
        ];
        assert_eq!(problems.len(), starts.len());
        for (problem, start) in problems.iter().zip(starts) {
            assert!(
                problem.starts_with(start) && !problem.contains("secret"),
                "{problem}"
            );
        }
    }
}
