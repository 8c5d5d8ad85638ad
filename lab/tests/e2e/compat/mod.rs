//! Today's build against the records of each release. `docs/upgrading.md` says what they promise.

mod chart;
mod interface;
mod script;
mod stored;
