//! Multi-Cluster Services: the exports of one name become an import in every member that has its
//! namespace.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tombolo_api::keys::{SERVICE_NAME, SLICE_MANAGED_BY};
use tombolo_api::{Str, multicluster, syntax};

use super::outage;
use super::planner::{Planner, Wait, unserved_is_empty};
use super::status::{self, Condition, READY};
use crate::kinds::{Component, Feed};
use crate::object::{Key, Object, fields, items, pick, text};
use crate::world::Place;
use crate::write::{Address, Claim};
use crate::{Fault, keys};

/// The fields of a Service that its import repeats, and the conflict that each can raise.
const SHARED: [(&str, &str); 4] = [
    ("sessionAffinity", "SessionAffinityConflict"),
    ("sessionAffinityConfig", "SessionAffinityConfigConflict"),
    ("internalTrafficPolicy", "InternalTrafficPolicyConflict"),
    ("trafficDistribution", "TrafficDistributionConflict"),
];
/// Likewise, the fields of an export.
const EXPORTED: [(&str, &str); 2] = [
    ("exportedLabels", "LabelsConflict"),
    ("exportedAnnotations", "AnnotationsConflict"),
];

/// A valid export.
struct Export<'w> {
    member: &'w Key,
    object: &'w Object,
    service: &'w Object,
    slices: Vec<&'w Object>,
}

/// One service across the fleet.
struct Merged<'a> {
    key: &'a Key,
    owner: &'a str,
    /// The oldest first.
    exports: &'a [Export<'a>],
    /// The members whose exports cannot be read. What was imported from them stays.
    unknown: &'a [String],
    /// The members that count as gone. Their endpoints must get no traffic.
    lost: &'a [String],
}

pub(super) fn plan(cx: &mut Planner<'_>, namespace: &Str, key: &Key, owner: &str) -> bool {
    let members = cx.members(namespace);
    let mut exports = Vec::new();
    let mut unknown = Vec::new();
    let mut lost = Vec::new();
    let mut exists = false;
    for (member, _) in &members {
        exists |= [Feed::Exports, Feed::Imports]
            .iter()
            .any(|feed| matches!(cx.get(&Address::on(member, feed.clone(), key)), Ok(Some(_))));
        if outage::is_lost(cx, member) {
            lost.push(cluster_id(member));
        }
        match export(cx, member, key) {
            Ok(export) => exports.extend(export),
            Err(_) => unknown.push(cluster_id(member)),
        }
    }
    exports.sort_by_key(|export| (export.object.created, export.member));
    let merged = Merged {
        key,
        owner,
        exports: &exports,
        unknown: &unknown,
        lost: &lost,
    };
    let mut waits = Vec::new();
    for (member, _) in &members {
        waits.extend(
            unserved_is_empty(merged.import(cx, member))
                .err()
                .map(|wait| (member.name.as_str(), wait)),
        );
    }
    let verdict = status::verdict(waits.iter().map(|(member, wait)| (*member, wait)));
    for export in &exports {
        let ready = match &verdict {
            Ok(()) => Condition::new(
                READY,
                true,
                "Exported",
                "Every member with this namespace imports it",
            ),
            Err(Wait::Stuck(fault)) => Condition::new(READY, false, "Failed", &fault.message),
            Err(Wait::Soon) => break,
        };
        let ours = [
            Condition::new("Valid", true, "Valid", "The Service can be exported"),
            ready,
            merged.conflict(),
        ];
        report(
            cx,
            &Address::on(export.member, Feed::Exports, key),
            export.object,
            ours,
        );
    }
    exists
}

