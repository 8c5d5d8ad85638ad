//! Watches, status writing, events and leader election.
