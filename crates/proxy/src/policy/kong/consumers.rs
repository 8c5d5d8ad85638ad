//! Finds a consumer by a credential, or by its name.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use imbl::OrdMap;
use tombolo_model::kong::{Consumer, Credential, CredentialKind};

/// With no kind, it is a name. It holds a digest, so that the time of a lookup tells nothing of a key.
type Lookup = (Option<CredentialKind>, Vec<u8>);

/// All that claim one value are kept, the oldest first, so that the next takes over when that goes.
#[derive(Clone, Default)]
pub struct Consumers(OrdMap<Lookup, Vec<Client>>);

/// A consumer, as a request has been found to be.
#[derive(Clone)]
pub(super) struct Client {
    pub consumer: Arc<Consumer>,
    /// Unset for one that stands for everybody without credentials.
    credential: Option<usize>,
}

impl Consumers {
    pub fn replace(&mut self, old: Option<&Arc<Consumer>>, new: Option<&Arc<Consumer>>) {
        for (lookup, gone) in old.into_iter().flat_map(entries) {
            let clients = self.0.entry(lookup.clone()).or_default();
            clients.retain(|it| it.consumer.origin != gone.consumer.origin);
            if clients.is_empty() {
                self.0.remove(&lookup);
            }
        }
        for (lookup, client) in new.into_iter().flat_map(entries) {
            let clients = self.0.entry(lookup).or_default();
            clients.push(client);
            clients.sort_by_key(|it| (it.consumer.created, it.consumer.origin.clone()));
        }
    }

    pub(super) fn find(&self, kind: Option<CredentialKind>, value: &[u8]) -> Option<Client> {
        self.0.get(&lookup(kind, value))?.first().cloned()
    }
}

impl Client {
    pub fn credential(&self) -> Option<&Credential> {
        self.consumer.credentials.get(self.credential?)
    }
}

fn entries(consumer: &Arc<Consumer>) -> Vec<(Lookup, Client)> {
    let client = |credential| Client {
        consumer: consumer.clone(),
        credential,
    };
    let mut entries = Vec::new();
    for name in consumer.username.iter().chain([&consumer.id]) {
        entries.push((lookup(None, name.as_bytes()), client(None)));
    }
    for (at, credential) in consumer.credentials.iter().enumerate() {
        if let Some(key) = credential.key() {
            entries.push((
                lookup(Some(credential.kind), key.as_bytes()),
                client(Some(at)),
            ));
        }
    }
    entries
}

fn lookup(kind: Option<CredentialKind>, value: &[u8]) -> Lookup {
    (kind, digest(&SHA256, value).as_ref().to_vec())
}
