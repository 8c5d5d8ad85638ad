//! What the server answers from: the Model's names, indexed by hash and changed in place.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Instant;

use ahash::RandomState;
use hashbrown::HashTable;
use hickory_proto::rr::rdata::{NS, SOA};
use hickory_proto::rr::{RData, RecordType};
use imbl::ordmap::DiffItem;
use tombolo_model::dns::Dns;

use crate::name;
use crate::name_servers::{self, NameServer};
use crate::records::{self, Records};

#[derive(Default)]
pub struct Table {
    /// The longest first, so that the first match is the nearest.
    zones: Vec<Zone>,
    nodes: HashTable<Node>,
    /// Keyed, because names come from the network.
    hasher: RandomState,
    entries: usize,
    wildcards: usize,
    /// The targets of CNAMEs that lie outside the zones.
    targets: HashMap<Box<[u8]>, AliasTarget>,
    /// What the zones' NS records name, with the primary first. Empty means the default.
    name_servers: Vec<Vec<u8>>,
}

pub struct Zone {
    pub name: Vec<u8>,
    /// The SOA and NS records.
    records: Vec<u8>,
}

/// A name that exists: it has an entry in the Model, or something lies below it.
pub struct Node {
    /// The name's length, the name, and its entry's packed records: one allocation in all. An entry
    /// with no records is one byte, which is too short to read as a set.
    bytes: Box<[u8]>,
    /// How many children it has, plus one if it is the apex of a zone.
    holds: u32,
    rotation: Rotation,
}

/// A name outside the zones that CNAMEs point at.
#[derive(Default)]
pub struct AliasTarget {
    aliases: usize,
    /// What the resolver last found: packed A records and packed AAAA records, each with its time
    /// of expiry.
    found: [Option<(Vec<u8>, Instant)>; 2],
    pub rotation: Rotation,
}

/// Whose turn it is to come first. AAAA counts apart, or clients that ask for both types would skip
/// turns.
#[derive(Default)]
pub struct Rotation([AtomicU16; 2]);

/// A name's new packed records, or `None` if it has no entry any more.
pub struct Change {
    name: Vec<u8>,
    records: Option<Vec<u8>>,
}

/// Lists what differs between two Models, at a cost that follows the change.
pub fn changes<'a>(old: &'a Dns, new: &'a Dns) -> impl Iterator<Item = Change> + 'a {
    old.names.diff(&new.names).filter_map(|item| {
        let (text, entry) = match item {
            DiffItem::Add(text, entry)
            | DiffItem::Update {
                new: (text, entry), ..
            } => (text, Some(entry)),
            DiffItem::Remove(text, _) => (text, None),
        };
        Some(Change {
            name: name::encode(text)?,
            records: entry.map(records::from_entry),
        })
    })
}

impl Table {
    /// Builds a table from scratch. It cannot answer until it has been stamped.
    pub fn new(dns: &Dns) -> Self {
        let mut table = Self {
            nodes: HashTable::with_capacity(dns.names.len()),
            ..Self::default()
        };
        for name in dns.zones.iter().filter_map(|zone| name::encode(zone)) {
            table.node_mut(&name).holds += 1;
            table.zones.push(Zone {
                name,
                records: Vec::new(),
            });
        }
        table
            .zones
            .sort_by_key(|zone| std::cmp::Reverse(zone.name.len()));
        table.apply(changes(&Dns::default(), dns));
        table
    }

    /// Sets the servers that the zones name from the next stamp on.
    pub fn set_name_servers(&mut self, servers: &[NameServer]) {
        self.name_servers = name_servers::distinct_names(servers);
    }

    /// Sets the serial number of the zones, and the TTL of their own records and of negative
    /// answers.
    pub fn stamp(&mut self, serial: u32, ttl: u32) {
        for zone in &mut self.zones {
            let apex = name::to_hickory(&zone.name);
            let below = |labels: &str| {
                let name = labels
                    .rsplit('.')
                    .try_fold(apex.clone(), |name, label| name.prepend_label(label));
                name.unwrap_or_else(|_| apex.clone())
            };
            let mut servers: Vec<_> = self
                .name_servers
                .iter()
                .map(|server| name::to_hickory(server))
                .collect();
            if servers.is_empty() {
                servers.push(below(name_servers::DEFAULT_PREFIX));
            }
            let soa = SOA::new(
                servers[0].clone(),
                below("hostmaster"),
                serial,
                7200,
                1800,
                86400,
                ttl,
            );
            let mut data = vec![RData::SOA(soa)];
            data.extend(servers.into_iter().map(|server| RData::NS(NS(server))));
            zone.records = records::pack(ttl, &data);
        }
    }

