//! The rows that the page's search, focus and cause leave, in columns.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tombolo_inspect::overview::Row;

/// The most rows of one column that are sent. The worst come first, and searching finds the rest.
const MAX_ROWS: usize = 60;

pub(super) type Params = BTreeMap<String, String>;
pub(super) type Section<'a> = (&'static str, &'a mut Vec<Row>);

/// Rows of one health keep their order. `describe` gives the JSON of each that is sent.
pub(super) fn of(
    sections: Vec<Section<'_>>,
    params: &Params,
    describe: impl Fn(&Row) -> Value,
) -> Value {
    let param = |name: &str| params.get(name).filter(|it| !it.is_empty());
    let related = param("focus").map(|id| related(&sections, id));
    let needle = param("q").map(|text| text.trim().to_lowercase());
    let is_found = |row: &Row, needle: &String| {
        [&row.id, &row.detail]
            .into_iter()
            .chain(&row.problems)
            .any(|text| text.to_lowercase().contains(needle))
    };
    let column = |(name, rows): Section<'_>| {
        let total = rows.len();
        rows.retain(|row| {
            related.as_ref().is_none_or(|ids| ids.contains(&row.id))
                && param("cause").is_none_or(|cause| row.causes.contains(cause))
                && needle.as_ref().is_none_or(|it| is_found(row, it))
        });
        rows.sort_by_key(|row| std::cmp::Reverse(row.health));
        let found = rows.len();
        rows.truncate(MAX_ROWS);
        for row in rows.iter_mut() {
            row.next.clear();
        }
        let rows: Vec<_> = rows.iter().map(&describe).collect();
        json!({ "name": name, "total": total, "found": found, "rows": rows })
    };
    sections.into_iter().map(column).collect()
}

/// The rows that lead to `id`, and those that it leads to. Links only ever point to a later
/// section.
fn related(sections: &[Section<'_>], id: &str) -> BTreeSet<String> {
    let rows = || sections.iter().flat_map(|(_, rows)| rows.iter());
    let mut after = BTreeSet::from([id]);
    let mut before = BTreeSet::from([id]);
    for row in rows() {
        if after.contains(row.id.as_str()) {
            after.extend(row.next.iter().map(String::as_str));
        }
    }
    for row in rows().rev() {
        if row.next.iter().any(|next| before.contains(next.as_str())) {
            before.insert(&row.id);
        }
    }
    after.union(&before).map(|id| (*id).to_owned()).collect()
}
