//! Keys in a header.

use std::collections::HashMap;
use std::sync::Arc;

use tombolo_model::Str;

use super::passwords::{Digest, digest};
use super::{Identity, Outcome, Refusal};
use crate::policy::Visit;

pub(in crate::policy) struct ApiKey {
    header: Str,
    /// By digest, so that the time of a lookup tells nothing of a key.
    clients: HashMap<Digest, Arc<Identity>>,
}

impl ApiKey {
    pub(super) fn new(declared: &tombolo_model::ApiKey) -> Self {
        let keys = declared.keys.expose().iter();
        Self {
            header: declared.header.clone(),
            clients: keys
                .map(|(client, key)| (digest(key.as_bytes()), Identity::named(client)))
                .collect(),
        }
    }

    pub(super) fn identify(&self, visit: &Visit<'_>) -> Outcome {
        let key = match visit.request.head.get_only(self.header.as_str()) {
            Ok(key) => key.ok_or(Refusal::Absent)?,
            Err(_) => return Err(Refusal::Wrong("there are several keys")),
        };
        let client = self.clients.get(&digest(key));
        client.cloned().ok_or(Refusal::Wrong("the key is unknown"))
    }
}
