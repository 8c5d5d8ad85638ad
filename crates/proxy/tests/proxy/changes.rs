//! Serving through change: of sockets, routes and pods, and of the proxy's own end.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use crate::support::*;

fn binds(rig: &Rig) -> Vec<Bind> {
    rig.proxy.binds().borrow().values().cloned().collect()
}

#[tokio::test]
async fn a_port_that_another_proxy_holds_is_in_use_until_it_is_free() {
    for protocol in [Protocol::Http, Protocol::Udp] {
        let mut first = Rig::new();
        let mut second = Rig::new();
        assert!(!first.proxy.is_ready());
        let listener = first.listener("web", protocol);
        first.listen([listener.clone()]).apply().await;
        second.listen([listener]).apply().await;
        assert!(first.proxy.is_ready());
        assert_eq!(
            (binds(&first), binds(&second)),
            (vec![Bind::Listening], vec![Bind::InUse])
        );
        drop(first);
        eventually(async || binds(&second) == [Bind::Listening]).await;
    }
}

#[tokio::test]
async fn a_port_moves_between_gateways_and_addresses() {
    let old = Server::echo().await;
    let new = Server::echo().await;
    let mut rig = Rig::serving(rule("/", "app"), upstream([old.address])).await;
    let mut client = Client::http1(connect(rig.address).await).await;
    assert_eq!(client.get("/").await.endpoint(), old.address);

    let mut listener = rig.listener("web", Protocol::Http);
    listener.id.owner.name = "another".into();
    rig.route(Route {
        listeners: vec![listener.id.clone()],
        ..route("new", [rule("/", "new")])
    });
    rig.upstream("new", upstream([new.address])).listen([]);
    let mut bind_to = async |ip: [u8; 4]| {
        listener.sockets[0].address.set_ip(ip.into());
        let gateway = Gateway {
            listeners: vec![listener.clone()],
            backend_certificate: None,
        };
        rig.model
            .gateways
            .insert(listener.id.owner.clone(), Arc::new(gateway));
        rig.apply().await;
        (binds(&rig), rig.get("/").await.endpoint())
    };
    assert_eq!(
        bind_to([127, 0, 0, 1]).await,
        (vec![Bind::Listening], new.address)
    );
    assert_eq!(client.get("/").await.endpoint(), new.address);
    assert_eq!(
        bind_to([0, 0, 0, 0]).await,
        (vec![Bind::Listening], new.address)
    );
}

#[tokio::test]
async fn a_post_goes_elsewhere_when_it_cannot_connect() {
    let rig = Rig::serving(
        rule("/", "app"),
        upstream([free_address(), Server::echo().await.address]),
    )
    .await;
    for _ in 0..4 {
        assert!(
            rig.send(post("/", full("payload")))
                .await
                .body
                .ends_with("payload")
        );
    }
    assert!(rig.metric("proxy_retries_total") >= 1);
}

#[tokio::test]
async fn only_an_idempotent_request_is_repeated_when_a_pooled_connection_dies_under_it() {
    // Answers the first request of each connection with its body, and hangs up on the second.
    let server = tcp_server(|mut stream| async move {
        let mut body = [0; 4];
        read_head(&mut stream).await;
        stream.read_exact(&mut body).await.unwrap();
        stream
            .write_all(&[b"HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\n", &body[..]].concat())
            .await
            .unwrap();
        read_head(&mut stream).await;
    });
    let rig = Rig::serving(rule("/", "app"), upstream([server.await])).await;
    let mut client = Client::http1(connect(rig.address).await).await;
    let mut send = async |method, body| {
        client
            .send(request(method, "/", &[]).map(|_| full(body)))
            .await
    };
    assert_eq!(
        (
            &*send("PUT", "1234").await.body,
            &*send("PUT", "5678").await.body
        ),
        ("1234", "5678")
    );
    assert_eq!(send("POST", "1234").await.status, 502);
}

#[tokio::test]
async fn a_draining_endpoint_serves_only_when_no_other_can() {
    let ready = Server::echo().await;
    let draining = Server::echo().await;
    let mut both = upstream([ready.address, draining.address]);
    both.endpoints
        .iter_mut()
        .for_each(|endpoint| endpoint.draining = endpoint.address == draining.address);
    let rig = Rig::serving(rule("/", "app"), both).await;
    for _ in 0..4 {
        assert_eq!(rig.get("/").await.endpoint(), ready.address);
    }
    ready.stop();
    eventually(async || rig.get("/").await.endpoint() == draining.address).await;
}

