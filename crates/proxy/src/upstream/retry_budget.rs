//! A bound on an upstream's retries, so that they cannot multiply the load of one that is failing.

use std::sync::Mutex;

use tombolo_model::RetryConstraint;

use super::clock::{Micros, micros};

/// Enough for the requests that a busy pod has open when it dies.
const BURST: f64 = 1000.0;
const PER_RESPONSE: f64 = 0.2;
const PER_SECOND: f64 = 10.0;

/// Earnings are worked out only when a retry is asked for, so other requests take no lock.
#[derive(Default)]
pub(super) struct RetryBudget {
    usual: Mutex<Account>,
    constrained: Mutex<Option<Box<Recent>>>,
}

#[derive(Default)]
struct Account {
    spent: f64,
    /// These two are as of the last retry.
    responses: u64,
    at: Micros,
}

/// What has happened within a policy's interval, as sums that fade over it.
#[derive(Default)]
struct Recent {
    requests: f64,
    retries: f64,
    /// Of the least rate that is allowed in any case.
    spent: f64,
    /// These two are as of the last retry.
    responses: u64,
    at: Micros,
}

impl RetryBudget {
    /// Pays for one retry if it can. `responses` is how many the upstream has ever sent.
    pub fn try_spend(&self, responses: u64, now: Micros) -> bool {
        let mut account = self.usual.lock().expect("no holder panics");
        let earned = responses.saturating_sub(account.responses) as f64 * PER_RESPONSE
            + now.saturating_sub(account.at) as f64 / 1e6 * PER_SECOND;
        account.spent = (account.spent - earned).max(0.0);
        account.responses = account.responses.max(responses);
        account.at = account.at.max(now);
        let can_pay = account.spent + 1.0 <= BURST;
        if can_pay {
            account.spent += 1.0;
        }
        can_pay
    }

    /// As [`Self::try_spend`], by a policy's figures.
    pub fn try_spend_within(
        &self,
        constraint: &RetryConstraint,
        responses: u64,
        now: Micros,
    ) -> bool {
        let mut recent = self.constrained.lock().expect("no holder panics");
        let recent = recent.get_or_insert_default();
        let elapsed =
            |interval| now.saturating_sub(recent.at) as f64 / micros(interval).max(1) as f64;
        let intervals = elapsed(constraint.interval);
        let earned = elapsed(constraint.min_interval) * f64::from(constraint.min_count);
        let kept = (1.0 - intervals).max(0.0);
        // Responses are taken to have come evenly since the last retry.
        recent.requests = recent.requests * kept
            + responses.saturating_sub(recent.responses) as f64 / intervals.max(1.0);
        recent.retries *= kept;
        recent.spent = (recent.spent - earned).max(0.0);
        recent.responses = recent.responses.max(responses);
        recent.at = recent.at.max(now);

        if recent.spent + 1.0 <= f64::from(constraint.min_count) {
            recent.spent += 1.0;
        } else if recent.retries + 1.0 > recent.requests * f64::from(constraint.percent) / 100.0 {
            return false;
        }
        recent.retries += 1.0;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_burst_retries_follow_responses_and_time() {
        let budget = RetryBudget::default();
        let granted = |responses, seconds: u64| {
            (0..5000)
                .filter(|_| budget.try_spend(responses, seconds * 1_000_000))
                .count()
        };
        assert_eq!(granted(0, 0), 1000);
        assert_eq!(granted(100, 0), 20);
        assert_eq!(granted(100, 3), 30);
        assert_eq!(granted(1_000_000, 3600), 1000);
    }

    #[test]
    fn a_policy_allows_its_share_of_recent_requests_or_its_least_rate() {
        let [interval, min_interval] = [10, 1].map(std::time::Duration::from_secs);
        let constraint = RetryConstraint {
            percent: 20,
            interval,
            min_count: 3,
            min_interval,
        };
        let budget = RetryBudget::default();
        let granted = |responses, seconds: u64| {
            (0..500)
                .filter(|_| budget.try_spend_within(&constraint, responses, seconds * 1_000_000))
                .count()
        };
        assert_eq!(granted(0, 100), 3);
        assert_eq!(granted(100, 100), 17);
        assert_eq!(granted(100, 200), 3);
        assert_eq!(granted(1100, 300), 20);
    }
}
