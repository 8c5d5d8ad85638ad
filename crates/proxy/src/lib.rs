//! The built-in proxy.
