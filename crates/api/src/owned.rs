//! Objects that tombolo makes.

use std::sync::Arc;

use serde_json::Value;

/// What should become of an object of ours. One that bears our mark and is not wanted at all is
/// deleted.
#[derive(Clone, Debug, PartialEq)]
pub enum Owned {
    /// It should have these fields.
    Apply(Arc<Value>),
    /// It should stay as it is, if it exists. A Service that is deleted loses its address for good.
    Keep,
}
