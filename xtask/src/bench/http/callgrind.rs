//! Runs a server under callgrind, and reads what it has counted.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tombolo_tools::{self as tools, Tool};

use crate::server::Server;

/// The work of all threads between two dumps.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub instructions: u64,
    pub system_calls: u64,
    pub allocations: u64,
}

/// One run of callgrind, whose files lie in a folder of its own.
pub struct Callgrind {
    folder: PathBuf,
    dumps: u32,
}

impl Callgrind {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, dumps: 0 }
    }

    /// Returns the command line that runs `binary`, up to that program's own arguments.
    pub fn command_line(&self, binary: &Path) -> Result<Vec<OsString>> {
        Ok(vec![
            tools::path(Tool::Valgrind)?.into(),
            "--tool=callgrind".into(),
            "--collect-systime=yes".into(),
            "--compress-strings=no".into(),
            format!("--callgrind-out-file={}/dump", self.folder.display()).into(),
            self.pipes().into(),
            binary.into(),
        ])
    }

    /// Returns what the server has done since the last call.
    pub fn take_counts(&mut self, server: &Server) -> Result<Counts> {
        server.wait_until_idle()?;
        let mut vgdb = Command::new(tools::path(Tool::Vgdb)?);
        vgdb.arg(self.pipes()).arg("dump");
        tools::output(&mut vgdb)?;
        self.dumps += 1;
        let file = self.folder.join(format!("dump.{}", self.dumps));
        let dump = fs::read_to_string(&file)?;
        parse(&dump).with_context(|| format!("cannot read {}", file.display()))
    }

    fn pipes(&self) -> String {
        format!("--vgdb-prefix={}/vgdb", self.folder.display())
    }
}

/// Adds up a dump: <https://valgrind.org/docs/manual/cl-format.html>.
fn parse(dump: &str) -> Result<Counts> {
    ensure!(
        dump.contains("\npositions: line\n") && dump.contains("\nevents: Ir sysCount"),
        "it does not count instructions and system calls"
    );
    let mut counts = Counts::default();
    let mut function = "";
    let mut callee = "";
    let mut lines = dump.lines();
    while let Some(line) = lines.next() {
        if let Some(name) = line.strip_prefix("fn=") {
            function = name;
        } else if let Some(name) = line.strip_prefix("cfn=") {
            callee = name;
        } else if let Some(call) = line.strip_prefix("calls=") {
            if is_allocation(function, callee) {
                counts.allocations += column(call, 0)?;
            }
            // The next line is the cost of the call, which the callee's own lines hold too.
            lines.next();
        } else if line.starts_with(|first: char| first.is_ascii_digit() || "+-*".contains(first)) {
            counts.instructions += column(line, 1)?;
            // Only valgrind, which hides the vDSO, makes a system call of reading the clock.
            if !function.contains("clock_gettime") {
                counts.system_calls += column(line, 2)?;
            }
        }
    }
    Ok(counts)
}

/// Whether a call enters mimalloc to get a block, or to resize one.
fn is_allocation(caller: &str, callee: &str) -> bool {
    let is_internal = caller.trim_start_matches('_').starts_with("mi_");
    !is_internal && callee.starts_with("mi_") && callee.contains("alloc")
}

/// Zeros at the end of a line are left out.
fn column(line: &str, index: usize) -> Result<u64> {
    Ok(line.split_whitespace().nth(index).unwrap_or("0").parse()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_counted_once_and_reading_the_clock_is_no_system_call() {
        let dump = "version: 1
positions: line
event: sysTime : sysTime (elapsed ms)
events: Ir sysCount sysTime

fn=handle
0 100
cfn=mi_malloc_aligned
calls=3 0
0 50
cfn=mi_free
calls=3 0
* 10
cfn=writev
calls=2 26
+1 8 2 1

fn=mi_malloc_aligned
0 20
cfn=mi_malloc
calls=3 0
0 30

fn=mi_malloc
0 30

fn=mi_free
0 10

fn=writev
26 6
-1 2 2 1

fn=clock_gettime@@GLIBC_2.17
30 7 1

totals: 175 3 1
";
        let expected = Counts {
            instructions: 175,
            system_calls: 2,
            allocations: 3,
        };
        assert_eq!(parse(dump).unwrap(), expected);
    }
}
