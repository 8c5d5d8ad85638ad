//! The block that makes a cluster's CoreDNS send our zones to us, and how it goes into a Corefile.
//! No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::ops::Range;

use crate::request::FALL_THROUGH_OPTION;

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
const DEFAULT_UPSTREAM: &str = "/etc/resolv.conf";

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
    #[error("the Corefile's braces do not balance; repair it first")]
    Unbalanced,
}

impl Stub {
    /// Returns the marked block, with `/etc/resolv.conf` as the upstream of route zones.
    pub fn block(&self) -> Result<String, Error> {
        self.render(DEFAULT_UPSTREAM)
    }

    /// Returns the Corefile with the block in it. If the result equals the input, there is nothing
    /// to write.
    ///
    /// The block takes the place of a marked one, ours or the original's, or else goes at the end.
    /// Every other byte stays. Route zones get the upstream servers of the Corefile's root zone.
    pub fn apply(&self, corefile: &str) -> Result<String, Error> {
        let marked = marked_blocks(corefile)?;
        let mut rest = corefile.to_owned();
        for range in marked.iter().rev() {
            rest.replace_range(range.clone(), "");
        }
        let existing = Outline::parse(&rest)?;
        let (zones, route_zones) = self.zone_sets()?;
        if let Some(taken) = zones
            .union(&route_zones)
            .find(|zone| existing.zones.contains(*zone))
        {
            return Err(Error::ZoneTaken(taken.clone()));
        }

        let newline = if corefile.contains('\r') {
            "\r\n"
        } else {
            "\n"
        };
        let block = self
            .render(existing.upstreams.as_deref().unwrap_or(DEFAULT_UPSTREAM))?
            .replace('\n', newline);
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

    fn render(&self, upstreams: &str) -> Result<String, Error> {
        let (zones, route_zones) = self.zone_sets()?;
        let server = if self.server.port() == 53 {
            self.server.ip().to_string()
        } else {
            self.server.to_string()
        };
        let mut block = format!("{BEGIN}\n");
        // There is no cache, so that a change shows at once.
        for zone in zones {
            block += &format!("{zone} {{\n    errors\n    forward . {server}\n}}\n");
        }
        for zone in route_zones {
            block += &format!(
                "{zone} {{
    errors
    # This option makes tombolo pass on names that it does not hold, so that the next server is asked.
    rewrite edns0 local set {FALL_THROUGH_OPTION:#x} 0x01
    forward . {server} {upstreams} {{
        policy sequential
        prefer_udp
        max_fails 0
    }}
}}
"
            );
        }
        Ok(block + END + "\n")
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

/// What we need to know of a Corefile.
#[derive(Default)]
struct Outline {
    /// The zones served as plain DNS on the default port. The root is the empty string.
    zones: BTreeSet<String>,
    /// Where the root zone is forwarded, if that is plain DNS.
    upstreams: Option<String>,
}

impl Outline {
    fn parse(corefile: &str) -> Result<Self, Error> {
        let mut outline = Self::default();
        let mut depth = 0usize;
        let mut keys = Vec::new();
        for line in corefile.trim_start_matches('\u{feff}').lines() {
            let words = words(line);
            if let (1, ["forward", ".", upstreams @ ..]) = (depth, &words[..]) {
                let upstreams = upstreams.strip_suffix(&["{"]).unwrap_or(upstreams);
                let is_plain =
                    !upstreams.is_empty() && !upstreams.iter().any(|it| it.starts_with("tls://"));
                if is_plain && keys.contains(&String::new()) {
                    outline.upstreams.get_or_insert(upstreams.join(" "));
                }
            }
            for word in words {
                match word {
                    "{" => depth += 1,
                    "}" => {
                        depth = depth.checked_sub(1).ok_or(Error::Unbalanced)?;
                        if depth == 0 {
                            outline.zones.extend(keys.drain(..));
                        }
                    }
                    key if depth == 0 => {
                        let key = key.trim_end_matches(',');
                        keys.push(normalise(
                            key.trim_start_matches("dns://").trim_end_matches(":53"),
                        ));
                    }
                    _ => {}
                }
            }
        }
        if depth == 0 {
            Ok(outline)
        } else {
            Err(Error::Unbalanced)
        }
    }
}

/// Splits a line into words, without its comment. A quoted string is one word.
fn words(line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = line.trim_start();
    while !rest.is_empty() && !rest.starts_with('#') {
        let end = match rest.strip_prefix('"') {
            Some(quoted) => quoted
                .match_indices('"')
                .find(|(at, _)| !quoted[..*at].ends_with('\\'))
                .map(|(at, _)| at + 2),
            None => rest.find(|character: char| character.is_whitespace() || character == '#'),
        };
        let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
        words.push(word);
        rest = after.trim_start();
    }
    words
}

fn normalise(zone: &str) -> String {
    zone.strip_suffix('.').unwrap_or(zone).to_ascii_lowercase()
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
    fn a_route_zone_falls_through_to_the_upstreams_of_the_root() {
        let stub = stub(&["example.com"], &["example.com"]);
        assert!(
            stub.block()
                .unwrap()
                .contains("forward . 10.96.0.5 /etc/resolv.conf {")
        );
        let edited = stub
            .apply(&format!("corp {{\n forward . 10.9.9.9\n}}{ROOT}"))
            .unwrap();
        assert!(edited.contains("forward . 10.96.0.5 10.0.0.2 10.0.0.3 {"));
        assert_eq!(edited.matches("example.com").count(), 1);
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
        assert_eq!(stub(&[], &[]).block(), Err(Error::NoZones));
        for zone in [".", "a..", "a {\n}", "*.a"] {
            assert_eq!(
                stub(&[zone], &[]).block(),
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
