//! How often a request allocates. It has a process of its own, as it counts all threads but the test's.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

#[allow(dead_code, unused_imports)]
#[path = "proxy/support/mod.rs"]
mod support;

use support::*;

const REQUESTS: usize = 500;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The client and the backend run on the test's own thread.
    static IS_TEST: Cell<bool> = const { Cell::new(false) };
}

// SAFETY: it passes every call on to the system's allocator. Growing a block calls `alloc`, and so counts too.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if !IS_TEST.get() {
            COUNT.fetch_add(1, Relaxed);
        }
        // SAFETY: the caller's promises are those that it needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block is one that it gave.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Rounded, as timers allocate now and then.
async fn per_request(client: &mut Client, headers: &[(&str, &str)]) -> usize {
    let mut send = async |requests| {
        for _ in 0..requests {
            let reply = client.send(request("GET", "/", headers)).await;
            assert_eq!((reply.status, reply.body.len()), (200, 1024));
        }
    };
    send(10).await;
    COUNT.store(0, Relaxed);
    send(REQUESTS).await;
    (COUNT.load(Relaxed) + REQUESTS / 2) / REQUESTS
}

#[tokio::test]
async fn a_request_allocates_a_few_times_however_many_headers_it_has() {
    IS_TEST.set(true);
    let backend = Server::start(async |_| http::Response::new(full(vec![b'x'; 1024]))).await;
    let rig = Rig::serving(rule("/", "app"), upstream([backend.address])).await;
    let names: Vec<_> = (0..15).map(|n| format!("x-header-{n}")).collect();
    let many: Vec<_> = names.iter().map(|name| (&**name, "some value")).collect();

    let mut http1 = Client::http1(connect(rig.address).await).await;
    let mut http2 = Client::http2(connect(rig.address).await).await;
    let counts = [
        per_request(&mut http1, &[]).await,
        per_request(&mut http1, &many).await,
        per_request(&mut http2, &[]).await,
    ];
    let caps = [9, 9, 13];
    let is_within = counts
        .iter()
        .zip(caps)
        .all(|(count, cap)| (1..=cap).contains(count));
    assert!(
        is_within,
        "{counts:?} allocations, against caps of {caps:?}"
    );
}
