//! Keeps the versions of a Placement that members have, or may go back to, as PlacementRevisions.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;
use tombolo_api::{Str, syntax};

use super::HubObject;
use crate::kinds::Feed;
use crate::object::Object;
use crate::plan::planner::{Planner, Wait};
use crate::template::{Source, Template, placement};
use crate::world::Place;
use crate::write::{Address, Claim};
use crate::{Fault, keys};

/// The template of a revision. Succeeds only if that is stored.
pub(super) fn find(
    cx: &mut Planner<'_>,
    source: &Source,
    revision: &str,
) -> Result<Arc<Template>, Wait> {
    let stored = cx.group(&Place::Hub, Feed::Revisions, &source.owner())?;
    let found = stored
        .into_iter()
        .filter_map(template_of)
        .find(|template| template.revision == revision);
    found.cloned().ok_or_else(|| {
        let message = format!(
            "the PlacementRevision of {revision} is gone, so the copies are left as they are"
        );
        Fault::new("RevisionMissing", message).into()
    })
}

/// Succeeds once the Placement's present version is stored.
pub(super) fn store(
    cx: &mut Planner<'_>,
    hub: &HubObject<'_>,
    template: &Template,
) -> Result<(), Wait> {
    let source = &hub.declared.source;
    if find(cx, source, &template.revision).is_ok() {
        return Ok(());
    }
    let key = &source.key;
    let name = format!(
        "{}-{}",
        syntax::to_label(&key.to_string(), 46),
        template.revision
    );
    let manifest = json!({
        "metadata": { "labels": { keys::FLEET: key.namespace } },
        "spec": { "placement": key.name, "content": placement::revised(hub.object.spec()) },
    });
    let address = Address::on_hub(Feed::Revisions, &key.sibling(name));
    match cx.ensure(&address, manifest, Claim::of(&source.owner())) {
        Err(Wait::Stuck(fault)) => Err(fault.about("cannot keep a PlacementRevision").into()),
        other => other.map(drop),
    }
}

pub(super) fn keep_only(cx: &mut Planner<'_>, source: &Source, wanted: &BTreeSet<Str>) {
    let owner = source.owner();
    for stored in cx
        .group(&Place::Hub, Feed::Revisions, &owner)
        .unwrap_or_default()
    {
        if template_of(stored).is_none_or(|template| !wanted.contains(&template.revision)) {
            cx.discard(&Address::on_hub(Feed::Revisions, &stored.key), &owner);
        }
    }
}

fn template_of(revision: &Object) -> Option<&Arc<Template>> {
    revision.declared.as_ref()?.template()
}
