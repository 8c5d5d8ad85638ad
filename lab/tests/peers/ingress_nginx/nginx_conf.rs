//! What nginx reads of a case.

use std::fs;

use anyhow::Result;
use tombolo_lab::Lab;

use super::backends::{self, CLUSTER_IP, PORT, SERVICES};
use super::case::{self, Case, Host};
use super::manifests::secret_value;
use super::stage::NGINX;

/// Writes the files that the configuration includes, and returns the inside of its `http` block.
pub fn prepare(lab: &Lab, case: &Case) -> Result<String> {
    for entry in fs::read_dir(case::folder().join("conf"))? {
        let entry = entry?;
        fs::copy(entry.path(), lab.dir().join(entry.file_name()))?;
    }
    for (name, entries) in &case.secrets {
        for (key, value) in entries {
            lab.write(&format!("{name}/{key}"), secret_value(value)?)?;
        }
    }

    // The backends tell the proxies apart by their addresses.
    let mut text = format!("proxy_bind {NGINX}; grpc_bind {NGINX}; include http.conf;\n");
    text += &format!("upstream cluster-ip {{ server {CLUSTER_IP}:80; }}\n");
    for (service, _) in SERVICES {
        // ingress-nginx's balancer remembers no failure.
        let servers: String = backends::addresses(service)
            .iter()
            .map(|address| format!("server {address}:{PORT} max_fails=0;\n"))
            .collect();
        if !servers.is_empty() {
            lab.write(&format!("{service}.servers"), servers)?;
            text += &format!("upstream {service} {{ include {service}.servers; }}\n");
        }
    }
    lab.write(
        "listen.conf",
        format!(
            "listen {NGINX}:80 {0}; listen {NGINX}:443 ssl {0};",
            case.listen
        ),
    )?;
    let for_unknown = if case.flags.contains("--nginx-default-backend") {
        "proxy_pass http://fallback;"
    } else {
        "return 404;"
    };
    let unknown = Host {
        host: "_".to_owned(),
        location: Some(for_unknown.to_owned()),
        ..Host::default()
    };
    for host in [&unknown].into_iter().chain(&case.hosts) {
        text += &server(case, host);
    }
    Ok(text + &case.http)
}

fn server(case: &Case, host: &Host) -> String {
    let certificate = if host.tls { "site" } else { "last-resort" };
    let service = host.service.as_deref().unwrap_or("web");
    let location = host.location.as_ref().map(|directives| {
        let has_pass = ["proxy_pass ", "grpc_pass "]
            .iter()
            .any(|it| directives.contains(it));
        let pass = if has_pass || service == "empty" {
            String::new()
        } else {
            format!("proxy_pass http://{service};")
        };
        format!("location / {{ include proxy.conf;\n{directives}\n{pass} }}")
    });
    format!(
        "server {{ server_name {}; include listen.conf; include server.conf;
           ssl_certificate {certificate}.crt; ssl_certificate_key {certificate}.key;
           {}\n{}\n{} }}\n",
        host.host,
        host.server,
        case.servers,
        location.unwrap_or_default()
    )
}
