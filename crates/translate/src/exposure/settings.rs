//! The settings of a Gateway's Service, from the ConfigMaps that it and its class name as
//! parameters.

use ipnet::IpNet;
use tombolo_api::core::ConfigMap;
use tombolo_api::gateway::{Infrastructure, Reference};
use tombolo_api::{Kind, Map, ObjectRef, Str};

use super::foreign_parameters;
use crate::config::Exposure;
use crate::engine::Context;
use crate::fault::Fault;
use crate::references::missing;

const INVALID: &str = "InvalidParameters";

#[derive(Clone, Default, PartialEq)]
pub(crate) struct ServiceSettings {
    /// Unset means `LoadBalancer`.
    pub kind: Option<Str>,
    pub load_balancer_class: Option<Str>,
    pub traffic_policy: Option<Str>,
    pub ip_family_policy: Option<Str>,
    pub ip_families: Vec<Str>,
    pub source_ranges: Vec<IpNet>,
    pub labels: Map,
    pub annotations: Map,
}

impl ServiceSettings {
    /// Lays the parameters that `to` names over these. A reference with no namespace means
    /// `namespace`.
    pub fn overlay(
        mut self,
        cx: &mut Context<'_>,
        to: Option<&Reference>,
        namespace: &Str,
    ) -> Result<Self, Fault> {
        let Some(to) = to else { return Ok(self) };
        let id = match foreign_parameters::stand_in(to, namespace) {
            Some(id) if cx.get::<ConfigMap>(&id).is_some() => id,
            Some(_) => {
                self.kind = Some("ClusterIP".into());
                return Ok(self);
            }
            None if to.is(Kind::ConfigMap) => ObjectRef::new(
                Kind::ConfigMap,
                to.namespace.as_ref().unwrap_or(namespace),
                &to.name,
            ),
            None => {
                return Err(Fault::new(
                    INVALID,
                    format!("parameters must be a ConfigMap, not a {:?}", to.kind),
                ));
            }
        };
        // A process that only reads addresses from status need not see ConfigMaps.
        if cx.config.exposure == Exposure::Published && cx.get::<ConfigMap>(&id).is_none() {
            return Ok(self);
        }
        let map = cx
            .get::<ConfigMap>(&id)
            .ok_or_else(|| missing(cx, &id, INVALID))?;
        for (key, value) in map
            .data
            .iter()
            .chain(map.other_key.iter().map(|key| (key, key)))
        {
            self.set(key, value.trim())
                .map_err(|cause| Fault::new(INVALID, format!("{id}: {key} {cause}")))?;
        }
        Ok(self)
    }

    pub fn with_infrastructure(mut self, infrastructure: &Infrastructure) -> Self {
        self.labels.extend(infrastructure.labels.clone());
        self.annotations.extend(infrastructure.annotations.clone());
        self
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let one_of = |allowed: &[&str]| {
            allowed
                .contains(&value)
                .then(|| Some(Str::from(value)))
                .ok_or_else(|| format!("must be one of {}", allowed.join(", ")))
        };
        match key {
            "serviceType" => self.kind = one_of(&["LoadBalancer", "NodePort", "ClusterIP"])?,
            "externalTrafficPolicy" => self.traffic_policy = one_of(&["Cluster", "Local"])?,
            "ipFamilyPolicy" => {
                self.ip_family_policy =
                    one_of(&["SingleStack", "PreferDualStack", "RequireDualStack"])?
            }
            "ipFamilies" => {
                let families: Vec<_> = value.split(',').map(str::trim).collect();
                if !matches!(
                    families[..],
                    ["IPv4" | "IPv6"] | ["IPv4", "IPv6"] | ["IPv6", "IPv4"]
                ) {
                    return Err("must be IPv4, IPv6, or both with a comma between".to_owned());
                }
                self.ip_families = families.into_iter().map(Str::from).collect();
            }
            "loadBalancerClass" => self.load_balancer_class = Some(value.into()),
            "loadBalancerSourceRanges" => self.source_ranges = crate::annotations::ranges(value)?,
            "serviceAnnotations" => {
                for line in value
                    .lines()
                    .map(str::trim)
                    .filter(|line| !line.is_empty() && !line.starts_with('#'))
                {
                    let (key, value) = line
                        .split_once(':')
                        .ok_or("must have one `key: value` a line")?;
                    self.annotations
                        .insert(key.trim().into(), value.trim().trim_matches('"').into());
                }
            }
            _ => {
                return Err(format!(
                    "is not one of {}",
                    ConfigMap::PARAMETERS.join(", ")
                ));
            }
        }
        Ok(())
    }
}
