//! A stand-in for DB-less Kong's Admin API, after its documentation. It routes no traffic.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result};
use rustls::{ServerConnection, StreamOwned};
use serde_json::{Value, json};
use tombolo_lab::Certificate;

pub const FLAGS: &str = "--controller-name konghq.com/kic-gateway-controller --ingress-class kong";

#[derive(Clone, Default)]
pub struct Kong(Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    /// The text of what it runs.
    pub loaded: Option<String>,
    pub token: Option<String>,
    /// The statuses that it has answered pushes with.
    pub answers: Vec<u16>,
    pub status_calls: usize,
    /// Statuses to answer the next pushes with, the last first.
    pub faults: Vec<u16>,
    /// It rejects each entity with one of these `k8s-name` tags.
    pub broken: Vec<String>,
    /// It blames these tags for the next push, whatever that holds.
    pub blamed: Vec<Value>,
}

impl Kong {
    pub fn start(address: &str, certificate: Option<&Certificate>) -> Result<Self> {
        let tls = certificate.map(Certificate::server_config);
        let listener = TcpListener::bind(address)?;
        let tls = tls.transpose()?;
        let kong = Self::default();
        let server = kong.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                _ = match tls
                    .clone()
                    .and_then(|config| ServerConnection::new(config).ok())
                {
                    Some(connection) => server.serve(StreamOwned::new(connection, stream)),
                    None => server.serve(stream),
                };
            }
        });
        Ok(kong)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn config(&self) -> Result<Value> {
        Ok(serde_json::from_str(
            self.state()
                .loaded
                .as_deref()
                .context("nothing is loaded")?,
        )?)
    }

    /// The names of the routes that it runs.
    pub fn routes(&self) -> Result<Vec<String>> {
        let config = self.config()?;
        let routes = items(&config["services"]).flat_map(|service| items(&service["routes"]));
        Ok(routes
            .filter_map(|route| route["name"].as_str().map(str::to_owned))
            .collect())
    }

    /// Waits until tombolo has looked twice more, and so has had its chance to push.
    pub fn let_it_look(&self) -> Result<()> {
        let target = self.state().status_calls + 2;
        super::becomes(true, || Ok(self.state().status_calls >= target))
    }

    fn serve(&self, stream: impl Read + Write) -> Result<()> {
        let mut stream = BufReader::new(stream);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head)? > 0 {}
        let header = |name: &str| {
            head.lines()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
        };
        let mut body = vec![0; header("content-length").unwrap_or("0").parse()?];
        stream.read_exact(&mut body)?;
        let (status, answer) = self.state().answer(
            head.split(" HTTP/").next().unwrap_or_default(),
            header("kong-admin-token"),
            &body,
        )?;
        let answer = if status == 304 {
            String::new()
        } else {
            answer.to_string()
        };
        write!(
            stream.get_mut(),
            "HTTP/1.1 {status} \r\nretry-after: 1\r\ncontent-length: {}\r\n\r\n{answer}",
            answer.len()
        )?;
        Ok(stream.get_mut().flush()?)
    }
}

impl State {
    fn answer(&mut self, request: &str, token: Option<&str>, body: &[u8]) -> Result<(u16, Value)> {
        Ok(match request {
            _ if token != self.token.as_deref() => {
                (401, json!({ "message": "Invalid credentials" }))
            }
            "GET /status" => {
                self.status_calls += 1;
                let hash = self
                    .loaded
                    .iter()
                    .flat_map(|text| text.bytes())
                    .fold(0u128, |hash, byte| {
                        hash.wrapping_mul(131) ^ u128::from(byte)
                    });
                (200, json!({ "configuration_hash": format!("{hash:032x}") }))
            }
            "POST /config?check_hash=1&flatten_errors=1" => {
                let answer = self.load(
                    serde_json::from_slice::<Value>(body)?["config"]
                        .as_str()
                        .context("no config")?,
                )?;
                self.answers.push(answer.0);
                answer
            }
            _ => (404, json!({ "message": "Not found" })),
        })
    }

    fn load(&mut self, text: &str) -> Result<(u16, Value)> {
        if let Some(status) = self.faults.pop() {
            return Ok((
                status,
                json!({ "message": "injected", "flattened_errors": [] }),
            ));
        }
        let error = |kind: &str, entity: &Value| {
            let errors = [
                json!({ "type": "field", "field": "config", "message": format!("bad value {}", entity["config"]) }),
            ];
            json!({ "entity_type": kind, "entity_name": entity["name"], "entity_tags": entity["tags"], "entity": entity, "errors": errors })
        };
        let config: Value = serde_json::from_str(text)?;
        let mut errors: Vec<_> = self
            .blamed
            .drain(..)
            .map(|tags| error("service", &json!({ "tags": tags })))
            .collect();
        let routes = items(&config["services"])
            .flat_map(|service| items(&service["routes"]))
            .map(|route| ("route", route));
        let others = [
            ("service", "services"),
            ("upstream", "upstreams"),
            ("plugin", "plugins"),
        ]
        .into_iter()
        .flat_map(|(kind, list)| items(&config[list]).map(move |entity| (kind, entity)));
        let is_broken = |entity: &Value| {
            self.broken
                .iter()
                .any(|name| items(&entity["tags"]).any(|tag| *tag == format!("k8s-name:{name}")))
        };
        errors.extend(
            routes
                .chain(others)
                .filter(|(_, entity)| is_broken(entity))
                .map(|(kind, entity)| error(kind, entity)),
        );
        if !errors.is_empty() {
            return Ok((
                400,
                json!({ "code": 14, "name": "invalid declarative configuration", "fields": {}, "flattened_errors": errors }),
            ));
        }
        Ok((
            if self.loaded.replace(text.to_owned()).as_deref() == Some(text) {
                304
            } else {
                201
            },
            json!({}),
        ))
    }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
