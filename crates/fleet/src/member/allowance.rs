//! Bounds the memory that one member can make the hub use.
//!
//! Whoever runs a member decides what it answers. An answer is charged as it arrives, for what
//! parsing it will take, and an object for as long as it is kept. Both are estimates.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{Request, Response};
use http_body::{Body, Frame};
use serde_json::Value;
use tower::{BoxError, Service};

use crate::Fault;
use crate::object::Object;

/// What a map takes, however few its fields.
const MAP_BYTES: usize = 640;
/// What a field, an item or a string takes beside its text.
const ITEM_BYTES: usize = 80;
/// What an object's places in tables and plans take.
const OBJECT_BYTES: usize = 1024;
/// How often the client holds an answer's text while it reads it.
const TEXT_COPIES: usize = 3;

/// One member's share of memory. Once that is exceeded, every answer fails until
/// [`Allowance::reopen`].
#[derive(Clone)]
pub(crate) struct Allowance(Arc<Account>);

struct Account {
    max_mib: usize,
    used: AtomicUsize,
    is_exceeded: AtomicBool,
}

/// Part of an allowance, which dropping gives back.
pub(crate) struct Charge {
    allowance: Allowance,
    bytes: usize,
}

pub(crate) struct Guarded<S> {
    service: S,
    allowance: Allowance,
}

/// An answer that fails when the allowance runs out.
pub(crate) struct Metered<B> {
    body: B,
    charge: Charge,
    /// Whether each line is parsed and dropped before the next.
    is_stream: bool,
    position: Position,
}

/// Where in JSON text a byte stands.
#[derive(Clone, Copy)]
enum Position {
    Outside,
    InString,
    AfterBackslash,
}

impl Allowance {
    pub fn new(max_mib: usize) -> Self {
        Self(Arc::new(Account {
            max_mib,
            used: AtomicUsize::new(0),
            is_exceeded: AtomicBool::new(false),
        }))
    }

    pub fn unlimited() -> Self {
        Self::new(usize::MAX)
    }

    pub fn check(&self) -> Result<(), Fault> {
        if !self.0.is_exceeded.load(Relaxed) {
            return Ok(());
        }
        let message = format!(
            "what the member sends would take more than {} MiB of the hub's memory; \
             remove objects there, or raise --fleet-max-member-mib",
            self.0.max_mib
        );
        Err(Fault::new(Fault::TOO_LARGE, message))
    }

    pub fn reopen(&self) {
        self.0.is_exceeded.store(false, Relaxed);
    }

    /// Charges for an object until it is dropped. This never refuses, since the answer that held it
    /// was admitted.
    pub fn hold(&self, mut object: Object) -> Object {
        let bytes = object_size(&object);
        object.charge.insert(self.charge()).add(bytes);
        object
    }

    /// Has every answer of a service metered.
    pub fn guard<S>(&self, service: S) -> Guarded<S> {
        Guarded {
            service,
            allowance: self.clone(),
        }
    }

    fn meter<B>(&self, response: Response<B>, is_watch: bool) -> Response<Metered<B>> {
        let is_stream = is_watch && response.status().is_success();
        response.map(|body| Metered {
            body,
            charge: self.charge(),
            is_stream,
            position: Position::Outside,
        })
    }

    fn charge(&self) -> Charge {
        Charge {
            allowance: self.clone(),
            bytes: 0,
        }
    }
}

impl<S, In, Out> Service<Request<In>> for Guarded<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send + 'static>,
{
    type Response = Response<Metered<Out>>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, S::Error>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.service.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let is_watch = request
            .uri()
            .query()
            .is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
        let answer = self.service.call(request);
        let allowance = self.allowance.clone();
        Box::pin(async move { Ok(allowance.meter(answer.await?, is_watch)) })
    }
}

impl Charge {
    fn add(&mut self, bytes: usize) {
        let account = &self.allowance.0;
        self.bytes += bytes;
        if account.used.fetch_add(bytes, Relaxed) + bytes > account.max_mib.saturating_mul(1 << 20)
        {
            account.is_exceeded.store(true, Relaxed);
        }
    }

    fn release(&mut self) {
        self.allowance
            .0
            .used
            .fetch_sub(std::mem::take(&mut self.bytes), Relaxed);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.release();
    }
}

