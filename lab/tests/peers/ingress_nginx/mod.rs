//! ingress-nginx's annotations, snippets and ConfigMap, with nginx as the judge.
//!
//! Each file of `cases/` has Ingresses, the nginx configuration that means the same, and requests.
//! Both proxies get every request, and must agree on the response and on what the backends saw.
//! [`case`] describes the files. Where ingress-nginx uses Lua or a module that stock nginx lacks,
//! the configuration has the nearest directives that it has.

mod backends;
mod case;
mod changes;
mod client;
mod coverage;
mod defaults;
mod facts;
mod manifests;
mod nginx_conf;
mod pki;
mod stage;

use tombolo_lab::Tool;

use case::Case;
use stage::Stage;

/// Makes a test of each file, as a file needs a ConfigMap and so a process of its own.
macro_rules! cases {
    ($($name:ident),* $(,)?) => {
        const CASES: &[&str] = &[$(stringify!($name)),*];
        $(
            #[test]
            fn $name() {
                crate::run(&[Tool::Nginx], |lab| {
                    let case = Case::read(stringify!($name))?;
                    Stage::start(lab, &case)?.judge(&case)
                });
            }
        )*
    };
}

cases![
    access,
    affinity,
    backend_tls,
    balancing,
    canary,
    client_certificates,
    config_map_access,
    config_map_annotations,
    config_map_empty,
    config_map_forwarded,
    config_map_headers,
    config_map_logs,
    config_map_proxy_protocol,
    config_map_real_ip,
    config_map_tls,
    cors,
    errors,
    external_auth,
    limits,
    logs,
    mirrors,
    other_class,
    passwords,
    paths,
    proxying,
    redirects,
    snippet_flow,
    snippet_headers,
    snippet_locations,
    snippet_variables,
    timeouts,
    tls,
    tracing,
    without_config_map,
];
