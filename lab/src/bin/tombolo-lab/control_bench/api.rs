//! Calls to the API server. They parse nothing, so that the client's own time is small even in a
//! debug build.

use std::process::Command;
use std::sync::mpsc::{Receiver, channel};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt};
use http::header::CONTENT_TYPE;
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tombolo_lab::{Cluster, Lab, curl, eventually, tools};

use super::objects;
use super::traffic::PATIENCE;

const AT_ONCE: usize = 16;
/// The most operations that etcd takes in one transaction.
const TRANSACTION: usize = 128;

/// One namespace of a cluster.
pub struct Api<'a> {
    lab: &'a Lab,
    cluster: &'a Cluster,
    pub namespace: &'a str,
}

/// The events on a namespace's routes, each with when it arrived.
pub struct Watch {
    events: Receiver<(Instant, String)>,
    task: JoinHandle<()>,
}

/// The Gateway API's objects as etcd holds them. Putting those back takes a second, and making them
/// a minute.
pub struct Snapshot(Vec<Value>);

impl<'a> Api<'a> {
    /// Makes the namespace, with a Gateway and this many Services and slices.
    pub fn populate(
        lab: &'a Lab,
        cluster: &'a Cluster,
        namespace: &'a str,
        port: u16,
        count: usize,
    ) -> Result<Self> {
        cluster.kubectl(&format!("create namespace {namespace}"))?;
        cluster.apply(&objects::gateway(namespace, port))?;
        let api = Self {
            lab,
            cluster,
            namespace,
        };
        let services = format!("/api/v1/namespaces/{namespace}/services");
        api.create(
            &services,
            (0..count).map(|n| objects::service(namespace, n)),
        )?;
        api.create(
            &api.slices(),
            (0..count).map(|n| objects::slice(namespace, n, false)),
        )?;
        Ok(api)
    }

    /// Lets everything else run before the API server and etcd, which in real life have machines of
    /// their own.
    pub fn give_way(&self) -> Result<()> {
        let chrt =
            tools::on_system("chrt").context("chrt is not installed; it is part of util-linux")?;
        for process in std::fs::read_dir("/proc")?.flatten() {
            let name = std::fs::read_to_string(process.path().join("comm")).unwrap_or_default();
            if ["kube-apiserver", "etcd"].contains(&name.trim()) {
                tools::output(
                    Command::new(&chrt)
                        .args(["--idle", "--all-tasks", "--pid", "0"])
                        .arg(process.file_name()),
                )?;
            }
        }
        Ok(())
    }

    pub fn create_routes(&self, routes: impl IntoIterator<Item = String>) -> Result<()> {
        self.create(&self.routes(), routes.into_iter())
    }

    pub fn replace_slice(&self, n: usize, moved: bool) -> Result<()> {
        let request = http::Request::put(format!("{}/{}", self.slices(), objects::name(n)));
        self.lab
            .block_on(self.send(request, objects::slice(self.namespace, n, moved)))
    }

    /// Starts at the present.
    pub fn watch_routes(&self) -> Result<Watch> {
        let list: Value = serde_json::from_str(
            &self
                .cluster
                .kubectl(&format!("get --raw {}?limit=1", self.routes()))?,
        )?;
        let version = list["metadata"]["resourceVersion"]
            .as_str()
            .context("a list has no version")?;
        let request = http::Request::get(format!(
            "{}?watch=1&resourceVersion={version}",
            self.routes()
        ));
        let client = self.cluster.client();
        let mut lines = self
            .lab
            .block_on(client.request_stream(request.body(Vec::new())?))?
            .lines()
            .boxed();
        let (sender, events) = channel();
        let task = tokio::spawn(async move {
            while let Some(Ok(line)) = lines.next().await {
                sender.send((Instant::now(), line)).ok();
            }
        });
        Ok(Watch { events, task })
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        let answer = self.etcd("range", &gateway_api_keys())?;
        Ok(Snapshot(
            answer["kvs"]
                .as_array()
                .context("etcd has no such keys")?
                .clone(),
        ))
    }

    /// Drops the class and whatever else was added since, and gives every route this status, or
    /// none.
    pub fn restore(&self, snapshot: &Snapshot, status: Option<&str>) -> Result<()> {
        let put = |entry: &Value| {
            let mut object =
                String::from_utf8(serde_json::from_value::<ByteString>(entry["value"].clone())?.0)?;
            if let Some(status) = status.filter(|_| object.contains(r#""kind":"HTTPRoute""#)) {
                object.insert_str(1, &format!(r#""status":{status},"#));
            }
            anyhow::Ok(
                json!({ "request_put": { "key": entry["key"], "value": ByteString(object.into_bytes()) } }),
            )
        };
        self.etcd("deleterange", &gateway_api_keys())?;
        for entries in snapshot.0.chunks(TRANSACTION) {
            self.etcd(
                "txn",
                &json!({ "success": entries.iter().map(put).collect::<Result<Value>>()? }),
            )?;
        }
        // The API server's cache has caught up once it has a later write.
        self.create_routes([objects::route(self.namespace, "marker", 0..1)])?;
        eventually("the cache", || {
            self.cluster.kubectl(&format!(
                "get --raw {}/marker?resourceVersion=0",
                self.routes()
            ))
        })?;
        self.cluster
            .kubectl(&format!(
                "delete httproute marker --namespace {}",
                self.namespace
            ))
            .map(drop)
    }

    fn create(&self, path: &str, manifests: impl Iterator<Item = String>) -> Result<()> {
        let writes = futures::stream::iter(manifests)
            .map(|manifest| self.send(http::Request::post(path), manifest));
        self.lab
            .block_on(writes.buffer_unordered(AT_ONCE).try_collect())
    }

    async fn send(&self, request: http::request::Builder, manifest: String) -> Result<()> {
        let request = request
            .header(CONTENT_TYPE, "application/yaml")
            .body(manifest.into_bytes())?;
        Ok(self
            .cluster
            .client()
            .request_text(request)
            .await
            .map(drop)?)
    }

    fn etcd(&self, call: &str, request: &Value) -> Result<Value> {
        let file = self.lab.write("etcd-request.json", request.to_string())?;
        let response = curl(&format!(
            "--data @{} http://127.0.0.1:2379/v3/kv/{call}",
            file.display()
        ))?;
        ensure!(response.status == 200, "etcd answered {}", response.body);
        response.json()
    }

    fn routes(&self) -> String {
        format!(
            "/apis/gateway.networking.k8s.io/v1/namespaces/{}/httproutes",
            self.namespace
        )
    }

    fn slices(&self) -> String {
        format!(
            "/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices",
            self.namespace
        )
    }
}

impl Watch {
    /// Returns when the event arrived that `is_awaited` accepts.
    pub fn until(&self, mut is_awaited: impl FnMut(&str) -> bool) -> Result<Instant> {
        self.events()
            .find(|(_, event)| is_awaited(event))
            .map(|(time, _)| time)
            .context("no such event came")
    }

    /// Those of the next ten minutes.
    pub fn events(&self) -> impl Iterator<Item = (Instant, String)> {
        let deadline = Instant::now() + PATIENCE;
        std::iter::from_fn(move || {
            self.events
                .recv_timeout(deadline.checked_duration_since(Instant::now())?)
                .ok()
        })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn gateway_api_keys() -> Value {
    // A range ends before its end, and `0` follows `/`.
    let key = |last| ByteString(format!("/cluster-0/gateway.networking.k8s.io{last}").into_bytes());
    json!({ "key": key('/'), "range_end": key('0') })
}
