//! How commands print.

use std::io::IsTerminal;

use serde::Serialize;
use tombolo_inspect::Health;

#[derive(clap::Args)]
#[group(skip)]
pub struct OutputFlag {
    /// What to print
    #[arg(
        id = "output",
        long,
        short,
        env = "TOMBOLO_OUTPUT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    pub format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
}

impl Format {
    /// `text` is called only for that format.
    pub fn print(
        self,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        let text = match self {
            Self::Text => text(),
            Self::Json => serde_json::to_string_pretty(value)? + "\n",
            Self::Yaml => serde_saphyr::to_string(value)?,
        };
        Ok(crate::print(&text)?)
    }
}

/// Colours text if standard output is a terminal.
pub fn paint(health: Health, text: &str) -> String {
    let code = match health {
        Health::Ok => 32,
        Health::Degraded => 33,
        Health::Broken => 31,
    };
    let has_colour = std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if has_colour {
        format!("\x1b[{code}m{text}\x1b[0m")
    } else {
        text.to_owned()
    }
}
