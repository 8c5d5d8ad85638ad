//! This cluster and its peers, each with how it fares as a whole.

use serde::Serialize;
use tombolo_api::{Kind, ObjectRef, Str};
use tombolo_translate::Translation;

use crate::health::faults;
use crate::{Health, fleet};

const MAX_PROBLEMS: usize = 10;

#[derive(Serialize)]
pub struct Cluster {
    pub name: Str,
    pub health: Health,
    /// A word or two.
    pub state: String,
    pub problems: Vec<String>,
}

/// This one comes first. Empty unless it has a name among peers.
pub fn clusters(translation: &Translation) -> Vec<Cluster> {
    let Some(peering) = &translation.model.peering else {
        return Vec::new();
    };
    let peers = peering.peers.iter().map(|it| (&it.name, it.is_drained));
    [(&peering.cluster, peering.is_drained)]
        .into_iter()
        .chain(peers)
        .map(|(name, is_drained)| cluster(translation, name, is_drained))
        .collect()
}

fn cluster(translation: &Translation, name: &Str, is_drained: bool) -> Cluster {
    let faults = faults(translation, &ObjectRef::global(Kind::Peer, name));
    let failing: Vec<_> = fleet::services(translation)
        .filter_map(|(id, health)| {
            let failing = fleet::failing(&health.clusters).find(|it| it.name == *name)?;
            Some(format!("{id}: {failing}"))
        })
        .collect();
    let (health, state) = match failing.len() {
        _ if faults.iter().any(|(health, _)| *health == Health::Broken) => {
            (Health::Broken, "out of reach".to_owned())
        }
        _ if is_drained => (Health::Degraded, "drained".to_owned()),
        0 => (Health::Ok, "serving".to_owned()),
        1 => (Health::Degraded, "1 Service fails".to_owned()),
        count => (Health::Degraded, format!("{count} Services fail")),
    };
    let faults = faults.into_iter().map(|(_, text)| text);
    Cluster {
        name: name.clone(),
        health,
        state,
        problems: faults.chain(failing).take(MAX_PROBLEMS).collect(),
    }
}