impl<B> Metered<B> {
    fn admit(&mut self, text: &[u8]) -> Result<(), Fault> {
        for line in text.split_inclusive(|byte| *byte == b'\n') {
            let structure: usize = line.iter().map(|byte| self.position.step(*byte)).sum();
            self.charge.add(structure + TEXT_COPIES * line.len());
            self.charge.allowance.check()?;
            if self.is_stream && line.ends_with(b"\n") {
                self.charge.release();
                self.position = Position::Outside;
            }
        }
        Ok(())
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Body for Metered<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        Poll::Ready(
            ready!(Pin::new(&mut self.body).poll_frame(cx)).map(|frame| {
                let frame = frame.map_err(Into::into)?;
                frame.data_ref().map(|text| self.admit(text)).transpose()?;
                Ok(frame)
            }),
        )
    }
}

impl Position {
    /// Moves past a byte, and returns what the structure that it starts will take.
    fn step(&mut self, byte: u8) -> usize {
        match (*self, byte) {
            (Self::Outside, b'{') => return MAP_BYTES,
            (Self::Outside, b'[') => return 2 * ITEM_BYTES,
            (Self::Outside, b',') => return ITEM_BYTES,
            (Self::Outside, b'"') | (Self::AfterBackslash, _) => *self = Self::InString,
            (Self::InString, b'"') => *self = Self::Outside,
            (Self::InString, b'\\') => *self = Self::AfterBackslash,
            _ => {}
        }
        0
    }
}

fn object_size(object: &Object) -> usize {
    let Object {
        key,
        uid,
        version,
        labels,
        annotations,
        finalizers,
        owners,
        body,
        ..
    } = object;
    let texts = [key.namespace.as_str(), key.name.as_str(), uid, version]
        .into_iter()
        .chain(
            labels
                .iter()
                .flat_map(|(key, value)| [key.as_str(), value.as_str()]),
        )
        .chain(
            annotations
                .iter()
                .flat_map(|(key, value)| [key.as_str(), value.as_str()]),
        )
        .chain(finalizers.iter().map(String::as_str))
        .chain(
            owners
                .iter()
                .flat_map(|it| [&it.api_version, &it.kind, &it.name, &it.uid].map(String::as_str)),
        );
    OBJECT_BYTES + texts.map(|text| ITEM_BYTES + text.len()).sum::<usize>() + value_size(body)
}

fn value_size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => {
            ITEM_BYTES
                + items
                    .iter()
                    .map(|item| ITEM_BYTES + value_size(item))
                    .sum::<usize>()
        }
        Value::Object(fields) => {
            MAP_BYTES
                + fields
                    .iter()
                    .map(|(name, field)| ITEM_BYTES + name.len() + value_size(field))
                    .sum::<usize>()
        }
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Whether an answer fits in 1 MiB, which must not depend on how the network cuts it up.
    fn fits(text: &str, status: u16, is_watch: bool) -> bool {
        let [whole, cut] = [text.len(), 1].map(|size| {
            let response = Response::builder().status(status).body(()).unwrap();
            let mut body = Allowance::new(1).meter(response, is_watch).into_body();
            text.as_bytes()
                .chunks(size)
                .all(|chunk| body.admit(chunk).is_ok())
        });
        assert_eq!(whole, cut);
        whole
    }

    #[test]
    fn structure_costs_more_than_the_same_text_in_a_string() {
        let maps = json!(vec![json!({ "a": "\\" }); 5000]);
        assert!(!fits(&maps.to_string(), 200, false));
        assert!(fits(&json!(maps.to_string()).to_string(), 200, false));
    }

    #[test]
    fn only_a_watch_that_succeeds_is_charged_line_by_line() {
        let lines = "{}\n".repeat(5000);
        assert!(fits(&lines, 200, true));
        assert!(!fits(&lines, 200, false));
        assert!(!fits(&lines, 500, true));
        assert!(!fits(&format!("\"\n[{}]\n", "{},".repeat(5000)), 200, true));
    }

    #[test]
    fn an_object_counts_until_it_is_dropped() {
        let allowance = Allowance::new(1);
        let hold = || {
            allowance.hold(Object {
                body: json!("a".repeat(600_000)),
                ..Object::default()
            })
        };
        drop(hold());
        let first = hold();
        assert_eq!(allowance.check(), Ok(()));
        drop((first, hold()));
        assert_eq!(allowance.check().unwrap_err().reason, "TooLarge");
        allowance.reopen();
        drop(hold());
        assert_eq!(allowance.check(), Ok(()));
    }
}
