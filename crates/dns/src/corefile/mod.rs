//! The block that makes a cluster's CoreDNS send our zones to us, and how it goes into a Corefile.
//! No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::ops::Range;

use self::outline::{ServerBlock, normalise};

mod outline;

const BEGIN: &str = "### BEGIN TOMBOLO";
const END: &str = "### END TOMBOLO";
/// Our markers, and those of the cross-cluster-connectivity patcher that we replace.
const MARKERS: [(&str, &str); 2] = [
    (BEGIN, END),
    (
        "### BEGIN CROSS CLUSTER CONNECTIVITY",
        "### END CROSS CLUSTER CONNECTIVITY",
    ),
];
/// What a cluster does with outside names, unless its Corefile is at hand to say.
pub const USUAL_COREFILE: &str = ". {\n errors\n forward . /etc/resolv.conf\n cache 30\n}\n";

/// Where CoreDNS asks itself about the names of route zones that we do not hold.
const SECOND_PORT: u16 = 5399;
/// It changes no name. Only with a rule for answers does every CoreDNS put the question's class back.
const RESTORE_QUESTION: &str = "rewrite continue name regex (.*)[.] {1} answer name (.*)[.] {1}";

/// Directives that concern the client, and so belong in the block that it reaches.
const FOR_CLIENTS: [&str; 6] = ["acl", "bind", "dnstap", "log", "multisocket", "prometheus"];
/// Those that concern the whole process or the cluster's own names.
const NOT_COPIED: [&str; 7] = [
    "autopath", "health", "loop", "pprof", "ready", "reload", "trace",
];

/// The zones that CoreDNS should send to a tombolo DNS server.
#[derive(Clone, Debug)]
pub struct Stub {
    /// Zones that only we answer for.
    pub zones: Vec<String>,
    /// Zones that may also exist elsewhere: what we do not hold goes on to the cluster's upstream
    /// servers.
    pub route_zones: Vec<String>,
    /// Where CoreDNS reaches us, usually a Service's cluster IP.
    pub server: SocketAddr,
}

/// Why a block cannot be written. Each of these would keep CoreDNS from starting, or cost the
/// Corefile its text.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not a zone; use a domain name of letters, digits, hyphens and underscores")]
    InvalidZone(String),
    #[error("there is no zone to send to tombolo")]
    NoZones,
    #[error(
        "line {line} of the Corefile has the marker {marker:?} without its partner; repair or remove that block"
    )]
    UnpairedMarker { line: usize, marker: &'static str },
    #[error(
        "the Corefile already has a server block for {0}; remove it, as CoreDNS refuses a zone declared twice"
    )]
    ZoneTaken(String),
    #[error(
        "a stub domain cannot pass on names that tombolo does not hold; give {0} as a --dns-zone, or use another --form"
    )]
    NoFallThrough(String),
    #[error("the Corefile's braces do not balance; repair it first")]
    Unbalanced,
}

impl Stub {
    /// Returns the marked block alone, as [`Self::apply`] would put it into this Corefile.
    pub fn block(&self, corefile: &str) -> Result<String, Error> {
        self.render(&outline::parse(&without_marked(
            corefile,
            &marked_blocks(corefile)?,
        ))?)
    }

    /// Returns the `stubDomains` of kube-dns, which NodeLocal DNSCache reads too.
    pub fn stub_domains(&self) -> Result<BTreeMap<String, [String; 1]>, Error> {
        let (zones, mut route_zones) = self.zone_sets()?;
        if let Some(zone) = route_zones.pop_first() {
            return Err(Error::NoFallThrough(zone));
        }
        Ok(zones
            .into_iter()
            .map(|zone| (zone, [self.address()]))
            .collect())
    }

