//! Serving from files.

use anyhow::Result;
use tokio::sync::mpsc;
use tombolo_manifest::{Files, Watcher};

use super::control::{Control, Input};
use super::{Args, Parts};

pub(super) fn start(args: &Args, parts: &mut Parts, inbox: mpsc::Receiver<Input>) -> Result<()> {
    let mut files = Files::new(args.files.clone())?;
    let mut config = args.translation.for_files()?;
    super::narrow_to_roles(args, &mut config);
    Control::start(config, None, parts, inbox)?;
    super::peers::views::follow_own_proxy(parts);
    super::kong::start(args, parts, None)?;

    let watcher = Watcher::new(&args.files);
    let inputs = parts.inputs.clone();
    let stop = parts.resign.clone();
    std::thread::Builder::new()
        .name("files".to_owned())
        .spawn(move || {
            let mut changes = files.reload();
            super::release_memory_after(changes.len());
            while inputs.blocking_send(Input::Files(changes)).is_ok() {
                changes = loop {
                    watcher.wait();
                    if stop.is_cancelled() {
                        return;
                    }
                    let changes = files.reload();
                    if !changes.is_empty() {
                        tracing::info!(objects = changes.len(), "reloaded");
                        break changes;
                    }
                };
            }
        })?;
    Ok(())
}
