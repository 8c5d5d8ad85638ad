//! Log flags and the subscriber that they configure.

use std::fmt::{self, Write as _};
use std::io::{self, IsTerminal};

use tracing::Subscriber;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::fmt::format::debug_fn;

use crate::LogQueue;

/// kube logs every failed try, while we log each run of failures once. Naming these targets turns
/// them back on.
const QUIET: &str = "kube_client=off,kube_runtime::watcher=off";

/// The log flags, to be flattened into a command line.
#[derive(Clone, Debug, clap::Args)]
pub struct LogArgs {
    /// How log lines are written to standard error
    #[arg(
        long,
        global = true,
        env = "TOMBOLO_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    pub log_format: LogFormat,

    /// One of error, warn, info, debug and trace, or a list such as info,tombolo_dns=debug
    #[arg(
        long,
        global = true,
        env = "TOMBOLO_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info"
    )]
    #[arg(value_parser = parse_level)]
    pub log_level: String,
}

/// The shape of a log line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    /// For people
    Text,
    /// One JSON object a line
    Json,
}

impl LogArgs {
    /// Sends the process's logs to standard error. Only the first call has an effect.
    pub fn init(&self) {
        self.install(io::stderr);
    }

    /// As [`Self::init`], for a process that serves: lines that cannot be written in time are dropped.
    pub fn init_queued(&self) -> io::Result<LogQueue> {
        let queue = LogQueue::start(io::stderr())?;
        self.install(queue.clone());
        Ok(queue)
    }

    fn install(&self, writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
        let colour = io::stderr().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let _ = tracing::subscriber::set_global_default(self.subscriber(writer, colour));
    }

    fn subscriber<W>(&self, writer: W, colour: bool) -> Box<dyn Subscriber + Send + Sync>
    where
        W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
    {
        // A closed standard error must not make the subscriber panic as it reports the failed
        // write.
        let builder = tracing_subscriber::fmt()
            .log_internal_errors(false)
            .with_env_filter(EnvFilter::new(format!("{QUIET},{}", self.log_level)))
            .with_writer(writer);
        match self.log_format {
            LogFormat::Json => Box::new(builder.json().flatten_event(true).finish()),
            LogFormat::Text => {
                let fields = debug_fn(|writer, field, value| match field.name() {
                    "message" => write!(Escaped(writer), "{value:?}"),
                    name => write!(Escaped(writer), "{name}={value:?}"),
                });
                Box::new(
                    builder
                        .with_ansi(colour)
                        .with_target(false)
                        .fmt_fields(fields.delimited(" "))
                        .finish(),
                )
            }
        }
    }
}

/// Checks a filter. On its own `EnvFilter` takes a misspelt level for a module's name, and then
/// logs nothing.
fn parse_level(text: &str) -> Result<String, String> {
    for directive in text.split(',') {
        let level = directive
            .rsplit_once('=')
            .map_or(directive, |(_, level)| level);
        if level.is_empty() || level.parse::<LevelFilter>().is_err() {
            return Err(format!(
                "{level:?} is not a level; use off, error, warn, info, debug or trace"
            ));
        }
    }
    EnvFilter::try_new(text)
        .map(|_| text.to_owned())
        .map_err(|error| error.to_string())
}

/// Escapes control characters, so that users' text can neither forge a line nor drive a terminal.
struct Escaped<W>(W);

impl<W: fmt::Write> fmt::Write for Escaped<W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars()
            .try_for_each(|character| match character.is_control() {
                true => write!(self.0, "{}", character.escape_default()),
                false => self.0.write_char(character),
            })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::sync::Mutex;

    use super::*;

    fn logged(log_format: LogFormat) -> String {
        let (mut reader, writer) = io::pipe().unwrap();
        let subscriber = LogArgs {
            log_format,
            log_level: "info".into(),
        }
        .subscriber(Mutex::new(writer), false);
        tracing::subscriber::with_default(subscriber, || {
            tracing::debug!("hidden");
            tracing::info!(name = %"a\nb\x1b[31m", "saw {}", "c\rd");
        });
        io::read_to_string(reader.by_ref()).unwrap()
    }

    #[test]
    fn control_characters_are_escaped() {
        assert!(logged(LogFormat::Text).ends_with("INFO saw c\\rd name=a\\nb\\u{1b}[31m\n"));
        assert!(
            logged(LogFormat::Json).contains(r#""message":"saw c\rd","name":"a\nb\u001b[31m""#)
        );
    }

    #[test]
    fn a_misspelt_level_is_refused() {
        assert!(parse_level("warn,tombolo_dns=debug").is_ok());
        for level in ["", "verbose", "info,kube=loud"] {
            assert!(parse_level(level).unwrap_err().contains("is not a level"));
        }
    }
}
