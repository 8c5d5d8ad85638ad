//! Whether a worker has anything to do for clients, which a drain waits to end.

use std::cell::Cell;
use std::rc::Rc;

#[derive(Default)]
pub struct Workload {
    open: Cell<usize>,
    has_ended: Cell<bool>,
}

/// Counts as one open request, tunnel or UDP session.
pub struct Work(Rc<Workload>);

impl Workload {
    pub fn begin(self: &Rc<Self>) -> Work {
        self.open.update(|open| open + 1);
        Work(self.clone())
    }

    /// Whether nothing has been open since the last call.
    pub fn was_quiet(&self) -> bool {
        !self.has_ended.take() && self.open.get() == 0
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.0.open.update(|open| open - 1);
        self.0.has_ended.set(true);
    }
}
