//! Reading the fields of an HTTP/1 head.

use super::{Head, SPARE_BYTES, tag};
use crate::message::field_line::{self, FieldError, Scanned};

/// Enough for a browser's request, and the spare ones.
const USUAL_FIELDS: usize = 24;

impl Head<()> {
    /// Reads fields up to an empty line, and returns them with their length. Returns nothing if that line has yet to
    /// come. It may change the case of names in `bytes`.
    #[inline(never)]
    pub fn parse(bytes: &mut [u8], max_fields: usize) -> Result<Option<(Self, usize)>, FieldError> {
        let mut head = Self {
            fields: Vec::with_capacity(USUAL_FIELDS),
            ..Self::default()
        };
        let mut start = 0;
        let mut are_tidy = true;
        let last_line = loop {
            match field_line::scan(&mut bytes[start..])? {
                Scanned::Field { .. } if head.fields.len() == max_fields => {
                    return Err(FieldError::TooLarge);
                }
                Scanned::Field {
                    colon,
                    length,
                    is_tidy,
                } => {
                    let tag = tag(&bytes[start..start + colon]);
                    head.list(start, start + colon, start + length, tag);
                    are_tidy &= is_tidy;
                    start += length;
                }
                Scanned::Empty { length } => break length,
                Scanned::Incomplete => return Ok(None),
            }
        };
        head.text = Vec::with_capacity(start + SPARE_BYTES);
        if are_tidy {
            head.text.extend_from_slice(&bytes[..start]);
        } else {
            for field in std::mem::take(&mut head.fields) {
                let value = &bytes[field.colon as usize + 1..field.end as usize];
                head.push(&bytes[field.name()], value.trim_ascii());
            }
        }
        Ok(Some((head, start + last_line)))
    }

    #[inline(always)]
    pub fn under<Line>(self, line: Line) -> Head<Line> {
        Head {
            line,
            text: self.text,
            fields: self.fields,
            tags: self.tags,
        }
    }
}