    /// Applies changes, and returns the outside targets that may have come or gone through them.
    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>) -> Vec<Box<[u8]>> {
        let mut touched: Vec<Box<[u8]>> = Vec::new();
        for Change { name, records } in changes {
            let node = self.node_mut(&name);
            let old = std::mem::replace(
                node,
                Node {
                    holds: node.holds,
                    ..Node::new(&name, records.as_deref())
                },
            );
            for (records, step) in [(old.entry(), -1), (records.as_deref().map(Records), 1)] {
                let Some(records) = records else { continue };
                self.entries = self.entries.strict_add_signed(step);
                if name::is_wildcard(&name) {
                    self.wildcards = self.wildcards.strict_add_signed(step);
                }
                if let Some(alias) = records
                    .alias()
                    .filter(|alias| self.zone_of(alias).is_none())
                {
                    let target = self.targets.entry(alias.into()).or_default();
                    target.aliases = target.aliases.strict_add_signed(step);
                    touched.push(alias.into());
                }
            }
            self.prune(&name);
        }
        // Targets go last, so that one that passes from name to name keeps its addresses.
        for name in &touched {
            if self
                .targets
                .get(name)
                .is_some_and(|target| target.aliases == 0)
            {
                self.targets.remove(name);
            }
        }
        touched
    }

    /// Returns how many names have an entry.
    pub fn entries(&self) -> usize {
        self.entries
    }

    /// Returns the nearest zone that holds a name.
    pub fn zone_of(&self, name: &[u8]) -> Option<&Zone> {
        let holds = |zone: &&Zone| {
            name.ends_with(&zone.name)
                && name::and_ancestors(name).any(|suffix| suffix.len() == zone.name.len())
        };
        self.zones.iter().find(holds)
    }

    pub fn node(&self, name: &[u8]) -> Option<&Node> {
        self.nodes
            .find(self.hasher.hash_one(name), |node| node.name() == name)
    }

    /// Returns the nearest wildcard above a name, at any depth and whatever else lies between.
    pub fn wildcard_over(&self, name: &[u8]) -> Option<&Node> {
        if self.wildcards == 0 {
            return None;
        }
        let mut scratch = [0; name::MAX_LEN];
        let scratch = &mut scratch[..name.len()];
        scratch.copy_from_slice(name);
        name::and_ancestors(name).skip(1).find_map(|ancestor| {
            // The label that was cut off took at least the two bytes that `*` needs.
            let wildcard = &mut scratch[name.len() - ancestor.len() - 2..];
            wildcard[..2].copy_from_slice(b"\x01*");
            self.node(wildcard).filter(|node| node.entry().is_some())
        })
    }

    pub fn target(&self, name: &[u8]) -> Option<&AliasTarget> {
        self.targets.get(name)
    }

    pub fn target_names(&self) -> impl Iterator<Item = Box<[u8]>> {
        self.targets.keys().cloned()
    }

    /// Records what the resolver found for a target, if that is still one.
    pub fn set_addresses(
        &mut self,
        name: &[u8],
        record_type: RecordType,
        addresses: &[RData],
        expiry: Instant,
    ) {
        if let Some(target) = self.targets.get_mut(name) {
            target.found[family(record_type)] = Some((records::pack(0, addresses), expiry));
        }
    }

    /// Takes over what the resolver found for the targets that another table shares with this one.
    pub fn inherit_addresses(&mut self, other: &mut Table) {
        for (name, target) in &mut self.targets {
            if let Some(previous) = other.targets.get_mut(name) {
                target.found = std::mem::take(&mut previous.found);
            }
        }
    }

    /// Returns a name's node, creating it and its ancestors if need be.
    fn node_mut(&mut self, name: &[u8]) -> &mut Node {
        if self.node(name).is_none()
            && let Some(parent) = name::parent(name)
        {
            self.node_mut(parent).holds += 1;
        }
        let hash = |name: &[u8]| self.hasher.hash_one(name);
        let entry = self.nodes.entry(
            hash(name),
            |node| node.name() == name,
            |node| hash(node.name()),
        );
        entry.or_insert_with(|| Node::new(name, None)).into_mut()
    }

    /// Removes a name's node if it has no reason to exist, and then its ancestors likewise.
    fn prune(&mut self, name: &[u8]) {
        let Ok(entry) = self
            .nodes
            .find_entry(self.hasher.hash_one(name), |node| node.name() == name)
        else {
            return;
        };
        if entry.get().holds > 0 || entry.get().entry().is_some() {
            return;
        }
        entry.remove();
        if let Some(parent) = name::parent(name) {
            self.node_mut(parent).holds -= 1;
            self.prune(parent);
        }
    }
}

impl Zone {
    pub fn records(&self) -> Records<'_> {
        Records(&self.records)
    }
}

impl Node {
    fn new(name: &[u8], records: Option<&[u8]>) -> Self {
        let entry = records.map(|records| if records.is_empty() { &[0] } else { records });
        let bytes = [&[name.len() as u8], name, entry.unwrap_or_default()].concat();
        Self {
            bytes: bytes.into(),
            holds: 0,
            rotation: Rotation::default(),
        }
    }

    fn name(&self) -> &[u8] {
        &self.bytes[1..=usize::from(self.bytes[0])]
    }

