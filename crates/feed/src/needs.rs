//! The names of the guards in a part of the Model.
//!
//! A reader passes over a field that it does not know, which must never open what a newer controller
//! has guarded. So each guard has a name, and a reader closes what needs one that it lacks. A new variant
//! needs none, as it cannot be read at all. Everything is destructured with no `..`, so that a new field
//! breaks the build until it has been judged here.

use tombolo_model::kong::Consumer;
use tombolo_model::nginx::{Access, Location};
use tombolo_model::{Guards, Listener, Policy, TrafficPolicy, Upstream};

pub type Needs = Vec<&'static str>;

const KNOWN: [&str; 13] = [
    "authentication",
    "backendTls",
    "bodyLimit",
    "claims",
    "clientCertificate",
    "credentials",
    "nginxAccess",
    "nginxScript",
    "plainHttp",
    "plugins",
    "rateLimit",
    "serverNames",
    "sources",
];

/// The first that this build does not know.
pub fn lacking<S: AsRef<str>>(needs: &[S]) -> Option<&str> {
    needs
        .iter()
        .map(AsRef::as_ref)
        .find(|it| !KNOWN.contains(it))
}

pub fn of_policy(policy: &Policy) -> Needs {
    let Policy {
        server_names,
        guards:
            Guards {
                sources,
                max_body_bytes,
                plain_http,
            },
        attached,
        plugins,
        nginx,
        // These keep nobody out.
        plain_http_only: _,
        filters: _,
        strip_path: _,
        replace_host: _,
        protocol: _,
        timeouts: _,
        retry: _,
        session: _,
    } = policy;
    let mut needs = those([
        ("serverNames", !server_names.is_empty()),
        ("sources", sources.is_some()),
        ("bodyLimit", max_body_bytes.is_some()),
        ("plainHttp", plain_http.is_some()),
        ("plugins", !plugins.is_empty()),
    ]);
    needs.extend(attached.iter().flat_map(|it| of_traffic_policy(&it.policy)));
    needs.extend(nginx.iter().flat_map(|it| of_location(it)));
    needs.sort_unstable();
    needs.dedup();
    needs
}

pub fn of_traffic_policy(policy: &TrafficPolicy) -> Needs {
    let TrafficPolicy {
        sources,
        max_body_bytes,
        authentication,
        required_claims,
        rate_limits,
        // Every reader knows a failure, and the rest keep nobody out.
        failure: _,
        revision: _,
        origin: _,
        id: _,
        except_paths: _,
        identity_header: _,
        session: _,
        error_pages: _,
        compression: _,
        forward_path: _,
        unread_credentials: _,
    } = policy;
    those([
        ("sources", sources.is_some()),
        ("bodyLimit", max_body_bytes.is_some()),
        ("authentication", !authentication.is_empty()),
        ("claims", !required_claims.is_empty()),
        ("rateLimit", !rate_limits.is_empty()),
    ])
}

fn of_location(location: &Location) -> Needs {
    let Location {
        settings,
        server,
        access,
        path: _,
        service: _,
        last_step: _,
        canary: _,
    } = location;
    let Access {
        certificates,
        sources,
        password,
        external,
        is_open_to_plain_http: _,
        any_suffices: _,
    } = &**access;
    those([
        ("clientCertificate", !certificates.is_empty()),
        (
            "nginxAccess",
            sources.is_some() || password.is_some() || external.is_some(),
        ),
        (
            "nginxScript",
            settings.block.restricts_access || server.block.restricts_access,
        ),
        (
            "rateLimit",
            !settings.limits.rates.is_empty() || settings.limits.at_once.is_some(),
        ),
    ])
}

pub fn of_listeners(listeners: &[Listener]) -> Needs {
    let checks_clients = |listener: &Listener| {
        let Listener {
            client_validation,
            id: _,
            port: _,
            sockets: _,
            protocol: _,
            hostname: _,
            certificates: _,
            settings: _,
        } = listener;
        client_validation.is_some()
    };
    those([("clientCertificate", listeners.iter().any(checks_clients))])
}

pub fn of_upstream(upstream: &Upstream) -> Needs {
    let Upstream {
        tls,
        options,
        endpoints: _,
        external_name: _,
        protocol: _,
        balancing: _,
        retry_constraint: _,
        failure: _,
        // A reader that lacks it has no peer listener.
        failover: _,
    } = upstream;
    those([
        ("backendTls", tls.is_some()),
        (
            "plugins",
            options.as_ref().is_some_and(|it| !it.plugins.is_empty()),
        ),
    ])
}

pub fn of_consumer(consumer: &Consumer) -> Needs {
    let Consumer {
        credentials,
        groups,
        plugins,
        origin: _,
        created: _,
        id: _,
        username: _,
        custom_id: _,
        failure: _,
    } = consumer;
    let has_plugins = !plugins.is_empty() || groups.iter().any(|it| !it.plugins.is_empty());
    those([
        ("credentials", !credentials.is_empty()),
        ("plugins", has_plugins),
    ])
}

fn those<const N: usize>(guards: [(&'static str, bool); N]) -> Needs {
    let needs: Needs = guards
        .into_iter()
        .filter_map(|(name, is_set)| is_set.then_some(name))
        .collect();
    debug_assert_eq!(lacking(&needs), None);
    needs
}
