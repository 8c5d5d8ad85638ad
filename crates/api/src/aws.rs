//! What both the fleet and the AWS provider know of AWS.

/// A group of regions with accounts of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Partition {
    /// As in an ARN.
    pub name: &'static str,
    /// Where its services' hosts lie.
    pub domain: &'static str,
}

impl Partition {
    pub fn of(region: &str) -> Self {
        const BY_PREFIX: [(&str, &str, &str); 7] = [
            ("cn-", "aws-cn", "amazonaws.com.cn"),
            ("eusc-", "aws-eusc", "amazonaws.eu"),
            ("us-gov-", "aws-us-gov", "amazonaws.com"),
            ("us-iso-", "aws-iso", "c2s.ic.gov"),
            ("us-isob-", "aws-iso-b", "sc2s.sgov.gov"),
            ("eu-isoe-", "aws-iso-e", "cloud.adc-e.uk"),
            ("us-isof-", "aws-iso-f", "csp.hci.ic.gov"),
        ];
        let found = BY_PREFIX
            .into_iter()
            .find(|(prefix, ..)| region.starts_with(prefix));
        let (_, name, domain) = found.unwrap_or(("", "aws", "amazonaws.com"));
        Self { name, domain }
    }
}
