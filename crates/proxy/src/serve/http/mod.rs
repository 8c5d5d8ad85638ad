//! A client's HTTP connection, from its first byte to its close.

use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use crate::exchange::Client;
use crate::message::ProxyError;
use crate::message::http1::Inbound;
use crate::net::Watched;

mod http1;
mod http2;

pub use http1::Connection;
use http1::{Next, Wait};

/// How often a busy connection's limits are looked at.
const LONG_LOOK: Duration = Duration::from_secs(1);
const HTTP2_PREFACE: &[u8] = b"PRI ";

/// Serves a connection of HTTP/2 to its end. One of HTTP/1 is returned, for [`Connection::serve`].
pub async fn start(client: Rc<Client>, io: Watched) -> Result<Option<Connection>, ProxyError> {
    // A peer does not use its connection before we have spoken, so HTTP/2 starts at once. One of
    // HTTP/1 carries a single upgrade.
    if client.peer_session.as_ref().is_some_and(|it| it.http2) {
        return Box::pin(http2::serve(client, io)).await.map(|()| None);
    }
    let connection = Connection::new(client, io).await;
    match connection.wait_until(tells_version).await {
        Wait::Left => {}
        Wait::TimedOut => Box::pin(connection.finish(Next::Close)).await,
        Wait::Arrived if is_http2(&connection) => {
            let (client, io) = connection.into_stream();
            Box::pin(http2::serve(client, io)).await?;
        }
        Wait::Arrived => return Ok(Some(connection)),
    }
    Ok(None)
}

/// As [`Box::pin`], which would make a future on the stack and copy all of it, though little is set at first.
#[inline(always)]
fn boxed<F>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::into_pin(Box::write(Box::new_uninit(), make()))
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
