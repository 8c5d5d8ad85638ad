//! Reaches an existing EKS cluster: assumes its role, describes it and signs its bearer token.

use std::str::FromStr;

use aws_credential_types::Credentials;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;
use tombolo_api::aws::Partition;

mod aws;
mod sign;

use super::Restrictions;
use super::link::Endpoint;
use crate::Fault;
use crate::object::{Object, text};
use crate::spec::{self, EksSpec};
use sign::Signer;

/// A token dies with the credentials that signed it, so they are renewed this long before they
/// expire.
const RENEWAL_MARGIN: SignedDuration = SignedDuration::from_mins(5);

/// What an EKS object names.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cluster {
    namespace: String,
    role: String,
    region: String,
    name: String,
}

/// `[NAMESPACE=]ARN`, where each `*` in the ARN stands for any text.
#[derive(Clone, Debug)]
pub struct RolePattern {
    namespace: Option<String>,
    arn: String,
}

/// The role's credentials and the cluster's description, for as long as they last.
#[derive(Default)]
pub(super) struct Session(Option<Assumed>);

struct Assumed {
    cluster: Cluster,
    credentials: Credentials,
    expiry: Timestamp,
    server: http::Uri,
    authority: String,
}

impl Cluster {
    /// Each field ends up in a host name or a URL, so each is checked.
    pub fn of(object: &Object) -> Result<Self, Fault> {
        let spec: EksSpec = spec::read(object);
        let account = checked("accountId", &spec.account_id, "")?;
        let role = checked(
            "crossAccountRoleName",
            &spec.cross_account_role_name,
            "+=,.@_-/",
        )?;
        let region = checked("region", &spec.region, "-")?;
        let name = checked(
            "controlPlane.clusterName",
            &spec.control_plane.cluster_name,
            "-_",
        )?;
        Ok(Self {
            namespace: object.key.namespace.to_string(),
            role: format!(
                "arn:{}:iam::{account}:role/{role}",
                Partition::of(region).name
            ),
            region: region.to_owned(),
            name: name.to_owned(),
        })
    }
}

/// Returns a field's value if it has only letters, digits and the characters in `also`.
fn checked<'a>(field: &str, value: &'a str, also: &str) -> Result<&'a str, Fault> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || also.contains(c);
    if value.is_empty() || !value.chars().all(is_allowed) {
        let message = format!("spec.{field} is missing or has a character that AWS forbids");
        return Err(Fault::new("Invalid", message));
    }
    Ok(value)
}

impl Session {
    /// Each call signs a new token, so only the credentials can run out.
    pub async fn endpoint(
        &mut self,
        cluster: &Cluster,
        restrictions: &Restrictions,
    ) -> Result<Endpoint, Fault> {
        if !restrictions
            .roles
            .iter()
            .any(|pattern| pattern.allows(cluster))
        {
            let message = format!(
                "the hub may not assume {} for this namespace; see --fleet-allow-role",
                cluster.role
            );
            return Err(Fault::new("RoleNotAllowed", message));
        }
        let now = Timestamp::now();
        let assumed = match self
            .0
            .take()
            .filter(|assumed| assumed.cluster == *cluster && now < assumed.expiry)
        {
            Some(assumed) if now + RENEWAL_MARGIN < assumed.expiry => assumed,
            Some(assumed) => assume(cluster).await.unwrap_or(assumed),
            None => assume(cluster).await?,
        };
        let assumed = self.0.insert(assumed);
        let pem = BASE64_STANDARD
            .decode(&assumed.authority)
            .unwrap_or_default();
        let mut config = kube::Config::new(assumed.server.clone());
        config.root_cert = Some(
            CertificateDer::pem_slice_iter(&pem)
                .flatten()
                .map(|der| der.to_vec())
                .collect(),
        );
        let signer = Signer {
            credentials: &assumed.credentials,
            region: &cluster.region,
            service: "sts",
            now,
        };
        let url = signer
            .presign_caller_identity(&aws::host("sts", &cluster.region), &cluster.name)
            .map_err(|error| Fault::new("Failed", format!("cannot sign a token: {error}")))?;
        let token = Some(format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(url)));
        Ok(Endpoint {
            config,
            identity: format!("{} {}", assumed.server, assumed.authority),
            token,
        })
    }

    pub fn forget(&mut self) {
        self.0 = None;
    }
}

