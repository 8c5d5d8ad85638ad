//! `tombolo render kong`: the configuration that `run` would push.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use tombolo_inspect::diagnostic;
use tombolo_translate::Translator;

use crate::check;
use crate::flags::TranslationFlags;

#[derive(clap::Args)]
#[command(after_help = "Example:
  tombolo render kong --ingress-class kong --controller-name konghq.com/kic-gateway-controller manifests/

The output holds private keys and plugins' secrets. Problems go to standard error.")]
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
    let Some(manifests) = check::load(&args.paths, &mut translator, |_| {}) else {
        return Ok(ExitCode::from(check::UNREADABLE));
    };
    translator.settle();
    for found in diagnostic::collect(&translator.snapshot(), &manifests) {
        eprint!("{}", found.render(&manifests, |_, text| text.to_owned()));
    }
    let rendered = tombolo_kong::render(translator.model(), &Default::default());
    for (route, why) in &rendered.left_out {
        eprintln!("error: {route} is left out: {}", crate::printable(why));
    }
    crate::print(&format!("{:#}\n", rendered.config))?;
    Ok(ExitCode::SUCCESS)
}
