//! KongUpstreamPolicy on the built-in proxy, in a cluster with no Gateway API.

use std::collections::BTreeSet;

use anyhow::Result;
use tombolo_lab::Setup;

use crate::support::*;

const MANIFESTS: &str = "---
apiVersion: configuration.konghq.com/v1beta1
kind: KongUpstreamPolicy
metadata: {name: by-user, finalizers: [example.com/hold]}
spec: {algorithm: consistent-hashing, hashOn: {header: x-user}}
---
apiVersion: incubator.ingress-controller.konghq.com/v1alpha1
kind: KongServiceFacade
metadata: {name: front, annotations: {kubernetes.io/ingress.class: kong}}
spec: {backendRef: {name: web, port: 80}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  ingressClassName: kong
  defaultBackend: {resource: {apiGroup: incubator.ingress-controller.konghq.com, kind: KongServiceFacade, name: front}}
";

#[test]
fn status_and_traffic_follow_the_annotation_and_the_policy() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::node())?;
        install_kong_crds(&cluster)?;
        let _tombolo = on_host(
            lab,
            &cluster,
            "--controller-name konghq.com/kic-gateway-controller --ingress-class kong",
        )?;
        cluster.apply(&(backend("web", 80) + MANIFESTS))?;
        cluster.kubectl("scale deployment web --replicas 3")?;
        let pods = || {
            Ok((0..9)
                .map(|_| pod("-H 'X-User: ada' http://127.0.0.1/"))
                .collect::<Result<BTreeSet<_>>>()?
                .len())
        };
        let ancestors = || {
            cluster.kubectl("get kongupstreampolicy by-user -o jsonpath={.status.ancestors[*].ancestorRef.name}")
        };
        becomes(3, pods)?;
        condition(&cluster, "kongservicefacade front", "", "Programmed=True")?;

        cluster.kubectl("annotate service web konghq.com/upstream-policy=by-user")?;
        condition(
            &cluster,
            "kongupstreampolicy by-user",
            "/ancestors/0",
            "Programmed=True",
        )?;
        becomes(1, pods)?;
        cluster.kubectl("annotate service web konghq.com/upstream-policy-")?;
        becomes(3, pods)?;
        becomes("", ancestors)?;

        cluster.kubectl("annotate kongservicefacade front konghq.com/upstream-policy=by-user")?;
        becomes(1, pods)?;
        becomes("front", ancestors)?;
        cluster.kubectl("delete kongupstreampolicy by-user --wait=false")?;
        becomes(3, pods)?;
        becomes(["UpstreamPolicyNotFound"], || events(&cluster, "front"))
    });
}
