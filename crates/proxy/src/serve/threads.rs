//! The threads that carry traffic, and how connections are shared out among them.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::mpsc;

use super::memory;
use crate::exchange::{Shared, Worker};
use crate::message::Reason;
use crate::net::Descriptor;
use crate::options::Options;

/// After this long without a turn of its event loop, a worker is stuck.
const STUCK_SECONDS: usize = 15;

/// The worker threads. Dropping this stops them, with all their connections.
pub struct Threads {
    pub workers: Arc<Workers>,
    handles: Vec<JoinHandle<()>>,
}

/// Reaches each worker from any thread.
pub struct Workers {
    pub shared: Arc<Shared>,
    mailboxes: Vec<Mailbox>,
}

struct Mailbox {
    jobs: mpsc::UnboundedSender<Job>,
    connections: AtomicUsize,
    /// As of the last second.
    tasks: AtomicUsize,
    /// Counted by the control thread and cleared by the worker. A clock would blame the worker for a
    /// pause of the whole process.
    silent_seconds: AtomicUsize,
    /// How long it has had nothing to do for clients.
    quiet_seconds: AtomicUsize,
}

type Task = Box<dyn FnOnce(&Rc<Worker>) + Send>;

enum Job {
    Run(Task),
    Stop,
}

/// One connection's place under the limit, on one worker.
pub struct Permit {
    workers: Arc<Workers>,
    pub worker: usize,
}

impl Threads {
    pub fn start(options: Options) -> io::Result<Self> {
        let mut mailboxes = Vec::new();
        let mut receivers = Vec::new();
        for _ in 0..options.workers.get() {
            let (jobs, receiver) = mpsc::unbounded_channel();
            mailboxes.push(Mailbox {
                jobs,
                connections: AtomicUsize::new(0),
                tasks: AtomicUsize::new(0),
                silent_seconds: AtomicUsize::new(0),
                quiet_seconds: AtomicUsize::new(0),
            });
            receivers.push(receiver);
        }
        let shared = Arc::new(Shared::new(options));
        let mut threads = Self {
            workers: Arc::new(Workers { shared, mailboxes }),
            handles: Vec::new(),
        };
        for (index, jobs) in receivers.into_iter().enumerate() {
            let workers = threads.workers.clone();
            let handle = spawn_thread(format!("proxy-{index}"), move || run(index, workers, jobs))?;
            threads.handles.push(handle);
        }
        memory::watch(&threads.workers)?;
        Ok(threads)
    }
}

/// Runs a future on a new thread with a runtime of its own. Its tasks end when it does.
pub fn spawn_thread<F: Future<Output = ()>>(
    name: String,
    main: impl FnOnce() -> F + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let (started, outcome) = std::sync::mpsc::channel();
    let thread = std::thread::Builder::new().name(name).spawn(move || {
        match tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build_local(Default::default())
        {
            Ok(runtime) => {
                drop(started);
                runtime.block_on(main());
                runtime.shutdown_background();
            }
            Err(error) => drop(started.send(error)),
        }
    })?;
    outcome.recv().map_or(Ok(thread), Err)
}

async fn run(index: usize, workers: Arc<Workers>, mut jobs: mpsc::UnboundedReceiver<Job>) {
    let worker = Rc::new(Worker::new(index, workers.shared.clone()));
    let mut seconds = tokio::time::interval(Duration::from_secs(1));
    let mut most_tasks = 0;
    loop {
        tokio::select! {
            job = jobs.recv() => match job {
                Some(Job::Run(job)) => job(&worker),
                Some(Job::Stop) | None => return,
            },
            _ = seconds.tick() => {
                worker.tick();
                workers.mailboxes[index].silent_seconds.store(0, Relaxed);
                let quiet_seconds = &workers.mailboxes[index].quiet_seconds;
                if worker.workload.was_quiet() {
                    quiet_seconds.fetch_add(1, Relaxed);
                } else {
                    quiet_seconds.store(0, Relaxed);
                }
                let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
                workers.mailboxes[index].tasks.store(tasks, Relaxed);
                most_tasks = most_tasks.max(tasks);
                if tasks <= most_tasks / 2 {
                    (worker.options().release_memory)();
                    most_tasks = tasks;
                }
            }
        }
    }
}

