//! One cluster: a real API server and controller manager, on the lab's etcd.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::ByteString;
use kube::config::{KubeConfigOptions, Kubeconfig};
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tombolo_tools::{self as tools, Tool};

use crate::lab::{self, ETCD_URL, Shared};
use crate::network::{load_balancer_address, service_address};
use crate::process::split;
use crate::saved_crds::SavedCrds;
use crate::{Families, HOST_ADDRESS, Process, eventually, node};

const ADMIN_TOKEN: &str = "lab-admin";
/// Collecting garbage less often makes Go programs start much sooner. Those that a benchmark
/// compares with must not get this.
const LESS_COLLECTING: [(&str, &str); 1] = [("GOGC", "400")];
/// The node lifecycle controller is left out, as the stand-in node sends no heartbeat.
const CONTROLLERS: &str = "clusterrole-aggregation,daemonset,deployment,disruption,endpointslice,garbagecollector,\
                           horizontalpodautoscaling,job,namespace,replicaset,root-ca-cert-publisher,serviceaccount,serviceaccount-token,statefulset";

/// The parts of a cluster. Each costs seconds, so ask only for what the test needs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setup {
    /// Installs the standard channel's CRDs.
    pub gateway_api: bool,
    /// Takes the experimental channel's in their place.
    pub experimental: bool,
    /// Runs the controller manager and the stand-in node, so that Pods run and Services carry
    /// traffic.
    pub node: bool,
    /// What the node gives to Services of type LoadBalancer.
    pub load_balancers: LoadBalancers,
    /// Serves watches straight from etcd, so that [`Lab::compact_etcd`](crate::Lab::compact_etcd)
    /// expires them.
    pub no_watch_cache: bool,
    /// Runs the real kube-proxy in place of the node's stand-in. It needs `nft`.
    pub kube_proxy: bool,
    /// Any but IPv4 needs `kube_proxy`.
    pub families: Families,
    /// Runs a current CoreDNS for Pods, and lets `kubectl exec` work.
    pub cluster_dns: bool,
    /// Leaves its Pods no route to those of other clusters that are set up so.
    pub is_apart: bool,
}

/// What appears in the status of a Service of type LoadBalancer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LoadBalancers {
    /// An address of [`Cluster::load_balancer_range`]: `spec.loadBalancerIP` if set, and none if
    /// that is unusable.
    #[default]
    Addresses,
    /// Only a hostname, as on AWS: `lb-10-246-0-1.elb.test` serves on 10.246.0.1, though nothing
    /// resolves it.
    Hostnames,
}

impl Setup {
    /// The API server alone.
    pub fn api_server() -> Self {
        Self::default()
    }

    /// The API server with the Gateway API's CRDs.
    pub fn gateway_api() -> Self {
        Self {
            gateway_api: true,
            ..Self::default()
        }
    }

    /// A cluster that runs Pods, without the Gateway API.
    pub fn node() -> Self {
        Self {
            node: true,
            ..Self::default()
        }
    }

    /// A cluster that runs Pods, with the Gateway API.
    pub fn full() -> Self {
        Self {
            gateway_api: true,
            ..Self::node()
        }
    }

    /// The same with the real kube-proxy and DNS in Pods.
    pub fn real(families: Families) -> Self {
        Self {
            kube_proxy: true,
            families,
            cluster_dns: true,
            ..Self::full()
        }
    }

    /// Installs what only some clusters need. Call it before the lab is entered.
    pub fn install_tools(self) -> Result<()> {
        if self.kube_proxy {
            tools::install(&[Tool::Nft, Tool::KubeProxy])?;
        }
        if self.cluster_dns {
            tools::install(&[
                Tool::CoreDnsCurrent,
                Tool::KubeletExec,
                Tool::Nsenter,
                Tool::Nslookup,
            ])?;
        }
        Ok(())
    }
}

