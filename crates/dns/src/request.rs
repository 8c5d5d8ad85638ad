//! Reads a query. The usual shapes are read by hand, without allocating; hickory judges all the
//! rest.

use hickory_proto::op::{Message, OpCode, ResponseCode};
use hickory_proto::rr::rdata::opt::EdnsCode;
use hickory_proto::rr::{DNSClass, RecordType};
use hickory_proto::serialize::binary::{BinDecodable, BinDecoder, BinEncodable};

use crate::name;

pub const HEADER_LEN: usize = 12;
/// The class, CS, by which the Corefile block of a route zone says that it has another server to ask
/// about names that we do not hold. Nothing else has used it for decades. An EDNS option would make
/// CoreDNS answer every client as if it spoke EDNS.
pub const FALL_THROUGH_CLASS: DNSClass = DNSClass::Unknown(2);
/// The EDNS option by which the blocks of format 1 say the same.
pub const FALL_THROUGH_OPTION: u16 = 65431;

const RESPONSE_FLAG: u8 = 0x80;
const OPCODE_MASK: u8 = 0x78;
const COOKIE_OPTION: u16 = 10;

/// A message that deserves a reply.
#[derive(Debug, PartialEq)]
pub struct Request<'a> {
    /// The ID and the flags.
    pub header: [u8; 4],
    /// The question, if the message has exactly one.
    pub question: Option<Question<'a>>,
    pub edns: Option<Edns>,
    /// What is wrong with the message as a whole.
    pub fault: Option<ResponseCode>,
}

#[derive(Debug, PartialEq)]
pub struct Question<'a> {
    /// In wire form, in the case that the client chose.
    pub name: std::borrow::Cow<'a, [u8]>,
    pub record_type: RecordType,
    pub class: DNSClass,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Edns {
    /// At least 512.
    pub max_payload: u16,
    pub version: u8,
    pub dnssec_ok: bool,
    pub fall_through: bool,
}

impl<'a> Request<'a> {
    /// Reads a message. It returns `None` for one that must get no reply: a response, or less than
    /// a header.
    pub fn parse(message: &'a [u8]) -> Option<Self> {
        let header = *message
            .first_chunk::<4>()
            .filter(|_| message.len() >= HEADER_LEN)?;
        if header[2] & RESPONSE_FLAG != 0 {
            return None;
        }
        Some(Self::parse_usual(header, message).unwrap_or_else(|| Self::parse_any(header, message)))
    }

    /// Reads a standard query that has one uncompressed question and, at most, an OPT record of a
    /// usual shape.
    fn parse_usual(header: [u8; 4], message: &'a [u8]) -> Option<Self> {
        let ([_, _, flags, _, 0, 1, 0, 0, 0, 0, 0, additionals], body) =
            message.split_first_chunk()?
        else {
            return None;
        };
        let mut end = 0;
        while let length @ 1..=63 = *body.get(end)? {
            end += 1 + usize::from(length);
        }
        if flags & OPCODE_MASK != 0 || body[end] != 0 || end >= name::MAX_LEN {
            return None;
        }
        let (name, rest) = body.split_at(end + 1);
        let (&[type_0, type_1, class_0, class_1], rest) = rest.split_first_chunk()?;
        let question = Question {
            name: name.into(),
            record_type: u16::from_be_bytes([type_0, type_1]).into(),
            class: u16::from_be_bytes([class_0, class_1]).into(),
        };
        let edns = match (additionals, rest) {
            (0, []) => None,
            (1, record) => Some(Edns::parse_usual(record)?),
            _ => return None,
        };
        Some(Self {
            header,
            question: Some(question),
            edns,
            fault: None,
        })
    }

    #[cold]
    fn parse_any(header: [u8; 4], message: &[u8]) -> Self {
        let is_query = OpCode::from_u8((header[2] & OPCODE_MASK) >> 3) == OpCode::Query;
        let fault = Some(if is_query {
            ResponseCode::FormErr
        } else {
            ResponseCode::NotImp
        });
        let mut decoder = BinDecoder::new(message);
        let Ok(message) = Message::read(&mut decoder) else {
            return Self {
                header,
                question: None,
                edns: None,
                fault,
            };
        };
        let question = match &message.queries[..] {
            [query] => query.name.to_bytes().ok().map(|name| Question {
                name: name.into(),
                record_type: query.query_type,
                class: query.query_class,
            }),
            _ => None,
        };
        let edns = message.edns.map(|edns| Edns {
            max_payload: edns.max_payload(),
            version: edns.version(),
            dnssec_ok: edns.flags().dnssec_ok,
            fall_through: edns.option(EdnsCode::from(FALL_THROUGH_OPTION)).is_some(),
        });
        let is_sound =
            is_query && question.is_some() && message.answers.is_empty() && decoder.is_empty();
        Self {
            header,
            question,
            edns,
            fault: fault.filter(|_| !is_sound),
        }
    }
}

