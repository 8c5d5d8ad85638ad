//! A reader's terminal: one bash that keeps its folder, variables and jobs from block to block.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tombolo_lab::{Lab, Tool, tombolo_binary, tools};

pub struct Shell {
    bash: Child,
    input: ChildStdin,
    /// Gets a line at the end of each block: whether any of its commands failed.
    verdicts: BufReader<ChildStdout>,
    home: PathBuf,
    blocks: usize,
}

/// What a block did.
pub struct Outcome {
    pub has_failed: bool,
    /// Standard output and standard error, interleaved.
    pub output: String,
}

impl Shell {
    /// Starts in a new folder of the lab that has `examples`, as the repository does.
    pub fn open(lab: &Lab, name: &str) -> Result<Self> {
        let home = lab.dir().join(name);
        // On a terminal, curl shows no meter.
        lab.write(&format!("{name}/.curlrc"), "no-progress-meter\n")?;
        symlink(tools::repository().join("examples"), home.join("examples"))?;
        let programs = home.join("bin");
        fs::create_dir(&programs)?;
        symlink(tombolo_binary()?, programs.join("tombolo"))?;
        symlink(tools::path(Tool::Curl)?, programs.join("curl"))?;

        let mut bash = Command::new("bash")
            .current_dir(&home)
            .env(
                "PATH",
                format!("{}:{}", programs.display(), env::var("PATH")?),
            )
            .env("CURL_HOME", &home)
            .env("TMPDIR", &home)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut input = bash.stdin.take().context("no input")?;
        writeln!(input, "set -o pipefail; trap 'has_failed=true' ERR")?;
        Ok(Self {
            input,
            verdicts: BufReader::new(bash.stdout.take().context("no output")?),
            bash,
            home,
            blocks: 0,
        })
    }

    pub fn run(&mut self, block: &str) -> Result<Outcome> {
        // A job goes on writing to its block's file, so no other block may use that.
        self.blocks += 1;
        let file = self.home.join(format!("{}.out", self.blocks));
        writeln!(
            self.input,
            "has_failed=false\n{{ {block}\n}} </dev/null >{} 2>&1\necho $has_failed",
            file.display()
        )?;
        let mut verdict = String::new();
        self.verdicts.read_line(&mut verdict)?;
        Ok(Outcome {
            has_failed: verdict.trim().parse().context("the shell has ended")?,
            output: fs::read_to_string(file)?,
        })
    }

    /// Kills the jobs, so that their ports are free.
    pub fn close(mut self) -> Result<()> {
        self.run("kill -KILL $(jobs -p); wait")?;
        drop(self.input);
        ensure!(self.bash.wait()?.success(), "the shell failed");
        Ok(())
    }
}
