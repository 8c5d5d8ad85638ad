//! Backends' weights as those of their endpoints, which is all that Kong knows.

/// The most that a target may weigh. Kong's round robin keeps a slot for each unit of weight, so the
/// sum is held to about this too.
const MAX_WEIGHT: u64 = 65_535;

/// Takes each backend's weight and count of endpoints, and returns the weight of each endpoint of
/// each.
pub(super) fn per_endpoint(backends: &[(u32, usize)]) -> Vec<u64> {
    let backends: Vec<(u64, u64)> = backends
        .iter()
        .map(|&(weight, count)| {
            if count == 0 {
                (0, 1)
            } else {
                (weight.into(), count as u64)
            }
        })
        .collect();
    let total: u64 = backends.iter().map(|(weight, _)| weight).sum();
    let divides_evenly = |factor: &u64| {
        backends
            .iter()
            .all(|(weight, count)| (weight * factor).is_multiple_of(*count))
    };
    let exact = (1..=MAX_WEIGHT / total.max(1)).find(divides_evenly);
    let of_endpoint = |&(weight, count): &(u64, u64)| match exact {
        Some(factor) => weight * factor / count,
        None if weight == 0 => 0,
        None => ((weight * MAX_WEIGHT + total * count / 2) / (total * count)).max(1),
    };
    backends.iter().map(of_endpoint).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backends_share_follows_its_weight_and_not_its_pods() {
        assert_eq!(per_endpoint(&[(90, 2), (10, 2)]), [45, 5]);
        assert_eq!(per_endpoint(&[(1, 9), (1, 1)]), [1, 9]);
        assert_eq!(
            per_endpoint(&[(99, 20), (1, 20), (0, 3), (5, 0)]),
            [99, 1, 0, 0]
        );
        assert_eq!(per_endpoint(&[(1_000_000, 7), (500_000, 3)]), [6241, 7282]);
    }
}
