//! The thread that measures memory. It has no other work that could make it late.

use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::threads::Workers;
use crate::net::Pressure;

/// How often workers give freed memory back while it is short, so that it stops counting.
const RELEASE_PERIOD: Duration = Duration::from_millis(200);
const WARNING_PERIOD: Duration = Duration::from_secs(60);

/// The thread ends soon after the workers are gone.
pub fn watch(workers: &Arc<Workers>) -> io::Result<()> {
    let workers = Arc::downgrade(workers);
    std::thread::Builder::new()
        .name("proxy-memory".into())
        .spawn(move || run(&workers))?;
    Ok(())
}

fn run(workers: &Weak<Workers>) {
    let mut next_release = Instant::now();
    let mut next_warning = Instant::now();
    while let Some(workers) = workers.upgrade() {
        let options = &workers.shared.options;
        let memory = &workers.shared.memory;
        let sockets = workers.shared.descriptors.kernel_bytes();
        let pause = memory.record((options.memory_in_use)() + sockets);
        let is_short = memory.pressure() > Pressure::None;
        let now = Instant::now();
        if is_short && now >= next_release {
            next_release = now + RELEASE_PERIOD;
            for worker in 0..workers.count() {
                workers.run_on(worker, |worker| (worker.options().release_memory)());
            }
        }
        if is_short && now >= next_warning {
            next_warning = now + WARNING_PERIOD;
            tracing::warn!(
                used_mib = memory.in_use() >> 20,
                limit_mib = options.limits.max_memory >> 20,
                "memory is short, so stalled clients and backed-up Services are shed; if this lasts, raise the memory limit"
            );
        }
        drop(workers);
        std::thread::sleep(pause);
    }
}
