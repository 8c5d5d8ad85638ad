//! Gets a request to the right pod in a fleet of Kubernetes clusters.

fn main() {}
