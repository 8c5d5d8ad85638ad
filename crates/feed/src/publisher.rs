//! Hands each change, encoded once, to all subscribers that have the same roles.

use std::collections::HashMap;

use bytes::Bytes;
use tokio::sync::{broadcast, mpsc, oneshot, watch};

use crate::{Edition, Encoder, Roles};

/// A subscriber that falls further behind than so many changes gets a fresh start.
const BACKLOG: usize = 256;

/// The way to the task that encodes.
#[derive(Clone)]
pub struct Publisher(mpsc::Sender<Joining>);

pub struct Joined {
    /// What leads up to the first of `changes`.
    pub lines: Vec<Bytes>,
    pub is_fresh_start: bool,
    pub changes: broadcast::Receiver<Bytes>,
}

struct Joining {
    roles: Roles,
    digest: Option<u64>,
    answer: oneshot::Sender<Joined>,
}

struct Channel {
    encoder: Encoder,
    changes: broadcast::Sender<Bytes>,
}

impl Publisher {
    /// The future ends with `editions`, and is not `Send`.
    pub fn new(
        editions: watch::Receiver<Option<Edition>>,
    ) -> (Self, impl Future<Output = serde_json::Result<()>>) {
        let (sender, joinings) = mpsc::channel(64);
        (Self(sender), run(editions, joinings))
    }

    pub async fn join(&self, roles: Roles, digest: Option<u64>) -> Option<Joined> {
        let (answer, joined) = oneshot::channel();
        self.0
            .send(Joining {
                roles,
                digest,
                answer,
            })
            .await
            .ok()?;
        joined.await.ok()
    }
}

async fn run(
    mut editions: watch::Receiver<Option<Edition>>,
    mut joinings: mpsc::Receiver<Joining>,
) -> serde_json::Result<()> {
    let mut channels = HashMap::<Roles, Channel>::new();
    loop {
        let joining = tokio::select! {
            changed = editions.changed() => if changed.is_ok() { None } else { return Ok(()) },
            Some(joining) = joinings.recv() => Some(joining),
        };
        let Some(edition) = editions.borrow_and_update().clone() else {
            continue;
        };
        if let Some(Joining { roles, .. }) = joining {
            channels.entry(roles).or_insert_with(|| Channel {
                encoder: Encoder::new(roles),
                changes: broadcast::Sender::new(BACKLOG),
            });
        }
        for Channel { encoder, changes } in channels.values_mut() {
            let lines = encoder.update(&edition)?;
            if !lines.is_empty() && changes.receiver_count() > 0 {
                changes.send(lines.concat().into()).ok();
            }
        }
        if let Some(Joining {
            roles,
            digest,
            answer,
        }) = joining
        {
            let Channel { encoder, changes } = &channels[&roles];
            let joined = Joined {
                lines: encoder.catch_up(digest)?,
                is_fresh_start: digest != Some(encoder.digest()),
                changes: changes.subscribe(),
            };
            answer.send(joined).ok();
        }
    }
}
