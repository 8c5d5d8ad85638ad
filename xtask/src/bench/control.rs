//! The control plane. It needs clusters, so the lab's own program takes the samples, and this sums
//! them up.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::harness::{Options, median};
use super::report::{figure, number, publish, ratios, table};

/// The size of the smaller sets of routes.
const ROUTES: f64 = 5_000.0;

pub fn changes(options: &Options) -> Result<()> {
    let samples = Samples::take("changes", options)?;
    let latency = [
        ("Median, ms", "median-ms"),
        ("99th percentile, ms", "p99-ms"),
    ];
    let peers = [("watch", "A bare watch"), ("traefik", "Traefik")];
    let latency = samples.compare(
        "A new route, until it serves",
        ("tombolo", "tombolo"),
        &peers,
        &latency,
    )?;
    let restart = [
        ("Seconds until it serves", "serving-s"),
        ("CPU seconds", "cpu-s"),
        ("Resident MB", "mb"),
    ];
    let restart = samples.compare(
        "A start with no status to write",
        ("tombolo", "tombolo"),
        &peers[1..],
        &restart,
    )?;
    let cost = figure(samples.of("tombolo", "addition-cpu-us")?);
    let cost = format!("A new route, with its status and its Gateway's, takes {cost} µs of CPU.");
    publish("changes", &[latency, restart, cost].join("\n"))
}

pub fn start(options: &Options) -> Result<()> {
    let samples = Samples::take("start", options)?;
    let rows = [
        ("Routes with status", "statuses"),
        ("Seconds", "status-s"),
        ("CPU seconds", "cpu-s"),
        ("Resident MB", "mb"),
        ("Resident MB at the most", "peak-mb"),
    ];
    publish(
        "start",
        &samples.compare(
            "A first start",
            ("tombolo", "tombolo"),
            &[("traefik", "Traefik")],
            &rows,
        )?,
    )
}

pub fn endpoints(options: &Options) -> Result<()> {
    let samples = Samples::take("endpoints", options)?;
    let rows = [
        ("CPU, µs", "change-cpu-us"),
        ("Until traffic follows, median, ms", "median-ms"),
        ("99th percentile, ms", "p99-ms"),
        ("Resident MB", "mb"),
    ];
    publish(
        "endpoints",
        &samples.compare(
            "One slice changes",
            ("many", "10,000 slices"),
            &[("few", "100")],
            &rows,
        )?,
    )
}

pub fn feed(options: &Options) -> Result<()> {
    let samples = Samples::take("feed", options)?;
    let rows = [
        ("Median, ms", "median-ms"),
        ("99th percentile, ms", "p99-ms"),
    ];
    let latency = samples.compare(
        "A new route, until it serves",
        ("proxy", "On 10 fed proxies"),
        &[("watch", "A bare watch")],
        &rows,
    )?;
    let mut costs = vec![vec!["With 5,000 routes".to_owned(), String::new()]];
    for (heading, contender, measure) in [
        (
            "The median of the slowest proxy, ms",
            "proxy",
            "slowest-median-ms",
        ),
        ("The largest proxy, resident MB", "proxy", "mb"),
        (
            "Of that, what is not the program's file",
            "proxy",
            "private-mb",
        ),
        ("Its copy of the feed, MB", "proxy", "copy-mb"),
        ("The API server's watches, with one proxy", "one", "watches"),
        ("With ten", "ten", "watches"),
        (
            "The controller's CPU for one of 200 subscribers to start, ms",
            "subscriber",
            "start-cpu-ms",
        ),
        (
            "For it to get one change, µs",
            "subscriber",
            "change-cpu-us",
        ),
        ("The controller's memory for it, KB", "subscriber", "kb"),
        (
            "The controller with all 200, resident MB",
            "controller",
            "mb",
        ),
    ] {
        costs.push(vec![
            heading.to_owned(),
            figure(samples.of(contender, measure)?),
        ]);
    }
    publish("feed", &[latency, table(&costs)].join("\n"))
}

