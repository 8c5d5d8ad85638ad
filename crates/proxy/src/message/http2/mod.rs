//! Bodies on the streams of the h2 crate, which clients and backends share.

mod receiving;
mod sending;

pub use receiving::StreamBody;
pub use sending::{FirstFrame, send_body};

/// How many bytes the other side may send on one stream ahead of what we have passed on.
pub const STREAM_WINDOW: u32 = 512 * 1024;
/// A body is read on only while less than this waits in its stream to be sent.
pub const STREAM_SEND_BYTES: usize = 32 * 1024;

/// The window of a connection, which stalled streams cannot use up and so starve the rest.
pub fn connection_window(max_streams: u32) -> u32 {
    const LARGEST: u32 = (1 << 31) - 1;
    STREAM_WINDOW
        .saturating_mul(max_streams.max(1))
        .min(LARGEST)
}
