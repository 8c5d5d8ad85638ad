//! The order in which Kong's default router, `traditional_compatible`, tries routes.
//!
//! Its documentation gives one order. Kong 3.9 computes another, as it shifts some parts of a
//! route's priority within 32 bits rather than 64. One route is ahead of another here only if it is
//! so in both, so that the rendering holds on a Kong that has mended this too.

/// A higher `regex_priority` would spill into the count of criteria.
pub(super) const MAX_REGEX_PRIORITY: u16 = 1023;

#[derive(Clone, Copy)]
pub(super) struct Rank {
    /// How many of hosts, paths, methods, headers and server names the route has.
    pub criteria: u8,
    pub has_exact_hosts: bool,
    pub headers: u8,
    pub path: PathRank,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PathRank {
    Prefix { length: u32 },
    Regex { priority: u16 },
}

impl Rank {
    pub fn is_ahead_of(self, other: Self) -> bool {
        self.documented() > other.documented() && self.computed().0 > other.computed().1
    }

    /// Whether no path could put it ahead.
    pub fn has_fewer_criteria_than(self, other: Self) -> bool {
        let path = PathRank::Regex {
            priority: MAX_REGEX_PRIORITY,
        };
        let other = Self {
            path: PathRank::Regex { priority: 0 },
            ..other
        };
        !Self { path, ..self }.is_ahead_of(other)
    }

    fn documented(self) -> impl Ord {
        (self.criteria, self.has_exact_hosts, self.headers, self.path)
    }

    /// The least and the most that the priority can be.
    fn computed(self) -> (u64, u64) {
        let mut high = u64::from(self.has_exact_hosts) << 60;
        let mut low = (u32::from(self.criteria) << 29) | (u32::from(self.headers) << 20);
        match self.path {
            PathRank::Prefix { length } => low |= length,
            PathRank::Regex { priority } => {
                high |= 1 << 51;
                low |= u32::from(priority) << 19;
            }
        }
        // From four criteria on the low half is negative, and its sign fills the high half. With
        // nothing there it stays a floating-point number, whose conversion depends on the machine.
        let priority = high | i64::from(low.cast_signed()).cast_unsigned();
        if high == 0 && low.cast_signed() < 0 {
            return (1 << 63, priority);
        }
        (priority, priority)
    }
}
