//! Runs the scenarios of the Ingress conformance suite from its feature files. An unknown step
//! fails.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tombolo_lab::{Authority, Cluster, Lab, Response, Setup, curl, eventually};

use crate::support::*;

const FEATURES: [&str; 5] = [
    "default_backend",
    "host_rules",
    "ingress_class",
    "load_balancing",
    "path_rules",
];

#[test]
fn every_scenario_holds() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::node())?;
        in_pods(&cluster)?;
        cluster.apply(
            "{apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: tombolo.dev/gateway},
              metadata: {name: tombolo, annotations: {ingressclass.kubernetes.io/is-default-class: 'true'}}}",
        )?;
        let address = cluster.load_balancer("tombolo-system", "ingress-tombolo")?;
        let mut run = Run {
            lab,
            cluster,
            address,
            authority: Authority::new("test")?,
            responses: Vec::new(),
            url: String::new(),
        };
        let mut count = 0;
        for feature in FEATURES {
            let (background, scenarios) = parse(&crate::read(&format!(
                "ingress-conformance/{feature}.feature"
            ))?);
            background.iter().try_for_each(|step| run.step(step))?;
            for scenario in &scenarios {
                for steps in scenario.expanded() {
                    // Each replica learns of a new endpoint in its own time.
                    eventually(feature, || {
                        steps
                            .iter()
                            .try_for_each(|step| run.step(step).with_context(|| step.text.clone()))
                    })?;
                }
                count += 1;
            }
            // A default backend would answer the next feature's 404s.
            run.cluster.kubectl("delete ingresses,deployments --all")?;
            answers(&format!("http://{}/", run.address), 404)?;
        }
        ensure!(count == 25, "{count} scenarios ran");
        Ok(())
    });
}

#[derive(Clone, Default)]
struct Step {
    text: String,
    document: String,
    table: Vec<Vec<String>>,
}

#[derive(Default)]
struct Scenario {
    steps: Vec<Step>,
    examples: Vec<Vec<String>>,
}

/// The background's steps, and the scenarios.
fn parse(feature: &str) -> (Vec<Step>, Vec<Scenario>) {
    let mut all = vec![Scenario::default()];
    let mut in_document = false;
    let mut in_examples = false;
    for raw in feature.lines() {
        let line = raw.trim();
        let scenario = all.last_mut().unwrap();
        if line == "\"\"\"" {
            in_document = !in_document;
        } else if in_document {
            scenario.steps.last_mut().unwrap().document += &format!("{raw}\n");
        } else if line.starts_with("Scenario") {
            all.push(Scenario::default());
            in_examples = false;
        } else if line == "Examples:" {
            in_examples = true;
        } else if line.starts_with('|') {
            let table = if in_examples {
                &mut scenario.examples
            } else {
                &mut scenario.steps.last_mut().unwrap().table
            };
            table.push(
                line.trim_matches('|')
                    .split('|')
                    .map(|cell| cell.trim().to_owned())
                    .collect(),
            );
        } else if let Some(("Given" | "When" | "Then" | "And", text)) = line.split_once(' ') {
            scenario.steps.push(Step {
                text: text.to_owned(),
                ..Step::default()
            });
        }
    }
    (all.remove(0).steps, all)
}

impl Scenario {
    /// The steps once for each example.
    fn expanded(&self) -> Vec<Vec<Step>> {
        let Some((names, rows)) = self.examples.split_first() else {
            return vec![self.steps.clone()];
        };
        let fill = |step: &Step, row: &[String]| {
            let text = names
                .iter()
                .zip(row)
                .fold(step.text.clone(), |text, (name, value)| {
                    text.replace(&format!("<{name}>"), value)
                });
            Step {
                text,
                ..step.clone()
            }
        };
        rows.iter()
            .map(|row| self.steps.iter().map(|step| fill(step, row)).collect())
            .collect()
    }
}

struct Run<'a> {
    lab: &'a Lab,
    cluster: Cluster,
    address: String,
    authority: Authority,
    /// The arguments of the last request, and its answers.
    url: String,
    responses: Vec<Response>,
}