    /// Returns the records of the name's entry, or `None` for an empty non-terminal.
    pub fn entry(&self) -> Option<Records<'_>> {
        let rest = &self.bytes[1 + usize::from(self.bytes[0])..];
        (!rest.is_empty()).then_some(Records(rest))
    }

    pub fn rotation(&self) -> &Rotation {
        &self.rotation
    }
}

impl AliasTarget {
    /// Returns the addresses of one type, with the time that they have left as their TTL.
    pub fn addresses(&self, record_type: RecordType) -> Option<records::RecordSet<'_>> {
        let (packed, expiry) = self.found[family(record_type)].as_ref()?;
        let left = expiry.saturating_duration_since(Instant::now()).as_secs() as u32;
        Some(Records(packed).of_type(record_type)?.with_ttl(left.max(1)))
    }
}

impl Rotation {
    /// Returns the index of the record that comes first this time.
    pub fn turn(&self, record_type: RecordType, count: u16) -> u16 {
        match count {
            0 | 1 => 0,
            _ => self.0[family(record_type)].fetch_add(1, Ordering::Relaxed) % count,
        }
    }
}

fn family(record_type: RecordType) -> usize {
    usize::from(record_type == RecordType::AAAA)
}

#[cfg(test)]
pub mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use tombolo_model::dns::{Entry, Record};

    use super::*;

    pub fn seeded(cases: u32) -> ProptestConfig {
        ProptestConfig {
            cases,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        }
    }

    /// Few enough names that entries, wildcards, aliases and queries keep meeting.
    pub fn any_name() -> impl Strategy<Value = String> {
        use proptest::sample::select;
        let labels = prop::collection::vec(select(&["a.", "b.", "in."][..]), 0..3);
        (
            select(&["", "", "*."][..]),
            labels,
            select(&["z", "z", "z", "z", "out"][..]),
        )
            .prop_map(|(wildcard, labels, top)| format!("{wildcard}{}{top}", labels.concat()))
    }

    pub fn any_entry() -> impl Strategy<Value = Entry> {
        let record = prop_oneof![
            any::<std::net::IpAddr>().prop_map(Record::Address),
            (any::<u16>(), any_name()).prop_map(|(port, target)| Record::Srv {
                port,
                target: target.into()
            }),
            (0..300usize).prop_map(|length| Record::Txt("t".repeat(length).into())),
        ];
        let records = prop_oneof![
            prop::collection::btree_set(record, 0..6),
            any_name().prop_map(|target| BTreeSet::from([Record::Cname(target.into())])),
        ];
        (0..99u32, records).prop_map(|(ttl, records)| Entry {
            ttl,
            records: records.into_iter().collect(),
        })
    }

    pub fn empty_zones() -> Dns {
        Dns {
            zones: ["z".into(), "in.a.z".into()].into(),
            ..Dns::default()
        }
    }

    fn contents(table: &Table) -> impl PartialEq + std::fmt::Debug + use<> {
        let nodes: BTreeSet<_> = table
            .nodes
            .iter()
            .map(|node| (node.bytes.clone(), node.holds))
            .collect();
        let targets: BTreeSet<_> = table
            .targets
            .iter()
            .map(|(name, target)| (name.clone(), target.aliases))
            .collect();
        (nodes, targets, table.entries, table.wildcards)
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn changes_lead_to_the_table_that_a_fresh_start_builds(
            steps in prop::collection::vec(prop::collection::vec((any_name(), prop::option::of(any_entry())), 1..5), 1..20)
        ) {
            let mut dns = empty_zones();
            let mut table = Table::new(&dns);
            for step in steps {
                let old = dns.clone();
                for (name, entry) in step {
                    match entry {
                        Some(entry) => dns.names.insert(name.into(), entry),
                        None => dns.names.remove(name.as_str()),
                    };
                }
                table.apply(changes(&old, &dns));
                prop_assert_eq!(contents(&table), contents(&Table::new(&dns)));
            }
            table.apply(changes(&dns, &empty_zones()));
            prop_assert_eq!(contents(&table), contents(&Table::new(&empty_zones())));
        }
    }

    #[test]
    fn among_100_000_names_each_is_small_and_an_edit_is_one_change() {
        let entry = |last| Entry {
            ttl: 30,
            records: vec![Record::Address([10, 0, 0, last].into())].into(),
        };
        let mut old = empty_zones();
        old.names.extend((0..100_000).map(|index| {
            (
                tombolo_model::Str::from(format!("service-{index}.apps.z")),
                entry(1),
            )
        }));
        let mut new = old.clone();
        new.names.insert("service-500.apps.z".into(), entry(2));
        assert_eq!(changes(&old, &new).count(), 1);

        let nodes = Table::new(&old).nodes;
        let bytes =
            nodes.allocation_size() + nodes.iter().map(|node| node.bytes.len()).sum::<usize>();
        assert!(bytes / 100_000 <= 80, "{bytes}");
    }
}
