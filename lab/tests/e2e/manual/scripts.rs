//! The pages that a reader can follow with no cluster, run as they are written.
//!
//! Every `sh` block runs. If the next block is `text`, that is what it must print. Otherwise each of
//! its commands must succeed.

use std::net::TcpStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tombolo_lab::{Lab, dig, eventually};

use super::pages::{fenced, files, read};
use super::shell::Shell;
use crate::support::answers;

const TUTORIAL: &str = "docs/tutorial.md";

#[test]
fn the_tutorial_prints_what_it_says() {
    tombolo_lab::run(|lab| follow(lab, TUTORIAL.as_ref()));
}

#[test]
fn the_readme_and_every_task_print_what_they_say() {
    tombolo_lab::run(|lab| {
        for page in pages_with_examples()? {
            follow(lab, &page).with_context(|| format!("in {}", page.display()))?;
        }
        Ok(())
    });
}

#[test]
fn each_task_opens_with_its_example_and_each_example_is_run() -> Result<()> {
    for task in files("docs/tasks", "md")? {
        let name = task.file_name().context("no name")?;
        let example = Path::new("examples").join(name).with_extension("yaml");
        ensure!(
            fenced(&read(&task)?).next() == Some(("yaml", &read(&example)?)),
            "{} does not open with {}",
            task.display(),
            example.display()
        );
    }

    let mut pages = String::new();
    for page in pages_with_examples()? {
        pages += &read(&page)?;
    }
    // Those in folders of their own are for clusters, and other tests apply them.
    let mut unused = files("examples", "yaml")?;
    unused.retain(|path| {
        path.parent() == Some("examples".as_ref())
            && !pages.contains(&format!("tombolo run --files {}", path.display()))
    });
    ensure!(unused.is_empty(), "no page runs {unused:?}");
    Ok(())
}

fn pages_with_examples() -> Result<Vec<PathBuf>> {
    let mut pages = files("docs/tasks", "md")?;
    pages.extend(["README.md".into(), "docs/running.md".into()]);
    Ok(pages)
}

fn follow(lab: &Lab, page: &Path) -> Result<()> {
    let text = read(page)?;
    let mut shell = Shell::open(lab, &page.to_string_lossy())?;
    let mut checked = 0;
    let mut blocks = fenced(&text).peekable();
    while let Some((language, block)) = blocks.next() {
        if language != "sh" || builds_or_installs(block) {
            continue;
        }
        if let Some((_, expected)) = blocks.next_if(|(language, _)| *language == "text") {
            // A reader is slower than a reload.
            eventually(&format!("{block}to print\n{expected}"), || {
                let printed = output(&mut shell, block)?;
                ensure!(printed == expected, "it printed\n{printed}");
                Ok(())
            })?;
            checked += 1;
        } else {
            let outcome = shell.run(block)?;
            ensure!(!outcome.has_failed, "{block}failed:\n{}", outcome.output);
            wait_for_servers(block)?;
        }
    }
    ensure!(checked > 0, "the page shows no answer");
    shell.close()
}

/// Other tests run the demos and install the chart.
fn builds_or_installs(block: &str) -> bool {
    block
        .lines()
        .all(|line| line.starts_with("cargo ") || line.starts_with("helm "))
}

fn output(shell: &mut Shell, block: &str) -> Result<String> {
    let mut printed = String::new();
    for line in block.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            // The lab asks by itself where the system has no `dig`.
            ["dig", server, "-p", port, name, "+short"] => {
                let server = format!("{}:{port}", server.trim_start_matches('@'));
                printed += &(dig(server, name, "A")?.join("\n") + "\n");
            }
            _ => printed += &shell.run(line)?.output,
        }
    }
    Ok(printed)
}

/// A request to a server that is half started may use up a rate limit, which no retry gets back.
fn wait_for_servers(block: &str) -> Result<()> {
    for line in block.lines() {
        if line.starts_with("tombolo run ") {
            answers("http://127.0.0.1:9900/readyz", 200)?;
        } else if line.contains("backend.py") {
            let port = line.rsplit(' ').nth(1).context("no port")?;
            eventually(line, || {
                Ok(TcpStream::connect(format!("127.0.0.1:{port}"))?)
            })?;
        }
    }
    Ok(())
}
