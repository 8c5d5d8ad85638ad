//! Domain names in wire form: labels that each follow their length, then a zero. They are never
//! compressed.

/// The longest name, in bytes.
pub const MAX_LEN: usize = 255;

/// Encodes a name of the Model, in lower case. It returns `None` if a label or the whole is too
/// long, or a label empty.
pub fn encode(text: &str) -> Option<Vec<u8>> {
    let mut wire = Vec::with_capacity(text.len() + 2);
    for label in text.split_terminator('.').filter(|_| text != ".") {
        wire.push(
            u8::try_from(label.len())
                .ok()
                .filter(|length| (1..=63).contains(length))?,
        );
        wire.extend(label.bytes().map(|byte| byte.to_ascii_lowercase()));
    }
    wire.push(0);
    (wire.len() <= MAX_LEN).then_some(wire)
}

/// Returns a name without its first label. The root has no parent.
pub fn parent(name: &[u8]) -> Option<&[u8]> {
    (name[0] != 0).then(|| &name[1 + usize::from(name[0])..])
}

/// Returns the name, its parent, and so on up to the root.
pub fn and_ancestors(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(name), |name| parent(name))
}

/// Tells whether the first label is `*`.
pub fn is_wildcard(name: &[u8]) -> bool {
    name.starts_with(b"\x01*")
}

/// Converts a name for hickory.
pub fn to_hickory(name: &[u8]) -> hickory_proto::rr::Name {
    hickory_proto::serialize::binary::BinDecodable::from_bytes(name).expect("wire names are valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_encoded_within_the_limits() {
        assert_eq!(encode("*.A.bc").unwrap(), b"\x01*\x01a\x02bc\0");
        assert_eq!(encode("").unwrap(), b"\0");
        assert_eq!(encode(".").unwrap(), b"\0");
        let longest = [
            "a".repeat(63),
            "b".repeat(63),
            "c".repeat(63),
            "d".repeat(61),
        ]
        .join(".");
        assert_eq!(encode(&longest).unwrap().len(), MAX_LEN);
        for text in [
            format!("{longest}d"),
            "a".repeat(64),
            "a..b".into(),
            ".a".into(),
        ] {
            assert_eq!(encode(&text), None, "{text}");
        }
    }
}
