//! How many bytes of a request's body have been read. The count outlives the body.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

const MAX_SPARE: usize = 1024;

pub type Tally = Rc<Cell<u64>>;

/// A worker's spare ones, so that a request need not allocate its own.
#[derive(Default)]
pub struct Tallies(RefCell<Vec<Tally>>);

impl Tallies {
    pub fn take(&self) -> Tally {
        self.0.borrow_mut().pop().unwrap_or_default()
    }

    pub fn give_back(&self, tally: Tally) {
        let mut spare = self.0.borrow_mut();
        if Rc::strong_count(&tally) == 1 && spare.len() < MAX_SPARE {
            tally.set(0);
            spare.push(tally);
        }
    }
}
