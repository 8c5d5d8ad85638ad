//! Figures as Markdown, and putting them into `docs/performance.md`.

use std::fs;

use anyhow::{Context, Result};
use tombolo_tools::repository;

use super::harness::{Options, median};

const PAGE: &str = "docs/performance.md";

/// Prints a benchmark's results, and puts them between the page's markers for `name`.
pub fn publish(name: &str, markdown: &str) -> Result<()> {
    println!("\n{markdown}");
    let path = repository().join(PAGE);
    let page = replace_block(&fs::read_to_string(&path)?, name, markdown);
    Ok(fs::write(
        path,
        page.with_context(|| format!("{PAGE} has no block <!-- bench: {name} -->"))?,
    )?)
}

/// Returns a table whose first row is its header.
pub fn table(rows: &[Vec<String>]) -> String {
    let mut lines: Vec<_> = rows
        .iter()
        .map(|row| format!("| {} |\n", row.join(" | ")))
        .collect();
    lines.insert(1, format!("|{}\n", " --- |".repeat(rows[0].len())));
    lines.concat()
}

/// Returns the median of some samples, with half their range if there are several.
pub fn figure(samples: &[f64]) -> String {
    let middle = median(samples.iter().copied());
    match samples {
        [_] => number(middle),
        _ => format!("{} ± {:.0}%", number(middle), spread(samples)),
    }
}

/// Returns half the range of some samples, as a percentage of their median.
pub fn spread(samples: &[f64]) -> f64 {
    let low = samples.iter().copied().fold(f64::MAX, f64::min);
    let high = samples.iter().copied().fold(f64::MIN, f64::max);
    (high - low) / median(samples.iter().copied()) * 50.0
}

/// Returns three significant digits, with commas between thousands.
pub fn number(value: f64) -> String {
    if value < 99.95 {
        return format!("{value:.*}", if value < 9.995 { 2 } else { 1 });
    }
    let unit = 10f64.powf(value.log10().floor() - 2.0).max(1.0);
    with_commas((value / unit).round() * unit)
}

/// Returns the nearest whole number, with commas between thousands.
pub fn with_commas(value: f64) -> String {
    let mut text = format!("{value:.0}");
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// Returns the ratio within each round, whose two samples met the same machine.
pub fn ratios(ours: &[f64], theirs: &[f64]) -> Vec<f64> {
    ours.iter()
        .zip(theirs)
        .map(|(ours, theirs)| ours / theirs)
        .collect()
}

pub fn method(options: &Options) -> String {
    format!("From {} rounds of {} s.", options.rounds, options.seconds)
}

fn replace_block(page: &str, name: &str, markdown: &str) -> Option<String> {
    let start = format!("<!-- bench: {name} -->\n");
    let end = "<!-- /bench -->";
    let (before, rest) = page.split_once(&start)?;
    Some(format!(
        "{before}{start}{}\n{end}{}",
        markdown.trim(),
        rest.split_once(end)?.1
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_block_is_replaced() {
        let page = |b| {
            format!(
                "<!-- bench: a -->\n1\n<!-- /bench -->\nText\n<!-- bench: b -->\n{b}\n<!-- /bench -->\nEnd\n"
            )
        };
        assert_eq!(replace_block(&page("2"), "b", "3\n"), Some(page("3")));
        assert_eq!(replace_block(&page("2"), "c", "3\n"), None);
    }

    #[test]
    fn figures_have_three_digits_and_a_spread() {
        let numbers = [0.814, 42.44, 99.97, 999.7, 42_449.0, 1_234_567.0].map(number);
        assert_eq!(
            numbers,
            ["0.81", "42.4", "100", "1,000", "42,400", "1,230,000"]
        );
        assert_eq!(figure(&[90.0, 100.0, 110.0]), "100 ± 10%");
    }
}
