//! `tombolo render kong`: the configuration that `run` would push.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::Value;
use tombolo_api::Severity;
use tombolo_inspect::diagnostic;
use tombolo_kong::Rendered;
use tombolo_translate::Translator;

use crate::check;
use crate::flags::TranslationFlags;

#[derive(clap::Args)]
#[command(after_help = "Example:
  tombolo render kong --ingress-class kong --controller-name konghq.com/kic-gateway-controller manifests/

The output holds private keys and plugins' secrets. Problems go to standard error.
Exit status: 0 all is well, 1 something is rejected or unresolved, 2 the input cannot be read.")]
pub struct Args {
    /// Files, folders, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    translation: TranslationFlags,
}

pub fn kong(args: Args) -> Result<ExitCode> {
    let mut config = args.translation.for_files()?;
    config.kong.get_or_insert_default();
    let mut translator = Translator::new(config);
    let Some(manifests) = check::load(&args.paths, &mut translator, |_, _, _| {}) else {
        return Ok(ExitCode::from(check::UNREADABLE));
    };
    let rendered = preview_kong(&mut translator);
    let mut status = ExitCode::SUCCESS;
    for found in diagnostic::collect(&translator.snapshot(), &manifests) {
        eprint!("{}", found.render(&manifests, |_, text| text.to_owned()));
        if found.severity == Severity::Error {
            status = ExitCode::from(check::FAULTY);
        }
    }
    let config: Value = serde_json::from_str(&rendered.config)?;
    crate::print(&format!("{config:#}\n"))?;
    Ok(status)
}

/// Settles the translation as it would be once Kong had taken its configuration.
pub fn preview_kong(translator: &mut Translator) -> Rendered {
    translator.settle();
    let rendered = tombolo_kong::render(translator.model(), &Default::default());
    translator.observe(|observed| observed.kong = Some(rendered.report()));
    translator.settle();
    rendered
}
