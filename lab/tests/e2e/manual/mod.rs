//! The manifests, chart values and command lines of the manual.

mod links;
mod pages;
mod scripts;
mod shell;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tombolo_lab::fleet::printed;
use tombolo_lab::{Setup, tombolo_binary, tools};

use self::pages::{blocks, files, pages, prose, read};
use crate::support::*;

#[test]
fn the_api_server_takes_every_manifest_and_helm_all_values() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup {
            experimental: true,
            ..Setup::gateway_api()
        })?;
        cluster.apply(
            &(printed("crds")? + &printed("crds --member")? + &printed("crds --gateway")?),
        )?;
        install_kong_crds(&cluster)?;
        cluster.install_crd("shop.example.com/v1", "Discount", "discounts", "Namespaced")?;
        let mut blocks = blocks("yaml")?;
        // The tests of tombolo-aws have the CRDs for its examples.
        for path in files("examples", "yaml")?
            .into_iter()
            .filter(|path| !path.starts_with("examples/aws"))
        {
            blocks.push((path.clone(), read(&path)?));
        }
        blocks.push(("deploy".into(), read("deploy/tombolo.yaml".as_ref())?));
        // A task's manifest is also a file.
        let mut seen = BTreeSet::new();
        blocks.retain(|(_, text)| seen.insert(text.clone()));

        let (manifests, values): (Vec<_>, Vec<_>) = blocks
            .into_iter()
            .partition(|(_, text)| text.contains("apiVersion:"));
        ensure!(
            manifests.len() > 5 && values.len() > 3,
            "the blocks were not found"
        );
        let mut namespaces = vec!["default", "kube-system"];
        for (number, (path, text)) in manifests.iter().enumerate() {
            for rest in text.split(" namespace: ").skip(1) {
                let name = rest
                    .split([',', '}', '\n', ' '])
                    .next()
                    .unwrap_or_default()
                    .trim_matches('"');
                if !namespaces.contains(&name) {
                    cluster.kubectl(&format!("create namespace {name}"))?;
                    namespaces.push(name);
                }
            }
            // kubectl's errors name the file.
            let name = format!("manifests/{}.{number}.yaml", path.display());
            lab.write(&name, without_loopback(text))?;
            // The stand-ins for Kong's CRDs take any field.
            let (status, report) = check(&[], text.as_bytes())?;
            ensure!(
                status < 2 && !report.contains("unknown field"),
                "in {}: {report}",
                path.display()
            );
        }
        cluster.kubectl(&format!(
            "apply --dry-run=server --recursive -f {}",
            lab.dir().join("manifests").display()
        ))?;
        for (path, text) in values {
            let file = lab.write("values.yaml", text)?;
            let rendered = cluster.helm(&format!("template charts/tombolo -f {}", file.display()));
            rendered.with_context(|| format!("in {}", path.display()))?;
        }
        for (path, words) in commands("helm")?
            .into_iter()
            .filter(|(_, words)| words[0] == "install")
        {
            let installed = cluster.helm(&format!("{} --dry-run=server", words.join(" ")));
            installed.with_context(|| format!("in {}", path.display()))?;
        }
        Ok(())
    });
}

#[test]
fn every_command_line_parses_and_those_that_need_no_cluster_succeed() {
    tombolo_lab::run(|_| {
        let mut lines = commands("tombolo")?;
        let mut ran = 0;
        let tombolo = |path: &Path, words: &[String]| {
            let mut command = Command::new(tombolo_binary()?);
            tools::output(
                command
                    .env_clear()
                    .current_dir(tools::repository())
                    .args(words),
            )
            .with_context(|| format!("in {}", path.display()))
        };
        for (path, words) in lines.iter().filter(|(_, words)| needs_no_cluster(words)) {
            tombolo(path, words)?;
            ran += 1;
        }
        for path in pages()? {
            for span in prose(&read(&path)?).split('`').skip(1).step_by(2) {
                lines.extend(
                    calls("tombolo", &span.replace('\n', " "))?
                        .into_iter()
                        .map(|words| (path.clone(), words)),
                );
            }
        }
        ensure!(ran > 3 && lines.len() > 20, "the commands were not found");
        // What comes before `--help` is parsed, and not run.
        lines.into_iter().try_for_each(|(path, words)| {
            tombolo(&path, &[words, vec!["--help".to_owned()]].concat()).map(drop)
        })
    });
}

/// Leaves out the slices that lead to loopback, which an API server refuses.
fn without_loopback(manifests: &str) -> String {
    let documents: Vec<_> = manifests
        .split("\n---\n")
        .filter(|it| !(it.contains("kind: EndpointSlice") && it.contains("[127.0.0.1]")))
        .collect();
    documents.join("\n---\n")
}

fn needs_no_cluster(words: &[String]) -> bool {
    let has = |start: &str| words.iter().any(|word| word.starts_with(start));
    match words[0].as_str() {
        "completions" | "crds" => true,
        // The suite `placement` runs those that need files of the reader's making.
        "fleet" => !has("--context") && !has("-f"),
        "check" | "explain" | "render" => has("examples/") && !has("--against-cluster"),
        _ => false,
    }
}

/// The arguments of each call of a program in the manual's shell blocks.
fn commands(program: &str) -> Result<Vec<(PathBuf, Vec<String>)>> {
    let mut found = Vec::new();
    for (path, block) in blocks("sh")? {
        let mut script = block
            .replace("\\\n", " ")
            .replace("cargo run --release -- ", "tombolo ");
        for (name, value) in block.lines().filter_map(|line| line.split_once('=')) {
            if name.chars().all(|c| c.is_ascii_alphabetic()) && !value.contains('$') {
                script = script.replace(&format!("${name}"), value);
            }
        }
        for line in script.lines() {
            found.extend(
                calls(program, line)?
                    .into_iter()
                    .map(|words| (path.clone(), words)),
            );
        }
    }
    Ok(found)
}

fn calls(program: &str, line: &str) -> Result<Vec<Vec<String>>> {
    if !line.contains(&format!("{program} ")) {
        return Ok(Vec::new());
    }
    let words = shlex::split(line).with_context(|| format!("cannot split {line}"))?;
    let parts = words.split(|word| ["|", "&", "&&", ">", "2>", "<"].contains(&word.as_str()));
    Ok(parts
        .filter(|part| part.len() > 1 && part[0] == program)
        .map(|part| part[1..].to_vec())
        .collect())
}