impl Run<'_> {
    fn step(&mut self, step: &Step) -> Result<()> {
        let quoted: Vec<_> = step.text.split('"').skip(1).step_by(2).collect();
        let number = step
            .text
            .split(' ')
            .find_map(|word| word.parse::<usize>().ok())
            .unwrap_or_default();
        let starts = |prefix: &str| step.text.starts_with(prefix);
        let published = || {
            self.cluster
                .kubectl("get ingresses -o jsonpath={..loadBalancer.ingress[0].ip}")
        };
        if starts("a new random namespace") {
            ensure!(self.cluster.kubectl("get ingresses -o name")?.is_empty());
        } else if starts("a self-signed TLS secret") {
            self.cluster.apply(
                &self
                    .authority
                    .issue(&[quoted[1]])?
                    .secret("default", quoted[0]),
            )?;
        } else if starts("an Ingress resource named") {
            let head = format!(
                "apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {{name: {}}}\nspec:\n",
                quoted[0]
            );
            self.create(&(head + &step.document))?;
        } else if starts("an Ingress resource") {
            self.create(&step.document)?;
        } else if starts("The Ingress status shows") {
            becomes(self.address.as_str(), published)?;
        } else if starts("The Ingress status should not contain") {
            // Its backend has become ready meanwhile, so tombolo has long seen the Ingress.
            ensure!(published()?.is_empty());
        } else if starts("The backend deployment") {
            self.cluster.kubectl(&format!(
                "scale deployment {} --replicas {number}",
                quoted[0]
            ))?;
            self.await_backends()?;
        } else if starts("I send a ") {
            let url = step
                .text
                .rsplit(' ')
                .next()
                .unwrap_or_default()
                .replace('"', "")
                .replace(":///", &format!("://{}/", self.address));
            self.send(quoted[0], &url, 1)?;
        } else if starts("I send ") {
            self.send("GET", quoted[0], number)?;
        } else {
            return self.verify(step, quoted.first().copied().unwrap_or_default(), number);
        }
        Ok(())
    }

    fn verify(&self, step: &Step, value: &str, number: usize) -> Result<()> {
        let response = self.responses.first().context("no request was sent")?;
        let echo = || response.json();
        let mut rows = step.table.iter().skip(1);
        let holds = match step.text.split(" must ").next().unwrap_or_default() {
            "the response status-code" => usize::from(response.status) == number,
            "the response" => echo()?["pod"]
                .as_str()
                .is_some_and(|pod| pod.rsplitn(3, '-').last() == Some(value)),
            "the response proto" => {
                let args = format!("{} -o /dev/null -w HTTP/%{{http_version}}", self.url);
                curl(&args)?.body == value
            }
            "the response headers" => rows.all(|row| {
                response
                    .header(&row[0])
                    .is_some_and(|found| row[1] == "*" || row[1] == found)
            }),
            "the request headers" => {
                echo().map(|echo| rows.all(|row| echo["headers"][&row[0]][0] == row[1].as_str()))?
            }
            "the request method" => echo()?["method"] == value,
            "the request host" => echo()?["host"] == value,
            "the request proto" => echo()?["proto"] == value,
            "the request path" => echo()?["path"] == format!("/{}", value.trim_start_matches('/')),
            // curl has checked the name against our authority.
            "the secure connection" => self.url.contains(&format!("https://{value}")),
            "all the responses status-code" => {
                let wanted: usize = step
                    .text
                    .split(' ')
                    .filter_map(|word| word.parse().ok())
                    .next_back()
                    .context("no count")?;
                let pods: BTreeSet<_> = self
                    .responses
                    .iter()
                    .map(|r| Ok(r.json()?["pod"].to_string()))
                    .collect::<Result<_>>()?;
                pods.len() == wanted
                    && self
                        .responses
                        .iter()
                        .all(|response| usize::from(response.status) == number)
            }
            _ => bail!("unknown step"),
        };
        ensure!(holds, "{response:?}");
        Ok(())
    }

    /// Applies an Ingress, and a backend for each Service that it names.
    fn create(&self, ingress: &str) -> Result<()> {
        fn services(value: &Value, found: &mut BTreeSet<String>) {
            if let Some(name) = value["service"]["name"].as_str() {
                let port = &value["service"]["port"];
                let named = format!(
                    "    - name: {}\n      port:",
                    port["name"].as_str().unwrap_or("http")
                );
                found.insert(
                    backend(name, port["number"].as_u64().unwrap_or(8080) as u16)
                        .replace("    - port:", &named),
                );
            }
            let children = value.as_array().into_iter().flatten().chain(
                value
                    .as_object()
                    .into_iter()
                    .flat_map(|fields| fields.values()),
            );
            children.for_each(|child| services(child, found));
        }
        self.cluster.apply(ingress)?;
        let mut backends = BTreeSet::new();
        services(&self.cluster.get("ingresses")?, &mut backends);
        self.cluster
            .apply(&backends.into_iter().collect::<String>())?;
        self.await_backends()
    }

    /// Waits until every backend pod is a ready endpoint.
    fn await_backends(&self) -> Result<()> {
        eventually("the backends", || {
            let wanted: usize = self
                .cluster
                .kubectl("get deployments -o jsonpath={..spec.replicas}")?
                .split(' ')
                .map(|n| n.parse::<usize>())
                .sum::<Result<_, _>>()?;
            let ready = self.cluster.kubectl(
                "get endpointslices -l kubernetes.io/service-name!=kubernetes -o jsonpath={..conditions.ready}",
            )?;
            ensure!(ready.matches("true").count() == wanted);
            Ok(())
        })
    }

    fn send(&mut self, method: &str, url: &str, times: usize) -> Result<()> {
        let authority = self.lab.write("ca.crt", self.authority.pem())?;
        self.url = format!(
            "--http1.1 -A Go-http-client/1.1 --cacert {} --connect-to ::{}: -X {method} {url}",
            authority.display(),
            self.address
        );
        self.responses = (0..times).map(|_| curl(&self.url)).collect::<Result<_>>()?;
        Ok(())
    }
}
