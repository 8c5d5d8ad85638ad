//! What must hold for any input to each parser. A function panics if it does not.
//!
//! Each has a fuzz target of its name, and a folder in `seeds/` whose files the tests replay. Put
//! an input that the fuzzer finds there.

use std::io::Cursor;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::LazyLock;

use futures::FutureExt;
use hickory_proto::op::{Message, MessageType};
use tokio::io::{AsyncReadExt, join, sink};
use tombolo_api::Change;
use tombolo_dns::corefile::Stub;
use tombolo_dns::{Table, Transport};
use tombolo_model::dns::{Dns, Entry, Record};
use tombolo_model::matching::path::normalize;
use tombolo_model::passwords::{self, Scheme};
use tombolo_proxy::Hello;
use tombolo_translate::{Config, Translator};

mod http1;

pub use http1::{fields, request, response};

/// An edit is refused, or it is complete: a second one changes nothing.
pub fn corefile(input: &[u8]) {
    let stub = Stub {
        zones: vec!["xcc.test".into()],
        route_zones: vec!["apps.test".into()],
        server: ([10, 96, 0, 53], 53).into(),
    };
    if let Ok(edited) = stub.apply(&String::from_utf8_lossy(input)) {
        assert!(edited.contains("forward . 10.96.0.53"));
        assert_eq!(stub.apply(&edited), Ok(edited));
    }
}

/// A reply is one that hickory can read, has the query's ID, and fits its transport.
pub fn dns_query(input: &[u8]) {
    static TABLE: LazyLock<Table> = LazyLock::new(|| {
        let mut dns = Dns {
            zones: ["xcc.test".into()].into(),
            ..Dns::default()
        };
        for (name, records) in [
            (
                "many",
                (0..100)
                    .map(|last| Record::Address(Ipv4Addr::new(10, 0, 0, last).into()))
                    .collect(),
            ),
            ("alias", vec![Record::Cname("many.xcc.test".into())]),
            ("loop", vec![Record::Cname("loop.xcc.test".into())]),
            (
                "*.any",
                vec![
                    Record::Srv {
                        port: 80,
                        target: "many.xcc.test".into(),
                    },
                    Record::Txt("text".into()),
                ],
            ),
        ] {
            dns.names.insert(
                format!("{name}.xcc.test").into(),
                Entry {
                    ttl: 30,
                    records: records.into(),
                },
            );
        }
        let mut table = Table::new(&dns);
        table.stamp(1, 30);
        table
    });
    for (transport, limit) in [(Transport::Udp, 1232), (Transport::Tcp, 65_535)] {
        let mut bytes = Vec::new();
        if tombolo_dns::answer(&TABLE, input, transport, &mut bytes).is_some() {
            let reply = Message::from_vec(&bytes).expect("the reply is well formed");
            assert_eq!(reply.metadata.message_type, MessageType::Response);
            assert_eq!(bytes[..2], input[..2]);
            assert!(bytes.len() <= limit);
        }
    }
}

/// An error names its cause. Whatever is read can be translated and rendered, for both proxies.
pub fn manifest(input: &[u8]) {
    let mut objects = Vec::new();
    if let Err(error) =
        tombolo_manifest::objects(Path::new("input"), input, |object, _| objects.push(object))
    {
        assert!(!error.cause.is_empty());
    }
    for kong in [None, Some(Default::default())] {
        let mut config = Config {
            kong,
            ..Config::default()
        };
        config.dns.route_zones.push("apps.test".into());
        config
            .ingress_classes
            .extend(["nginx".into(), "kong".into()]);
        config
            .controller_names
            .push("konghq.com/kic-gateway-controller".into());
        let mut translator = Translator::new(config);
        objects
            .iter()
            .for_each(|object| translator.apply(Change::Put(object.clone())));
        translator.settle();
        Table::new(&translator.model().dns);
        let rendered = tombolo_kong::render(translator.model(), &Default::default());
        assert!(serde_json::from_str::<serde_json::Value>(&rendered.config).is_ok());
    }
}

