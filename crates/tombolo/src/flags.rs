//! The flags that affect translation, which every command that translates shares.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use anyhow::ensure;
use clap::ArgAction;
use http::Uri;
use ipnet::IpNet;
use tombolo_api::discovery::canonical_name;
use tombolo_api::{Kind, ObjectRef, Str, syntax};
use tombolo_dns::Resolver;
use tombolo_kong::AdminUrl;
use tombolo_model::AllowedCallouts;
use tombolo_translate::{Config, DnsConfig, Exposure, KongConfig, NginxConfig, PeersConfig};

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Gateway")]
pub struct TranslationFlags {
    /// Handle GatewayClasses with this controller name (repeatable)
    #[arg(
        long,
        env = "TOMBOLO_CONTROLLER_NAME",
        value_name = "NAME",
        value_delimiter = ',',
        default_value = "tombolo.dev/gateway"
    )]
    pub controller_name: Vec<Str>,

    /// Handle Ingresses of this class (repeatable)
    #[arg(
        long,
        env = "TOMBOLO_INGRESS_CLASS",
        value_name = "NAME",
        value_delimiter = ',',
        default_value = "tombolo"
    )]
    pub ingress_class: Vec<Str>,

    /// Serve the Ingresses of the class ALIAS as if they named CLASS, on its address (repeatable)
    #[arg(long, env = "TOMBOLO_INGRESS_CLASS_ALIAS", value_name = "ALIAS=CLASS", value_delimiter = ',', value_parser = alias)]
    pub ingress_class_alias: Vec<(Str, Str)>,

    /// Serve Ingresses that name no class as this one's, although its IngressClass is not the default
    #[arg(long, env = "TOMBOLO_DEFAULT_INGRESS_CLASS", value_name = "NAME")]
    pub default_ingress_class: Option<Str>,

    /// The Secret to serve where no Ingress has a certificate, unless the IngressClass names one
    #[arg(long, env = "TOMBOLO_DEFAULT_CERTIFICATE", value_name = "NS/NAME", value_parser = secret)]
    pub default_certificate: Option<ObjectRef>,

    /// Let Gateways listen on this Ingress class's address, for hosts that no Ingress has (repeatable)
    #[arg(
        long,
        env = "TOMBOLO_SHARE_INGRESS_CLASS",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub share_ingress_class: Vec<Str>,

    /// Serve the Gateways of every accepted class, not only those of the active one
    #[arg(long, env = "TOMBOLO_SERVE_INACTIVE_CLASSES")]
    pub serve_inactive_classes: bool,

    /// The HTTP port of each Ingress class
    #[arg(
        long,
        env = "TOMBOLO_INGRESS_HTTP_PORT",
        value_name = "PORT",
        default_value_t = 80
    )]
    pub ingress_http_port: u16,

    /// The HTTPS port of each Ingress class
    #[arg(
        long,
        env = "TOMBOLO_INGRESS_HTTPS_PORT",
        value_name = "PORT",
        default_value_t = 443
    )]
    pub ingress_https_port: u16,

    /// Where listeners bind when a Gateway has no address of its own [default: 127.0.0.1 with
    /// files, :: in a pod that has IPv6, else 0.0.0.0]
    #[arg(long, env = "TOMBOLO_BIND_ADDRESS", value_name = "IP")]
    pub bind_address: Option<IpAddr>,

    /// The address to report for a wildcard bind address [default: the host's first]
    #[arg(long, env = "TOMBOLO_ADVERTISE_ADDRESS", value_name = "IP")]
    pub advertise_address: Option<IpAddr>,

    /// Give each Gateway its own local address from this range
    #[arg(long, env = "TOMBOLO_ADDRESS_POOL", value_name = "CIDR")]
    pub address_pool: Option<IpNet>,

    /// Let spec.addresses ask for addresses in this range (repeatable) [always: the pool; with
    /// files, loopback]
    #[arg(
        long,
        env = "TOMBOLO_ALLOWED_ADDRESSES",
        value_name = "CIDR",
        value_delimiter = ','
    )]
    pub allowed_addresses: Vec<IpNet>,

    /// Bind the listeners' own ports, and report the address of this existing Service
    #[arg(long, env = "TOMBOLO_PUBLISH_SERVICE", value_name = "NS/NAME", value_parser = service, conflicts_with = "address_pool")]
    pub publish_service: Option<ObjectRef>,

    /// Accept ExternalName Services as backends
    #[arg(long, env = "TOMBOLO_ALLOW_EXTERNAL_NAMES")]
    pub allow_external_names: bool,

    /// Let policies call this outside host, or Service of another namespace. `*` matches any text
    /// (repeatable)
    #[arg(
        long,
        env = "TOMBOLO_ALLOW_CALLOUT",
        value_name = "HOST",
        value_delimiter = ','
    )]
    pub allow_callout: Vec<Str>,

    /// Count requests for rate limits across replicas, in this Redis or Valkey: redis://HOST:PORT
    #[arg(
        long,
        env = "TOMBOLO_RATE_LIMIT_STORE",
        value_name = "URL",
        hide_env_values = true
    )]
    pub rate_limit_store: Option<Str>,

    /// Send spans to this OpenTelemetry collector: http://HOST:PORT, or https:// for TLS
    #[arg(
        long,
        env = "TOMBOLO_OTLP_ENDPOINT",
        value_name = "URL",
        help_heading = "Signals"
    )]
    pub otlp_endpoint: Option<Str>,

    /// Do not read this kind of guard, and serve what its objects would close (repeatable)
    #[arg(long, env = "TOMBOLO_IGNORE_KINDS", value_name = "KIND", value_delimiter = ',', value_parser = guarding_kind)]
    pub ignore_kinds: Vec<Kind>,

    /// Serve without this annotation where it may restrict access and cannot be applied (repeatable)
    #[arg(
        long,
        env = "TOMBOLO_IGNORE_ANNOTATIONS",
        value_name = "KEY",
        value_delimiter = ','
    )]
    pub ignore_annotations: Vec<Str>,

    #[command(flatten)]
    pub nginx: NginxFlags,

    /// Send the configuration to the DB-less Kong with this Admin API, in place of the built-in
    /// proxy (repeatable)
    #[arg(
        long,
        env = "TOMBOLO_KONG_ADMIN_URL",
        value_name = "URL",
        value_delimiter = ',',
        help_heading = "Kong"
    )]
    pub kong_admin_url: Vec<AdminUrl>,

    /// Send it to every Kong behind this Service
    #[arg(long, env = "TOMBOLO_KONG_ADMIN_SERVICE", value_name = "NS/NAME", value_parser = service, help_heading = "Kong")]
    pub kong_admin_service: Option<ObjectRef>,

    /// The names of that Service's HTTPS admin port (repeatable)
    #[arg(
        long,
        env = "TOMBOLO_KONG_ADMIN_PORT_NAME",
        value_name = "NAME",
        value_delimiter = ',',
        help_heading = "Kong"
    )]
    #[arg(default_values = ["admin-tls", "kong-admin-tls"])]
    pub kong_admin_port_name: Vec<Str>,

    /// Make the first push even though it wipes consumers, vaults and the like
    #[arg(long, env = "TOMBOLO_KONG_FORCE_TAKEOVER", help_heading = "Kong")]
    pub kong_force_takeover: bool,

    /// Accept KongServiceFacades as backends of Ingresses
    #[arg(help_heading = "Kong", long, env = "TOMBOLO_KONG_SERVICE_FACADES", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(default_value_t = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub kong_service_facades: bool,

    /// On the built-in proxy, serve routes that a global KongClusterPlugin covers, without the
    /// plugin
    #[arg(
        long,
        env = "TOMBOLO_KONG_IGNORE_GLOBAL_PLUGINS",
        help_heading = "Kong"
    )]
    pub kong_ignore_global_plugins: bool,

    /// This cluster's name among its peers. It turns failover between clusters on
    #[arg(long, env = "TOMBOLO_CLUSTER_NAME", value_name = "NAME", value_parser = cluster_name, help_heading = "Peers")]
    pub cluster_name: Option<Str>,

    /// This cluster's TLS Secret. In a cluster, the controller makes and renews it [default: tombolo-peers, in tombolo's namespace]
    #[arg(long, env = "TOMBOLO_PEER_SECRET", value_name = "NS/NAME", value_parser = secret, requires = "cluster_name", help_heading = "Peers")]
    pub peer_secret: Option<ObjectRef>,

    #[command(flatten)]
    pub zones: ZoneFlags,

    /// Publish only the annotated EndpointSlices of this namespace (repeatable) [default: all with
    /// files, else $NAMESPACE or xcc-dns]
    #[arg(
        long,
        env = "TOMBOLO_DNS_NAMESPACE",
        value_name = "NAME",
        value_delimiter = ',',
        help_heading = "DNS"
    )]
    pub dns_namespace: Vec<Str>,

    /// The TTL of records whose slice sets none
    #[arg(
        long,
        env = "TOMBOLO_DNS_TTL",
        value_name = "SECONDS",
        default_value_t = 30,
        help_heading = "DNS"
    )]
    #[arg(value_parser = clap::value_parser!(u32).range(..=604_800))]
    pub dns_ttl: u32,

    /// Look up CNAME targets outside our zones at this address, or with `system`, as
    /// /etc/resolv.conf says
    #[arg(
        long,
        env = "TOMBOLO_DNS_RESOLVER",
        value_name = "ADDRESS",
        help_heading = "DNS"
    )]
    pub dns_resolver: Option<Resolver>,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "ingress-nginx")]
