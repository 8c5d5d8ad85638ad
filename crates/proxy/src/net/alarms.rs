//! Coarse timers, which cost one store to set.
//!
//! A connection changes its deadline twice for each request, and nearly never reaches one. With a
//! real timer, that takes a lock each time, and often a system call to wake the runtime.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use slab::Slab;
use tokio::task::spawn_local;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

/// Those of one thread. While there are any, a task looks through them once in each [`Alarms::TICK`].
#[derive(Default)]
pub struct Alarms {
    /// The ticks so far. A thread that is held up counts fewer, so its alarms are late and never early.
    now: Cell<u64>,
    entries: RefCell<Slab<Entry>>,
    is_ticking: Cell<bool>,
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
            if !self.is_ticking.replace(true) {
                spawn_local(self.clone().keep_ticking());
            }
            let key = self.entries.borrow_mut().insert(Entry {
                due: u64::MAX,
                task: cx.waker().clone(),
            });
            let all = self.clone();
            Poll::Ready(Alarm { all, key })
        })
    }

    /// Returns nothing if the next tick comes before `future` is ready.
    pub async fn until_next_tick<F: Future + Unpin>(
        self: &Rc<Self>,
        future: &mut F,
    ) -> Option<F::Output> {
        let alarm = self.add().await;
        alarm.set(Duration::ZERO);
        poll_fn(|cx| match Pin::new(&mut *future).poll(cx) {
            Poll::Pending if alarm.is_due() => Poll::Ready(None),
            polled => polled.map(Some),
        })
        .await
    }

    async fn keep_ticking(self: Rc<Self>) {
        // A timer's lateness would add up over a long alarm, and an interval's does not.
        let mut ticks = interval_at(Instant::now() + Self::TICK, Self::TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !self.entries.borrow().is_empty() {
            ticks.tick().await;
            self.tick();
        }
        self.is_ticking.set(false);
    }

    fn tick(&self) {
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
        alarms.is_ticking.set(true);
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
