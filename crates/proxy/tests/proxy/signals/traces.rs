//! Sampling and the context that backends get. The lab's suite `signals` has a real collector read
//! the spans.

use std::net::SocketAddr;

use tombolo_proxy::{OtlpProtocol, Tracing};

use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319d";
const SPAN: &str = "00000000000000a1";

async fn tracing_to(collector: SocketAddr, adjust: impl FnOnce(&mut Tracing)) -> Rig {
    let mut tracing = Tracing {
        endpoint: format!("http://{collector}").parse().unwrap(),
        protocol: OtlpProtocol::Http,
        headers: Default::default(),
        ratio: 0.0,
        trusts_clients: true,
        service_name: "tombolo".into(),
        resource: Vec::new(),
    };
    adjust(&mut tracing);
    let mut rig = Rig::with(|options| options.tracing = Some(tracing));
    rig.route(route("app", [rule("/", "app")]))
        .upstream("app", upstream([Server::echo().await.address]))
        .apply()
        .await;
    rig
}

/// What the backend gets: whether it is the client's trace, its flags, and whether its state is kept.
async fn passed_on(rig: &Rig, flags: &str) -> (bool, String, bool) {
    let parent = format!("00-{TRACE}-{SPAN}-{flags}");
    let headers = [("traceparent", parent.as_str()), ("tracestate", "a=b")];
    let reply = rig.send(request("GET", "/", &headers)).await;
    let fields: Vec<_> = reply.echoed("traceparent")[0].split('-').collect();
    assert_ne!(fields[2], SPAN);
    let has_state = reply.echoed("tracestate") == ["a=b"];
    (fields[1] == TRACE, fields[3].to_owned(), has_state)
}

#[tokio::test]
async fn a_trusted_clients_choice_holds_and_otherwise_the_ratio() {
    let never = tracing_to(free_address(), |_| {}).await;
    assert_eq!(passed_on(&never, "01").await, (true, "01".into(), true));
    assert_eq!(passed_on(&never, "xx").await, (false, "00".into(), false));

    let always = tracing_to(free_address(), |it| it.ratio = 1.0).await;
    assert_eq!(passed_on(&always, "00").await, (true, "00".into(), true));
    assert_eq!(passed_on(&always, "xx").await, (false, "01".into(), false));

    let wary = tracing_to(free_address(), |it| it.trusts_clients = false).await;
    assert_eq!(passed_on(&wary, "01").await, (false, "00".into(), false));

    // Each request that is recorded has its own span, and one for its try.
    for rig in [never, always] {
        eventually(async || rig.metric(r#"proxy_spans_total{result="failed"}"#) == 2).await;
    }
}

#[tokio::test]
async fn a_collector_that_hangs_costs_spans_and_no_request() {
    let silent = tcp_server(async |_stream| std::future::pending().await).await;
    let rig = tracing_to(silent, |it| {
        it.ratio = 1.0;
        it.protocol = OtlpProtocol::Grpc;
    })
    .await;
    let long = "x".repeat(1024);
    let path = format!("/{long}");
    let mut client = Client::http1(connect(rig.address).await).await;
    eventually(async || {
        for _ in 0..200 {
            let reply = client.send(request("GET", &path, &[])).await;
            assert_eq!(reply.status, 200);
        }
        rig.metric(r#"proxy_spans_total{result="dropped"}"#) > 0
    })
    .await;
}
