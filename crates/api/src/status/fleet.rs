//! How each cluster fares with a shared Service and its names, as a FleetService's status has it.

use serde::{Deserialize, Serialize};

use crate::Str;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FleetHealth {
    /// This cluster comes first.
    pub clusters: Vec<ClusterStatus>,
    /// Names in route zones that lead to the Service.
    pub names: Vec<NameStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterStatus {
    pub name: Str,
    pub state: ClusterState,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClusterState {
    Serving,
    /// It could serve, and gets only what the others cannot take.
    Standby,
    /// This cluster sends it nothing, or it takes nothing from this one.
    NotShared,
    Failing,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NameStatus {
    pub name: Str,
    /// What this cluster's DNS gives for it.
    #[serde(default)]
    pub answers: Vec<String>,
    #[serde(default)]
    pub clusters: Vec<ClusterStatus>,
}

impl ClusterStatus {
    pub fn can_serve(&self) -> bool {
        matches!(self.state, ClusterState::Serving | ClusterState::Standby)
    }
}

impl std::fmt::Display for ClusterStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} is {:?}: {}", self.name, self.state, self.message)
    }
}
