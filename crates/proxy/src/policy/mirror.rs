//! Copies of requests, whose responses are thrown away. A mirror that cannot keep up is dropped,
//! never waited for.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;

use crate::message::{ClientBody, Request, TeeBudget, tee};
use crate::upstream::{BackendOptions, Caller, Spread, Subrequest, UpstreamState, Upstreams};

const MAX_CALLS: usize = 1024;
const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Mirror {
    upstream: Arc<UpstreamState>,
    numerator: u64,
    denominator: u64,
    spread: Spread,
}

/// What all the mirrors of one worker are using.
#[derive(Default)]
pub struct MirrorBudget {
    calls: Cell<usize>,
    bodies: Rc<TeeBudget>,
}

impl Mirror {
    pub fn new(mirror: &tombolo_model::Mirror, upstreams: &mut Upstreams) -> Self {
        Self {
            upstream: upstreams.state(&mirror.upstream),
            numerator: mirror.numerator.into(),
            denominator: mirror.denominator.into(),
            spread: Spread::default(),
        }
    }

    pub fn start(
        &self,
        request: &mut Request,
        options: &BackendOptions,
        caller: &Rc<Caller>,
        budget: &Rc<MirrorBudget>,
    ) {
        if options.is_upgrade || self.spread.below(self.denominator) >= self.numerator {
            return;
        }
        let copy = Subrequest {
            head: request.head.clone(),
            upload: None,
            upstream: self.upstream.clone(),
            options: options.clone(),
        };
        budget.send(copy, request.body.as_deref_mut(), caller);
    }
}

impl MirrorBudget {
    /// The copy gets `body` as the backend reads it.
    pub(super) fn send(
        self: &Rc<Self>,
        mut copy: Subrequest,
        body: Option<&mut ClientBody>,
        caller: &Rc<Caller>,
    ) {
        if self.calls.get() >= MAX_CALLS {
            return caller.totals.mirrors_dropped.add(1);
        }
        copy.upload = body.map(|body| tee(body, &self.bodies));
        let caller = caller.clone();
        let budget = self.clone();
        budget.calls.update(|calls| calls + 1);
        tokio::task::spawn_local(async move {
            if tokio::time::timeout(TIMEOUT, deliver(&copy, &caller)).await != Ok(Some(())) {
                caller.totals.mirrors_dropped.add(1);
            }
            budget.calls.update(|calls| calls - 1);
        });
    }
}

async fn deliver(copy: &Subrequest, caller: &Caller) -> Option<()> {
    let (_, mut body) = copy.send(caller).await.ok()?;
    // Reading the response to its end keeps the connection fit for reuse.
    while let Some(frame) = body.frame().await {
        frame.ok()?;
    }
    Some(())
}
