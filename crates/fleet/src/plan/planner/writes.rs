//! The writes that a plan can ask for. Each is asked for only while the object differs.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Planner, Wait};
use crate::manifest::Manifest;
use crate::member::Member;
use crate::object::{Object, without_nulls};
use crate::plan::write_state::{Outcome, WriteId};
use crate::world::Place;
use crate::write::{Address, Claim, Removal, Tactic, Write};

impl<'w> Planner<'w> {
    /// Has an object hold what `manifest` says, under our marks, and returns it once it does.
    pub fn ensure(
        &mut self,
        address: &Address,
        manifest: Value,
        claim: Claim,
    ) -> Result<&'w Object, Wait> {
        let live = self
            .get(address)?
            .filter(|live| live.owner().as_ref() == Some(&claim.owner));
        self.reach(&address.place)?;
        let fleet = match &address.place {
            Place::Member(member) => Some(&member.namespace),
            Place::Hub => None,
        };
        let manifest = Manifest::new(manifest, &claim.owner, fleet);
        match live {
            Some(live) if self.is_in_step(address, live, &manifest, false) => Ok(live),
            _ => Err(self.apply(address, live, Arc::new(manifest), claim)),
        }
    }

    /// Whether our copy is what applying the manifest would make it. It shows that by itself, or we
    /// remember the answer to that apply, or the caller has a receipt for it.
    pub fn is_in_step(
        &mut self,
        address: &Address,
        live: &Object,
        manifest: &Manifest,
        has_receipt: bool,
    ) -> bool {
        let id = WriteId::of(address);
        let write_state = self.write_states.get(&id);
        let is_remembered = matches!(
            self.outcome(&id),
            Some(Outcome::Applied { manifest: sent, uid, fields, .. })
                if (*sent, uid, *fields) == (manifest.fingerprint(), &live.uid, live.our_fields)
        );
        let is_in_step = (live.our_fields == manifest.digest || is_remembered || has_receipt)
            && write_state.is_none_or(|it| !it.is_in_flight);
        if is_in_step && write_state.is_some() {
            self.plan.writes.insert(id, None);
        }
        is_in_step
    }

    /// Applies a manifest. `live` is our copy, if the feed shows one.
    pub fn apply(
        &mut self,
        address: &Address,
        live: Option<&Object>,
        manifest: Arc<Manifest>,
        mut claim: Claim,
    ) -> Wait {
        let id = WriteId::of(address);
        let write_state = self.write_states.get(&id);
        let repairs = write_state.and_then(|it| it.repairs_of(&manifest));
        let is_repair = repairs.is_some() || claim.was_in_step;
        let tactic =
            if claim.yields && write_state.is_some_and(|it| it.is_fighting(&manifest, self.now)) {
                Tactic::Yield
            } else if is_repair && live.is_some_and(|live| live.has_foreign_items) {
                Tactic::Rekey
            } else {
                Tactic::Plain
            };
        if let Some(Outcome::Applied { uid, .. }) = self.outcome(&id) {
            claim.uid = Some(uid.clone());
        }
        let version = live
            .filter(|live| live.our_fields != 0)
            .map(|live| live.version.clone());
        let write = Write::Apply {
            manifest,
            version,
            claim,
            tactic,
        };
        self.write(id, write)
    }

    /// Which fields of an object our last apply has left to another writer.
    pub fn fields_left(&self, address: &Address) -> Option<&'w str> {
        match self.outcome(&WriteId::of(address))? {
            Outcome::Applied { left, .. } => left.as_deref(),
            Outcome::Gone(_) => None,
        }
    }

    /// Succeeds once the cluster itself has said that it holds no copy of ours. A feed could be
    /// behind.
    pub fn remove(
        &mut self,
        address: &Address,
        claim: Claim,
        removal: Removal,
    ) -> Result<(), Wait> {
        let seen = self
            .get(address)
            .ok()
            .flatten()
            .map(|live| live.uid.clone());
        self.reach(&address.place)?;
        let id = WriteId::of(address);
        if matches!(self.outcome(&id), Some(Outcome::Gone(then)) if seen.is_none() || *then == seen)
        {
            self.plan.writes.insert(id, None);
            return Ok(());
        }
        Err(self.write(
            id,
            Write::Remove {
                seen,
                claim,
                removal,
            },
        ))
    }

    /// Removes an object of ours that a feed shows.
    pub fn discard(&mut self, address: &Address, owner: &str) {
        self.remove(address, Claim::of(owner), Removal::Delete).ok();
    }

    /// Merges `patch` into the object, unless that has changed since it was read.
    pub fn patch(&mut self, address: &Address, object: &Object, mut patch: Value) -> Wait {
        patch["metadata"]["resourceVersion"] = json!(object.version);
        self.write(WriteId::of(address), Write::Patch(patch))
    }

    /// The same, unless a fresh read shows that the member is being removed.
    pub fn patch_unless_leaving(
        &mut self,
        address: &Address,
        object: &Object,
        mut patch: Value,
        member: &Member,
    ) -> Wait {
        patch["metadata"]["resourceVersion"] = json!(object.version);
        let (feed, key) = member.source.clone();
        self.write(
            WriteId::of(address),
            Write::PatchUnlessLeaving(patch, feed, key),
        )
    }

    /// Makes `fields` all that we own of an object that is another's.
    pub fn apply_fields(&mut self, address: &Address, object: &Object, fields: Value) -> Wait {
        self.write(
            WriteId::of(address),
            Write::Apply {
                manifest: Arc::new(Manifest::unmarked(fields)),
                version: Some(object.version.clone()),
                claim: Claim::default(),
                tactic: Tactic::Plain,
            },
        )
    }

    pub fn set_status(&mut self, address: &Address, object: &Object, status: Value) {
        let status = without_nulls(status);
        if status != *object.status() && self.reach(&address.place).is_ok() {
            let patch = json!({ "metadata": { "resourceVersion": object.version }, "status": replacing(object.status(), status) });
            self.write(
                WriteId {
                    address: address.clone(),
                    is_status: true,
                },
                Write::PatchStatus(patch),
            );
        }
    }

    /// As [`Self::set_status`], with a field that an older CRD drops. That one is tried only once.
    pub fn set_status_with(
        &mut self,
        address: &Address,
        object: &Object,
        mut status: Value,
        (field, value): (&str, Value),
    ) {
        let id = WriteId {
            address: address.clone(),
            is_status: true,
        };
        let was_written = self
            .write_states
            .get(&id)
            .is_some_and(|it| !it.is_in_flight && it.fault.is_none());
        if was_written && without_nulls(status.clone()) == *object.status() {
            self.plan.writes.insert(id, None);
            return;
        }
        status[field] = value;
        self.set_status(address, object, status);
    }

    fn outcome(&self, id: &WriteId) -> Option<&'w Outcome> {
        self.write_states
            .get(id)
            .filter(|write_state| !write_state.is_in_flight)?
            .outcome
            .as_ref()
    }

    fn write(&mut self, id: WriteId, write: Write) -> Wait {
        let fault = self
            .write_states
            .get(&id)
            .and_then(|write_state| write_state.fault.clone());
        self.plan.writes.insert(id, Some(write));
        fault.map_or(Wait::Soon, Wait::Stuck)
    }
}

/// The merge patch that turns `old` into `new`.
fn replacing(old: &Value, mut new: Value) -> Value {
    if let (Value::Object(old), Value::Object(new)) = (old, &mut new) {
        for (key, old) in old {
            let value = new.entry(key).or_insert(Value::Null);
            *value = replacing(old, value.take());
        }
    }
    new
}
