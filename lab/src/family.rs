//! IP families. Each of the lab's IPv4 addresses has a twin: 10.244.0.1 is fd00::10.244.0.1.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Those of a cluster's Pods and Services.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Families {
    #[default]
    Ipv4,
    Ipv6,
    Dual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    V4,
    V6,
}

impl Families {
    /// The primary one comes first.
    pub fn all(self) -> &'static [Family] {
        match self {
            Self::Ipv4 => &[Family::V4],
            Self::Ipv6 => &[Family::V6],
            Self::Dual => &[Family::V4, Family::V6],
        }
    }

    pub fn primary(self) -> Family {
        self.all()[0]
    }

    pub fn addresses(self, address: Ipv4Addr) -> Vec<IpAddr> {
        self.all().iter().map(|it| it.address(address)).collect()
    }
}

impl Family {
    pub fn address(self, address: Ipv4Addr) -> IpAddr {
        match self {
            Self::V4 => address.into(),
            Self::V6 => Ipv6Addr::from_bits((0xfd00 << 112) | u128::from(address.to_bits())).into(),
        }
    }

    /// The length of the prefix of a range, given that of its IPv4 form.
    pub fn prefix(self, length: u8) -> u8 {
        match self {
            Self::V4 => length,
            Self::V6 => length + 96,
        }
    }

    pub fn range(self, address: Ipv4Addr, length: u8) -> String {
        format!("{}/{}", self.address(address), self.prefix(length))
    }
}
