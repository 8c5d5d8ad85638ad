//! A persistent radix tree. It hashes nothing, so no choice of keys makes a lookup cost more than
//! the key's length.

use std::sync::Arc;

use smallvec::SmallVec;

#[derive(Clone)]
pub(super) struct Trie<V>(Option<Arc<Node<V>>>);

#[derive(Clone)]
struct Node<V> {
    label: SmallVec<[u8; 16]>,
    value: Option<V>,
    /// Each with the first byte of its label.
    children: Vec<(u8, Arc<Node<V>>)>,
}

impl<V> Trie<V> {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Offers `pick` each stored prefix of `key`, as its length and value, longest first, until it
    /// takes one.
    pub fn find<'a, R>(
        &'a self,
        key: &[u8],
        mut pick: impl FnMut(usize, &'a V) -> Option<R>,
    ) -> Option<R> {
        let mut prefixes = SmallVec::<[(usize, &V); 8]>::new();
        let mut rest = key;
        let mut next = self.0.as_deref();
        while let Some(node) = next
            && let Some(below) = rest.strip_prefix(&node.label[..])
        {
            rest = below;
            if let Some(value) = &node.value {
                prefixes.push((key.len() - rest.len(), value));
            }
            next = rest
                .first()
                .and_then(|&byte| node.position(byte))
                .map(|at| &*node.children[at].1);
        }
        prefixes
            .iter()
            .rev()
            .find_map(|&(length, value)| pick(length, value))
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        let mut stack = Vec::from_iter(self.0.as_deref());
        std::iter::from_fn(move || {
            let node = stack.pop()?;
            stack.extend(node.children.iter().map(|(_, child)| &**child));
            Some(node.value.as_ref())
        })
        .flatten()
    }
}

impl<V: Clone> Trie<V> {
    /// Lets `edit` set, change or clear the value at `key`. Only the nodes on the way there are
    /// copied.
    pub fn edit(&mut self, key: &[u8], edit: impl FnOnce(&mut Option<V>)) {
        let root = self.0.get_or_insert_with(|| Node::empty(key));
        if !Arc::make_mut(root).edit(key, edit) {
            self.0 = None;
        }
    }
}

impl<V> Default for Trie<V> {
    fn default() -> Self {
        Self(None)
    }
}

impl<V> Node<V> {
    fn empty(label: &[u8]) -> Arc<Self> {
        Arc::new(Self {
            label: label.into(),
            value: None,
            children: Vec::new(),
        })
    }

    fn position(&self, byte: u8) -> Option<usize> {
        self.children.iter().position(|(first, _)| *first == byte)
    }
}

impl<V: Clone> Node<V> {
    /// Returns whether anything is left at or below this node.
    fn edit(&mut self, key: &[u8], edit: impl FnOnce(&mut Option<V>)) -> bool {
        let common = self
            .label
            .iter()
            .zip(key)
            .take_while(|(a, b)| a == b)
            .count();
        if common < self.label.len() {
            self.split(common);
        }
        match &key[common..] {
            [] => edit(&mut self.value),
            rest @ [first, ..] => {
                let at = self.position(*first).unwrap_or_else(|| {
                    self.children.push((*first, Self::empty(rest)));
                    self.children.len() - 1
                });
                if !Arc::make_mut(&mut self.children[at].1).edit(rest, edit) {
                    self.children.swap_remove(at);
                }
            }
        }
        if self.value.is_none() && self.children.len() == 1 {
            let child = Arc::unwrap_or_clone(self.children.remove(0).1);
            self.label.extend_from_slice(&child.label);
            (self.value, self.children) = (child.value, child.children);
        }
        self.value.is_some() || !self.children.is_empty()
    }

    fn split(&mut self, at: usize) {
        let children = std::mem::take(&mut self.children);
        let child = Self {
            label: self.label[at..].into(),
            value: self.value.take(),
            children,
        };
        self.children = vec![(self.label[at], Arc::new(child))];
        self.label.truncate(at);
    }
}

/// Values by hostname pattern. Names are stored backwards, which turns a wildcard's suffix into a
/// prefix.
#[derive(Clone)]
pub(super) struct HostTrie<V>(Trie<V>);

/// Ends the key of an exact name. It never occurs in UTF-8.
const END: u8 = 0xff;

impl<V> HostTrie<V> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Offers `pick` the values whose patterns cover `name`: the exact name, wildcards from the
    /// longest, no name.
    pub fn find<'a, R>(
        &'a self,
        name: &str,
        mut pick: impl FnMut(&'a V) -> Option<R>,
    ) -> Option<R> {
        // Most sockets have one listener, for any name, and then the name need not be read.
        if let Some(root) = &self.0.0
            && root.label.is_empty()
            && root.children.is_empty()
        {
            return pick(root.value.as_ref()?);
        }
        let mut key = backwards(name);
        key.push(END);
        // A wildcard stands for at least one character.
        self.0.find(&key, |length, value| {
            if length == 0 || length != name.len() {
                pick(value)
            } else {
                None
            }
        })
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.0.values()
    }
}

impl<V: Clone> HostTrie<V> {
    pub fn edit(&mut self, pattern: Option<&str>, edit: impl FnOnce(&mut Option<V>)) {
        let pattern = pattern.unwrap_or("*");
        let mut key = backwards(pattern);
        if pattern.starts_with('*') {
            key.pop();
        } else {
            key.push(END);
        }
        self.0.edit(&key, edit);
    }
}

impl<V> Default for HostTrie<V> {
    fn default() -> Self {
        Self(Trie::default())
    }
}

fn backwards(name: &str) -> SmallVec<[u8; 64]> {
    let mut key = SmallVec::from_slice(name.as_bytes());
    key.make_ascii_lowercase();
    key.reverse();
    key
}
