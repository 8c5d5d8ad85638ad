//! Public Ingresses that were written for ingress-nginx.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use tombolo_lab::tombolo_binary;

#[test]
fn at_least_97_in_100_that_need_no_firewall_are_taken_whole() -> Result<()> {
    let output = Command::new(crate::path("ingress-corpus/score"))
        .arg(tombolo_binary()?)
        .arg("--list")
        .output()
        .context("cannot run the corpus's score")?;
    let report = String::from_utf8(output.stdout)?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );

    // As in `105/114 taken whole (92.1%); 9 refused, 0 lose something; 9 of the rest need a WAF`.
    let summary = report.lines().last().context("the report is empty")?;
    let number = |after: &str| -> Result<u32> {
        let (before, _) = summary
            .split_once(after)
            .with_context(|| format!("no {after:?} in {summary}"))?;
        Ok(before
            .rsplit([' ', '/'])
            .next()
            .unwrap_or_default()
            .parse()?)
    };
    let whole = number("/")?;
    let counted = number(" taken whole")? - number(" of the rest need a WAF")?;
    ensure!(counted >= 100 && whole * 100 >= counted * 97, "{report}");
    Ok(())
}
