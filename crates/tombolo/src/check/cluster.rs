//! `tombolo check --against-cluster`: files over the live objects, and the preflight for a
//! takeover.

use std::collections::HashSet;
use std::num::NonZeroI64;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use tombolo_api::Object;
use tombolo_inspect::Health;
use tombolo_inspect::overview::Overview;
use tombolo_translate::{Config, Exposure, Translation, Translator};

use super::Args;
use super::takeover::Search;
use crate::installation::Settings;
use crate::printable;
use crate::source::Loaded;

/// With files to come, a parent that exists nowhere is reported, as it is offline.
pub(super) async fn read(
    client: Client,
    args: &Args,
    search: &Search,
    has_files: bool,
) -> Result<Translator> {
    let settings = match &search.takeover {
        // A takeover makes a release of its own.
        Some(takeover) => {
            let mut settings = Settings::of_user(&client, &args.translation);
            takeover.fill_in(&mut settings.flags);
            settings
        }
        None => args.installation.learn(&client, &args.translation).await?,
    };
    let config = Config {
        standalone: has_files,
        ..Loaded::cluster_config(&settings)?
    };
    let translator = Loaded::of_cluster(config, client).await?.translator;
    Ok(match &search.takeover {
        Some(takeover) => takeover.complete(&translator),
        None => translator,
    })
}

/// Over a cluster, gives an object the age that it would have there, since age settles conflicts:
/// that of its live twin, or else that of a new object.
pub(super) fn age_as_applied(object: &mut Object, translator: &Translator) {
    if translator.config().exposure == Exposure::Published {
        let live = translator
            .store()
            .get(object.id())
            .and_then(|live| live.meta().created);
        object.meta_mut().created = live.or(NonZeroI64::new(Timestamp::now().as_second()));
    }
}

/// The routes and Ingresses that tombolo would not serve as they are written.
pub(super) fn affected_routes(translation: &Translation) -> String {
    let overview = Overview::new(translation, &|_| Vec::new(), &[]);
    let faulty = overview
        .backends
        .iter()
        .filter(|row| !row.problems.is_empty() && !row.only_lacks_endpoints);
    let faulty: HashSet<_> = faulty.map(|row| &row.id).collect();
    let lines = overview.routes.iter().filter_map(|row| match row.health {
        Health::Broken => Some(format!("would stop:   {}\n", printable(&row.id))),
        Health::Ok if !row.next.iter().any(|id| faulty.contains(id)) => None,
        _ => Some(format!("would change: {}\n", printable(&row.id))),
    });
    lines.collect()
}
