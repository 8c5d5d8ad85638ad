//! OpenTelemetry: the context of a trace, and spans on their way to a collector.
//!
//! Workers encode their spans into a bounded queue, and the control thread sends them. No request
//! ever waits for the collector.

mod context;
mod grpc;
pub mod otlp;
mod tracer;

pub use context::{Context, Decision, TRACEPARENT, TRACESTATE};
pub use tracer::Tracer;
