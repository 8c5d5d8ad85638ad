//! The links between the manual's pages.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tombolo_lab::tools;

use super::pages::{files, pages, prose, read};

#[test]
fn every_relative_link_and_anchor_resolves() -> Result<()> {
    let mut count = 0;
    let mut broken = Vec::new();
    for page in pages()? {
        for link in relative_links(&read(&page)?) {
            count += 1;
            if let Err(error) = follow(&page, &link) {
                broken.push(format!("{}: {link}: {error}", page.display()));
            }
        }
    }
    ensure!(count > 100, "the links were not found");
    ensure!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
    Ok(())
}

#[test]
fn the_index_lists_every_page() -> Result<()> {
    let index = Path::new("docs/README.md");
    let listed: BTreeSet<_> = relative_links(&read(index)?)
        .iter()
        .map(|link| index.with_file_name(link))
        .collect();
    let mut missing = files("docs", "md")?;
    missing.retain(|page| page != index && !listed.contains(page));
    ensure!(missing.is_empty(), "add {missing:?} to the index");
    Ok(())
}

fn relative_links(page: &str) -> Vec<String> {
    let outside_code: String = prose(page).split('`').step_by(2).collect();
    outside_code
        .split("](")
        .skip(1)
        .filter_map(|rest| rest.split_once(')'))
        .map(|(link, _)| link.to_owned())
        .filter(|link| !link.contains("://"))
        .collect()
}

fn follow(page: &Path, link: &str) -> Result<()> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match file {
        "" => page.to_owned(),
        _ => page.parent().context("no folder")?.join(file),
    };
    ensure!(tools::repository().join(&target).exists(), "no such file");
    if !anchor.is_empty() {
        let text = prose(&read(&target)?);
        let mut headings = text.lines().filter(|line| line.starts_with('#'));
        ensure!(
            headings.any(|heading| anchor_of(heading) == anchor),
            "no such heading"
        );
    }
    Ok(())
}

/// As GitHub makes it.
fn anchor_of(heading: &str) -> String {
    heading
        .trim_start_matches(['#', ' '])
        .to_lowercase()
        .replace(' ', "-")
        .replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
}
