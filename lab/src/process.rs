//! Child processes and their logs.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fs, os::unix::process::CommandExt};

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::eventually;

/// A running program. Dropping it kills the program.
#[must_use = "dropping a process kills it"]
pub struct Process {
    child: Mutex<Child>,
    reader: JoinHandle<()>,
    /// The reader passes it before each line.
    gate: Arc<Mutex<()>>,
    log: Log,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command, log: Log) -> Result<Self> {
        let (reader, writer) = io::pipe()?;
        let child = command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn();
        // The command would otherwise hold the pipe open.
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let child = child.with_context(|| format!("cannot run {:?}", command.get_program()))?;
        let sink = log.clone();
        let gate = Arc::<Mutex<()>>::default();
        let readers_gate = gate.clone();
        let reader = thread::spawn(move || {
            for line in BufReader::new(reader).split(b'\n').map_while(Result::ok) {
                drop(readers_gate.lock());
                sink.push(String::from_utf8_lossy(&line).into_owned());
            }
        });
        Ok(Self {
            child: Mutex::new(child),
            reader,
            gate,
            log,
        })
    }

    /// Returns the process ID, as the lab's `/proc` has it.
    pub fn id(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// Returns standard output and standard error so far, interleaved.
    pub fn logs(&self) -> String {
        self.log.text(Timestamp::MIN, usize::MAX)
    }

    /// Waits for a line that contains `text`, and returns it. It fails at once if the program has
    /// ended without one.
    pub fn wait_for_log(&self, text: &str) -> Result<String> {
        let line = eventually(&format!("{text:?} in the log of {}", self.log.name), || {
            let ended = self.reader.is_finished();
            let line = self
                .logs()
                .lines()
                .find(|line| line.contains(text))
                .map(str::to_owned);
            ensure!(ended || line.is_some(), "no such line");
            Ok(line)
        })?;
        line.with_context(|| format!("{} ended without logging {text:?}", self.log.name))
    }

    /// Fills the pipe of the program's output, and reads none of it until the guard is dropped.
    pub fn block_log(&self) -> Result<MutexGuard<'_, ()>> {
        let guard = self.gate.lock().unwrap();
        let mut pipe = fs::File::options()
            .write(true)
            .custom_flags(nix::libc::O_NONBLOCK)
            .open(format!("/proc/{}/fd/2", self.id()))?;
        let filler = format!("{:1023}\n", "");
        // The reader may take one more buffer before it comes to the gate.
        for _ in 0..2 {
            while pipe.write_all(filler.as_bytes()).is_ok() {}
            thread::sleep(Duration::from_millis(100));
        }
        Ok(guard)
    }

    /// Returns a field of `/proc/PID/status` that is in KiB, such as `RssAnon`.
    pub fn memory_kib(&self, field: &str) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id()))?;
        let amount = status.lines().find_map(|line| {
            line.strip_prefix(field)?
                .strip_prefix(':')?
                .trim()
                .strip_suffix(" kB")
        });
        Ok(amount.with_context(|| format!("no {field}"))?.parse()?)
    }

    /// Sends a signal. It fails if the program has ended.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        let mut child = self.child.lock().unwrap();
        ensure!(
            child.try_wait()?.is_none(),
            "{} has already ended",
            self.log.name
        );
        Ok(kill(Pid::from_raw(child.id().try_into()?), signal)?)
    }

    /// Returns how the program ended, or `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child
            .lock()
            .unwrap()
            .try_wait()
            .expect("the process is our child")
    }

    /// Waits until the program has ended and its log is complete.
    pub fn wait(&self) -> Result<ExitStatus> {
        eventually(&format!("{} to end", self.log.name), || {
            self.exit_status()
                .filter(|_| self.reader.is_finished())
                .context("it is still running")
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(child) = self.child.get_mut() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// The output of one program, with the time of each line.
#[derive(Clone)]
pub(crate) struct Log {
    name: Arc<str>,
    /// How many lines a failed test shows.
    shown: usize,
    lines: Arc<Mutex<Vec<(Timestamp, String)>>>,
}

impl Log {
    pub fn push(&self, line: String) {
        self.lines.lock().unwrap().push((Timestamp::now(), line));
    }

    /// Returns the last `count` lines, less those from before `since`.
    pub fn text(&self, since: Timestamp, count: usize) -> String {
        let lines = self.lines.lock().unwrap();
        let tail = lines[lines.len().saturating_sub(count)..].iter();
        tail.filter(|(time, _)| *time >= since)
            .flat_map(|(_, line)| [line, "\n"])
            .collect()
    }
}

/// Every log of the lab.
#[derive(Clone, Default)]
pub(crate) struct Logs(Arc<Mutex<Vec<Log>>>);

impl Logs {
    pub fn create(&self, name: &str) -> Log {
        self.add(name, 60)
    }

    /// Creates the log of a program that is rarely to blame for a failure.
    pub fn create_minor(&self, name: &str) -> Log {
        self.add(name, 3)
    }

    fn add(&self, name: &str, shown: usize) -> Log {
        let log = Log {
            name: name.into(),
            shown,
            lines: Arc::default(),
        };
        self.0.lock().unwrap().push(log.clone());
        log
    }

    pub fn print_tails(&self) {
        for log in self.0.lock().unwrap().iter() {
            let tail = log.text(Timestamp::MIN, log.shown);
            if !tail.is_empty() {
                eprintln!("---- end of the log of {} ----\n{tail}", log.name);
            }
        }
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        for (index, log) in self.0.lock().unwrap().iter().enumerate() {
            let file = folder.join(format!("{}.{index}.log", log.name.replace('/', "_")));
            fs::write(file, log.text(Timestamp::MIN, usize::MAX))?;
        }
        Ok(())
    }
}

/// Splits arguments as a shell would, with no expansion.
pub(crate) fn split(args: &str) -> Result<Vec<String>> {
    shlex::split(args).with_context(|| format!("a quote is left open in: {args}"))
}
