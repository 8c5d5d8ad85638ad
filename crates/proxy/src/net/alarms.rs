//! Coarse timers, which cost one store to set.
//!
//! A connection changes its deadline twice for each request, and nearly never reaches one. With a
//! real timer, that takes a lock each time, and often a system call to wake the runtime.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use slab::Slab;

/// Those of one thread, which must call [`Alarms::tick`] once in each [`Alarms::TICK`].
#[derive(Default)]
pub struct Alarms {
    /// The ticks so far. A thread that is held up counts fewer, so its alarms are late and never early.
    now: Cell<u64>,
    entries: RefCell<Slab<Entry>>,
}

struct Entry {
    due: u64,
    task: Waker,
}

/// Once it is due, it wakes its task at every tick until it is set again.
pub struct Alarm {
    all: Rc<Alarms>,
    key: usize,
}

impl Alarms {
    pub const TICK: Duration = Duration::from_millis(100);

    /// One for the calling task, which is not set.
    pub fn add(self: &Rc<Self>) -> impl Future<Output = Alarm> {
        poll_fn(|cx| {
            let key = self.entries.borrow_mut().insert(Entry {
                due: u64::MAX,
                task: cx.waker().clone(),
            });
            let all = self.clone();
            Poll::Ready(Alarm { all, key })
        })
    }

    pub fn tick(&self) {
        self.now.update(|now| now + 1);
        let mut entries = self.entries.borrow_mut();
        if entries.len() < entries.capacity() / 4 {
            entries.shrink_to_fit();
        }
        for (_, entry) in entries.iter() {
            if entry.due <= self.now.get() {
                entry.task.wake_by_ref();
            }
        }
    }

    /// Wakes every task that has an alarm, for news that none of them waits for. No alarm becomes due.
    pub fn wake_all(&self) {
        for (_, entry) in self.entries.borrow().iter() {
            entry.task.wake_by_ref();
        }
    }
}

impl Alarm {
    /// Makes it due at the first tick by which this time has surely passed.
    #[inline]
    pub fn set(&self, after: Duration) {
        let millis = u64::try_from(after.as_millis()).unwrap_or(u64::MAX);
        let ticks = millis.div_ceil(Alarms::TICK.as_millis() as u64) + 1;
        self.all.entries.borrow_mut()[self.key].due = self.all.now.get() + ticks;
    }

    pub fn is_due(&self) -> bool {
        self.all.entries.borrow()[self.key].due <= self.all.now.get()
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.all.entries.borrow_mut().remove(self.key);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn an_alarm_is_due_only_after_all_of_its_time() {
        let alarms = Rc::new(Alarms::default());
        let alarm = alarms.add().now_or_never().unwrap();
        // The first tick may come at once.
        for (millis, ticks) in [(0, 1), (1, 2), (100, 2), (101, 3), (1000, 11)] {
            alarm.set(Duration::from_millis(millis));
            for _ in 0..ticks {
                assert!(!alarm.is_due(), "{millis}");
                alarms.tick();
            }
            assert!(alarm.is_due(), "{millis}");
        }
        alarm.set(Duration::MAX);
        assert!(!alarm.is_due());
    }
}