/// A normal path stays as it is, and no backend that decodes it once finds a way up.
pub fn path(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let Some(normal) = normalize(&input) else {
        return;
    };
    assert_eq!(normalize(&normal).as_ref(), Some(&normal));
    assert!(normal.starts_with('/') && !normal.contains("//"));
    let decoded = percent_encoding::percent_decode_str(&normal).decode_utf8_lossy();
    assert!(
        decoded.split(['/', '\\']).all(|segment| segment != ".."),
        "{input:?} became {normal:?}"
    );
}

/// A header is read the same whatever follows it, and not before its last byte.
pub fn proxy_protocol(input: &[u8]) {
    use tombolo_proxy::proxy_protocol::parse;
    if let Ok(Some(header)) = parse(input) {
        assert_eq!(parse(&input[..header.length - 1]), Ok(None));
        assert_eq!(parse(&input[..header.length]), Ok(Some(header)));
    }
}

/// Every user's hash is one that can be checked, and the users alone make a file with nothing wrong.
pub fn passwords(input: &[u8]) {
    let (users, _) = passwords::parse(&String::from_utf8_lossy(input));
    for (user, hash) in &users {
        assert!(Scheme::of(hash).is_ok() && !user.contains([':', '\n']));
    }
    let clean: String = users
        .iter()
        .map(|(user, hash)| format!("\n{user}:{hash}:"))
        .collect();
    assert_eq!(passwords::parse(&clean), (users, Vec::new()));
}

/// A server name is a plain host name, and passing the connection through loses no byte.
pub fn server_name(input: &[u8]) {
    let (first, rest) = input.split_at(input.len() / 3);
    let stream = join(
        Cursor::new(first.to_vec()).chain(Cursor::new(rest.to_vec())),
        sink(),
    );
    let hello = Hello::read(Box::new(stream))
        .now_or_never()
        .expect("all bytes are there");
    let Ok(Some(hello)) = hello else { return };
    assert!(
        hello
            .server_name
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.' | b'_'))
    );
    let mut passed = Vec::new();
    hello.pass_through().read_to_end(&mut passed).now_or_never();
    assert_eq!(passed, input);
}

/// A directive that may guard and is refused closes its block.
pub fn snippet(input: &[u8]) {
    tombolo_translate::count_refused_directives(&String::from_utf8_lossy(input));
}

/// A stream reads the same however it is cut up, and whatever it gives can be sent on.
pub fn feed(input: &[u8]) {
    let read = |size: usize| {
        let mut decoder = tombolo_feed::Decoder::default();
        let outcome = input
            .chunks(size)
            .try_for_each(|piece| decoder.read(piece).map(drop));
        (outcome, decoder.edition().cloned())
    };
    let whole = read(input.len().max(1));
    assert_eq!(read(7), whole);
    if let (_, Some(edition)) = whole {
        let roles = tombolo_feed::Roles {
            proxy: true,
            dns: true,
        };
        tombolo_feed::Encoder::new(roles)
            .update(&edition)
            .expect("a Model can be encoded");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    pub fn seeds(name: &str) -> Vec<Vec<u8>> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds");
        let entries = std::fs::read_dir(folder.join(name)).unwrap();
        let mut seeds: Vec<_> = entries
            .map(|seed| std::fs::read(seed.unwrap().path()).unwrap())
            .collect();
        assert!(!seeds.is_empty(), "{name} has no seed");
        seeds.sort();
        seeds
    }

    #[test]
    fn every_seed_passes_its_check() {
        let replay = |name: &str, check: fn(&[u8])| {
            for seed in seeds(name) {
                check(&seed);
            }
        };
        replay("corefile", corefile);
        replay("dns_query", dns_query);
        replay("feed", feed);
        replay("fields", fields);
        replay("manifest", manifest);
        replay("passwords", passwords);
        replay("path", path);
        replay("proxy_protocol", proxy_protocol);
        replay("request", request);
        replay("response", response);
        replay("server_name", server_name);
        replay("snippet", snippet);
    }
}