    /// Returns the Corefile with the block in it. If the result equals the input, there is nothing
    /// to write.
    ///
    /// The block takes the place of a marked one, ours or the original's, or else goes at the end.
    /// Every other byte stays.
    pub fn apply(&self, corefile: &str) -> Result<String, Error> {
        let marked = marked_blocks(corefile)?;
        let mut rest = without_marked(corefile, &marked);
        let newline = if corefile.contains('\r') {
            "\r\n"
        } else {
            "\n"
        };
        let block = self.render(&outline::parse(&rest)?)?.replace('\n', newline);
        match marked.first() {
            // Editors and YAML may drop a final newline, which is no reason to write.
            Some(range) if !corefile[range.clone()].ends_with('\n') => {
                rest.insert_str(range.start, block.trim_end())
            }
            Some(range) => rest.insert_str(range.start, &block),
            None if rest.is_empty() || rest.ends_with('\n') => rest.push_str(&block),
            None => rest.extend([newline, &block]),
        }
        Ok(rest)
    }

    fn render(&self, existing: &[ServerBlock]) -> Result<String, Error> {
        let (zones, route_zones) = self.zone_sets()?;
        let is_taken = |zone: &&String| existing.iter().any(|it| it.zones.contains(zone));
        if let Some(taken) = zones.union(&route_zones).find(is_taken) {
            return Err(Error::ZoneTaken(taken.clone()));
        }

        let server = self.address();
        let mut text = format!("{BEGIN}\n");
        // There is no cache, so that a change shows at once.
        for zone in zones {
            text += &format!("{zone} {{\n    errors\n    forward . {server}\n}}\n");
        }
        let usual = outline::parse(USUAL_COREFILE)?;
        let mut parents = BTreeMap::new();
        for zone in &route_zones {
            let candidates = usual.iter().chain(existing);
            let covering = candidates.filter_map(|block| Some((block.parent_of(zone)?, block)));
            if let Some((parent, block)) = covering.max_by_key(|(parent, _)| parent.len()) {
                text += &route_block(zone, &server, block);
                parents.insert(parent, block);
            }
        }
        for (zone, block) in parents {
            text += &second_block(zone, block, &route_zones);
        }
        Ok(text + END + "\n")
    }

    fn address(&self) -> String {
        if self.server.port() == 53 {
            self.server.ip().to_string()
        } else {
            self.server.to_string()
        }
    }

    /// Returns the plain zones and the route zones, checked. A zone given as both is a route zone.
    fn zone_sets(&self) -> Result<(BTreeSet<String>, BTreeSet<String>), Error> {
        let check = |text: &String| {
            let zone = normalise(text);
            let is_plain = zone
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
            let is_valid = is_plain
                && !zone.is_empty()
                && !zone.ends_with('.')
                && crate::name::encode(&zone).is_some();
            is_valid
                .then_some(zone)
                .ok_or_else(|| Error::InvalidZone(text.clone()))
        };
        let zones: BTreeSet<_> = self.zones.iter().map(check).collect::<Result<_, _>>()?;
        let route_zones: BTreeSet<_> = self
            .route_zones
            .iter()
            .map(check)
            .collect::<Result<_, _>>()?;
        if zones.is_empty() && route_zones.is_empty() {
            return Err(Error::NoZones);
        }
        Ok((&zones - &route_zones, route_zones))
    }
}

/// Asks us, and then the second block. `parent` is the block that served the zone before.
fn route_block(zone: &str, server: &str, parent: &ServerBlock) -> String {
    let directives = parent.directives.iter();
    let for_clients = directives.filter(|it| FOR_CLIENTS.contains(&it.name.as_str()));
    let for_clients: String = for_clients.map(|it| it.text.as_str()).collect();
    format!(
        "{zone} {{
    errors
{for_clients}    # In this class tombolo passes on names that it does not hold, so that the next server is asked.
    {RESTORE_QUESTION}
    rewrite class IN CS
    forward . {server} 127.0.0.1:{SECOND_PORT} {{
        policy sequential
        prefer_udp
        max_fails 1
    }}
}}
"
    )
}

