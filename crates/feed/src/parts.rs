//! The two ends' stores of [shared parts](tombolo_model::shared). A part's id is a hash of its text, so
//! equal parts are one, and every replica gives them the same id.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use serde::de::Error as _;
use serde_json::value::RawValue;
use tombolo_model::Str;
use tombolo_model::shared::{Part, Store};

use crate::wire::{Line, Op, digest};

/// Today's Model nests them four deep.
const MAX_DEPTH: u8 = 16;

/// The parts that a controller has sent, and not yet told its subscribers to forget.
#[derive(Default)]
pub struct Sent(RefCell<Ledger>);

#[derive(Default)]
struct Ledger {
    parts: BTreeMap<Str, SentPart>,
    /// Spares encoding a part again for each entry that holds it.
    by_address: HashMap<usize, (Weak<dyn Any + Send + Sync>, Str)>,
    /// How many of those there were after the dead were last removed.
    swept_len: usize,
    /// The parts that the value being encoded holds directly.
    held: Vec<Str>,
    new_lines: Vec<Bytes>,
}

struct SentPart {
    line: Bytes,
    held: Vec<Str>,
    holders: usize,
}

impl Sent {
    /// Returns the parts that `encode` has used. Each stays until it is [released](Self::release).
    pub fn holding<T>(&self, encode: impl FnOnce() -> T) -> (T, Vec<Str>) {
        let outer = std::mem::take(&mut self.0.borrow_mut().held);
        let encoded = encode();
        (
            encoded,
            std::mem::replace(&mut self.0.borrow_mut().held, outer),
        )
    }

    /// Returns those that nothing holds any more.
    pub fn release(&self, mut held: Vec<Str>) -> Vec<Str> {
        let Ledger {
            parts,
            by_address,
            swept_len,
            ..
        } = &mut *self.0.borrow_mut();
        let mut forgotten = Vec::new();
        while let Some(id) = held.pop() {
            let Some(part) = parts.get_mut(&id) else {
                continue;
            };
            part.holders -= 1;
            if part.holders == 0 {
                held.append(&mut part.held);
                parts.remove(&id);
                forgotten.push(id);
            }
        }
        if by_address.len() > 2 * *swept_len {
            by_address.retain(|_, (part, _)| part.strong_count() > 0);
            *swept_len = by_address.len();
        }
        forgotten
    }

    pub fn take_new_lines(&self) -> Vec<Bytes> {
        std::mem::take(&mut self.0.borrow_mut().new_lines)
    }

    pub fn lines(&self) -> Vec<Bytes> {
        self.0
            .borrow()
            .parts
            .values()
            .map(|it| it.line.clone())
            .collect()
    }
}

impl Ledger {
    fn hold(&mut self, id: &Str) -> Option<Str> {
        self.parts.get_mut(id)?.holders += 1;
        self.held.push(id.clone());
        Some(id.clone())
    }
}

impl Store for Sent {
    fn id_of(
        &self,
        part: &Part,
        kind: &str,
        encode: &dyn Fn() -> serde_json::Result<String>,
    ) -> serde_json::Result<Str> {
        let address = Arc::as_ptr(part).cast::<()>().addr();
        let known = self
            .0
            .borrow()
            .by_address
            .get(&address)
            .map(|(_, id)| id.clone());
        if let Some(id) = known.and_then(|id| self.0.borrow_mut().hold(&id)) {
            return Ok(id);
        }
        let (text, held) = self.holding(encode);
        let value = RawValue::from_string(text?)?;
        let id = Str::from(format!(
            "{:032x}",
            digest(&[kind.as_bytes(), value.get().as_bytes()])
        ));
        if self.0.borrow().parts.contains_key(&id) {
            self.release(held);
        } else {
            let line = Line {
                op: Op::Part,
                key: id.as_str().into(),
                value: Some(&value),
                ..Line::default()
            }
            .to_bytes()?;
            let mut ledger = self.0.borrow_mut();
            ledger.new_lines.push(line.clone());
            ledger.parts.insert(
                id.clone(),
                SentPart {
                    line,
                    held,
                    holders: 0,
                },
            );
        }
        let mut ledger = self.0.borrow_mut();
        ledger
            .by_address
            .insert(address, (Arc::downgrade(part), id.clone()));
        ledger.hold(&id);
        Ok(id)
    }

    fn find(
        &self,
        _: &str,
        _: &dyn Fn(&str) -> serde_json::Result<Part>,
    ) -> serde_json::Result<Part> {
        Err(serde_json::Error::custom("a controller reads no parts"))
    }
}

/// The parts that a subscriber has been sent.
#[derive(Default)]
pub struct Received {
    parts: RefCell<HashMap<Box<str>, ReceivedPart>>,
    /// Those from before a fresh start. One that comes again stays the same allocation, and so keeps
    /// whatever the proxy has made of it.
    previous: RefCell<HashMap<Box<str>, ReceivedPart>>,
    depth: Cell<u8>,
}

#[derive(Clone)]
enum ReceivedPart {
    /// Only the field that holds it knows its type.
    Text(Arc<str>),
    Read(Part),
    Unreadable,
}

impl Received {
    pub fn start(&self) {
        self.previous.borrow_mut().extend(self.parts.take());
    }

    pub fn add(&self, id: &str, text: &str) {
        let part = self
            .previous
            .borrow_mut()
            .remove(id)
            .unwrap_or_else(|| ReceivedPart::Text(text.into()));
        self.parts.borrow_mut().insert(id.into(), part);
    }

    pub fn forget(&self, id: &str) {
        self.parts.borrow_mut().remove(id);
    }

    pub fn commit(&self) {
        self.previous.take();
    }
}

impl Store for Received {
    fn id_of(
        &self,
        _: &Part,
        _: &str,
        _: &dyn Fn() -> serde_json::Result<String>,
    ) -> serde_json::Result<Str> {
        Err(serde_json::Error::custom("a subscriber writes no parts"))
    }

    fn find(
        &self,
        id: &str,
        decode: &dyn Fn(&str) -> serde_json::Result<Part>,
    ) -> serde_json::Result<Part> {
        let known = self.parts.borrow().get(id).cloned();
        let text = match known {
            Some(ReceivedPart::Read(part)) => return Ok(part),
            Some(ReceivedPart::Text(text)) if self.depth.get() < MAX_DEPTH => text,
            _ => {
                return Err(serde_json::Error::custom(
                    "a part is missing or cannot be read",
                ));
            }
        };
        // It stays so if reading fails, so that no part is tried twice, or within itself.
        self.parts
            .borrow_mut()
            .insert(id.into(), ReceivedPart::Unreadable);
        self.depth.update(|depth| depth + 1);
        let part = decode(&text);
        self.depth.update(|depth| depth - 1);
        let part = part?;
        self.parts
            .borrow_mut()
            .insert(id.into(), ReceivedPart::Read(part.clone()));
        Ok(part)
    }
}
