//! The records of one name, encoded once and packed into one run of bytes.
//!
//! The run is a list of sets. Each has the type and TTL that its records share, as on the wire;
//! then the count and the total size of its records; then each record's length and data, as on the
//! wire.

use hickory_proto::rr::rdata::{CNAME, SRV, TXT};
use hickory_proto::rr::{DNSClass, RData, RecordType};
use hickory_proto::serialize::binary::{BinEncodable, BinEncoder, NameEncoding};
use tombolo_model::dns::{Entry, Record};

use crate::name;

/// More records of one type than this fit in no message.
const MAX_SET_SIZE: usize = u16::MAX as usize;
const SET_HEADER_LEN: usize = 12;
/// RFC 2181 has larger values read as zero.
const MAX_TTL: u32 = i32::MAX as u32;

/// Packs an entry of the Model. A record whose target is no valid name is left out.
pub fn from_entry(entry: &Entry) -> Vec<u8> {
    let target = |text: &str| name::encode(text).map(|wire| name::to_hickory(&wire));
    let data = entry.records.iter().filter_map(|record| match record {
        Record::Address(address) => Some(RData::from(*address)),
        Record::Cname(text) => Some(RData::CNAME(CNAME(target(text)?))),
        Record::Srv { port, target: text } => {
            Some(RData::SRV(SRV::new(0, 100, *port, target(text)?)))
        }
        Record::Txt(text) if text.is_empty() => TXT::try_from(String::new()).ok().map(RData::TXT),
        Record::Txt(text) => TXT::try_new(text.as_bytes().chunks(255))
            .ok()
            .map(RData::TXT),
    });
    pack(entry.ttl, &data.collect::<Vec<_>>())
}

/// Packs records, of which those of one type must be adjacent.
pub fn pack(ttl: u32, records: &[RData]) -> Vec<u8> {
    let mut packed = Vec::new();
    for set in records.chunk_by(|a, b| a.record_type() == b.record_type()) {
        let encoded: Vec<_> = set.iter().filter_map(encode).take(MAX_SET_SIZE).collect();
        let body = encoded.concat();
        let Ok(size @ 1..) = u32::try_from(body.len()) else {
            continue;
        };
        packed.extend(u16::from(set[0].record_type()).to_be_bytes());
        packed.extend(ttl.min(MAX_TTL).to_be_bytes());
        packed.extend((encoded.len() as u16).to_be_bytes());
        packed.extend(size.to_be_bytes());
        packed.extend(body);
    }
    packed
}

/// Encodes a record's length and data.
fn encode(data: &RData) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut encoder = BinEncoder::new(&mut bytes);
    encoder.set_name_encoding(NameEncoding::Uncompressed);
    data.emit(&mut encoder).ok()?;
    Some([&u16::try_from(bytes.len()).ok()?.to_be_bytes(), &bytes[..]].concat())
}

/// Packed records, which iterate as their sets.
#[derive(Clone, Copy, Default)]
pub struct Records<'a>(pub &'a [u8]);

impl<'a> Records<'a> {
    pub fn of_type(mut self, record_type: RecordType) -> Option<RecordSet<'a>> {
        let code = u16::from(record_type).to_be_bytes();
        self.find(|set| set.fields.starts_with(&code))
    }

    /// Returns the target of the CNAME, if there is one.
    pub fn alias(self) -> Option<&'a [u8]> {
        self.of_type(RecordType::CNAME).map(RecordSet::first_data)
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = RecordSet<'a>;

    fn next(&mut self) -> Option<RecordSet<'a>> {
        let (header, rest) = self.0.split_first_chunk::<SET_HEADER_LEN>()?;
        let [
            type_0,
            type_1,
            ttl_0,
            ttl_1,
            ttl_2,
            ttl_3,
            count_0,
            count_1,
            size_0,
            size_1,
            size_2,
            size_3,
        ] = *header;
        let (body, rest) =
            rest.split_at(u32::from_be_bytes([size_0, size_1, size_2, size_3]) as usize);
        self.0 = rest;
        let [class_0, class_1] = u16::from(DNSClass::IN).to_be_bytes();
        let fields = [type_0, type_1, class_0, class_1, ttl_0, ttl_1, ttl_2, ttl_3];
        Some(RecordSet {
            fields,
            count: u16::from_be_bytes([count_0, count_1]),
            body,
        })
    }
}

/// One or more records of the same name and type.
#[derive(Clone, Copy)]
pub struct RecordSet<'a> {
    /// Type, class and TTL.
    pub fields: [u8; 8],
    pub count: u16,
    pub body: &'a [u8],
}

impl<'a> RecordSet<'a> {
    /// Returns each record's length and data.
    pub fn records(self) -> impl Iterator<Item = &'a [u8]> + Clone {
        let mut rest = self.body;
        std::iter::from_fn(move || {
            let length = u16::from_be_bytes(*rest.first_chunk()?);
            rest.split_off(..2 + usize::from(length))
        })
    }

    /// Returns the data of the first record.
    pub fn first_data(self) -> &'a [u8] {
        self.records().next().map_or(&[], |record| &record[2..])
    }

    pub fn with_ttl(mut self, ttl: u32) -> Self {
        self.fields[4..].copy_from_slice(&ttl.to_be_bytes());
        self
    }
}