/// A member's export, if it is valid. One that is not is told why.
fn export<'w>(
    cx: &mut Planner<'w>,
    member: &'w Key,
    key: &Key,
) -> Result<Option<Export<'w>>, Wait> {
    let address = Address::on(member, Feed::Exports, key);
    let Some(object) = unserved_is_empty(cx.get(&address))?.filter(|it| !it.is_deleting) else {
        return Ok(None);
    };
    let (reason, message) = match cx.get(&Address::on(member, Feed::Services, key))? {
        None => ("NoService", "There is no Service of this name"),
        Some(service) if service.spec()["type"] == "ExternalName" => (
            "InvalidServiceType",
            "An ExternalName Service cannot be exported",
        ),
        Some(service) => {
            let slices = cx.group(&address.place, Feed::ServiceSlices, &key.to_string())?;
            return Ok(Some(Export {
                member,
                object,
                service,
                slices,
            }));
        }
    };
    let ours = [
        ("Valid", reason),
        (READY, "Failed"),
        ("Conflict", "NoConflicts"),
    ];
    report(
        cx,
        &address,
        object,
        ours.map(|(kind, reason)| Condition::new(kind, false, reason, message)),
    );
    Ok(None)
}

fn report(cx: &mut Planner<'_>, address: &Address, export: &Object, ours: [Condition; 3]) {
    let conditions = status::conditions(cx, Some(export), ours);
    cx.set_status(address, export, json!({ "conditions": conditions }));
}

/// The clusters that an import says it comes from.
pub(super) fn exporters(import: &Object) -> impl Iterator<Item = &str> {
    items(&import.status()["clusters"])
        .iter()
        .map(|entry| text(&entry["cluster"]))
}

fn comes_from<'a>(slice: &Object, clusters: impl IntoIterator<Item = &'a String>) -> bool {
    let source = slice.labels.get(multicluster::SOURCE_CLUSTER);
    source.is_some_and(|source| clusters.into_iter().any(|it| it == source.as_str()))
}

fn cluster_id(member: &Key) -> String {
    syntax::to_label(&member.name, 63)
}

impl Export<'_> {
    fn is_headless(&self) -> bool {
        self.service.spec()["clusterIP"] == "None"
    }

    fn ports(&self) -> Vec<Value> {
        let ports = items(&self.service.spec()["ports"]).iter();
        let mut ports: Vec<_> = ports
            .map(|port| pick(port, &["name", "protocol", "port", "appProtocol"]))
            .collect();
        ports.sort_by_key(Value::to_string);
        ports
    }
}

