//! Turns the Store into the Model and statuses.
