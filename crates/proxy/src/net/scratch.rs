//! A thread's buffer for putting a message together. Nearly every one leaves at once, so the same memory
//! serves them all and stays in the processor's cache.

use std::cell::Cell;

const MAX_KEPT_BYTES: usize = 32 * 1024;

thread_local! {
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// An empty buffer with room for at least this much.
#[inline]
pub fn take(bytes: usize) -> Vec<u8> {
    let mut buffer = SPARE.take();
    buffer.reserve(bytes);
    buffer
}

#[inline]
pub fn give_back(mut buffer: Vec<u8>) {
    if (1..=MAX_KEPT_BYTES).contains(&buffer.capacity()) {
        buffer.clear();
        SPARE.set(buffer);
    }
}