impl Merged<'_> {
    fn import(&self, cx: &mut Planner<'_>, member: &Key) -> Result<(), Wait> {
        let address = Address::on(member, Feed::Imports, self.key);
        let derived_name = format!("derived-{:016x}", syntax::digest(self.key.name.as_bytes()));
        let derived = Address::on(
            member,
            Feed::Copies(Component::Service),
            &self.key.sibling(&derived_name),
        );
        let current = cx
            .get(&address)?
            .filter(|import| import.owner().as_deref() == Some(self.owner));
        let are_removals_final = cx.are_removals_final(&member.namespace);
        let members = cx.members(&member.namespace);
        let stays = |cluster: &str| {
            let has_left = || !members.iter().any(|(key, _)| cluster_id(key) == cluster);
            self.unknown.iter().any(|it| it == cluster) || (!are_removals_final && has_left())
        };
        let stale: BTreeSet<String> = current
            .into_iter()
            .flat_map(exporters)
            .filter(|it| stays(it))
            .map(str::to_owned)
            .collect();
        let Some(oldest) = self.exports.first() else {
            // The import goes last, since it is what brings us here after a restart.
            if current.is_some() && stale.is_empty() {
                let had_slices = self.sweep(cx, member, |_| false)?;
                match cx.get(&derived)? {
                    Some(_) => cx.discard(&derived, self.owner),
                    None if !had_slices => cx.discard(&address, self.owner),
                    None => {}
                }
            } else if current.is_some() {
                self.sweep(cx, member, |slice| !comes_from(slice, self.lost))?;
            }
            return Ok(());
        };
        if cx
            .get(&Address::on(
                member,
                Feed::Namespaces,
                &Key::new("", &self.key.namespace),
            ))?
            .is_none_or(|it| it.is_deleting)
        {
            return Ok(());
        }
        let mut spec = pick(oldest.service.spec(), &SHARED.map(|(field, _)| field));
        spec["ports"] = self.ports().into();
        let [labels, annotations] = EXPORTED.map(|(field, _)| fields(&oldest.object.spec()[field]));
        let mut manifest =
            json!({ "metadata": { "labels": labels, "annotations": annotations }, "spec": spec });
        manifest["spec"]["type"] = json!(if oldest.is_headless() {
            "Headless"
        } else {
            "ClusterSetIP"
        });
        manifest["spec"]["ipFamilies"] = oldest.service.spec()["ipFamilies"].clone();
        let service = cx.get(&derived)?.filter(|_| !oldest.is_headless());
        if let Some(service) = service {
            manifest["metadata"]["annotations"][keys::DERIVED_SERVICE] = json!(derived_name);
            manifest["spec"]["ips"] = service.spec()["clusterIPs"].clone();
            manifest["spec"]["ipFamilies"] = service.spec()["ipFamilies"].clone();
        }
        let ensured = cx.ensure(&address, manifest, Claim::of(self.owner));
        let Some(import) = current else {
            return ensured.map(drop);
        };
        let resource = cx
            .table(&address.place, Feed::Imports)?
            .resource
            .as_ref()
            .ok_or(Wait::Soon)?;
        let owners = json!([{ "apiVersion": resource.api_version, "kind": resource.kind, "name": self.key.name, "uid": import.uid }]);

        let mut result = ensured.map(drop);
        if !oldest.is_headless() {
            match items(&oldest.service.spec()["ipFamilies"]) {
                [family] => spec["ipFamilies"] = json!([family]),
                _ => spec["ipFamilyPolicy"] = json!("PreferDualStack"),
            }
            let manifest = json!({ "metadata": { "ownerReferences": owners }, "spec": spec });
            result = result.and(
                cx.ensure(&derived, manifest, Claim::of(self.owner))
                    .map(drop),
            );
        } else if cx.get(&derived)?.is_some() {
            cx.discard(&derived, self.owner);
        }
        let service = (!oldest.is_headless()).then_some(derived_name.as_str());
        result = result.and(self.import_slices(cx, member, &owners, service, &stale));

        let ready = match &result {
            Ok(()) => Some(Condition::new(
                READY,
                true,
                "Ready",
                "The service is imported",
            )),
            Err(Wait::Stuck(Fault { message, .. })) => {
                let reason = if message.contains("ipFamilies") {
                    "IPFamilyNotSupported"
                } else {
                    "Pending"
                };
                Some(Condition::new(READY, false, reason, message))
            }
            Err(Wait::Soon) => None,
        };
        if ready.is_some() {
            let clusters: BTreeSet<_> = self
                .exports
                .iter()
                .map(|export| cluster_id(export.member))
                .chain(stale)
                .collect();
            let clusters: Value = clusters
                .into_iter()
                .map(|cluster| json!({ "cluster": cluster }))
                .collect();
            let conditions = status::conditions(cx, Some(import), ready);
            let status = json!({ "clusters": clusters, "conditions": conditions });
            cx.set_status_with(
                &address,
                import,
                status,
                ("endpointSliceObjects", json!("Present")),
            );
        }
        result
    }

    /// Copies each exported slice. With a derived Service, they join that, and never the local one.
    fn import_slices(
        &self,
        cx: &mut Planner<'_>,
        member: &Key,
        owners: &Value,
        derived: Option<&str>,
        stale: &BTreeSet<String>,
    ) -> Result<(), Wait> {
        let mut result = Ok(());
        let mut wanted = BTreeSet::new();
        let merged_ports = self.ports();
        for (export, slice) in self
            .exports
            .iter()
            .flat_map(|export| export.slices.iter().map(move |slice| (export, slice)))
        {
            let cluster = cluster_id(export.member);
            let origin = syntax::digest(
                format!("{cluster}/{}/{}", slice.key.name, slice.body["addressType"]).as_bytes(),
            );
            let key = self
                .key
                .sibling(format!("imported-{}-{origin:016x}", self.key.name));
            let labels = json!({
                multicluster::SERVICE_NAME: self.key.name, multicluster::SOURCE_CLUSTER: cluster,
                SLICE_MANAGED_BY: "fleet.tombolo.dev", SERVICE_NAME: derived,
            });
            let mut manifest = pick(&slice.body, &["addressType", "endpoints", "ports"]);
            if self.lost.contains(&cluster) {
                for endpoint in manifest["endpoints"].as_array_mut().into_iter().flatten() {
                    endpoint["conditions"] = json!({ "ready": false, "serving": false });
                }
            }
            if derived.is_some()
                && let Some(ports) = manifest["ports"].as_array_mut()
            {
                // A slice's ports join the Service's by name alone, and this cluster may mean another by it.
                let own = export.ports();
                ports.retain(|port| {
                    let number = |ports: &[Value]| {
                        let named = ports
                            .iter()
                            .find(|it| text(&it["name"]) == text(&port["name"]));
                        named.map(|it| pick(it, &["port", "protocol"]))
                    };
                    number(&own) == number(&merged_ports)
                });
            }
            manifest["metadata"] = json!({ "labels": labels, "ownerReferences": owners });
            result = result.and(
                cx.ensure(
                    &Address::on(member, Feed::ImportedSlices, &key),
                    manifest,
                    Claim::of(self.owner),
                )
                .map(drop),
            );
            wanted.insert(key);
        }
        // We keep no content of imported slices, so those of a lost member that this leader has
        // never read cannot be marked, and go.
        let is_stale = |slice: &Object| comes_from(slice, stale) && !comes_from(slice, self.lost);
        self.sweep(cx, member, |slice| {
            wanted.contains(&slice.key) || is_stale(slice)
        })?;
        result
    }

    /// Removes the imported slices that `stays` does not accept, and returns whether there were
    /// any.
    fn sweep(
        &self,
        cx: &mut Planner<'_>,
        member: &Key,
        stays: impl Fn(&Object) -> bool,
    ) -> Result<bool, Wait> {
        let mut slices = cx.group(
            &Place::Member(member.clone()),
            Feed::ImportedSlices,
            self.owner,
        )?;
        slices.retain(|slice| !stays(slice));
        slices.iter().for_each(|slice| {
            cx.discard(
                &Address::on(member, Feed::ImportedSlices, &slice.key),
                self.owner,
            )
        });
        Ok(!slices.is_empty())
    }

    /// The union of all ports, in which an older export keeps a name or a number. A port with no
    /// name stands alone.
    fn ports(&self) -> Vec<Value> {
        let mut ports: Vec<Value> = Vec::new();
        for port in self.exports.iter().flat_map(Export::ports) {
            let clashes = |other: &Value| {
                [text(&port["name"]), text(&other["name"])].contains(&"")
                    || other["name"] == port["name"]
                    || (other["port"] == port["port"] && other["protocol"] == port["protocol"])
            };
            if !ports.iter().any(clashes) {
                ports.push(port);
            }
        }
        ports
    }

    fn conflict(&self) -> Condition {
        let differ = |of: &dyn Fn(&Export<'_>) -> Value| {
            self.exports
                .windows(2)
                .any(|pair| of(&pair[0]) != of(&pair[1]))
        };
        let mut checks = vec![
            ("PortConflict", differ(&|it| it.ports().into())),
            ("TypeConflict", differ(&|it| it.is_headless().into())),
        ];
        for (field, reason) in SHARED
            .into_iter()
            .chain([("ipFamilies", "IPFamilyConflict")])
        {
            checks.push((reason, differ(&|it| it.service.spec()[field].clone())));
        }
        for (field, reason) in EXPORTED {
            checks.push((
                reason,
                differ(&|it| fields(&it.object.spec()[field]).into()),
            ));
        }
        let reasons: Vec<_> = checks
            .into_iter()
            .filter(|(_, differs)| *differs)
            .map(|(reason, _)| reason)
            .collect();
        match self.exports.first().filter(|_| !reasons.is_empty()) {
            Some(oldest) => Condition::new(
                "Conflict",
                true,
                &reasons.join(","),
                &format!("The oldest export, in {}, decides", oldest.member.name),
            ),
            None => Condition::new("Conflict", false, "NoConflicts", "All exports agree"),
        }
    }
}
