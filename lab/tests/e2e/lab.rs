//! The lab itself: other tests mean little if the stand-in node misbehaves.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tombolo_lab::{Cluster, LoadBalancers, Setup, curl, dig, eventually};

const WORKLOADS: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: echo
          image: registry.k8s.io/gateway-api/echo-basic:v1
          env: [{name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          readinessProbe: {httpGet: {path: /health, port: 3000}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: LoadBalancer, loadBalancerIP: 10.246.0.77, selector: {app: web}, ports: [{port: 80, targetPort: 3000}]}
---
apiVersion: v1
kind: Pod
metadata: {name: dns, labels: {app: dns}}
spec:
  containers:
    - {name: dns, image: coredns/coredns, args: [-conf, /etc/dns/Corefile], volumeMounts: [{name: config, mountPath: /etc/dns}]}
  volumes: [{name: config, configMap: {name: dns, items: [{key: text, path: Corefile}]}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: dns}
data: {text: ".:53 {\n kubernetes cluster.local\n}"}
---
apiVersion: v1
kind: Service
metadata: {name: dns}
spec: {clusterIP: 10.96.0.10, selector: {app: dns}, ports: [{port: 53, protocol: UDP}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: dns}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: default, namespace: default}]
"#;

#[test]
fn pods_run_behind_services() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::node())?;
        cluster.apply(WORKLOADS)?;
        assert_eq!(cluster.load_balancer("default", "web")?, "10.246.0.77");
        let pod = || {
            Ok(curl("http://10.246.0.77/hello")?.json()?["pod"]
                .as_str()
                .context("no pod")?
                .to_owned())
        };
        let pods = eventually("both pods to answer", || {
            let pods = (0..2).map(|_| pod()).collect::<Result<BTreeSet<_>>>()?;
            ensure!(pods.len() == 2);
            Ok(pods)
        })?;
        let logs = format!("logs {} --since-time", pods.first().unwrap());
        assert!(
            cluster
                .kubectl(&format!("{logs} 2000-01-01T00:00:00Z"))?
                .contains("/hello")
        );
        assert_eq!(
            cluster.kubectl(&format!("{logs} 2200-01-01T00:00:00Z"))?,
            ""
        );

        // CoreDNS can answer this only with a volume, a token, the API server's Service and UDP all
        // working.
        eventually("CoreDNS to read the cluster", || {
            ensure!(dig("10.96.0.10:53", "dns.default.svc.cluster.local", "A")? == ["10.96.0.10"]);
            Ok(())
        })?;

        cluster.kubectl("scale deployment web --replicas 0")?;
        eventually("the pods to go", || {
            ensure!(
                cluster
                    .kubectl("get pods --selector app=web --output name")?
                    .is_empty()
                    && pod().is_err()
            );
            Ok(())
        })?;

        a_pod_gets_its_pre_stop_sleep_and_its_grace_period(lab, &cluster)?;
        connections_behave_as_with_kube_proxy(&cluster)
    });
}

fn a_pod_gets_its_pre_stop_sleep_and_its_grace_period(
    lab: &tombolo_lab::Lab,
    cluster: &Cluster,
) -> Result<()> {
    lab.add_image("shell", Path::new("/bin/sh"));
    cluster.apply(
        r#"
apiVersion: v1
kind: Pod
metadata: {name: stubborn}
spec:
  terminationGracePeriodSeconds: 3
  containers:
    - name: shell
      image: shell
      args: [-c, "trap 'echo got SIGTERM' TERM; echo started; while sleep 0.1; do :; done"]
      lifecycle: {preStop: {sleep: {seconds: 1}}}
"#,
    )?;
    eventually("the shell to start", || {
        ensure!(cluster.kubectl("logs stubborn")? == "started\n");
        Ok(())
    })?;
    cluster.kubectl("delete pod stubborn --timeout 90s")?;
    lab.save_logs(&lab.dir().join("logs"))?;
    let logs = std::fs::read_dir(lab.dir().join("logs"))?
        .map(|entry| std::fs::read_to_string(entry?.path()));
    assert!(
        logs.collect::<Result<Vec<_>, _>>()?
            .contains(&"started\ngot SIGTERM\n".to_owned())
    );
    Ok(())
}

fn connections_behave_as_with_kube_proxy(cluster: &Cluster) -> Result<()> {
    let listener = TcpListener::bind("10.245.0.9:7000")?;
    cluster.apply(
        "
apiVersion: v1
kind: Service
metadata: {name: manual}
spec: {clusterIP: 10.96.0.20, ports: [{name: raw, port: 70}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: manual, labels: {kubernetes.io/service-name: manual}}
addressType: IPv4
ports: [{name: raw, port: 7000}]
endpoints: [{addresses: [10.245.0.9]}]
",
    )?;
    let connect = || TcpStream::connect("10.96.0.20:70");
    let mut client = eventually("the Service", || Ok(connect()?))?;
    let mut server = listener.accept()?.0;
    let mut reset_client = connect()?;
    let unread = listener.accept()?.0;

    cluster.kubectl("delete endpointslice manual")?;
    eventually("new connections to be refused", || {
        connect().err().context("connected")
    })?;

    client.write_all(b"question")?;
    client.shutdown(Shutdown::Write)?;
    assert_eq!(std::io::read_to_string(&mut server)?, "question");
    server.write_all(b"answer")?;
    drop(server);
    assert_eq!(std::io::read_to_string(client)?, "answer");

    // Closing a socket with unread data resets its connection.
    reset_client.write_all(b"x")?;
    unread.peek(&mut [0])?;
    drop(unread);
    assert_eq!(
        reset_client.read(&mut [0]).unwrap_err().kind(),
        ErrorKind::ConnectionReset
    );
    Ok(())
}

#[test]
fn clusters_are_separate_and_survive_a_restart() {
    tombolo_lab::run(|lab| {
        let hostnames = Setup {
            load_balancers: LoadBalancers::Hostnames,
            ..Setup::node()
        };
        let [first, second] = lab.clusters([Setup::gateway_api(), hostnames])?;
        assert_eq!(first.kubectl("get httproutes")?, "");
        assert!(second.kubectl("get httproutes").is_err());

        second.kubectl("create service loadbalancer web --tcp 80")?;
        let hostname = second.load_balancer("default", "web")?;
        assert!(
            hostname.starts_with("lb-10-246-") && hostname.ends_with(".elb.test"),
            "{hostname}"
        );

        first.kubectl("create serviceaccount nobody")?;
        let as_nobody = format!(
            "--kubeconfig {}",
            first.kubeconfig_for("default", "nobody")?.display()
        );
        first.stop_api_server();
        assert!(first.kubectl("get serviceaccount nobody").is_err());
        first.start_api_server()?;
        assert!(
            first
                .kubectl(&format!("{as_nobody} get secrets"))
                .unwrap_err()
                .to_string()
                .contains("Forbidden")
        );
        Ok(())
    });
}