impl Edns {
    /// Reads an OPT record that ends the message, and that has no options but cookies and our own.
    fn parse_usual(record: &[u8]) -> Option<Self> {
        let (
            &[
                0,
                0,
                41,
                size_0,
                size_1,
                _,
                version,
                flags,
                _,
                length_0,
                length_1,
            ],
            mut options,
        ) = record.split_first_chunk()?
        else {
            return None;
        };
        if options.len() != usize::from(u16::from_be_bytes([length_0, length_1])) {
            return None;
        }
        let mut fall_through = false;
        while !options.is_empty() {
            let (&[code_0, code_1, length_0, length_1], rest) = options.split_first_chunk()?;
            match u16::from_be_bytes([code_0, code_1]) {
                COOKIE_OPTION => {}
                FALL_THROUGH_OPTION => fall_through = true,
                _ => return None,
            }
            options = rest.get(usize::from(u16::from_be_bytes([length_0, length_1]))..)?;
        }
        let max_payload = u16::from_be_bytes([size_0, size_1]).max(512);
        Some(Self {
            max_payload,
            version,
            dnssec_ok: flags & 0x80 != 0,
            fall_through,
        })
    }
}

#[cfg(test)]
pub mod tests {
    use hickory_proto::op::Query;
    use hickory_proto::rr::Name;
    use hickory_proto::rr::rdata::opt::EdnsOption;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    use super::*;
    use crate::table::tests::seeded;

    /// Sound queries of the usual shapes, with any bytes in their names.
    fn usual_query() -> impl Strategy<Value = Vec<u8>> {
        let options = vec(
            (
                select(&[COOKIE_OPTION, FALL_THROUGH_OPTION][..]),
                vec(any::<u8>(), 0..12),
            ),
            0..3,
        );
        let edns = prop::option::of((any::<(u16, u8, bool)>(), options));
        (
            vec(vec(any::<u8>(), 1..=63), 0..4),
            any::<(u16, u16)>(),
            edns,
        )
            .prop_map(|(labels, (id, code), edns)| {
                let mut message = Message::query();
                message.metadata.id = id;
                message.add_query(Query::query(
                    Name::from_labels(labels).unwrap(),
                    code.into(),
                ));
                if let Some(((size, version, dnssec_ok), options)) = edns {
                    let edns = message.edns.insert(hickory_proto::op::Edns::new());
                    edns.set_max_payload(size)
                        .set_version(version)
                        .set_dnssec_ok(dnssec_ok);
                    for (code, data) in options {
                        edns.options_mut().insert(EdnsOption::Unknown(code, data));
                    }
                }
                message.to_vec().unwrap()
            })
    }

    /// Usual queries with a few bytes changed, added or cut off.
    pub fn damaged_query() -> impl Strategy<Value = Vec<u8>> {
        let byte = prop_oneof![any::<u8>(), select(&[0, 1, 2, 41, 63, 64, 0xc0][..])];
        (usual_query(), vec((any::<Index>(), byte, 0..8), 1..3)).prop_map(|(mut message, edits)| {
            for (index, byte, kind) in edits {
                let index = index.index(message.len());
                match kind {
                    0 => message.truncate(index + 1),
                    1 => message.insert(index, byte),
                    2 => message.push(byte),
                    _ => message[index] = byte,
                }
            }
            message
        })
    }

    proptest! {
        #![proptest_config(seeded(3000))]

        #[test]
        fn usual_queries_take_the_fast_path_and_read_as_with_hickory(message in usual_query()) {
            let header = *message.first_chunk().unwrap();
            prop_assert_eq!(Request::parse_usual(header, &message), Some(Request::parse_any(header, &message)));
        }

        #[test]
        fn the_fast_path_accepts_only_what_hickory_reads_the_same(message in damaged_query()) {
            if let Some(request) = Request::parse(&message) {
                prop_assert_eq!(&request, &Request::parse_any(request.header, &message));
            }
        }
    }

    #[test]
    fn a_name_may_have_255_bytes_and_no_more() {
        for (last_label, fault) in [(61, None), (62, Some(ResponseCode::FormErr))] {
            let labels = [63, 63, 63, last_label, 0]
                .map(|length| vec![length; 1 + usize::from(length)])
                .concat();
            let message = [b"\0\0\0\0\0\x01\0\0\0\0\0\0", &labels[..], b"\0\x01\0\x01"].concat();
            assert_eq!(Request::parse(&message).unwrap().fault, fault);
        }
    }
}
