//! Maps Kong's complaints about a configuration to the objects at fault.

use serde_json::Value;
use tombolo_model::{Origin, OriginKind, Str};

use crate::render::{Exclusions, TAGS};

/// The objects that a 400 names by their tags, each with what Kong said of it. There may be none.
pub(crate) fn objects(answer: &Value) -> Exclusions {
    let blame = |entity: &Value| {
        let tags = || items(&entity["entity_tags"]).filter_map(Value::as_str);
        let [kind, namespace, name] =
            TAGS.map(|prefix| tags().find_map(|tag| tag.strip_prefix(prefix)));
        let origin = Origin::new(
            OriginKind::named(kind?)?,
            namespace.unwrap_or_default(),
            name?,
        );
        // Kong's messages can quote the value that it refused.
        let holds_secrets = matches!(
            origin.kind,
            OriginKind::KongPlugin
                | OriginKind::KongClusterPlugin
                | OriginKind::KongConsumer
                | OriginKind::Secret
        );
        let errors: Vec<_> = items(&entity["errors"])
            .map(|error| describe(error, holds_secrets))
            .collect();
        let kind = entity["entity_type"].as_str().unwrap_or("entity");
        Some((
            origin,
            Str::from(format!("Kong rejected its {kind}: {}", errors.join("; "))),
        ))
    };
    items(&answer["flattened_errors"])
        .filter_map(blame)
        .collect()
}

fn describe(error: &Value, holds_secrets: bool) -> String {
    let messages: Vec<_> = items(&error["messages"])
        .chain([&error["message"]])
        .filter_map(Value::as_str)
        .collect();
    let message = if holds_secrets {
        "invalid".to_owned()
    } else {
        messages.join(", ")
    };
    match error["field"].as_str() {
        Some(field) => format!("{field}: {message}"),
        None => message,
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
