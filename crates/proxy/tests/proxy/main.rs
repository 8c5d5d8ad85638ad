//! The proxy on real sockets, serving Models that are built by hand.

mod balancing;
mod changes;
mod filters;
mod forwarding;
mod framing;
mod health;
mod http1;
mod http2_backends;
mod large_bodies;
mod layers;
mod limits;
mod memory;
mod peers;
mod policy;
mod process;
mod signals;
mod streams;
mod support;
mod tls;
mod unusual_heads;
