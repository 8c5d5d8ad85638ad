//! Values as short text for a terminal.

use tombolo_model::dns::Record;

/// Escapes control characters, so that text from an object cannot drive a terminal or forge a line.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| {
            if c.is_control() {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

pub fn record(record: &Record) -> String {
    match record {
        Record::Address(ip) => ip.to_string(),
        Record::Cname(target) => target.to_string(),
        Record::Srv { port, target } => format!("{target}:{port}"),
        Record::Txt(text) => format!("{text:?}"),
    }
}

/// The first few items, or "none".
pub fn or_none(items: impl IntoIterator<Item: ToString>) -> String {
    const SHOWN: usize = 4;
    let all: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match all.len() {
        0 => "none".to_owned(),
        1..=SHOWN => all.join(", "),
        count => format!("{} and {} more", all[..SHOWN].join(", "), count - SHOWN),
    }
}