pub struct NginxFlags {
    /// Route this class as ingress-nginx does, although its controller has another name (repeatable)
    #[arg(
        long,
        env = "TOMBOLO_NGINX_CLASS",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub nginx_class: Vec<Str>,

    /// Follow ingress-nginx's ConfigMap, and apply its defaults, on nginx-like classes
    #[arg(long, env = "TOMBOLO_NGINX_CONFIGMAP", value_name = "NS/NAME", value_parser = config_map)]
    pub nginx_configmap: Option<ObjectRef>,

    /// Serve the TCP ports of this ConfigMap
    #[arg(long, env = "TOMBOLO_NGINX_TCP_SERVICES", value_name = "NS/NAME", value_parser = config_map)]
    pub nginx_tcp_services: Option<ObjectRef>,

    /// Serve the UDP ports of this ConfigMap
    #[arg(long, env = "TOMBOLO_NGINX_UDP_SERVICES", value_name = "NS/NAME", value_parser = config_map)]
    pub nginx_udp_services: Option<ObjectRef>,

    /// The Service for requests that no Ingress takes, and for custom errors
    #[arg(long, env = "TOMBOLO_NGINX_DEFAULT_BACKEND", value_name = "NS/NAME", value_parser = service)]
    pub nginx_default_backend: Option<ObjectRef>,

