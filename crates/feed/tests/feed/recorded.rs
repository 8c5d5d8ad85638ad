//! Holds the format against a stream that the first release with a feed wrote.
//!
//! Today's decoder must read all of it, and today's encoder must write all of it again. So either side
//! can be upgraded first. The file is never edited; a later release may add one of its own. Its
//! one private key was made for it, and guards nothing.

use std::collections::BTreeMap;

use serde_json::Value;
use tombolo_feed::{Decoder, Encoder};

use crate::*;

const RECORDED: &str = include_str!("../recorded/v1.jsonl");
const START: &str = "{\"op\":\"start\"}\n";

#[test]
fn the_recorded_stream_is_read_whole_and_written_again() {
    let streams: Vec<_> = RECORDED.split(START).skip(1).collect();
    assert!(streams.len() >= 5);
    for stream in streams {
        let mut decoder = Decoder::default();
        assert_eq!(decoder.read(stream.as_bytes()), Ok(true));
        let mut encoder = Encoder::new(BOTH);
        let today = entries(&text(&encoder.update(decoder.edition().unwrap()).unwrap()));
        for (key, recorded) in entries(stream) {
            assert!(
                covers(&today[&key], &recorded),
                "{key} was {recorded}, and is {}",
                today[&key]
            );
        }
    }
}

/// By section and key, with each part in the place of its id.
fn entries(stream: &str) -> BTreeMap<String, Value> {
    let lines: Vec<Value> = stream
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let parts = lines
        .iter()
        .filter(|it| it["op"] == "part")
        .map(|it| (it["key"].as_str().unwrap(), &it["value"]))
        .collect();
    let puts = lines.iter().filter(|it| it["op"] == "put");
    puts.map(|it| {
        (
            format!("{} {}", it["section"], it["key"]),
            inline(it, &parts),
        )
    })
    .collect()
}

fn inline(value: &Value, parts: &BTreeMap<&str, &Value>) -> Value {
    match value {
        Value::String(id) if parts.contains_key(id.as_str()) => inline(parts[id.as_str()], parts),
        Value::Array(items) => items.iter().map(|it| inline(it, parts)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, it)| (name, inline(it, parts)))
            .collect(),
        other => other.clone(),
    }
}

/// An object may have gained fields.
fn covers(today: &Value, recorded: &Value) -> bool {
    match (today, recorded) {
        (Value::Object(today), Value::Object(recorded)) => recorded
            .iter()
            .all(|(name, it)| today.get(name).is_some_and(|now| covers(now, it))),
        (Value::Array(today), Value::Array(recorded)) => {
            today.len() == recorded.len()
                && today.iter().zip(recorded).all(|(now, it)| covers(now, it))
        }
        _ => today == recorded,
    }
}
