//! Sends a case's request with curl, and reads the facts from its trace.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::process::Command;

use anyhow::{Context, Result, bail};
use tombolo_lab::{Tool, tools};

use super::facts::{self, Facts};

/// These tell of the connection or of the clock.
const UNCOMPARED: [&str; 4] = ["connection", "content-length", "date", "transfer-encoding"];

pub struct Outcome {
    /// The final ones: a `100 Continue` is left out.
    pub heads: Vec<Head>,
    body: Vec<u8>,
    trace: String,
    failure: Option<&'static str>,
}

pub struct Head {
    protocol: String,
    status: u16,
    pub fields: Vec<(String, String)>,
}

pub fn send(proxy: Ipv4Addr, host: &str, request: &str) -> Result<Outcome> {
    let mut words = shlex::split(request).context("a quote is left open")?;
    let url = words.first_mut().context("no URL")?;
    if url.starts_with('/') {
        url.insert_str(0, "http://");
    }
    *url = url.replacen(":///", &format!("://{host}/"), 1);
    let output = Command::new(tools::path(Tool::Curl)?)
        .args(["--disable", "--silent", "--verbose", "--insecure"])
        .args(["--path-as-is", "--max-time", "20", "--no-progress-meter"])
        .args(["--write-out", "%{stderr}\nconnects %{num_connects}\n"])
        .args(["--connect-to", &format!("::{proxy}:")])
        .args(words)
        .output()?;
    let trace = String::from_utf8_lossy(&output.stderr).into_owned();
    let failure = match output.status.code() {
        Some(0) => None,
        Some(28) => Some("timed out"),
        // These are faults of the connection, of TLS or of the response.
        Some(16 | 18 | 35 | 52 | 55 | 56 | 92) => Some("failed"),
        _ => bail!("curl {request} ended with {}:\n{trace}", output.status),
    };
    Ok(Outcome {
        heads: heads(&trace)?,
        body: output.stdout,
        trace,
        failure,
    })
}

fn heads(trace: &str) -> Result<Vec<Head>> {
    let mut heads: Vec<Head> = Vec::new();
    for line in trace.lines().filter_map(|it| it.strip_prefix("< ")) {
        if line.starts_with("HTTP/") {
            let mut words = line.split_whitespace();
            heads.push(Head {
                protocol: words.next().context("no protocol")?.to_owned(),
                status: words.next().context("no status")?.parse()?,
                fields: Vec::new(),
            });
        } else if let Some(((name, value), head)) = line.split_once(':').zip(heads.last_mut()) {
            head.fields
                .push((name.to_ascii_lowercase(), value.trim().to_owned()));
        }
    }
    heads.retain(|it| it.status != 100);
    Ok(heads)
}

impl Outcome {
    pub fn is_many(&self) -> bool {
        self.heads.len() > 1
    }

    pub fn facts(&self) -> Facts {
        let mut facts = Facts::default();
        if let Some(failure) = self.failure {
            facts.add(failure);
        }
        match &self.heads[..] {
            [] => {}
            [head] => {
                self.describe_tls(head, &mut facts);
                self.describe_response(head, &mut facts);
            }
            _ => self.summarise(&mut facts),
        }
        facts
    }

    fn describe_response(&self, head: &Head, facts: &mut Facts) {
        facts.add(format!("status {}", head.status));
        let is_stock_page = self.is_stock_page(head);
        for (name, value) in &head.fields {
            // ingress-nginx removes this with a module that stock nginx lacks.
            let is_nginx_name = name == "server" && value == "nginx";
            let is_of_page =
                is_stock_page && ["content-type", "x-request-id"].contains(&name.as_str());
            if !UNCOMPARED.contains(&name.as_str()) && !is_nginx_name && !is_of_page {
                facts.add(format!("header {name} {value}"));
            }
        }
        if !is_stock_page && !self.body.is_empty() && self.failure.is_none() {
            facts.add(facts::of_body(&self.body));
        }
    }

    /// Each proxy has its own words for a redirect or an error.
    fn is_stock_page(&self, head: &Head) -> bool {
        let body = String::from_utf8_lossy(&self.body);
        body.contains("<center>nginx") || body.starts_with(&format!("{} ", head.status))
    }

    fn describe_tls(&self, head: &Head, facts: &mut Facts) {
        let after = |start: &str| {
            let mut lines = self.trace.lines();
            lines.find_map(|it| it.trim_start_matches(['*', ' ']).strip_prefix(start))
        };
        let Some(agreed) = after("SSL connection using ") else {
            return;
        };
        facts.add(format!("protocol {}", head.protocol));
        match agreed.split(" / ").collect::<Vec<_>>()[..] {
            ["TLSv1.2", cipher, ..] => facts.add(format!("tls TLSv1.2 {cipher}")),
            // Nothing configures the ciphers of TLS 1.3.
            _ => facts.add("tls TLSv1.3"),
        }
        let subject = after("subject: ").unwrap_or_default();
        let mut known = ["site", "backend"].into_iter();
        let name = known.find(|it| subject.contains(it));
        facts.add(format!("certificate {}", name.unwrap_or("of last resort")));
    }

    fn summarise(&self, facts: &mut Facts) {
        let mut counts = BTreeMap::<u16, usize>::new();
        for head in &self.heads {
            *counts.entry(head.status).or_default() += 1;
        }
        for (status, count) in counts {
            facts.add(format!("status {status}"));
            facts.add(format!("count {status} {count}"));
        }
        let fields = self.heads.iter().flat_map(|it| &it.fields);
        let cookies = fields.filter(|(name, _)| name == "set-cookie").count();
        facts.add(format!("cookies {cookies}"));
        if self.trace.matches("\nconnects 1\n").count() > 1 {
            facts.add("reconnected");
        }
    }
}
