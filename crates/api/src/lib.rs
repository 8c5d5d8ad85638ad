//! Kubernetes objects as tombolo reads them, and the statuses it writes.
