//! The threads that carry traffic, and what they have in common.

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::mpsc;
use tombolo_model::Socket;

use crate::http::MirrorBudget;
use crate::metrics::Totals;
use crate::reason::{Failure, Reason};
use crate::snapshot::Snapshot;
use crate::upstream::Pool;
use crate::{Limits, Options};

/// How many lines a worker logs each second for one reason.
const LOG_LINES_PER_SECOND: u8 = 2;

/// The state of one worker thread.
pub struct Worker {
    pub index: usize,
    pub shared: Arc<Shared>,
    pub pool: Pool,
    pub mirrors: Rc<MirrorBudget>,
    logged: [Cell<u8>; Reason::ALL.len()],
}

/// The state of the whole proxy.
pub struct Shared {
    pub options: Options,
    pub snapshot: ArcSwap<Snapshot>,
    pub totals: Totals,
    mailboxes: Vec<Mailbox>,
}

struct Mailbox {
    jobs: mpsc::UnboundedSender<Job>,
    connections: AtomicUsize,
    /// As of the last second.
    tasks: AtomicUsize,
}

type Task = Box<dyn FnOnce(&Rc<Worker>) + Send>;

enum Job {
    Run(Task),
    Stop,
}

/// The worker threads. Dropping this stops them, with all their connections.
pub struct Threads {
    shared: Arc<Shared>,
    handles: Vec<JoinHandle<()>>,
}

/// One connection's place under the limit, on one worker.
pub struct Permit {
    shared: Arc<Shared>,
    pub worker: usize,
}

pub fn start(options: Options) -> io::Result<(Arc<Shared>, Threads)> {
    let mailbox = |(jobs, receiver)| {
        (
            Mailbox {
                jobs,
                connections: AtomicUsize::new(0),
                tasks: AtomicUsize::new(0),
            },
            receiver,
        )
    };
    let (mailboxes, receivers): (_, Vec<_>) = (0..options.workers.get())
        .map(|_| mailbox(mpsc::unbounded_channel()))
        .unzip();
    let shared = Arc::new(Shared {
        options,
        snapshot: ArcSwap::default(),
        totals: Totals::default(),
        mailboxes,
    });
    let mut threads = Threads {
        shared: shared.clone(),
        handles: Vec::new(),
    };
    for (index, jobs) in receivers.into_iter().enumerate() {
        let shared = shared.clone();
        threads
            .handles
            .push(spawn_thread(format!("proxy-{index}"), move || {
                run(index, shared, jobs)
            })?);
    }
    Ok((shared, threads))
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

async fn run(index: usize, shared: Arc<Shared>, mut jobs: mpsc::UnboundedReceiver<Job>) {
    let worker = Rc::new(Worker {
        index,
        shared,
        pool: Pool::default(),
        mirrors: Rc::default(),
        logged: Default::default(),
    });
    let mut seconds = tokio::time::interval(Duration::from_secs(1));
    loop {
        tokio::select! {
            job = jobs.recv() => match job {
                Some(Job::Run(job)) => job(&worker),
                Some(Job::Stop) | None => return,
            },
            _ = seconds.tick() => {
                worker.pool.tick();
                let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
                worker.shared.mailboxes[index].tasks.store(tasks, Relaxed);
                worker.logged.iter().for_each(|lines| lines.set(0));
            }
        }
    }
}

impl Worker {
    pub fn limits(&self) -> &Limits {
        &self.shared.options.limits
    }

    /// Counts an error, and returns whether the log has room for it.
    pub fn count_error(&self, reason: Reason) -> bool {
        self.shared.totals.errors[reason as usize].add(1);
        let lines = &self.logged[reason as usize];
        lines.replace(lines.get().saturating_add(1)) < LOG_LINES_PER_SECOND
    }

    /// Counts and logs an error that belongs to no request.
    pub fn report(&self, socket: Socket, client: Option<SocketAddr>, failure: &Failure) {
        if !self.count_error(failure.reason) {
            return;
        }
        let reason = failure.reason.code();
        let detail = failure.detail.as_deref();
        let client = client.map(tracing::field::display);
        if failure.reason.status().is_server_error() {
            tracing::warn!(reason, %socket, client, detail, "connection failed");
        } else {
            tracing::info!(reason, %socket, client, detail, "connection refused");
        }
    }
}

impl Shared {
    pub fn run_on(&self, worker: usize, job: impl FnOnce(&Rc<Worker>) + Send + 'static) {
        // A worker that has stopped drops the job, and with it any socket in it.
        let _ = self.mailboxes[worker].jobs.send(Job::Run(Box::new(job)));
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

    pub fn admit(self: &Arc<Self>, worker: usize) -> Result<Permit, Reason> {
        if self.open_connections() >= self.options.limits.max_connections {
            return Err(Reason::ConnectionLimit);
        }
        self.mailboxes[worker].connections.fetch_add(1, Relaxed);
        Ok(Permit {
            shared: self.clone(),
            worker,
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.shared.mailboxes[self.worker]
            .connections
            .fetch_sub(1, Relaxed);
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        for mailbox in &self.shared.mailboxes {
            let _ = mailbox.jobs.send(Job::Stop);
        }
        for handle in self.handles.drain(..) {
            let _ = handle.join();
        }
    }
}

/// Runs hyper's background tasks on the current thread.
#[derive(Clone, Copy)]
pub struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, task: F) {
        tokio::task::spawn_local(task);
    }
}
