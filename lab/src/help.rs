//! Reads what a program prints for `-h`.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::tools;

/// The help of one command.
pub struct Help {
    /// The words that call it, such as `tombolo dns stub`.
    pub command: String,
    pub summary: String,
    /// What follows the command in its usage line, such as `[OPTIONS] <URL>`.
    pub usage: String,
    pub has_subcommands: bool,
    /// Flags and positional arguments, but for `--help`.
    pub arguments: Vec<Argument>,
}

/// One entry of a [`Help`].
pub struct Argument {
    /// Such as `-o, --output <FORMAT>` or `<URL>`.
    pub syntax: String,
    /// The description, with notes such as `[default: text]`.
    pub text: String,
}

impl Help {
    /// Returns the help of a program and of all its commands, each before those below it.
    pub fn of_all(name: &str, program: &Path) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        Self::collect(program, &[name], &mut all)?;
        Ok(all)
    }

    fn collect(program: &Path, words: &[&str], all: &mut Vec<Self>) -> Result<()> {
        // Help shows the values of the variables that are set.
        let text = tools::output(
            Command::new(program)
                .env_clear()
                .args(&words[1..])
                .arg("-h"),
        )?;
        let mut usage = Vec::new();
        let mut subcommands = Vec::new();
        let mut arguments = Vec::<Argument>::new();
        let mut heading = "";
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let (first, rest) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
            let indent = line.len() - line.trim_start().len();
            if let Some(call) = line.strip_prefix("Usage: ") {
                usage = call.split(' ').skip(words.len()).collect();
            }
            match heading {
                _ if indent == 0 => heading = line,
                "Commands:" if first != "help" => subcommands.push(first),
                "Commands:" | "Example:" | "Examples:" => {}
                _ if indent <= 6 => arguments.push(Argument {
                    syntax: first.to_owned(),
                    text: rest.trim().to_owned(),
                }),
                // The description of a long entry has a line of its own.
                _ => {
                    let entry = arguments.last_mut().context("a description of nothing")?;
                    entry.text = line.trim().to_owned();
                }
            }
        }
        arguments.retain(|argument| argument.syntax != "-h, --help");
        all.push(Self {
            command: words.join(" "),
            summary: text.lines().next().unwrap_or_default().to_owned(),
            usage: usage.join(" "),
            has_subcommands: !subcommands.is_empty(),
            arguments,
        });
        for name in subcommands {
            Self::collect(program, &[words, &[name]].concat(), all)?;
        }
        Ok(())
    }
}

impl Argument {
    /// Returns the content of a note: for `default`, the `text` of `[default: text]`.
    pub fn note(&self, label: &str) -> Option<&str> {
        let (_, rest) = self.text.split_once(&format!("[{label}: "))?;
        Some(rest.split_once(']')?.0)
    }
}
