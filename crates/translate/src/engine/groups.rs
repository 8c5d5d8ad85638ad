//! The members of each topic.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};

use tombolo_api::{Object, ObjectRef};

use super::Topic;

/// Most groups have one member and there can be very many, so they are keyed by a 128-bit keyed
/// digest of the topic.
#[derive(Default)]
pub(super) struct Groups {
    members: HashMap<[u64; 2], Members>,
    /// Under each topic that is the [parent](Topic::parent) of others, those that are large enough.
    children: HashMap<Topic, BTreeSet<Topic>>,
    hashers: [RandomState; 2],
}

enum Members {
    One(Member),
    #[expect(
        clippy::box_collection,
        reason = "keeps the enum as small as its common variant"
    )]
    Many(Box<BTreeSet<ObjectRef>>),
}

/// Either form is smaller than an [`ObjectRef`].
pub(super) enum Member {
    /// It belongs by its content, and so is set again whenever it changes.
    Object(Object),
    Joined(Box<ObjectRef>),
}

impl Member {
    fn id(&self) -> &ObjectRef {
        match self {
            Self::Object(object) => object.id(),
            Self::Joined(id) => id,
        }
    }
}

impl Groups {
    /// In order of kind, namespace and name.
    pub fn members(&self, topic: &Topic) -> impl Iterator<Item = &ObjectRef> + use<'_> {
        let (one, many) = match self.members.get(&self.key(topic)) {
            Some(Members::One(only)) => (Some(only.id()), None),
            Some(Members::Many(ids)) => (None, Some(&**ids)),
            None => (None, None),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }

    pub fn count(&self, topic: &Topic) -> usize {
        match self.members.get(&self.key(topic)) {
            Some(Members::One(_)) => 1,
            Some(Members::Many(ids)) => ids.len(),
            None => 0,
        }
    }

    pub fn children(&self, parent: &Topic) -> impl Iterator<Item = &Topic> + use<'_> {
        self.children.get(parent).into_iter().flatten()
    }

    /// Adds or removes a member. Returns the topic's parent, if that changes the parent's children.
    pub fn set(&mut self, topic: Topic, member: Member, present: bool) -> Option<Topic> {
        self.set_member(&topic, member, present);
        let (parent, least) = topic.parent()?;
        let is_child = self.count(&topic) >= least;
        let children = self.children.entry(parent.clone()).or_default();
        let has_changed = if is_child {
            children.insert(topic)
        } else {
            children.remove(&topic)
        };
        if children.is_empty() {
            self.children.remove(&parent);
        }
        has_changed.then_some(parent)
    }

    fn set_member(&mut self, topic: &Topic, member: Member, present: bool) {
        let id = member.id();
        let mut entry = match self.members.entry(self.key(topic)) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => {
                if present {
                    entry.insert(Members::One(member));
                }
                return;
            }
        };
        let is_empty = match (entry.get_mut(), present) {
            (Members::One(only), _) if only.id() == id => !present,
            (Members::One(_), false) => false,
            (Members::One(only), true) => {
                let both = BTreeSet::from([only.id().clone(), id.clone()]);
                entry.insert(Members::Many(Box::new(both)));
                false
            }
            (Members::Many(ids), true) => {
                ids.insert(id.clone());
                false
            }
            (Members::Many(ids), false) => ids.remove(id) && ids.is_empty(),
        };
        if is_empty {
            entry.remove();
        }
    }

    fn key(&self, topic: &Topic) -> [u64; 2] {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(topic))
    }
}
