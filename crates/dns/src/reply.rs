//! Writes a reply by copying records that are already in wire form.

use hickory_proto::op::ResponseCode;

use crate::records::RecordSet;
use crate::request::{Edns, HEADER_LEN, Request};

/// The largest reply over UDP, which no usual path has to fragment.
pub const MAX_UDP_PAYLOAD: u16 = 1232;
const MAX_PLAIN_UDP_PAYLOAD: u16 = 512;
const OPT_LEN: usize = 11;
/// An owner, as a pointer; then type, class and TTL.
pub const RECORD_PREFIX_LEN: usize = 10;
/// The last offset that a compression pointer can hold.
const MAX_POINTER: usize = 0x3fff;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Udp,
    Tcp,
}

/// A section, as the offset of its count in the header.
#[derive(Clone, Copy)]
pub enum Section {
    Answer = 6,
    Authority = 8,
    Additional = 10,
}

/// What was sent, for the metrics.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sent {
    pub code: ResponseCode,
    pub truncated: bool,
}

/// A reply in the making. Add records section by section, and then finish it.
pub struct Reply<'a> {
    bytes: &'a mut Vec<u8>,
    transport: Transport,
    edns: Option<Edns>,
    question_end: usize,
    /// How long the message may get before its OPT record.
    limit: usize,
    truncated: bool,
}

impl<'a> Reply<'a> {
    /// Starts a reply in `bytes`, with the request's ID, opcode, RD and CD flags, and question.
    pub fn new(request: &Request, transport: Transport, bytes: &'a mut Vec<u8>) -> Self {
        let [id_0, id_1, flags_0, flags_1] = request.header;
        let questions = request.question.is_some().into();
        bytes.clear();
        bytes.extend([
            id_0,
            id_1,
            0x80 | flags_0 & 0x79,
            flags_1 & 0x10,
            0,
            questions,
            0,
            0,
            0,
            0,
            0,
            0,
        ]);
        if let Some(question) = &request.question {
            bytes.extend_from_slice(&question.name);
            bytes.extend(u16::from(question.record_type).to_be_bytes());
            bytes.extend(u16::from(question.class).to_be_bytes());
        }
        let size = match transport {
            Transport::Udp => request.edns.map_or(MAX_PLAIN_UDP_PAYLOAD, |edns| {
                edns.max_payload.min(MAX_UDP_PAYLOAD)
            }),
            Transport::Tcp => u16::MAX,
        };
        let limit = usize::from(size) - request.edns.map_or(0, |_| OPT_LEN);
        Self {
            question_end: bytes.len(),
            bytes,
            transport,
            edns: request.edns,
            limit,
            truncated: false,
        }
    }

    /// Returns the offset at which the next record will start.
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn set_authoritative(&mut self) {
        self.bytes[2] |= 0x04;
    }

    /// Sends the client to TCP.
    pub fn truncate(&mut self) {
        self.truncated = true;
    }

    /// Adds a set, starting from its record `first`. Its owner is the name at the offset `owner`.
    ///
    /// A set that does not fit truncates a UDP reply. Over TCP the client has nowhere else to go,
    /// and gets what fits.
    pub fn add(&mut self, section: Section, owner: usize, set: RecordSet, first: u16) {
        if self.transport == Transport::Udp && !self.has_room_for(set) {
            return self.truncate();
        }
        let pointer = (0xc000 | owner as u16).to_be_bytes();
        let section = section as usize;
        let mut count = u16::from_be_bytes([self.bytes[section], self.bytes[section + 1]]);
        for record in set
            .records()
            .skip(first.into())
            .chain(set.records().take(first.into()))
        {
            if self.bytes.len() + RECORD_PREFIX_LEN + record.len() > self.limit {
                break;
            }
            self.bytes.extend(pointer);
            self.bytes.extend(set.fields);
            self.bytes.extend_from_slice(record);
            count += 1;
        }
        self.bytes[section..section + 2].copy_from_slice(&count.to_be_bytes());
    }

    /// Adds a set that the client can do without, if all of it fits.
    pub fn add_additional(&mut self, owner: usize, set: RecordSet) {
        if owner <= MAX_POINTER && self.has_room_for(set) {
            self.add(Section::Additional, owner, set, 0);
        }
    }

    fn has_room_for(&self, set: RecordSet) -> bool {
        let size = set.body.len() + usize::from(set.count) * RECORD_PREFIX_LEN;
        self.bytes.len() + size <= self.limit
    }

    pub fn finish(self, code: ResponseCode) -> Sent {
        if self.truncated {
            // Part of an answer could be mistaken for the whole.
            self.bytes.truncate(self.question_end);
            self.bytes[Section::Answer as usize..HEADER_LEN].fill(0);
            self.bytes[2] |= 0x02;
        }
        self.bytes[3] |= code.low();
        if let Some(edns) = self.edns {
            let [size_0, size_1] = MAX_UDP_PAYLOAD.to_be_bytes();
            self.bytes.extend([
                0,
                0,
                41,
                size_0,
                size_1,
                code.high(),
                0,
                u8::from(edns.dnssec_ok) << 7,
                0,
                0,
                0,
            ]);
            let count = &mut self.bytes[Section::Additional as usize..HEADER_LEN];
            let with_opt = u16::from_be_bytes([count[0], count[1]]) + 1;
            count.copy_from_slice(&with_opt.to_be_bytes());
        }
        Sent {
            code,
            truncated: self.truncated,
        }
    }
}
