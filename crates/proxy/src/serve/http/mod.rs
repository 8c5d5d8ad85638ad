//! A client's HTTP connection, from its first byte to its close.

use std::rc::Rc;
use std::time::Duration;

use crate::exchange::Client;
use crate::message::ProxyError;
use crate::message::http1::Inbound;
use crate::net::Watched;

mod http1;
mod http2;

use http1::{Connection, Next, Wait};

/// How often a busy connection's limits are looked at.
const LONG_LOOK: Duration = Duration::from_secs(1);
const HTTP2_PREFACE: &[u8] = b"PRI ";

/// Whatever lasts is boxed, so that an idle HTTP/1 connection waits in a few hundred bytes.
pub async fn serve(client: Rc<Client>, io: Watched) -> Result<(), ProxyError> {
    // A peer does not use its connection before we have spoken, so HTTP/2 starts at once. One of
    // HTTP/1 carries a single upgrade.
    if client.peer_session.as_ref().is_some_and(|it| it.http2) {
        return Box::pin(http2::serve(client, io)).await;
    }
    let connection = Connection::new(client, io).await;
    let last = match connection.wait_until(tells_version).await {
        Wait::Left => Next::Drop,
        Wait::TimedOut => Next::Close,
        Wait::Arrived if is_http2(&connection) => {
            let (client, io) = connection.into_stream().expect("there is no body yet");
            return Box::pin(http2::serve(client, io)).await;
        }
        Wait::Arrived => connection.serve().await?,
    };
    Box::pin(connection.finish(last)).await
}

fn tells_version(inbound: &mut Inbound) -> bool {
    inbound.unread.len() >= HTTP2_PREFACE.len() || !HTTP2_PREFACE.starts_with(&inbound.unread)
}

fn is_http2(connection: &Connection) -> bool {
    let client = &connection.client;
    match &client.tls {
        Some(tls) => tls.http2,
        None => client.peer_session.is_none() && connection.starts_with(HTTP2_PREFACE),
    }
}
