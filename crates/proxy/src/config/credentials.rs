//! The names under which any guard of a Model reads a credential. A request can carry one past the
//! rule that reads it, so the logs hide them all.

use imbl::OrdMap;
use tombolo_model::matching::changes;
use tombolo_model::{Model, Route, Str};

/// How often the Model has each name, by the form that all its spellings share.
#[derive(Clone, Default)]
pub struct CredentialNames(OrdMap<Vec<u8>, usize>);

impl CredentialNames {
    pub fn contains(&self, name: &str) -> bool {
        !self.0.is_empty() && self.0.contains_key(&folded(name))
    }

    pub(super) fn update(&mut self, previous: &Model, model: &Model) {
        for (_, old, new) in changes(&previous.routes, &model.routes) {
            self.replace(
                old.into_iter().flat_map(|it| names_of(it)),
                new.into_iter().flat_map(|it| names_of(it)),
            );
        }
        for (_, old, new) in changes(&previous.policies, &model.policies) {
            self.replace(
                old.into_iter().flat_map(|it| it.credential_names()),
                new.into_iter().flat_map(|it| it.credential_names()),
            );
        }
    }

    fn replace<'a>(
        &mut self,
        old: impl Iterator<Item = &'a Str>,
        new: impl Iterator<Item = &'a Str>,
    ) {
        for name in new {
            *self.0.entry(folded(name)).or_insert(0) += 1;
        }
        for name in old.map(|it| folded(it)) {
            match self.0.get_mut(&name) {
                Some(count) if *count > 1 => *count -= 1,
                _ => _ = self.0.remove(&name),
            }
        }
    }
}

fn names_of(route: &Route) -> impl Iterator<Item = &Str> {
    let rules = route.rules.iter();
    rules.flat_map(|it| it.policy().credential_names())
}

/// In lower case, and with all punctuation alike.
fn folded(name: &str) -> Vec<u8> {
    let fold = |byte: u8| {
        if byte.is_ascii_alphanumeric() {
            byte.to_ascii_lowercase()
        } else {
            b'-'
        }
    };
    name.bytes().map(fold).collect()
}
