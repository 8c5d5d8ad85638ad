//! Hashes that every replica agrees on, and evenly spread numbers.

use std::net::IpAddr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// FNV-1a with a finishing mix. It has no key, since every replica and every release must agree on
/// it.
pub fn hash(bytes: &[u8]) -> u64 {
    mix(bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    }))
}

pub fn hash_address(address: IpAddr) -> u64 {
    match address {
        IpAddr::V4(address) => hash(&address.octets()),
        IpAddr::V6(address) => hash(&address.octets()),
    }
}

/// SplitMix64's finaliser: each bit of the input flips each bit of the output half of the time.
pub fn mix(value: u64) -> u64 {
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

/// For weighted rendezvous hashing: the candidate with the highest draw gets the key.
pub fn weighted_draw(key_and_candidate: u64, weight: u32) -> f64 {
    let draw = mix(key_and_candidate);
    f64::from(weight) / -(((draw >> 11) as f64 + 0.5) / (1u64 << 53) as f64).ln()
}

/// Numbers that cover a range evenly over any stretch of calls, where random ones would clump.
pub struct Spread(AtomicU64);

impl Spread {
    pub fn below(&self, bound: u64) -> u64 {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        ((u128::from(self.0.fetch_add(GOLDEN_RATIO, Relaxed)) * u128::from(bound)) >> 64) as u64
    }
}

impl Default for Spread {
    fn default() -> Self {
        Self(AtomicU64::new(rand::random()))
    }
}