    /// Serve although this key of the ConfigMap may restrict access and cannot be applied (repeatable)
    #[arg(
        long,
        env = "TOMBOLO_NGINX_IGNORE_KEY",
        value_name = "KEY",
        value_delimiter = ','
    )]
    pub nginx_ignore_key: Vec<Str>,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "DNS")]
pub struct ZoneFlags {
    /// Answer for this zone (repeatable)
    #[arg(long, env = "TOMBOLO_DNS_ZONE", value_name = "ZONE", value_delimiter = ',', value_parser = zone)]
    #[arg(default_values = ["xcc.test", "clusterset.local"])]
    pub dns_zone: Vec<Str>,

    /// Also publish the hostnames of routes and Ingresses that lie in this zone (repeatable)
    #[arg(long, env = "TOMBOLO_DNS_ROUTE_ZONE", value_name = "ZONE", value_delimiter = ',', value_parser = zone)]
    pub dns_route_zone: Vec<Str>,
}

impl TranslationFlags {
    pub fn uses_kong(&self) -> bool {
        !self.kong_admin_url.is_empty() || self.kong_admin_service.is_some()
    }

    pub fn allowed_callouts(&self) -> AllowedCallouts {
        AllowedCallouts(self.allow_callout.clone())
    }

    /// Clap would quote a bad URL, with any password in it.
    pub fn collector(&self) -> anyhow::Result<Option<Uri>> {
        let Some(text) = &self.otlp_endpoint else {
            return Ok(None);
        };
        let url = text.parse().ok().filter(|url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https")) && !text.contains(['@', '?'])
        });
        ensure!(
            url.is_some(),
            "--otlp-endpoint: expected http://HOST:PORT or https://HOST:PORT; credentials go in --otlp-header"
        );
        ensure!(
            !self.uses_kong(),
            "traces need the built-in proxy; with Kong, leave --otlp-endpoint out"
        );
        Ok(url)
    }

    /// The settings for objects from files.
    pub fn for_files(&self) -> anyhow::Result<Config> {
        self.config(Config::default())
    }

    /// The settings for objects from a cluster, with Gateways exposed on this host. `namespace` is
    /// our own.
    pub fn for_cluster(&self, namespace: Str) -> anyhow::Result<Config> {
        let mut defaults = Config {
            bind_address: Ipv4Addr::UNSPECIFIED.into(),
            allowed_addresses: Vec::new(),
            namespace,
            standalone: false,
            ..Config::default()
        };
        // The DNS server that we replace names its namespace in this variable.
        let inherited = std::env::var("NAMESPACE")
            .ok()
            .filter(|name| !name.is_empty());
        defaults.dns.namespaces = vec![inherited.as_deref().unwrap_or("xcc-dns").into()];
        self.config(defaults)
    }

    fn check_class_names(&self) -> anyhow::Result<()> {
        let aliases = self.ingress_class_alias.iter();
        let meant = aliases.map(|(_, class)| ("--ingress-class-alias", class));
        let default = self.default_ingress_class.iter();
        let shared = self.share_ingress_class.iter();
        let named = meant
            .chain(default.map(|class| ("--default-ingress-class", class)))
            .chain(shared.map(|class| ("--share-ingress-class", class)));
        for (flag, class) in named {
            ensure!(
                self.ingress_class.contains(class),
                "{flag} names the class {class}; add it to --ingress-class"
            );
        }
        for (alias, _) in &self.ingress_class_alias {
            ensure!(
                !self.ingress_class.contains(alias),
                "{alias} is an alias, and so no class of its own; remove it from --ingress-class"
            );
        }
        Ok(())
    }

    fn config(&self, defaults: Config) -> anyhow::Result<Config> {
        self.check_class_names()?;
        ensure!(
            self.cluster_name.is_none() || !self.uses_kong(),
            "peers need the built-in proxy; with Kong, leave --cluster-name out"
        );
        ensure!(
            self.ingress_http_port != self.ingress_https_port,
            "--ingress-http-port and --ingress-https-port must differ"
        );
        let bind_address = self.bind_address.unwrap_or(defaults.bind_address);
        let on_host = || Exposure::Host {
            advertise: self
                .advertise_address
                .unwrap_or_else(crate::addresses::first),
            pool: self.address_pool,
        };
        let allowed = defaults
            .allowed_addresses
            .iter()
            .chain(&self.allowed_addresses)
            .chain(&self.address_pool);
        let namespaces = if self.dns_namespace.is_empty() {
            &defaults.dns.namespaces
        } else {
            &self.dns_namespace
        };
        Ok(Config {
            controller_names: self.controller_name.clone(),
            ingress_classes: self
                .ingress_class
                .iter()
                .filter(|name| !name.is_empty())
                .cloned()
                .collect(),
            class_aliases: self.ingress_class_alias.clone(),
            default_class: self.default_ingress_class.clone(),
            default_certificate: self.default_certificate.clone(),
            shared_classes: self.share_ingress_class.clone(),
            serve_inactive_classes: self.serve_inactive_classes,
            ingress_http_port: self.ingress_http_port,
            ingress_https_port: self.ingress_https_port,
            exposure: self
                .publish_service
                .clone()
                .map_or_else(on_host, Exposure::Behind),
            bind_address,
            allowed_addresses: allowed.copied().collect(),
            allow_external_names: self.allow_external_names,
            allowed_callouts: self.allowed_callouts(),
            has_rate_limit_store: self.rate_limit_store.is_some(),
            collector: self.collector()?,
            kong_service_facades: self.kong_service_facades,
            ignore_global_plugins: self.kong_ignore_global_plugins,
            ignored_kinds: self.ignore_kinds.clone(),
            ignored_annotations: self.ignore_annotations.clone(),
            nginx: NginxConfig {
                classes: self.nginx.nginx_class.clone(),
                config_map: self.nginx.nginx_configmap.clone(),
                tcp_services: self.nginx.nginx_tcp_services.clone(),
                udp_services: self.nginx.nginx_udp_services.clone(),
                default_backend: self.nginx.nginx_default_backend.clone(),
                ignored_keys: self.nginx.nginx_ignore_key.clone(),
            },
            kong: self.uses_kong().then(|| KongConfig {
                admin_service: self.kong_admin_service.clone(),
                admin_ports: self.kong_admin_port_name.clone(),
                force_takeover: self.kong_force_takeover,
            }),
            dns: DnsConfig {
                zones: self.zones.dns_zone.clone(),
                route_zones: self.zones.dns_route_zone.clone(),
                namespaces: namespaces.clone(),
                ttl: self.dns_ttl,
                has_resolver: self.dns_resolver.is_some(),
            },
            peers: self.cluster_name.clone().map(|cluster| PeersConfig {
                cluster,
                secret: self.peer_secret.clone().unwrap_or_else(|| {
                    ObjectRef::new(Kind::Secret, &defaults.namespace, "tombolo-peers")
                }),
            }),
            ..defaults
        })
    }
}

