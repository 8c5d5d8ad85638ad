//! TLS, TCP and UDP routes.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::UdpSocket;

use crate::support::*;

pub fn stream_route(listener: &str, hostnames: &[&str]) -> Route {
    Route {
        listeners: vec![listener_id(listener)],
        hostnames: hostnames.iter().map(|&name| name.into()).collect(),
        ..route(
            listener,
            [Rule {
                backends: vec![backend(listener, 1)],
                ..Rule::default()
            }],
        )
    }
}

/// Speaks first, and then sends back all it gets.
pub async fn greeter() -> SocketAddr {
    tcp_server(|mut stream| async move {
        // A probe leaves at once.
        if stream.write_all(b"hello ").await.is_ok() {
            let (mut reader, mut writer) = stream.split();
            let _ = tokio::io::copy(&mut reader, &mut writer).await;
        }
    })
    .await
}

pub async fn converse(mut stream: impl Stream) -> String {
    stream.write_all(b"there").await.unwrap();
    stream.shutdown().await.unwrap();
    read_to_close(stream).await
}

#[tokio::test]
async fn tcp_reaches_a_live_endpoint_and_passes_on_half_closes() {
    let mut rig = Rig::new();
    rig.listen([rig.listener("tcp", Protocol::Tcp)])
        .route(stream_route("tcp", &[]));
    rig.upstream("tcp", upstream([free_address(), greeter().await]))
        .apply()
        .await;
    for _ in 0..2 {
        assert_eq!(converse(connect(rig.address).await).await, "hello there");
    }
    rig.upstream("tcp", upstream([])).apply().await;
    assert_eq!(exchange(rig.address, "").await, "");
}

#[tokio::test]
async fn passthrough_termination_and_https_share_a_port() {
    let ours = Authority::new("ours");
    let theirs = Authority::new("theirs");
    let mut rig = Rig::new();
    let certificates = vec![ours.issue(&["app.test", "end.test"])];
    let listener = |name, protocol, hostname: &str| Listener {
        hostname: Some(hostname.into()),
        certificates: certificates.clone(),
        ..rig.listener(name, protocol)
    };
    let pass = listener("pass", Protocol::TlsPassthrough, "*.pass.test");
    rig.listen([
        pass,
        listener("end", Protocol::TlsTerminate, "end.test"),
        listener("web", Protocol::Https, "app.test"),
    ]);
    let secure = Server::start_with(Some(theirs.server(&["*.pass.test"], None)), echo).await;
    rig.route(stream_route("pass", &["a.pass.test"]))
        .upstream("pass", upstream([secure.address]));
    rig.route(stream_route("end", &[]))
        .upstream("end", upstream([greeter().await]));
    rig.route(route("app", [rule("/", "app")]))
        .upstream("app", upstream([Server::echo().await.address]))
        .apply()
        .await;

    let to_us = ours.client(None, &[]);
    let to_them = theirs.client(None, &[]);
    let passed = Client::http1(to_them.connect(rig.address, "a.pass.test").await.unwrap())
        .await
        .get("/")
        .await;
    assert_eq!(
        (passed.endpoint(), passed.echoed("x-forwarded-for")),
        (secure.address, vec![])
    );
    assert!(to_them.connect(rig.address, "b.pass.test").await.is_err());
    assert_eq!(
        converse(to_us.connect(rig.address, "end.test").await.unwrap()).await,
        "hello there"
    );
    assert_eq!(
        Client::http1(to_us.connect(rig.address, "app.test").await.unwrap())
            .await
            .get("/")
            .await
            .status,
        200
    );
}

/// Answers each datagram with its own address and the sender's.
async fn udp_server() -> SocketAddr {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((_, peer)) = socket.recv_from(&mut [0; 16]).await {
            socket
                .send_to(format!("{address} {peer}").as_bytes(), peer)
                .await
                .unwrap();
        }
    });
    address
}

async fn udp_client(address: SocketAddr) -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    socket.connect(address).await.unwrap();
    socket
}

async fn ask(client: &UdpSocket) -> String {
    let mut answer = Vec::with_capacity(64);
    client.send(b"?").await.unwrap();
    soon(client.recv_buf(&mut answer)).await.unwrap();
    String::from_utf8(answer).unwrap()
}

#[tokio::test]
async fn a_udp_session_stays_with_its_endpoint_until_that_goes() {
    let mut rig = Rig::with(|options| options.limits.max_udp_sessions = 2);
    rig.listen([rig.listener("udp", Protocol::Udp)])
        .route(stream_route("udp", &[]));
    rig.upstream("udp", upstream([udp_server().await, udp_server().await]))
        .apply()
        .await;
    let first = udp_client(rig.address).await;
    let second = udp_client(rig.address).await;
    let one = ask(&first).await;
    let two = ask(&second).await;
    assert_ne!(one.split(' ').next(), two.split(' ').next());
    assert_eq!((ask(&second).await, ask(&first).await), (two, one));

    udp_client(rig.address).await.send(b"?").await.unwrap();
    eventually(async || rig.errors("connection_limit") == 1).await;

    let replacement = udp_server().await;
    rig.upstream("udp", upstream([replacement])).apply().await;
    assert!(ask(&first).await.starts_with(&format!("{replacement} ")));
    rig.listen([]).apply().await;
    UdpSocket::bind(rig.address)
        .await
        .expect("the port is free again");
}

#[tokio::test]
async fn a_udp_session_ends_when_it_is_idle_or_refused() {
    let mut rig = Rig::with(|options| options.limits.udp_idle_timeout = Duration::from_secs(2));
    rig.listen([rig.listener("udp", Protocol::Udp)])
        .route(stream_route("udp", &[]));
    rig.upstream("udp", upstream([udp_server().await]))
        .apply()
        .await;
    let client = udp_client(rig.address).await;
    ask(&client).await;
    eventually(async || rig.metric("proxy_open_connections") == 0).await;
    rig.upstream("udp", upstream([free_address()]))
        .apply()
        .await;
    client.send(b"?").await.unwrap();
    eventually(async || rig.errors("connect_failed") == 1).await;
}

#[tokio::test]
async fn udp_on_the_wildcard_address_answers_from_the_address_that_was_asked() {
    let mut rig = Rig::new();
    rig.address.set_ip([0, 0, 0, 0].into());
    rig.listen([rig.listener("udp", Protocol::Udp)])
        .route(stream_route("udp", &[]));
    let server = udp_server().await;
    rig.upstream("udp", upstream([server])).apply().await;
    let client = udp_client(([127, 0, 0, 2], rig.address.port()).into()).await;
    assert!(ask(&client).await.starts_with(&server.to_string()));
}