async fn assume(cluster: &Cluster) -> Result<Assumed, Fault> {
    let aws = aws::Aws::new(&cluster.region)?;
    let (credentials, expiry) = aws.assume_role(&cluster.role).await?;
    let described: Value = aws.describe_cluster(&credentials, &cluster.name).await?;
    let server = text(&described["endpoint"])
        .parse::<http::Uri>()
        .ok()
        .filter(|uri| uri.scheme_str() == Some("https"));
    let (Some(server), Some(authority)) =
        (server, described["certificateAuthority"]["data"].as_str())
    else {
        let message = format!(
            "EKS cluster {} has no endpoint or authority yet; it is {}",
            cluster.name,
            text(&described["status"])
        );
        return Err(Fault::new("ClusterNotReady", message));
    };
    Ok(Assumed {
        cluster: cluster.clone(),
        credentials,
        expiry,
        server,
        authority: authority.to_owned(),
    })
}

impl RolePattern {
    fn allows(&self, cluster: &Cluster) -> bool {
        let mut parts = self.arn.split('*');
        let rest = parts
            .next()
            .and_then(|first| cluster.role.strip_prefix(first));
        let matches = match parts.next_back() {
            None => rest == Some(""),
            Some(last) => (rest.and_then(|rest| rest.strip_suffix(last)))
                .and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
                .is_some(),
        };
        matches
            && self
                .namespace
                .as_ref()
                .is_none_or(|only| *only == cluster.namespace)
    }
}

impl FromStr for RolePattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=') {
            _ if text.starts_with("arn:") => Ok(Self {
                namespace: None,
                arn: text.to_owned(),
            }),
            Some((namespace, arn)) if arn.starts_with("arn:") => Ok(Self {
                namespace: Some(namespace.to_owned()),
                arn: arn.to_owned(),
            }),
            _ => Err(
                "expected [NAMESPACE=]ARN, such as team=arn:aws:iam::111122223333:role/tombolo-*",
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_role_and_the_hosts_lie_in_the_regions_partition() {
        for (region, role, host) in [
            (
                "eu-west-1",
                "arn:aws:iam::1:role/r",
                "sts.eu-west-1.amazonaws.com",
            ),
            (
                "cn-north-1",
                "arn:aws-cn:iam::1:role/r",
                "sts.cn-north-1.amazonaws.com.cn",
            ),
            (
                "eusc-de-east-1",
                "arn:aws-eusc:iam::1:role/r",
                "sts.eusc-de-east-1.amazonaws.eu",
            ),
        ] {
            let spec = serde_json::json!({
                "accountId": "1", "crossAccountRoleName": "r", "region": region, "controlPlane": { "clusterName": "c" },
            });
            let cluster = Cluster::of(&Object {
                body: serde_json::json!({ "spec": spec }),
                ..Object::default()
            });
            assert_eq!(
                (cluster.unwrap().role, aws::host("sts", region)),
                (role.to_owned(), host.to_owned())
            );
        }
    }

    #[test]
    fn a_pattern_covers_the_whole_role_and_only_its_namespace() {
        let role = "arn:aws:iam::1:role/fleet".to_owned();
        let cluster = Cluster {
            namespace: "a".into(),
            role,
            region: String::new(),
            name: String::new(),
        };
        for (pattern, expected) in [
            ("arn:aws:iam::1:role/fleet", true),
            ("a=arn:aws:iam::*:role/fl*", true),
            ("b=arn:aws:iam::*:role/fl*", false),
            ("arn:aws:iam::1:role/fl", false),
            ("arn:aws:iam::*:role/flee", false),
            ("arn:aws:iam::1:role/fleet*fleet", false),
        ] {
            assert_eq!(
                pattern.parse::<RolePattern>().unwrap().allows(&cluster),
                expected,
                "{pattern}"
            );
        }
    }
}