#[tokio::test]
async fn no_request_fails_through_route_edits_rotations_and_rolling_restarts() {
    let ca = Authority::new("ca");
    let mut rig = Rig::new();
    let rotate = |rig: &mut Rig| {
        rig.listen([Listener {
            certificates: vec![ca.issue(&["app.test"])],
            ..rig.listener("web", Protocol::Https)
        }]);
    };
    let deploy = |rig: &mut Rig, pods: &[Server; 2]| {
        let http1 = upstream(pods.iter().map(|pod| pod.address));
        rig.upstream(
            "two",
            Upstream {
                protocol: Some(BackendProtocol::Http2),
                ..http1.clone()
            },
        )
        .upstream("one", http1);
    };
    let edit = |rig: &mut Rig, created| {
        rig.route(Route {
            created: Some(created),
            ..route("app", [rule("/one", "one"), rule("/two", "two")])
        });
    };
    let mut pods = [Server::echo().await, Server::echo().await];
    rotate(&mut rig);
    deploy(&mut rig, &pods);
    edit(&mut rig, 0);
    rig.apply().await;

    let address = rig.address;
    let done = Cell::new(false);
    let served = Cell::new(0);
    let load = async |path| {
        while !done.get() {
            let mut client = Client::http2(
                ca.client(None, &["h2"])
                    .connect(address, "app.test")
                    .await
                    .unwrap(),
            )
            .await;
            for _ in 0..50 {
                let reply = client
                    .send(request("PUT", path, &[]).map(|_| full("payload")))
                    .await;
                assert!(reply.body.ends_with("payload"), "{reply:?}");
                served.update(|served| served + 1);
            }
        }
    };
    let change = async {
        for step in 1..=1000 {
            edit(&mut rig, step);
            if step % 10 == 0 {
                rotate(&mut rig);
                let before = served.get();
                eventually(async || served.get() > before).await;
            }
            if step % 25 == 0 {
                // The pod stops before the proxy hears of it.
                std::mem::replace(&mut pods[step as usize % 2], Server::echo().await).stop();
                tokio::time::sleep(Duration::from_millis(5)).await;
                deploy(&mut rig, &pods);
            }
            rig.apply().await;
        }
        done.set(true);
    };
    tokio::join!(
        change,
        load("/one"),
        load("/one"),
        load("/two"),
        load("/two")
    );
}

#[tokio::test]
async fn a_drain_finishes_open_requests_and_takes_no_new_connection() {
    static RELEASED: Semaphore = Semaphore::const_new(0);
    let server =
        Server::start(async |_| RELEASED.acquire().await.map(|_| status(200)).unwrap()).await;
    let rig = Rig::serving(rule("/", "app"), upstream([server.address])).await;
    let idle = connect(rig.address).await;
    let mut http2 = Client::http2(connect(rig.address).await).await;
    let drain = async {
        eventually(async || rig.proxy.health(&upstream_id("app"))[0].in_flight == 2).await;
        let release = async {
            eventually(async || TcpStream::connect(rig.address).await.is_err()).await;
            RELEASED.add_permits(2);
        };
        tokio::join!(soon(rig.proxy.drain(PATIENCE * 2)), release);
    };
    let (one, two, ()) = tokio::join!(rig.get("/"), http2.get("/"), drain);
    assert_eq!(
        (one.status, one.header("connection"), two.status),
        (200, Some("close"), 200)
    );
    assert_eq!(read_to_close(idle).await, "");
}

#[tokio::test]
async fn a_drain_cuts_what_outlasts_its_deadline() {
    let server = Server::start(|_| std::future::pending()).await;
    let rig = Rig::serving(rule("/", "app"), upstream([server.address])).await;
    let drain = async {
        eventually(async || server.connections() == 1).await;
        soon(rig.proxy.drain(Duration::from_millis(50))).await;
    };
    assert_eq!(
        tokio::join!(exchange(rig.address, "GET / HTTP/1.0\r\n\r\n"), drain).0,
        ""
    );
}
