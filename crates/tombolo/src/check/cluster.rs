//! `tombolo check --against-cluster`: files over the live objects, and the preflight for a takeover.

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use tombolo_api::decode;
use tombolo_cluster::ClusterArgs;
use tombolo_translate::{Config, Translator};

use crate::flags::TranslationFlags;
use crate::inspect::Health;
use crate::inspect::overview::Overview;
use crate::inspect::snapshot::Snapshot;
use crate::printable;

/// With files to come, a parent that exists nowhere is reported, as it is offline.
pub(super) async fn read(cluster: &ClusterArgs, flags: &TranslationFlags, has_files: bool) -> Result<Translator> {
    let client = cluster.connect().await?;
    let config = Config { standalone: has_files, ..Snapshot::cluster_config(&client, flags)? };
    Ok(Snapshot::of_cluster(config, client).await?.translator)
}

/// Gives a document the age that it would have in the cluster, since age settles conflicts: that of its live twin, or
/// else that of a new object.
pub(super) fn as_applied(document: &Value, translator: &Translator) -> Value {
    let mut document = document.clone();
    let is_live = translator.config().exposure == tombolo_translate::Exposure::Published;
    if is_live && let Ok(Some(object)) = decode::from_file(document.clone()) {
        let created = translator
            .store()
            .get(object.id())
            .and_then(|live| Timestamp::from_second(live.meta().created?.get()).ok());
        document["metadata"]["creationTimestamp"] = created.unwrap_or_else(Timestamp::now).to_string().into();
    }
    document
}

/// The routes and Ingresses that tombolo would not serve as they are written.
pub(super) fn affected_routes(translator: &Translator) -> String {
    let overview = Overview::new(translator, &|_| Vec::new(), &[]);
    let has_problem = |id: &String| {
        let backend = overview.backends.iter().find(|row| row.id == *id);
        backend.is_some_and(|row| row.problems.iter().any(|problem| problem != "no endpoint is ready"))
    };
    let lines = overview.routes.iter().filter_map(|row| match row.health {
        Health::Broken => Some(format!("would stop:   {}\n", printable(&row.id))),
        Health::Ok if !row.next.iter().any(has_problem) => None,
        _ => Some(format!("would change: {}\n", printable(&row.id))),
    });
    lines.collect()
}