/// For a process that reads addresses from status, where the controller has already judged them.
pub fn any_address() -> Vec<IpNet> {
    vec![
        ipnet::Ipv4Net::default().into(),
        ipnet::Ipv6Net::default().into(),
    ]
}

/// Parses `KIND` or `KIND.GROUP`, in any case.
fn guarding_kind(text: &str) -> Result<Kind, String> {
    let kinds = || Kind::ALL.iter().copied().filter(|kind| kind.can_guard());
    let (name, group) = text.split_once('.').unwrap_or((text, ""));
    let is_meant =
        |kind: &Kind| name.eq_ignore_ascii_case(kind.name()) && ["", kind.group()].contains(&group);
    kinds().find(is_meant).ok_or_else(|| {
        let names: Vec<_> = kinds().map(Kind::distinct_name).collect();
        format!("expected one of {}", names.join(", "))
    })
}

pub fn zone(text: &str) -> Result<Str, &'static str> {
    let name = canonical_name(text);
    if name.len() <= 253 && name.split('.').all(syntax::is_label) {
        Ok(name)
    } else {
        Err("expected a DNS name such as xcc.test")
    }
}

/// Parses `NAMESPACE/NAME`.
pub fn namespaced(kind: Kind, text: &str) -> Result<ObjectRef, &'static str> {
    let parts = text
        .split_once('/')
        .filter(|(namespace, name)| syntax::is_label(namespace) && syntax::is_subdomain(name));
    parts
        .map(|(namespace, name)| ObjectRef::new(kind, namespace, name))
        .ok_or("expected NAMESPACE/NAME")
}

pub fn service(text: &str) -> Result<ObjectRef, &'static str> {
    namespaced(Kind::Service, text)
}

fn secret(text: &str) -> Result<ObjectRef, &'static str> {
    namespaced(Kind::Secret, text)
}

fn cluster_name(text: &str) -> Result<Str, &'static str> {
    // A certificate's DNS name cannot be all digits.
    if syntax::is_label(text) && !text.bytes().all(|it| it.is_ascii_digit()) {
        Ok(text.into())
    } else {
        Err("expected a lower-case DNS label such as east")
    }
}

fn alias(text: &str) -> Result<(Str, Str), &'static str> {
    match text.split_once('=') {
        Some((alias, class)) if !alias.is_empty() => Ok((alias.into(), class.into())),
        _ => Err("expected ALIAS=CLASS"),
    }
}

fn config_map(text: &str) -> Result<ObjectRef, &'static str> {
    namespaced(Kind::ConfigMap, text)
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    syntax::parse_duration(text).ok_or("expected a duration such as 500ms, 15s or 2m")
}
