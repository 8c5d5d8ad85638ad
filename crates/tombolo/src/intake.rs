//! Takes news from a cluster into a translator.

use tombolo_api::Change;
use tombolo_cluster::source::{LiveEvent, Source, Update};
use tombolo_translate::Translator;

/// Applies an update, and starts reading Opaque Secrets if an Ingress now needs them. What the update
/// means to the writer is added to `live_events`.
pub fn take(
    update: Update,
    source: &mut Source,
    translator: &mut Translator,
    live_events: &mut Vec<LiveEvent>,
) {
    let is_first_sync = !source.is_synced();
    let changes = source.receive(update, translator.store(), live_events);
    let mut changed = Vec::new();
    for change in changes {
        if source.has_dormant() && !is_first_sync {
            changed.push(match &change {
                Change::Put(object) => object.id().clone(),
                Change::Delete(id) => id.clone(),
            });
        }
        translator.apply(change);
    }
    let is_needed = if is_first_sync {
        // Only at its end is it known which TLS Secrets are missing. It then goes on, so that no
        // Ingress starts out closed, or without its certificate.
        source.is_synced() && source.has_dormant() && translator.needs_opaque_secrets()
    } else {
        changed
            .iter()
            .any(|id| translator.needs_opaque_secrets_after(id))
    };
    if is_needed {
        source.wake(is_first_sync);
    }
}
