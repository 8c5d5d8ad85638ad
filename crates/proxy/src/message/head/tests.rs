use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;

fn parsed(block: &str) -> Head<()> {
    let parsed = Head::parse(&mut Vec::from(block), 16);
    parsed.unwrap().unwrap().0
}

fn written(head: &Head<()>) -> String {
    let mut bytes = Vec::new();
    head.write_fields(&mut bytes, &[]);
    assert!(bytes.len() <= head.most_bytes());
    String::from_utf8(bytes).unwrap()
}

#[test]
fn every_spelling_of_a_field_is_written_the_same_way() {
    let head = parsed("A: 1\r\nB:2\r\nC:  3\r\nD:\t4\r\nE: 5 \r\nF: 6\nG:\r\nH: \r\nI:\n\r\n");
    assert_eq!(
        written(&head),
        "a: 1\r\nb: 2\r\nc: 3\r\nd: 4\r\ne: 5\r\nf: 6\r\ng: \r\nh: \r\ni: \r\n"
    );
}

#[test]
fn a_name_of_any_length_is_kept_in_lower_case() {
    for length in 1..40 {
        for letters in ["AZ-09Mq", "AZ-_^09Mq"] {
            let name: String = letters.chars().cycle().take(length).collect();
            let line = |name: &str| format!("{name}: A VALUE OF SOME LENGTH\r\n");
            let head = parsed(&(line(&name) + "\r\n"));
            assert_eq!(written(&head), line(&name.to_lowercase()));
        }
    }
}

#[test]
fn a_name_may_be_repeated_more_often_than_a_map_has_names() {
    let mut head = Head::<()>::default();
    for _ in 0..40_000 {
        head.append(http::header::VIA, HeaderValue::from(1));
    }
    assert_eq!(head.into_map().1.len(), 40_000);
}

#[test]
fn edits_give_what_they_would_in_a_header_map() {
    // The first three share a tag.
    let names = ["x-one-a", "x-two-a", "x-ten-a", "host", "cookie"];
    let mut random = StdRng::seed_from_u64(1);
    let mut head = parsed("X-One-A: 1\r\nHost: a\r\nx-one-a: 2\r\n\r\n");
    let mut map = head.clone().into_map().1;
    for step in 0..2000_u32 {
        let name = HeaderName::from_static(names.choose(&mut random).unwrap());
        let value = HeaderValue::from(step);
        match random.random_range(0..3) {
            0 => assert_eq!(head.remove(&name), map.remove(&name).is_some()),
            1 => {
                head.set(&name, &value);
                map.insert(name, value);
            }
            _ => {
                head.append(&name, &value);
                map.append(name, value);
            }
        }
        for name in names {
            assert!(head.get_all(name.to_uppercase()).eq(map.get_all(name)));
        }
        let lines = head.owned_fields(|_| true);
        let lines = lines.map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap()));
        assert_eq!(written(&head), lines.collect::<String>());
    }
    assert_eq!(head.into_map().1, map);
}