impl Workers {
    pub fn run_on(&self, worker: usize, job: impl FnOnce(&Rc<Worker>) + Send + 'static) {
        // A worker that has stopped drops the job, and with it any socket in it.
        let _ = self.mailboxes[worker].jobs.send(Job::Run(Box::new(job)));
    }

    pub fn count(&self) -> usize {
        self.mailboxes.len()
    }

    /// Called once a second, by a thread that is no worker.
    pub fn tick(&self) {
        for mailbox in &self.mailboxes {
            mailbox.silent_seconds.fetch_add(1, Relaxed);
        }
    }

    pub fn stuck(&self) -> Option<usize> {
        self.mailboxes
            .iter()
            .position(|mailbox| mailbox.silent_seconds.load(Relaxed) > STUCK_SECONDS)
    }

    /// How long no worker has had a request, a tunnel or a UDP session, as of the last second.
    pub fn quiet_seconds(&self) -> usize {
        let each = self
            .mailboxes
            .iter()
            .map(|it| it.quiet_seconds.load(Relaxed));
        each.min().unwrap_or(0)
    }

    pub fn tasks(&self) -> usize {
        self.mailboxes
            .iter()
            .map(|mailbox| mailbox.tasks.load(Relaxed))
            .sum()
    }

    pub fn open_connections(&self) -> usize {
        self.mailboxes
            .iter()
            .map(|mailbox| mailbox.connections.load(Relaxed))
            .sum()
    }

    /// The worker with the fewest connections, and `preferred` among equals.
    pub fn least_busy(&self, preferred: usize) -> usize {
        let load = |&worker: &usize| {
            (
                self.mailboxes[worker].connections.load(Relaxed),
                worker != preferred,
            )
        };
        (0..self.mailboxes.len())
            .min_by_key(load)
            .unwrap_or(preferred)
    }

    pub fn admit(self: &Arc<Self>, worker: usize) -> Result<(Permit, Descriptor), Reason> {
        let open = self.open_connections();
        if open >= self.shared.options.limits.max_connections {
            return Err(Reason::ConnectionLimit);
        }
        if !self.shared.memory.admits_connection(open) {
            return Err(Reason::MemoryLimit);
        }
        let descriptor = self
            .shared
            .descriptors
            .take()
            .ok_or(Reason::ConnectionLimit)?;
        self.mailboxes[worker].connections.fetch_add(1, Relaxed);
        let permit = Permit {
            workers: self.clone(),
            worker,
        };
        Ok((permit, descriptor))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.workers.mailboxes[self.worker]
            .connections
            .fetch_sub(1, Relaxed);
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        for mailbox in &self.workers.mailboxes {
            let _ = mailbox.jobs.send(Job::Stop);
        }
        for handle in self.handles.drain(..) {
            let _ = handle.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn a_worker_is_stuck_while_something_holds_its_thread() {
        let threads = Threads::start(Options {
            workers: 1.try_into().unwrap(),
            ..Options::default()
        })
        .unwrap();
        let workers = &threads.workers;
        let (held, is_held) = channel();
        let (release, released) = channel::<()>();
        workers.run_on(0, move |_| {
            held.send(()).unwrap();
            released.recv().ok();
        });
        is_held.recv().unwrap();
        for _ in 0..=STUCK_SECONDS {
            assert_eq!(workers.stuck(), None);
            workers.tick();
        }
        assert_eq!(workers.stuck(), Some(0));

        drop(release);
        let is_free = |_| {
            std::thread::sleep(Duration::from_millis(100));
            workers.stuck().is_none()
        };
        assert!((0..300).any(is_free));
    }
}
