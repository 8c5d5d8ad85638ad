//! A bound on an upstream's retries, so that they cannot multiply the load of one that is failing.

use std::sync::Mutex;

use super::clock::Micros;

/// Enough for the requests that a busy pod has open when it dies.
const BURST: f64 = 1000.0;
const PER_RESPONSE: f64 = 0.2;
const PER_SECOND: f64 = 10.0;

/// Earnings are worked out only when a retry is asked for, so other requests take no lock.
#[derive(Default)]
pub(super) struct RetryBudget(Mutex<Account>);

#[derive(Default)]
struct Account {
    spent: f64,
    /// These two are as of the last retry.
    responses: u64,
    at: Micros,
}

impl RetryBudget {
    /// Pays for one retry if it can. `responses` is how many the upstream has ever sent.
    pub fn try_spend(&self, responses: u64, now: Micros) -> bool {
        let mut account = self.0.lock().expect("no holder panics");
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
}
