//! A bound socket, as its connections see it.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Notify;
use tombolo_model::Socket;

pub struct Binding {
    pub socket: Socket,
    pub audience: Audience,
    closing: AtomicBool,
    notify: Notify,
}

/// Who a socket is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    Clients,
    /// The gateways of other clusters.
    Peers,
}

impl Binding {
    pub fn new(socket: Socket, audience: Audience) -> Self {
        Self {
            socket,
            audience,
            closing: AtomicBool::new(false),
            notify: Notify::new(),
        }
    }

    pub fn close(&self) {
        self.closing.store(true, Ordering::SeqCst);
        self.notify.notify_waiters();
    }

    /// Whether the socket has left the Model, or the proxy is draining.
    pub fn is_closing(&self) -> bool {
        self.closing.load(Ordering::SeqCst)
    }

    pub async fn closing(&self) {
        // Made before the flag is read, so that a close between the two is not missed.
        let notified = self.notify.notified();
        if !self.is_closing() {
            notified.await;
        }
    }
}