/// A running cluster, with RBAC and ServiceAccount tokens. Dropping it stops its control plane and
/// its Pods.
pub struct Cluster {
    shared: Arc<Shared>,
    index: u8,
    setup: Setup,
    kubeconfig: PathBuf,
    client: kube::Client,
    api_server: Mutex<Option<Process>>,
    /// The controller manager, and kube-proxy.
    programs: Vec<Process>,
    node: JoinSet<()>,
    /// What the node has started.
    containers: Arc<node::Containers>,
}

impl Cluster {
    pub(crate) fn start(shared: Arc<Shared>, index: u8, setup: Setup) -> Result<Self> {
        ensure!(index < 16, "a lab holds at most 16 clusters");
        let runtime = shared.runtime;
        let _entered = runtime.enter();
        let name = format!("cluster-{index}");
        let kubeconfig = lab::write(
            &format!("{name}/kubeconfig"),
            kubeconfig(&shared, index, "default", ADMIN_TOKEN),
        )?;
        let options = KubeConfigOptions::default();
        let config =
            kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(&kubeconfig)?, &options);
        let client = runtime.block_on(config)?.try_into()?;
        let mut cluster = Self {
            shared,
            index,
            setup,
            kubeconfig,
            client,
            api_server: Mutex::default(),
            programs: Vec::new(),
            node: JoinSet::new(),
            containers: Arc::default(),
        };
        if setup.families != Families::Ipv4 {
            cluster.shared.network.add_ipv6()?;
        }
        cluster.write_credentials()?;
        if setup.gateway_api {
            cluster.start_with_gateway_api()?;
        } else {
            cluster.start_api_server()?;
        }
        if setup.node {
            cluster.start_node()?;
        }
        if setup.cluster_dns {
            cluster.apply(&node::cluster_dns::manifests(node::cluster_dns::address(
                index,
                setup.families,
            )))?;
            cluster.kubectl("rollout status deployment/coredns -n kube-system --timeout 90s")?;
        }
        Ok(cluster)
    }

    /// Runs `kubectl` as the administrator, and returns its standard output.
    pub fn kubectl(&self, args: &str) -> Result<String> {
        let mut command = Command::new(tools::path(Tool::Kubectl)?);
        tools::output(
            command
                .envs(LESS_COLLECTING)
                .arg("--kubeconfig")
                .arg(&self.kubeconfig)
                .args(split(args)?),
        )
    }

    /// Runs `helm` as the administrator, from the repository's root, and returns its standard
    /// output.
    pub fn helm(&self, args: &str) -> Result<String> {
        let mut command = Command::new(tools::path(Tool::Helm)?);
        command
            .current_dir(tools::repository())
            .envs(LESS_COLLECTING)
            .env("HOME", lab::path("helm"))
            .env("KUBECONFIG", &self.kubeconfig);
        tools::output(command.args(split(args)?))
    }

    /// Installs or upgrades the chart as `tombolo` in `tombolo-system`, waits until it is ready,
    /// and returns its notes. The lab's load balancers notice a change at once.
    pub fn install_chart(&self, flags: &str) -> Result<String> {
        self.helm(&format!(
            "upgrade --install tombolo charts/tombolo -n tombolo-system --create-namespace --wait \
             --set shutdown.loadBalancerSeconds=0 {flags}"
        ))
    }

    /// Has the cluster's CoreDNS send the default zones to the chart's DNS server.
    pub fn add_dns_stub(&self) -> Result<()> {
        let args = "dns stub --apply --service tombolo-system/tombolo-dns --kubeconfig";
        crate::fleet::printed(&format!("{args} {}", self.kubeconfig.display()))?;
        // The node does not update a running container's files.
        self.kubectl("rollout restart deployment/coredns -n kube-system")?;
        self.kubectl("rollout status deployment/coredns -n kube-system --timeout 90s")
            .map(drop)
    }

    /// Installs a CRD that takes any content. `scope` is `Namespaced` or `Cluster`.
    pub fn install_crd(
        &self,
        api_version: &str,
        kind: &str,
        plural: &str,
        scope: &str,
    ) -> Result<()> {
        let (group, version) = api_version.split_once('/').context("no group")?;
        self.apply(&format!(
            "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: {plural}.{group}}}\n\
             spec: {{group: {group}, scope: {scope}, names: {{kind: {kind}, plural: {plural}}}, versions: [{{name: {version}, \
             served: true, storage: true, subresources: {{status: {{}}}}, \
             schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}]}}"
        ))?;
        self.kubectl(&format!(
            "wait --for condition=Established crd {plural}.{group}"
        ))
        .map(drop)
    }

    /// Runs `kubectl apply` on manifests in YAML or JSON.
    pub fn apply(&self, manifests: &str) -> Result<()> {
        let file = lab::write(&format!("apply-{}.yaml", nix::unistd::gettid()), manifests)?;
        // The patch is the same without the OpenAPI document, which takes a second to make.
        self.kubectl(&format!(
            "apply --openapi-patch=false --filename {}",
            file.display()
        ))
        .map(drop)
    }

    /// Runs `kubectl get`, as in `get("gateway web -n shop")`, and returns the object or the list.
    pub fn get(&self, args: &str) -> Result<Value> {
        Ok(serde_json::from_str(
            &self.kubectl(&format!("get --output json {args}"))?,
        )?)
    }

    /// Returns the administrator's client. Use it within [`Lab::block_on`](crate::Lab::block_on).
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// Returns the administrator's kubeconfig, which stands alone and works from Pods too.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Returns a kubeconfig for a ServiceAccount, which must exist.
    pub fn kubeconfig_for(&self, namespace: &str, service_account: &str) -> Result<PathBuf> {
        let token = self.kubectl(&format!(
            "create token {service_account} --namespace {namespace} --duration 24h"
        ))?;
        let text = kubeconfig(&self.shared, self.index, namespace, token.trim());
        self.write(&format!("{namespace}.{service_account}.kubeconfig"), &text)
    }

    /// Returns where the API server listens.
    pub fn api_address(&self) -> SocketAddr {
        api_address(self.index)
    }

    /// Returns the range of this cluster's load balancers. Unasked, the node gives out the lowest
    /// addresses.
    pub fn load_balancer_range(&self) -> String {
        self.setup
            .families
            .primary()
            .range(load_balancer_address(self.index, 0), 24)
    }

    /// Waits until a Service has a load balancer, and returns its address or hostname.
    pub fn load_balancer(&self, namespace: &str, service: &str) -> Result<String> {
        eventually(
            &format!("a load balancer for {namespace}/{service}"),
            || {
                let service = self.get(&format!("service {service} --namespace {namespace}"))?;
                let ingress = &service["status"]["loadBalancer"]["ingress"][0];
                Ok(ingress["ip"]
                    .as_str()
                    .or(ingress["hostname"].as_str())
                    .context("it has none")?
                    .to_owned())
            },
        )
    }

    /// Installs the Gateway API's CRDs, and waits until they are served.
    pub fn install_gateway_api(&self) -> Result<()> {
        self.kubectl(&format!(
            "create --validate=false --filename '{}'",
            self.gateway_api_crds()?.display()
        ))?;
        self.wait_for_gateway_api()
    }

    fn start_with_gateway_api(&self) -> Result<()> {
        let saved = SavedCrds::of(&self.gateway_api_crds()?)?;
        let is_restored = saved.restore(&self.name())?;
        self.start_api_server()?;
        if is_restored {
            return self.wait_for_gateway_api();
        }
        self.install_gateway_api()?;
        saved.save(&self.name())
    }

    fn gateway_api_crds(&self) -> Result<PathBuf> {
        let channel = if self.setup.experimental {
            "experimental"
        } else {
            "standard"
        };
        Ok(tools::gateway_api_crds()?.join(channel))
    }

    fn wait_for_gateway_api(&self) -> Result<()> {
        let count = std::fs::read_dir(self.gateway_api_crds()?)?.count();
        let groups = [
            "gateway.networking.k8s.io/v1",
            "gateway.networking.x-k8s.io/v1alpha1",
        ];
        eventually("the Gateway API to be served", || {
            let mut served = 0;
            for group in &groups[..1 + usize::from(self.setup.experimental)] {
                let listing = self
                    .shared
                    .runtime
                    .block_on(self.client.list_api_group_resources(group))?;
                served += listing
                    .resources
                    .iter()
                    .filter(|resource| !resource.name.contains('/'))
                    .count();
            }
            ensure!(served == count);
            Ok(())
        })
    }

    /// Returns the first process of each container whose Pod's name starts with `prefix`, in any namespace.
    /// It needs the API server.
    pub fn processes(&self, prefix: &str) -> Result<Vec<Pid>> {
        let pods = self.kubectl("get pods -A -o jsonpath={.items[*].metadata.name}")?;
        let pods: Vec<_> = pods
            .split(' ')
            .filter(|it| it.starts_with(prefix))
            .collect();
        let containers = self.containers.lock().unwrap();
        let current = containers
            .iter()
            .filter(|(key, _)| key.split('/').nth(1).is_some_and(|pod| pods.contains(&pod)));
        current
            .map(|(_, started)| Ok(Pid::from_raw(started.process.try_into()?)))
            .collect()
    }

    /// Sends a signal to the API server, as to freeze or thaw it.
    pub fn signal_api_server(&self, signal: Signal) -> Result<()> {
        self.api_server
            .lock()
            .unwrap()
            .as_ref()
            .context("the API server is stopped")?
            .signal(signal)
    }

    /// Kills the API server. Its data stays, and Pods and Services carry on.
    pub fn stop_api_server(&self) {
        self.api_server.lock().unwrap().take();
    }

    /// Starts the API server, killing any that runs, and waits until it is ready.
    pub fn start_api_server(&self) -> Result<()> {
        self.start_api_server_with("")
    }

    /// Is [`Self::start_api_server`] with more flags.
    pub fn start_api_server_with(&self, flags: &str) -> Result<()> {
        self.stop_api_server();
        let name = self.name();
        let port = self.api_address().port();
        let families = self.setup.families;
        let services: Vec<_> = families
            .all()
            .iter()
            .map(|it| it.range(service_address(self.index, 0), 16))
            .collect();
        let services = services.join(",");
        let advertised = families.primary().address(HOST_ADDRESS);
        // The test calls it over IPv4 in any case.
        let bound = if advertised.is_ipv6() {
            "::".to_owned()
        } else {
            advertised.to_string()
        };
        let mut command = Command::new(tools::path(Tool::KubeApiserver)?);
        command.current_dir(lab::path(&name)).args(split(&format!(
            "--etcd-servers {ETCD_URL} --etcd-prefix /{name} --service-cluster-ip-range {services}
             --bind-address {bound} --advertise-address {advertised} --secure-port {port} --permit-address-sharing
             --tls-cert-file tls.crt --tls-private-key-file tls.key --token-auth-file tokens.csv --authorization-mode RBAC
             --service-account-issuer https://kubernetes.default.svc --service-account-key-file accounts.pub
             --service-account-signing-key-file accounts.key --kubelet-preferred-address-types InternalIP
             --disable-admission-plugins TaintNodesByCondition --enable-priority-and-fairness=false --profiling=false
             --watch-cache={} {flags}",
            !self.setup.no_watch_cache ))?);
        let process = self.spawn("kube-apiserver", &mut command)?;
        let exit_status = eventually("the API server", || {
            let exit_status = process.exit_status();
            if exit_status.is_none() {
                self.get_raw("/readyz")?;
                self.get_raw("/api/v1/namespaces/default/services/kubernetes")?;
            }
            Ok(exit_status)
        })?;
        if let Some(status) = exit_status {
            bail!("the API server ended with {status}:\n{}", process.logs());
        }
        *self.api_server.lock().unwrap() = Some(process);
        Ok(())
    }

    fn start_node(&mut self) -> Result<()> {
        let mut command = Command::new(tools::path(Tool::KubeControllerManager)?);
        command.current_dir(lab::path(&self.name())).args(split(&format!(
            "--kubeconfig kubeconfig --controllers {CONTROLLERS} --root-ca-file ca.crt --leader-elect=false
             --service-account-private-key-file accounts.key --secure-port 0 --kube-api-qps 500 --kube-api-burst 500"
        ))?);
        self.programs
            .push(self.spawn("kube-controller-manager", &mut command)?);
        let node = Arc::new(node::Node {
            lab: self.shared.clone(),
            client: self.client(),
            cluster: self.index,
            name: format!("{}-node", self.name()),
            kubernetes_service: self.kubernetes_service(),
            setup: self.setup,
            log: self.shared.logs.create(&format!("{}/node", self.name())),
            containers: self.containers.clone(),
        });
        self.node = self.shared.runtime.block_on(node.clone().start())?;
        if self.setup.kube_proxy {
            self.programs
                .push(node::kube_proxy::start(&node, &self.kubeconfig)?);
        }
        eventually("the controller manager", || {
            self.get_raw("/api/v1/namespaces/default/serviceaccounts/default")
        })
    }

    fn write_credentials(&self) -> Result<()> {
        let host = HOST_ADDRESS.to_string();
        let service = self.kubernetes_service().to_string();
        let serving = self
            .shared
            .authority
            .issue(&["kubernetes.default.svc", &host, &service])?;
        let accounts = rcgen::KeyPair::generate()?;
        self.write("ca.crt", &self.shared.authority.pem())?;
        self.write("tls.crt", &serving.pem)?;
        self.write("tls.key", &serving.key_pem)?;
        self.write("accounts.key", &accounts.serialize_pem())?;
        self.write("accounts.pub", &accounts.public_key_pem())?;
        self.write(
            "tokens.csv",
            &format!("{ADMIN_TOKEN},admin,admin,system:masters\n"),
        )
        .map(drop)
    }

    pub(crate) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.shared.runtime.block_on(future)
    }

    /// Also the prefix of its keys in etcd.
    pub(crate) fn name(&self) -> String {
        format!("cluster-{}", self.index)
    }

    /// Returns the first address of the cluster's Service range.
    fn kubernetes_service(&self) -> IpAddr {
        self.setup
            .families
            .primary()
            .address(service_address(self.index, 1))
    }

    fn write(&self, file: &str, contents: &str) -> Result<PathBuf> {
        lab::write(&format!("{}/{file}", self.name()), contents)
    }

    fn spawn(&self, program: &str, command: &mut Command) -> Result<Process> {
        command.envs(LESS_COLLECTING);
        Process::spawn(
            command,
            self.shared
                .logs
                .create_minor(&format!("{}/{program}", self.name())),
        )
    }

    fn get_raw(&self, path: &str) -> Result<()> {
        self.shared.runtime.block_on(
            self.client
                .request_text(http::Request::get(path).body(Vec::new())?),
        )?;
        Ok(())
    }
}

fn api_address(index: u8) -> SocketAddr {
    (HOST_ADDRESS, 6443 + u16::from(index)).into()
}

fn kubeconfig(shared: &Shared, index: u8, namespace: &str, token: &str) -> String {
    let name = format!("cluster-{index}");
    let cluster = json!({
        "server": format!("https://{}", api_address(index)),
        "certificate-authority-data": ByteString(shared.authority.pem().into_bytes()),
    });
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{ "name": name, "cluster": cluster }],
        "users": [{ "name": name, "user": { "token": token } }],
        "contexts": [{ "name": name, "context": { "cluster": name, "user": name, "namespace": namespace } }],
        "current-context": name,
    });
    config.to_string()
}
