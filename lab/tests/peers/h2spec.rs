//! h2spec, on a listener with TLS.

use std::process::Command;

use anyhow::{Context, ensure};
use tombolo_lab::{Authority, Tool, tools};

use crate::support::*;

#[test]
fn h2spec_passes() {
    crate::run(&[Tool::H2spec], |lab| {
        let _backend = echo_backend(lab)?;
        let secret = Authority::new("test")?
            .issue(&["localhost"])?
            .secret("default", "tls");
        let manifests = LOCAL.replace(
            "protocol: HTTP\n",
            "protocol: HTTPS\n      tls: {certificateRefs: [{name: tls}]}\n",
        );
        let _tombolo = crate::tombolo(lab, &format!("{manifests}---\n{secret}"))?;
        answers("--insecure https://127.0.0.1:8080/", 200)?;

        let mut h2spec = Command::new(tools::path(Tool::H2spec)?);
        let output = h2spec
            .args([
                "--tls",
                "--insecure",
                "--strict",
                "--timeout",
                "5",
                "--port",
                "8080",
            ])
            .output()?;
        let report = String::from_utf8(output.stdout)?;
        let summary = report.lines().last().context("no report")?;
        let failures = report.split_once("Failures:").unwrap_or_default().1;
        ensure!(
            summary == "146 tests, 146 passed, 0 skipped, 0 failed",
            "{failures}{summary}"
        );
        Ok(())
    });
}
