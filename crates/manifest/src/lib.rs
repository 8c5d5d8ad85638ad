//! Reads and watches manifest files.