/// Resolves as `block` does, which no query for a route zone can reach any more.
fn second_block(zone: &str, block: &ServerBlock, route_zones: &BTreeSet<String>) -> String {
    let mut text = format!(
        "# A copy of the block for {zone}., for those names. When you change that, make this anew.
{zone}.:{SECOND_PORT} {{
    bind 127.0.0.1
    {RESTORE_QUESTION}
    rewrite continue class CS IN
"
    );
    // A second watch on the cluster costs memory, so it is kept only where it may be needed.
    let needs_cluster = block.directives.iter().any(|it| match it.name.as_str() {
        "rewrite" | "import" | "k8s_external" => true,
        "kubernetes" => route_zones.iter().any(|zone| it.text.contains(zone)),
        _ => false,
    });
    for directive in &block.directives {
        let name = directive.name.as_str();
        let is_copied = !FOR_CLIENTS.contains(&name) && !NOT_COPIED.contains(&name);
        if is_copied && (name != "kubernetes" || needs_cluster) {
            text += &directive.text;
        }
    }
    // CoreDNS refuses other classes than IN on a port where no block forwards.
    if !block.directives.iter().any(|it| it.name == "forward") {
        text += "    chaos\n";
    }
    text + "}\n"
}

fn without_marked(corefile: &str, marked: &[Range<usize>]) -> String {
    let mut rest = corefile.to_owned();
    for range in marked.iter().rev() {
        rest.replace_range(range.clone(), "");
    }
    rest
}

/// Names the add-on that manages a ConfigMap with these labels and annotations, and whose next
/// update can undo an edit.
pub fn manager(
    labels: &BTreeMap<String, String>,
    annotations: &BTreeMap<String, String>,
) -> Option<String> {
    let has = |prefix: &str| {
        labels
            .keys()
            .chain(annotations.keys())
            .any(|key| key.starts_with(prefix))
    };
    let known = [
        ("eks.amazonaws.com/component", "the Amazon EKS add-on"),
        ("objectset.rio.cattle.io/", "the K3s or RKE2 add-on"),
        ("meta.helm.sh/release-name", "Helm"),
        ("kapp.k14s.io/app", "kapp"),
        ("argocd.argoproj.io/", "Argo CD"),
        ("kustomize.toolkit.fluxcd.io/", "Flux"),
        ("addon.kops.k8s.io/name", "kOps"),
    ];
    if labels
        .get("addonmanager.kubernetes.io/mode")
        .is_some_and(|mode| mode == "Reconcile")
    {
        return Some("the Kubernetes add-on manager".into());
    }
    let name = known
        .into_iter()
        .find(|(prefix, _)| has(prefix))
        .map(|(_, name)| name.to_owned());
    name.or_else(|| labels.get("app.kubernetes.io/managed-by").cloned())
}

/// Returns the byte range of each marked block, whole lines.
fn marked_blocks(corefile: &str) -> Result<Vec<Range<usize>>, Error> {
    let mut blocks = Vec::new();
    let mut offset = 0;
    // Where the open block starts, the marker that will close it, and what to say if none does.
    let mut open: Option<(usize, &str, Error)> = None;
    for (index, line) in corefile.split_inclusive('\n').enumerate() {
        let text = line.trim_start_matches('\u{feff}').trim();
        if let Some((begin, end)) = MARKERS
            .into_iter()
            .find(|(begin, end)| [*begin, *end].contains(&text))
        {
            let unpaired = |marker| Error::UnpairedMarker {
                line: index + 1,
                marker,
            };
            match open.take() {
                None if text == begin => open = Some((offset, end, unpaired(begin))),
                None => return Err(unpaired(end)),
                Some((start, closer, _)) if text == closer => {
                    blocks.push(start..offset + line.len())
                }
                Some((.., error)) => return Err(error),
            }
        }
        offset += line.len();
    }
    open.map_or(Ok(blocks), |(.., error)| Err(error))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: &str = "\n# ours { \n.:53 {\n    log . \"{ a\"\n    forward . 10.0.0.2 10.0.0.3 {\n  max_concurrent 9\n }\n}";
    const BLOCK: &str =
        "### BEGIN TOMBOLO\nxcc.test {\n    errors\n    forward . 10.96.0.5\n}\n### END TOMBOLO\n";
    const ORIGINAL: &str = "### BEGIN CROSS CLUSTER CONNECTIVITY\nxcc.test {\n    forward . 10.96.0.9\n}\n\
                            ### END CROSS CLUSTER CONNECTIVITY\n";

    fn stub(zones: &[&str], route_zones: &[&str]) -> Stub {
        let owned = |zones: &[&str]| zones.iter().map(|zone| zone.to_string()).collect();
        Stub {
            zones: owned(zones),
            route_zones: owned(route_zones),
            server: "10.96.0.5:53".parse().unwrap(),
        }
    }

    #[test]
    fn the_block_is_added_once_and_the_rest_is_kept() {
        let stub = stub(&["XCC.test.", "xcc.test"], &[]);
        let cases = [
            (String::new(), BLOCK.to_owned()),
            (ROOT.to_owned(), format!("{ROOT}\n{BLOCK}")),
            (
                format!("{ROOT}\n\n").replace('\n', "\r\n"),
                format!("{ROOT}\n\n{BLOCK}").replace('\n', "\r\n"),
            ),
            (
                format!("# a\n{ORIGINAL}{ROOT}  "),
                format!("# a\n{BLOCK}{ROOT}  "),
            ),
            (
                format!("{ORIGINAL}{ROOT}\n{BLOCK}# z"),
                format!("{BLOCK}{ROOT}\n# z"),
            ),
            (
                format!("{ROOT}\n{}", ORIGINAL.trim_end()),
                format!("{ROOT}\n{}", BLOCK.trim_end()),
            ),
        ];
        for (before, after) in cases {
            assert_eq!(stub.apply(&before).unwrap(), after);
            assert_eq!(stub.apply(&after).unwrap(), after);
        }
    }

    #[test]
    fn a_route_zone_falls_through_to_a_copy_of_the_block_that_served_it() {
        let corefile = format!(
            "corp {{ forward . 10.9.9.9 }}{}",
            ROOT.replace("log", "health\n kubernetes cluster.local\n log")
        );
        let block = stub(&[], &["example.com", "a.corp"])
            .block(&corefile)
            .unwrap()
            .replace(&format!("    {RESTORE_QUESTION}\n"), "");
        for part in [
            "example.com {\n    errors\n    log . \"{ a\"\n    #",
            "\n.:5399 {\n    bind 127.0.0.1\n    rewrite continue class CS IN\n    forward . 10.0.0.2 10.0.0.3 {\n        max_concurrent 9\n    }\n}\n",
            "\ncorp.:5399 {\n    bind 127.0.0.1\n    rewrite continue class CS IN\n    forward . 10.9.9.9\n}\n",
        ] {
            assert!(block.contains(part), "no {part} in {block}");
        }
    }

    #[test]
    fn an_edit_that_would_break_coredns_is_refused() {
        let apply = |corefile: &str| stub(&["xcc.test"], &[]).apply(corefile);
        assert_eq!(
            apply("a.b, dns://XCC.test.:53 {\n}\n"),
            Err(Error::ZoneTaken("xcc.test".into()))
        );
        assert!(apply("xcc.test:5353 {\n}\n").is_ok());
        assert_eq!(apply(". {\n"), Err(Error::Unbalanced));
        assert_eq!(
            apply(&format!("\n{BEGIN}\n{ROOT}\n{BLOCK}")),
            Err(Error::UnpairedMarker {
                line: 2,
                marker: BEGIN
            })
        );
        assert_eq!(
            apply(END),
            Err(Error::UnpairedMarker {
                line: 1,
                marker: END
            })
        );
        assert_eq!(stub(&[], &[]).block(""), Err(Error::NoZones));
        for zone in [".", "a..", "a {\n}", "*.a"] {
            assert_eq!(
                stub(&[zone], &[]).block(""),
                Err(Error::InvalidZone(zone.into()))
            );
        }
    }

    #[test]
    fn a_managed_corefile_names_its_manager() {
        let by_label = |key: &str, value: &str| {
            manager(&[(key.into(), value.into())].into(), &BTreeMap::new())
        };
        assert_eq!(
            by_label("eks.amazonaws.com/component", "coredns").unwrap(),
            "the Amazon EKS add-on"
        );
        assert!(by_label("addonmanager.kubernetes.io/mode", "Reconcile").is_some());
        assert_eq!(
            by_label("addonmanager.kubernetes.io/mode", "EnsureExists"),
            None
        );
    }
}
