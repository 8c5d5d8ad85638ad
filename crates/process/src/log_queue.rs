//! Log lines on their way to standard error or output. Whoever logs never waits for its reader.
//!
//! `tracing-appender` bounds its queue in lines, and a client chooses how long a line is.

use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use tracing_subscriber::fmt::MakeWriter;

/// With this much unwritten, new lines are dropped.
const MAX_QUEUED_BYTES: usize = 2 * 1024 * 1024;
/// How long a process that is ending waits for its last lines to be read.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct LogQueue(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    filled: Condvar,
    emptied: Condvar,
    dropped: Counter,
}

#[derive(Default)]
struct State {
    lines: Vec<u8>,
    is_writing: bool,
}

impl LogQueue {
    /// Starts the thread that writes to `sink`.
    pub fn start(sink: impl Write + Send + 'static) -> io::Result<Self> {
        let queue = Self::default();
        let shared = queue.0.clone();
        std::thread::Builder::new()
            .name("log".to_owned())
            .spawn(move || shared.write_forever(sink))?;
        Ok(queue)
    }

    pub fn register(&self, registry: &mut Registry) {
        let help = "Log lines dropped because they were not read in time";
        registry.register("log_lines_dropped", help, self.0.dropped.clone());
    }

    /// Waits a moment for what has been logged to be written.
    pub fn flush(&self) {
        let is_busy = |state: &mut State| state.is_writing || !state.lines.is_empty();
        drop(
            self.0
                .emptied
                .wait_timeout_while(self.0.lock(), FLUSH_TIMEOUT, is_busy),
        );
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write_forever(&self, mut sink: impl Write) {
        loop {
            let mut state = self.lock();
            state.is_writing = false;
            self.emptied.notify_all();
            let waited = self
                .filled
                .wait_while(state, |state| state.lines.is_empty());
            let mut state = waited.unwrap_or_else(PoisonError::into_inner);
            state.is_writing = true;
            let lines = std::mem::take(&mut state.lines);
            drop(state);
            // There is nowhere to say that the log cannot be written.
            sink.write_all(&lines).ok();
        }
    }
}

/// The subscriber writes each line in one call.
impl Write for &LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut state = self.0.lock();
        if state.lines.len() >= MAX_QUEUED_BYTES {
            self.0.dropped.inc();
            return Ok(line.len());
        }
        if state.lines.is_empty() && !state.is_writing {
            self.0.filled.notify_one();
        }
        state.lines.extend_from_slice(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<'a> MakeWriter<'a> for LogQueue {
    type Writer = &'a Self;

    fn make_writer(&'a self) -> &'a Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn with_no_reader_whole_lines_are_dropped_and_counted() {
        const LINES: usize = 10_000;
        let (reader, writer) = io::pipe().unwrap();
        let queue = LogQueue::start(writer).unwrap();
        let line = "x".repeat(999);
        for _ in 0..LINES {
            (&queue).write_all(format!("{line}\n").as_bytes()).unwrap();
        }
        let dropped = queue.0.dropped.get() as usize;
        assert!((LINES / 2..LINES).contains(&dropped), "{dropped}");

        let mut read = BufReader::new(reader).lines().map(Result::unwrap);
        assert!(read.by_ref().take(LINES - dropped).all(|it| it == line));
        (&queue).write_all(b"later\n").unwrap();
        assert_eq!(read.next().unwrap(), "later");
    }
}
