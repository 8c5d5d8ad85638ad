//! The retries that a rule asks for. Unlike the attempts within each, they may follow a response, wait
//! first, and go to the same endpoint again.

use std::time::Instant;

use tombolo_model::Retry;

use super::attempts::History;
use super::call::Call;
use super::caller::Caller;
use super::clock::now;
use super::download::Download;
use crate::message::{ProxyError, Reason, ResponseHead};

impl Call<'_> {
    /// When no retry is left, the last outcome stands.
    pub async fn send_with_retries(
        &self,
        retry: &Retry,
        caller: &Caller,
        history: &mut History,
    ) -> Result<(ResponseHead, Download), ProxyError> {
        let mut left = retry.attempts;
        loop {
            let outcome = self.send(caller, history).await;
            let is_retried = match &outcome {
                Ok((head, _)) => retry.codes.contains(&head.line.status.as_u16()),
                Err(error) => matches!(
                    error.reason,
                    Reason::ConnectFailed
                        | Reason::ConnectTimeout
                        | Reason::BackendReset
                        | Reason::BackendTimeout
                ),
            };
            if !is_retried
                || left == 0
                || !self.is_replayable()
                || !self.is_within_budget(caller)?
            {
                self.upload.inspect(|upload| upload.commit());
                return outcome;
            }
            drop(outcome);
            left -= 1;
            // With jitter, clients that failed together do not come back together.
            let resume = Instant::now() + retry.backoff.mul_f64(1.0 + rand::random::<f64>() / 2.0);
            let deadline = self
                .timeouts
                .deadline
                .filter(|deadline| *deadline <= resume);
            tokio::time::sleep_until(deadline.unwrap_or(resume).into()).await;
            if deadline.is_some() {
                return Err(Reason::RequestTimeout.into());
            }
        }
    }

    /// Past a budget that a policy has set, Gateway API asks for 503.
    fn is_within_budget(&self, caller: &Caller) -> Result<bool, Reason> {
        let upstream = self.upstream;
        let balancer = upstream.balancer();
        let Some(constraint) = &balancer.upstream.retry_constraint else {
            return Ok(caller.may_retry(upstream, Reason::BackendReset));
        };
        if upstream
            .retry_budget
            .try_spend_within(constraint, upstream.responses.total(), now())
        {
            return Ok(true);
        }
        caller.totals.retries_denied.add(1);
        Err(Reason::RetryBudget)
    }
}
