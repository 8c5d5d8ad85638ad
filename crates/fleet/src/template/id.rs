//! What tells one placed object from another.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tombolo_api::{Str, syntax};

use crate::catalog::{self, Row};
use crate::kinds::{Component, Feed};
use crate::object::Key;

/// A kind, in any of its versions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Kind {
    pub name: Str,
    pub group: Str,
}

/// Only a member knows whether a kind outside the catalog has namespaces. So an object of such a kind
/// has one here, which `Planner::locate` may drop.
///
/// It is stored as `KIND.GROUP/NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ObjectId {
    pub key: Key,
    pub kind: Kind,
}

impl Kind {
    pub fn row(&self) -> &'static Row {
        catalog::row(&self.group, &self.name)
    }

    pub fn component(&self) -> Option<Component> {
        Component::ALL.iter().copied().find(|component| {
            let remote = component.remote();
            remote.kind == self.name && remote.group == self.group
        })
    }

    /// The feed of its copies.
    pub fn feed(&self) -> Feed {
        self.component()
            .map_or_else(|| Feed::OtherCopies(self.clone()), Feed::Copies)
    }

    /// Its component, if its hostnames can be names of the fleet.
    pub fn route(&self) -> Option<Component> {
        self.component().filter(|kind| kind.is_route())
    }

    /// Whether requests could get round a guard while an object of it is missing.
    pub fn can_guard(&self) -> bool {
        tombolo_api::Kind::find(&self.group, &self.name).is_some_and(|kind| kind.can_guard())
    }

    pub fn is_valid(&self) -> bool {
        let is_word = self
            .name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_word
            && (1..=63).contains(&self.name.len())
            && (self.group.is_empty() || syntax::is_subdomain(&self.group))
    }
}

impl ObjectId {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        let namespace = if kind.row().is_namespaced {
            namespace
        } else {
            ""
        };
        Self {
            key: Key::new(namespace, name),
            kind,
        }
    }

    /// Both names go into a URL. Those of RBAC objects may hold more than a DNS name does.
    pub fn is_valid(&self) -> bool {
        let Key { namespace, name } = &self.key;
        let is_plain = name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._:@".contains(c));
        let is_scoped = if self.kind.row().is_namespaced {
            syntax::is_label(namespace)
        } else {
            namespace.is_empty()
        };
        self.kind.is_valid()
            && is_plain
            && is_scoped
            && name.len() <= 253
            && !matches!(name.as_str(), "" | "." | "..")
    }

    /// Whether it is a CRD of a kind's group.
    pub fn may_define(&self, kind: &Kind) -> bool {
        let group = self.key.name.split_once('.').map(|(_, group)| group);
        self.kind.component() == Some(Component::CustomResourceDefinition)
            && group == Some(&kind.group)
    }

    /// Whether its loss takes much else with it.
    pub fn is_precious(&self) -> bool {
        match self.kind.component() {
            Some(Component::Namespace | Component::CustomResourceDefinition) => true,
            Some(Component::ConfigMap) => {
                self.key.namespace == "kube-system" && self.key.name == "aws-auth"
            }
            _ => false,
        }
    }

    pub fn stored(&self) -> String {
        format!("{}/{}", self.kind, self.key)
    }
}

impl From<Component> for Kind {
    fn from(component: Component) -> Self {
        let remote = component.remote();
        Self {
            name: remote.kind.into(),
            group: remote.group.into(),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if !self.group.is_empty() {
            write!(f, ".{}", self.group)?;
        }
        Ok(())
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name, self.key)
    }
}

impl FromStr for ObjectId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected KIND.GROUP/NAMESPACE/NAME";
        let (kind, key) = text.split_once('/').ok_or(EXPECTED)?;
        let (kind, group) = kind.split_once('.').unwrap_or((kind, ""));
        let (namespace, name) = key.split_once('/').unwrap_or(("", key));
        let kind = Kind {
            name: kind.into(),
            group: group.into(),
        };
        Ok(Self {
            key: Key::new(namespace, name),
            kind,
        })
    }
}

impl Serialize for ObjectId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.stored())
    }
}

impl<'de> Deserialize<'de> for ObjectId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(serde::de::Error::custom)
    }
}
