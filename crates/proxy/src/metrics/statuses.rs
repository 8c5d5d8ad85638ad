//! The values of the label `status`. A backend could send 900, so rare ones count under their class.

use super::{CLASSES, class_of};

const LISTED: [u16; 38] = [
    101, 200, 201, 202, 204, 206, 301, 302, 303, 304, 307, 308, 400, 401, 402, 403, 404, 405, 406,
    408, 409, 410, 412, 413, 415, 416, 421, 422, 426, 429, 431, 444, 499, 500, 501, 502, 503, 504,
];

pub const COUNT: usize = CLASSES.len() + LISTED.len();

/// By status. The classes come first.
static POSITIONS: [u8; 600] = {
    let mut positions = [0; 600];
    let mut status = 0;
    while status < positions.len() {
        positions[status] = class_of(status as u16) as u8;
        status += 1;
    }
    let mut at = 0;
    while at < LISTED.len() {
        positions[LISTED[at] as usize] = (CLASSES.len() + at) as u8;
        at += 1;
    }
    positions
};

#[inline]
pub fn position(status: u16) -> usize {
    POSITIONS[usize::from(status).min(POSITIONS.len() - 1)].into()
}

pub fn label(position: usize) -> String {
    match position.checked_sub(CLASSES.len()) {
        Some(at) => LISTED[at].to_string(),
        None => CLASSES[position].to_owned(),
    }
}

pub fn is_server_error(position: usize) -> bool {
    match position.checked_sub(CLASSES.len()) {
        Some(at) => LISTED[at] >= 500,
        None => position == class_of(500),
    }
}
