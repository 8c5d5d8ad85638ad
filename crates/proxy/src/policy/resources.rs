//! What policies keep from one request to the next. None of it belongs to a route, so it survives edits.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::Semaphore;
use tombolo_model::AllowedCallouts;

use super::authentication::Verdicts;
use super::kong::Consumers;
use super::limits::{Counters, Store};
use super::nginx::AuthCache;
use crate::options::Options;

/// Those of the whole process.
pub struct SharedResources {
    pub(super) verdicts: Verdicts,
    pub(super) auth_cache: AuthCache,
    pub(super) counters: Counters,
    /// A permit for each password that may be hashed at once.
    pub(super) hashing: Arc<Semaphore>,
    pub(super) consumers: ArcSwap<Consumers>,
    pub allowed_callouts: Arc<ArcSwap<AllowedCallouts>>,
}

/// Those of one worker.
pub struct Resources {
    pub(super) shared: Arc<SharedResources>,
    pub(super) store: Option<Rc<Store>>,
    /// How many responses it is compressing.
    pub(super) compressing: Rc<Cell<usize>>,
}

impl SharedResources {
    pub fn new(options: &Options) -> Self {
        Self {
            verdicts: Verdicts::default(),
            auth_cache: AuthCache::default(),
            counters: Counters::default(),
            // Guesses at passwords must leave cores for traffic.
            hashing: Arc::new(Semaphore::new(options.workers.get().div_ceil(2))),
            consumers: ArcSwap::default(),
            allowed_callouts: Arc::new(ArcSwap::from_pointee(options.allowed_callouts.clone())),
        }
    }
}

impl Resources {
    /// It must be made on its worker's thread.
    pub fn new(shared: Arc<SharedResources>, options: &Options) -> Self {
        Self {
            shared,
            store: options.rate_limit_store.as_ref().map(Store::start),
            compressing: Rc::default(),
        }
    }
}
