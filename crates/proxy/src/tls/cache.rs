//! Parsed keys and session secrets, which are kept across Models.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use tombolo_model::{Authorities, Certificate, ClientValidation};

use super::Identity;
use super::server::Acceptor;

#[derive(Default)]
pub struct TlsCache {
    identities: HashMap<Arc<Certificate>, Arc<Identity>>,
    acceptors: HashMap<Option<ClientValidation>, Arc<Acceptor>>,
    asking: HashMap<Vec<Authorities>, Arc<Acceptor>>,
}

impl TlsCache {
    pub fn identity(&mut self, certificate: &Arc<Certificate>) -> Option<Arc<Identity>> {
        if !self.identities.contains_key(certificate) {
            self.identities
                .insert(certificate.clone(), Identity::load(certificate)?);
        }
        self.identities.get(certificate).cloned()
    }

    /// It asks for a certificate from one of these, and leaves the verdict to each request.
    pub fn asking_acceptor(&mut self, authorities: &Vec<Authorities>) -> Option<Arc<Acceptor>> {
        cached(&mut self.asking, authorities, || {
            Acceptor::asking(authorities)
        })
        .ok()
    }

    pub fn acceptor(&mut self, validation: &Option<ClientValidation>) -> Option<Arc<Acceptor>> {
        cached(&mut self.acceptors, validation, || Acceptor::new(validation.as_ref()))
            .inspect_err(|error| tracing::warn!(%error, "cannot check client certificates; refusing all clients"))
            .ok()
    }

    pub fn sweep(&mut self) {
        self.asking
            .retain(|_, acceptor| Arc::strong_count(acceptor) > 1);
        self.identities
            .retain(|_, identity| Arc::strong_count(identity) > 1);
        self.acceptors
            .retain(|_, acceptor| Arc::strong_count(acceptor) > 1);
    }
}

fn cached<K: Clone + Eq + Hash, V>(
    cache: &mut HashMap<K, Arc<V>>,
    key: &K,
    make: impl FnOnce() -> Result<V, rustls::Error>,
) -> Result<Arc<V>, rustls::Error> {
    if !cache.contains_key(key) {
        cache.insert(key.clone(), Arc::new(make()?));
    }
    Ok(cache[key].clone())
}
