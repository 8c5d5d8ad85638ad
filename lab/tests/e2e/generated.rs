//! Files that are made from others. `cargo xtask generate` runs these tests so that they rewrite
//! them.

use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tombolo_lab::help::Help;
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
    is_current(
        "charts/tombolo/files/gateway-crds.yaml",
        &tombolo(&["crds", "--gateway"])?,
    )?;
    is_current("charts/tombolo/files/fleet-crds.yaml", &tombolo(&["crds"])?)
}

#[test]
fn the_page_of_flags_is_the_help() -> Result<()> {
    let mut page = "# Commands and flags\n\n\
                    Every flag also reads an environment variable: `--dns-zone` reads `TOMBOLO_DNS_ZONE`. A flag that \
                    several commands share is\nlisted under the first. `cargo xtask generate` makes this page from `--help`.\n"
        .to_owned();
    let mut listed = Vec::new();
    for help in Help::of_all("tombolo", &tombolo_binary()?)? {
        page += &section(&help, &mut listed);
    }
    is_current("docs/flags.md", &page)
}

#[test]
fn the_tables_of_annotations_are_those_that_translation_reads() -> Result<()> {
    const END: &str = "<!-- /annotations -->";
    for (name, table) in tombolo_translate::annotation_docs() {
        let file = if name.starts_with("kong") {
            "docs/kong.md"
        } else if name.starts_with("nginx") {
            "docs/ingress-nginx.md"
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

/// The section of a command. `listed` holds each row so far, with its command.
fn section(help: &Help, listed: &mut Vec<(String, String)>) -> String {
    if help.has_subcommands && help.command != "tombolo" {
        return String::new();
    }
    let mut table = String::new();
    let mut shared = Vec::new();
    for argument in &help.arguments {
        let syntax = &argument.syntax;
        let variable = argument.note("env").unwrap_or_default();
        let text = argument.text.replace(&format!(" [env: {variable}]"), "");
        let row = format!(
            "| `{}` | {} |\n",
            syntax.replace('|', "\\|"),
            text.replace('|', "\\|")
        );
        match listed
            .iter()
            .find(|(earlier, _)| *earlier == row && syntax.starts_with('-'))
        {
            Some((_, owner)) if owner == "tombolo" => {}
            Some(_) => {
                let flag = syntax.split(['<', '[']).next().unwrap_or(syntax);
                shared.push(format!("`{}`", flag.trim_end()));
            }
            None => {
                table += &row;
                listed.push((row, help.command.clone()));
            }
        }
    }
    let summary = help.summary.trim_end_matches('.');
    let mut section = format!("\n## {}\n\n{summary}.\n", help.command);
    if !table.is_empty() {
        section += &format!("\n| Argument | Meaning |\n| --- | --- |\n{table}");
    }
    if !shared.is_empty() {
        section += &format!("\nAs above: {}.\n", shared.join(", "));
    }
    section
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
