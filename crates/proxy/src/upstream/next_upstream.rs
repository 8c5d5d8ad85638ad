//! Going on to another endpoint, by the conditions of nginx's `proxy_next_upstream`.

use std::time::Instant;

use tombolo_model::nginx::NextUpstream;

use super::attempts::History;
use super::call::Call;
use super::caller::Caller;
use super::download::Download;
use crate::message::{ProxyError, Reason, ResponseHead};

impl Call<'_> {
    /// When no try is left, the last outcome stands.
    pub async fn send_to_next(
        &self,
        next: &NextUpstream,
        caller: &Caller,
        history: &mut History,
    ) -> Result<(ResponseHead, Download), ProxyError> {
        let started = Instant::now();
        let mut affinity = self.affinity.clone();
        let mut tried = Vec::new();
        loop {
            affinity.steering().tried = Some(tried.clone());
            let outcome = Call {
                affinity: &affinity,
                ..*self
            }
            .send(caller, history)
            .await;
            tried.extend(history.endpoint);
            let cause = match &outcome {
                Ok((head, _)) => next
                    .statuses
                    .contains(&head.line.status.as_u16())
                    .then_some(Reason::BadResponse),
                Err(error) => is_passed_on(next, error.reason).then_some(error.reason),
            };
            let goes_on = cause.is_some_and(|cause| {
                let is_unseen = matches!(
                    cause,
                    Reason::ConnectFailed | Reason::ConnectTimeout | Reason::BackendTls
                );
                let may_repeat = next.any_method
                    || !matches!(self.head.line.method.as_str(), "POST" | "PATCH" | "LOCK");
                (is_unseen || may_repeat)
                    && tried.len() < next.tries.into()
                    && next.within.is_none_or(|time| started.elapsed() < time)
                    && self.is_replayable()
                    && caller.may_retry(self.upstream, cause)
            });
            if !goes_on {
                self.upload.inspect(|upload| upload.commit());
                return outcome;
            }
        }
    }
}

fn is_passed_on(next: &NextUpstream, reason: Reason) -> bool {
    match reason {
        Reason::ConnectFailed | Reason::BackendTls | Reason::BackendReset => next.on_error,
        Reason::ConnectTimeout | Reason::BackendTimeout => next.on_timeout,
        Reason::BadResponse => next.on_bad_response,
        _ => false,
    }
}
