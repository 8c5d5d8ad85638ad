//! Readiness, as a set of named gates.

use std::collections::BTreeMap;

use tokio::sync::watch;

/// Whether the process should get traffic: it is ready when every gate is open. Clones share their
/// gates.
#[derive(Clone, Debug, Default)]
pub struct Readiness {
    /// The closed gates, each with its reason.
    closed: watch::Sender<BTreeMap<String, String>>,
}

impl Readiness {
    /// Adds a gate, closed. Add every gate before serving probes, or the process may look ready too
    /// early.
    pub fn gate(&self, name: impl Into<String>) -> Gate {
        let gate = Gate {
            readiness: self.clone(),
            name: name.into(),
        };
        gate.close("starting");
        gate
    }

    /// Fails readiness for good, because the process is about to stop.
    pub fn shut_down(&self) {
        self.gate("shutdown").close("draining");
    }

    /// Returns `name: reason` for each closed gate, by name. The list is empty when the process is
    /// ready.
    pub fn pending(&self) -> Vec<String> {
        self.closed
            .borrow()
            .iter()
            .map(|(name, reason)| format!("{name}: {reason}"))
            .collect()
    }

    /// Waits until every gate is open.
    pub async fn ready(&self) {
        let _ = self.closed.subscribe().wait_for(BTreeMap::is_empty).await;
    }
}

/// One condition of [`Readiness`]. Dropping it leaves the gate as it is.
#[derive(Clone, Debug)]
pub struct Gate {
    readiness: Readiness,
    name: String,
}

impl Gate {
    /// Marks this part as ready.
    pub fn open(&self) {
        self.readiness
            .closed
            .send_if_modified(|closed| closed.remove(&self.name).is_some());
    }

    /// Marks this part as not ready, for a reason that `/readyz` shows.
    pub fn close(&self, reason: impl Into<String>) {
        self.readiness.closed.send_modify(|closed| {
            closed.insert(self.name.clone(), reason.into());
        });
    }
}