pub fn files(options: &Options) -> Result<()> {
    let samples = Samples::take("files", options)?;
    let rows = [
        ("Seconds until it serves", "serving-s"),
        ("CPU seconds", "cpu-s"),
        ("Resident MB", "mb"),
        ("Resident MB at the most", "peak-mb"),
    ];
    let sizes = samples.compare(
        "From files",
        ("large", "50,000 routes"),
        &[("small", "5,000")],
        &rows,
    )?;
    let middle =
        |contender, measure| anyhow::Ok(median(samples.of(contender, measure)?.iter().copied()));
    let mut costs = vec![
        ["Each", "Bytes", "CPU µs to read and serve"]
            .map(str::to_owned)
            .to_vec(),
    ];
    for (name, with, without) in [
        ("Service with its slice", "backends", "one"),
        ("Route with its upstream", "small", "backends"),
    ] {
        let each = |measure| {
            anyhow::Ok(number(
                (middle(with, measure)? - middle(without, measure)?) * 1e6 / ROUTES,
            ))
        };
        costs.push(vec![name.to_owned(), each("mb")?, each("cpu-s")?]);
    }
    let rest = format!(
        "With one route the process takes {} MB. For Kong, a change among 5,000 routes takes {} ms of CPU, and\n\
         memory peaks at {} MB.",
        number(middle("one", "mb")?),
        figure(samples.of("kong", "change-cpu-ms")?),
        number(middle("kong", "peak-mb")?),
    );
    publish("files", &[sizes, table(&costs), rest].join("\n"))
}

pub fn members(options: &Options) -> Result<()> {
    let samples = Samples::take("members", options)?;
    let heading = ["On the hub, each", "With 10 members", "With 100", "Ratio"];
    let mut rows = vec![heading.map(str::to_owned).to_vec()];
    for (name, part, measure) in [
        ("Member with its watches, KB", "member", "kb"),
        ("Member, CPU µs per idle second", "member", "cpu-us"),
        ("Copy of 1 KB, KB", "copy", "kb"),
        ("Copy of a wrapper, CPU µs", "copy", "cpu-us"),
        ("Copy of a Placement's, CPU µs", "listed", "cpu-us"),
    ] {
        let few = samples.of(&format!("{part}-10"), measure)?;
        let many = samples.of(&format!("{part}-100"), measure)?;
        let ratios: Vec<f64> = many.iter().zip(few).map(|(many, few)| many / few).collect();
        rows.push(vec![
            name.to_owned(),
            figure(few),
            figure(many),
            figure(&ratios),
        ]);
    }
    let total = figure(samples.of("hub-100", "mb")?);
    publish(
        "members",
        &format!(
            "{}\nWith 100 members the hub holds {total} MB.",
            table(&rows)
        ),
    )
}

/// One for each round, by contender and measure.
struct Samples(BTreeMap<(String, String), Vec<f64>>);

impl Samples {
    fn take(subject: &str, options: &Options) -> Result<Self> {
        let mut command = crate::lab_program("control-bench")?;
        command
            .args([subject, "--rounds", &options.rounds.to_string()])
            .env("TOMBOLO_LAB_BINARY", options.tombolo()?);
        let (mut child, mut samples) = (
            command.stdout(Stdio::piped()).spawn()?,
            BTreeMap::<_, Vec<_>>::new(),
        );
        for line in BufReader::new(child.stdout.take().context("the lab has no output")?).lines() {
            let line = line?;
            eprintln!("{line}");
            if let [contender, measure, value] = Vec::from_iter(line.split(' '))[..]
                && let Ok(value) = value.parse()
            {
                samples
                    .entry((contender.to_owned(), measure.to_owned()))
                    .or_default()
                    .push(value);
            }
        }
        ensure!(child.wait()?.success(), "the benchmark failed");
        Ok(Self(samples))
    }

    fn of(&self, contender: &str, measure: &str) -> Result<&[f64]> {
        let found = self.0.get(&(contender.to_owned(), measure.to_owned()));
        found
            .map(Vec::as_slice)
            .with_context(|| format!("{contender} has no sample of {measure}"))
    }

    /// A table of `subject` beside the `others`, each a contender and its heading. A row is a
    /// heading and a measure.
    fn compare(
        &self,
        title: &str,
        subject: (&str, &str),
        others: &[(&str, &str)],
        rows: &[(&str, &str)],
    ) -> Result<String> {
        let headings = others.iter().flat_map(|(_, heading)| [*heading, "Ratio"]);
        let mut lines = vec![
            [title, subject.1]
                .into_iter()
                .chain(headings)
                .map(str::to_owned)
                .collect(),
        ];
        for (heading, measure) in rows {
            let ours = self.of(subject.0, measure)?;
            let mut line = vec![(*heading).to_owned(), figure(ours)];
            for (other, _) in others {
                let theirs = self.of(other, measure)?;
                // A peer with a single round is set against each of ours.
                let ratio = median(ratios(ours, &theirs.repeat(ours.len())));
                line.extend([
                    figure(theirs),
                    if ratio < 0.1 {
                        format!("1/{}", number(1.0 / ratio))
                    } else {
                        number(ratio)
                    },
                ]);
            }
            lines.push(line);
        }
        Ok(table(&lines))
    }
}
