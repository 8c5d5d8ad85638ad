//! The control thread's register of policies, and of the issuers whose keys it keeps fresh.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tombolo_model::matching::changes;
use tombolo_model::{AllowedCallouts, KeySource, Model, RunningPolicies, TrafficPolicy};

use super::authentication::{Issuer, Method};
use super::nginx::Locations;
use super::{CompiledPolicy, SharedResources};
use crate::upstream::{Caller, Task, Upstreams, spawn_task};

pub struct Policies {
    /// By the address of what each was compiled from, which it keeps alive.
    compiled: HashMap<*const TrafficPolicy, Arc<CompiledPolicy>>,
    /// These outlive edits of their policies.
    issuers: HashMap<KeySource, (Arc<Issuer>, Task)>,
    pub(super) locations: Locations,
    shared: Arc<SharedResources>,
    caller: Rc<Caller>,
}

impl Policies {
    pub fn new(shared: Arc<SharedResources>, caller: Caller) -> Self {
        Self {
            compiled: HashMap::new(),
            issuers: HashMap::new(),
            locations: Locations::default(),
            shared,
            caller: Rc::new(caller),
        }
    }

    pub(super) fn compiled(
        &mut self,
        policy: &Arc<TrafficPolicy>,
        upstreams: &mut Upstreams,
    ) -> Arc<CompiledPolicy> {
        if let Some(known) = self.compiled.get(&Arc::as_ptr(policy)) {
            return known.clone();
        }
        let compiled = Arc::new(CompiledPolicy::new(policy, upstreams, self));
        self.compiled.insert(Arc::as_ptr(policy), compiled.clone());
        compiled
    }

    pub(super) fn issuer(&mut self, source: &KeySource, upstreams: &mut Upstreams) -> Arc<Issuer> {
        let (issuer, _) = self.issuers.entry(source.clone()).or_insert_with(|| {
            let issuer = Arc::new(Issuer::new(
                source,
                upstreams,
                &self.shared.allowed_callouts,
            ));
            let task = spawn_task(issuer.clone().keep_fresh(self.caller.clone()));
            (issuer, task)
        });
        issuer.clone()
    }

    pub fn allowed_callouts(&self) -> Arc<ArcSwap<AllowedCallouts>> {
        self.shared.allowed_callouts.clone()
    }

    pub fn update_consumers(&self, previous: &Model, model: &Model) {
        if previous.consumers.ptr_eq(&model.consumers) {
            return;
        }
        let mut consumers = Arc::unwrap_or_clone(self.shared.consumers.load_full());
        for (_, old, new) in changes(&previous.consumers, &model.consumers) {
            consumers.replace(old, new);
        }
        self.shared.consumers.store(Arc::new(consumers));
    }

    pub fn running(&self, model: &Model) -> RunningPolicies {
        let has_keys = |policy| {
            let compiled = self.compiled.get(&Arc::as_ptr(policy));
            compiled.is_none_or(|it| it.methods.iter().all(Method::has_keys))
        };
        model
            .policies
            .values()
            .map(|it| (it.revision, has_keys(it)))
            .collect()
    }

    /// Called once a second.
    pub fn sweep(&mut self) {
        self.compiled
            .retain(|_, compiled| Arc::strong_count(compiled) > 1);
        // An issuer's own task may hold it too.
        self.issuers.retain(|_, (issuer, task)| {
            Arc::strong_count(issuer) > 1 + usize::from(!task.is_finished())
        });
        self.locations.sweep();
        self.caller.pool.tick();
    }
}
