//! The ports of ingress-nginx's TCP and UDP ConfigMaps, as listeners of a class.

use std::sync::Arc;

use tombolo_api::core::ConfigMap;
use tombolo_api::ingress::Port;
use tombolo_api::{Kind, ObjectRef, Str, syntax};
use tombolo_model::{DataPlane, ListenerSettings, Protocol, Transport};

use super::{Listener, nginx_class};
use crate::config::Config;
use crate::engine::{Context, Topic};

const INVALID: &str = "InvalidStreamPort";

/// One key of such a ConfigMap.
pub(crate) struct StreamPort<'c> {
    pub config_map: &'c ObjectRef,
    pub transport: Transport,
    pub port: u16,
}

/// Its value: `NAMESPACE/SERVICE:PORT[:PROXY[:PROXY]]`.
pub(crate) struct StreamTarget {
    pub service: ObjectRef,
    pub port: Port,
    accepts_proxy_protocol: bool,
    sends_proxy_protocol: bool,
}

/// Only the first nginx-like class has any. A bad entry is reported, and left out.
pub(super) fn listeners(cx: &mut Context<'_>, class: &ObjectRef) -> Vec<Listener> {
    let mut listeners = Vec::new();
    for (id, transport) in config_maps(cx.config) {
        if nginx_class::all(cx).first() != Some(class) {
            break;
        }
        let Some(map) = read(cx, id) else { continue };
        for (key, value) in &map.data {
            match entry(cx.config, id, transport, key, value) {
                Ok((port, target)) => {
                    cx.join(Topic::StreamPort(port.id()));
                    listeners.push(listener(class, &port, &target));
                }
                Err(why) => cx.error(id, INVALID, format_args!("data.{key}"), why),
            }
        }
    }
    listeners
}

fn config_maps(config: &Config) -> impl Iterator<Item = (&ObjectRef, Transport)> {
    let tcp = config.nginx.tcp_services.iter();
    let udp = config.nginx.udp_services.iter();
    tcp.map(|id| (id, Transport::Tcp))
        .chain(udp.map(|id| (id, Transport::Udp)))
}

fn read<'w>(cx: &mut Context<'w>, id: &ObjectRef) -> Option<&'w ConfigMap> {
    if cx.config.data_plane() == DataPlane::Kong {
        let why = "Kong's ports are its own, so these are not served; use TCPRoutes and UDPRoutes";
        cx.error(id, "UnsupportedValue", "", why);
        return None;
    }
    let Some(map) = cx.get::<ConfigMap>(id) else {
        // Many installations name one that they have not needed yet.
        cx.warn(id, "NotFound", "", "it does not exist, so it opens no port");
        return None;
    };
    if let Some(key) = &map.left_out {
        cx.error(id, INVALID, format_args!("data.{key}"), NOT_A_PORT);
    }
    Some(map)
}

const NOT_A_PORT: &str = "the key must be a port from 1 to 65535, with no leading zero";

fn entry<'c>(
    config: &Config,
    config_map: &'c ObjectRef,
    transport: Transport,
    key: &str,
    value: &str,
) -> Result<(StreamPort<'c>, StreamTarget), String> {
    // With only one spelling of a port, no two keys can claim it.
    let is_plain = |port: &u16| *port > 0 && port.to_string() == key;
    let port = key.parse().ok().filter(is_plain).ok_or(NOT_A_PORT)?;
    let of_ingresses = [config.ingress_http_port, config.ingress_https_port];
    if transport == Transport::Tcp && of_ingresses.contains(&port) {
        return Err(format!(
            "Ingresses are served on port {port}; choose another"
        ));
    }
    let port = StreamPort {
        config_map,
        transport,
        port,
    };
    Ok((port, StreamTarget::parse(value, transport)?))
}

fn listener(class: &ObjectRef, port: &StreamPort<'_>, target: &StreamTarget) -> Listener {
    let protocol = match port.transport {
        Transport::Tcp => Protocol::Tcp,
        Transport::Udp => Protocol::Udp,
    };
    let settings = ListenerSettings {
        accepts_proxy_protocol: target.accepts_proxy_protocol,
        sends_proxy_protocol: target.sends_proxy_protocol,
        ..ListenerSettings::default()
    };
    Listener {
        // Even with neither, as the process's own settings are those of the HTTP ports.
        settings: Some(Arc::new(settings)),
        ..Listener::new(class, &port.listener_name(), port.port, Some(protocol))
    }
}

impl<'c> StreamPort<'c> {
    /// Names the port's route, as `ConfigMap ingress-nginx/tcp:tcp-5432`. No object has such a name.
    pub fn id(&self) -> ObjectRef {
        let name = format!("{}:{}", self.config_map.name, self.listener_name());
        self.config_map.sibling(Kind::ConfigMap, name)
    }

    /// The reverse of [`Self::id`].
    pub fn named(config: &'c Config, id: &ObjectRef) -> Option<Self> {
        let (_, port) = id.name.rsplit_once('-')?;
        let port = port.parse().ok()?;
        let mut candidates = config_maps(config).map(|(config_map, transport)| Self {
            config_map,
            transport,
            port,
        });
        candidates.find(|it| it.id() == *id)
    }

    pub fn listener_name(&self) -> Str {
        let name = format!("{}-{}", self.transport, self.port);
        name.to_lowercase().into()
    }
}

impl StreamTarget {
    pub fn parse(text: &str, transport: Transport) -> Result<Self, &'static str> {
        const FORM: &str = "must be NAMESPACE/SERVICE:PORT, where PORT is a number or a name";
        let fields: Vec<_> = text.trim().split(':').collect();
        let [service, port, options @ ..] = &fields[..] else {
            return Err(FORM);
        };
        let (namespace, name) = service.split_once('/').ok_or(FORM)?;
        if ![namespace, name, port].into_iter().all(syntax::is_label) {
            return Err(FORM);
        }
        let is_proxy = |option: &&str| option.eq_ignore_ascii_case("PROXY");
        if options.len() > 2 || !options.iter().all(|it| it.is_empty() || is_proxy(it)) {
            return Err("may end only in :PROXY, ::PROXY or :PROXY:PROXY");
        }
        // ingress-nginx passes over both for UDP.
        let is_set =
            |at: usize| transport == Transport::Tcp && options.get(at).is_some_and(is_proxy);
        Ok(Self {
            service: ObjectRef::new(Kind::Service, namespace, name),
            port: port
                .parse()
                .map_or_else(|_| Port::Name(Str::from(*port)), Port::Number),
            accepts_proxy_protocol: is_set(0),
            sends_proxy_protocol: is_set(1),
        })
    }
}
