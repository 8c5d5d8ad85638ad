//! Ingresses, in a cluster with no Gateway API.

use anyhow::ensure;
use tombolo_lab::{ADDRESS_POOL, Authority, Setup, curl};

use crate::support::*;

fn ingress(
    name: &str,
    class: &str,
    annotations: &str,
    host: &str,
    path: &str,
    more: &str,
) -> String {
    let path = format!(
        "{{path: '{path}', pathType: ImplementationSpecific, backend: {{service: {{name: web, port: {{number: 80}}}}}}}}"
    );
    format!(
        "---\napiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {{name: {name}, annotations: {{{annotations}}}}}\n\
         spec: {{ingressClassName: {class}, rules: [{{host: {host}, http: {{paths: [{path}]}}}}], {more}}}\n"
    )
}

#[test]
fn classes_stay_apart_annotations_hold_and_https_starts_when_the_secret_appears() {
    tombolo_lab::run(|lab| {
        const NGINX: &str = "nginx.ingress.kubernetes.io";
        const CHALLENGE: &str = "/.well-known/acme-challenge/token";
        let cluster = lab.cluster(Setup::node())?;
        let _tombolo = on_host(
            lab,
            &cluster,
            &format!("--ingress-class nginx,internal --address-pool {ADDRESS_POOL}"),
        )?;
        let manifests = [
            backend("web", 80),
            ingress(
                "shop",
                "nginx",
                "",
                "shop.test",
                "/",
                "tls: [{hosts: [shop.test], secretName: shop}]",
            ),
            ingress("solver", "nginx", "", "shop.test", CHALLENGE, ""),
            ingress(
                "api",
                "nginx",
                &format!("{NGINX}/rewrite-target: /$2, {NGINX}/proxy-body-size: '4'"),
                "api.test",
                "/v1(/|$)(.*)",
                "",
            ),
            ingress(
                "office",
                "nginx",
                &format!("{NGINX}/whitelist-source-range: 192.0.2.0/24"),
                "office.test",
                "/",
                "",
            ),
            ingress(
                "login",
                "nginx",
                &format!("{NGINX}/auth-type: basic"),
                "shop.test",
                "/admin",
                "",
            ),
            ingress("hr", "internal", "", "hr.test", "/", ""),
        ];
        cluster.apply(&manifests.concat())?;
        let address = |name: &str| {
            cluster.kubectl(&format!(
                "wait ingress/{name} --for jsonpath={{.status.loadBalancer.ingress}} --timeout 90s"
            ))?;
            cluster.kubectl(&format!(
                "get ingress {name} -o jsonpath={{.status.loadBalancer.ingress[0].ip}}"
            ))
        };
        let public = address("shop")?;
        let internal = address("hr")?;
        let at = |address: &str, url: &str| format!("--connect-to ::{address}: {url}");

        answers(&at(&internal, "http://hr.test/"), 200)?;
        ensure!(curl(&at(&public, "http://hr.test/"))?.status == 404);
        ensure!(curl(&at(&public, "http://api.test/V1/a/b?q=1"))?.json()?["path"] == "/a/b?q=1");
        ensure!(curl(&at(&public, "-d 12345 http://api.test/v1"))?.status == 413);
        ensure!(curl(&at(&public, "http://office.test/"))?.status == 403);
        ensure!(curl(&at(&public, "http://shop.test/admin"))?.status == 500);
        becomes(["UnsupportedAnnotation"], || events(&cluster, "login"))?;

        let challenge = at(&public, &format!("http://shop.test{CHALLENGE}"));
        ensure!(curl(&challenge)?.status == 200);
        let authority = Authority::new("test")?;
        let secure = at(
            &public,
            &format!(
                "--cacert {} https://shop.test/",
                lab.write("ca.crt", authority.pem())?.display()
            ),
        );
        ensure!(curl(&secure).is_err());
        cluster.apply(&authority.issue(&["shop.test"])?.secret("default", "shop"))?;
        answers(&secure, 200)?;
        ensure!(
            curl(&at(&public, "http://shop.test/a"))?.header("location")
                == Some("https://shop.test/a")
        );
        ensure!(curl(&challenge)?.status == 200);
        Ok(())
    });
}
