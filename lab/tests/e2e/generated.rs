//! Files that are made from others. `cargo xtask generate` runs these tests so that they rewrite
//! them.

use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tombolo_lab::{Tool, tombolo_binary, tools};

#[test]
fn the_plain_manifests_are_the_chart() -> Result<()> {
    let mut helm = Command::new(tools::path(Tool::Helm)?);
    helm.current_dir(tools::repository())
        .args(["template", "tombolo", "charts/tombolo"]);
    let rendered = tools::output(helm.args([
        "--namespace",
        "tombolo-system",
        "--set",
        "gatewayClass.create=true",
    ]))?;
    let mut text = "# Made from charts/tombolo by `cargo xtask generate`.\n\
                    apiVersion: v1\nkind: Namespace\nmetadata:\n  name: tombolo-system\n"
        .to_owned();
    let lines = rendered
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("# Source: "));
    text.extend(lines.flat_map(|line| [line, "\n"]));
    is_current("deploy/tombolo.yaml", &text)
}

#[test]
fn the_chart_has_the_crds_of_the_binary() -> Result<()> {
    is_current("charts/tombolo/files/fleet-crds.yaml", &tombolo(&["crds"])?)
}

#[test]
fn the_page_of_flags_is_the_help() -> Result<()> {
    let mut page = "# Commands and flags\n\n\
                    Every flag also reads an environment variable: `--dns-zone` reads `TOMBOLO_DNS_ZONE`. A flag that \
                    several commands share is\nlisted under the first. `cargo xtask generate` makes this page from `--help`.\n"
        .to_owned();
    describe(&[], &mut page, &mut Vec::new())?;
    is_current("docs/flags.md", &page)
}

#[test]
fn the_tables_of_annotations_are_those_that_translation_reads() -> Result<()> {
    const END: &str = "<!-- /annotations -->";
    for (name, table) in tombolo_translate::annotation_docs() {
        let file = if name.starts_with("kong") {
            "docs/kong.md"
        } else {
            "docs/ingress.md"
        };
        let page = fs::read_to_string(tools::repository().join(file))?;
        let start = format!("<!-- annotations: {name} -->\n");
        let lacking = || format!("{file} has no block {start}");
        let (before, rest) = page.split_once(&start).with_context(lacking)?;
        let (_, after) = rest.split_once(END).with_context(lacking)?;
        is_current(file, &format!("{before}{start}{table}{END}{after}"))?;
    }
    Ok(())
}

/// Adds a section for a command, and for those below it. `listed` holds each row so far, with its
/// command.
fn describe(command: &[&str], page: &mut String, listed: &mut Vec<(String, String)>) -> Result<()> {
    let help = tombolo(&[command, &["-h"]].concat())?;
    let title = [&["tombolo"], command].concat().join(" ");
    let mut subcommands = Vec::new();
    let mut rows = Vec::<(&str, String)>::new();
    let mut heading = "";
    for line in help.lines().filter(|line| !line.trim().is_empty()) {
        let (first, rest) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
        let is_entry = line.len() - line.trim_start().len() <= 6;
        match heading {
            _ if !line.starts_with(' ') => heading = line,
            "Commands:" => subcommands.extend((first != "help").then_some(first)),
            "Example:" | "Examples:" => {}
            _ if is_entry => rows.push((first, rest.trim().to_owned())),
            _ => rows
                .last_mut()
                .into_iter()
                .for_each(|(_, text)| *text = line.trim().to_owned()),
        }
    }
    let mut table = String::new();
    let mut shared = Vec::new();
    for (flag, text) in rows.into_iter().filter(|(flag, _)| *flag != "-h, --help") {
        let text = match text.split_once(" [env: ") {
            Some((before, after)) => format!(
                "{before}{}",
                after.split_once(']').map_or("", |(_, rest)| rest)
            ),
            None => text,
        };
        let row = format!(
            "| `{}` | {} |\n",
            flag.replace('|', "\\|"),
            text.replace('|', "\\|")
        );
        match listed
            .iter()
            .find(|(earlier, _)| *earlier == row && flag.starts_with('-'))
        {
            Some((_, owner)) if owner == "tombolo" => {}
            Some(_) => shared.push(format!(
                "`{}`",
                flag.split(" <")
                    .next()
                    .unwrap_or(flag)
                    .split('[')
                    .next()
                    .unwrap_or(flag)
            )),
            None => {
                table += &row;
                listed.push((row, title.clone()));
            }
        }
    }
    if command.is_empty() || subcommands.is_empty() {
        *page += &format!(
            "\n## {title}\n\n{}.\n",
            help.lines()
                .next()
                .unwrap_or_default()
                .trim_end_matches('.')
        );
        if !table.is_empty() {
            *page += &format!("\n| Argument | Meaning |\n| --- | --- |\n{table}");
        }
        if !shared.is_empty() {
            *page += &format!("\nAs above: {}.\n", shared.join(", "));
        }
    }
    subcommands
        .into_iter()
        .try_for_each(|name| describe(&[command, &[name]].concat(), page, listed))
}

fn tombolo(args: &[&str]) -> Result<String> {
    tools::output(Command::new(tombolo_binary()?).env_clear().args(args))
}

fn is_current(file: &str, expected: &str) -> Result<()> {
    let path = tools::repository().join(file);
    if env::var_os("UPDATE_GENERATED").is_some() {
        fs::write(&path, expected)?;
    }
    ensure!(
        fs::read_to_string(path)? == expected,
        "{file} is out of date; run `cargo xtask generate`"
    );
    Ok(())
}
