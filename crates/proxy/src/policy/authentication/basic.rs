//! Passwords. A hash is slow on purpose, so it is computed off the workers, and once for each user.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderValue;
use tokio::sync::Semaphore;
use tombolo_model::Str;

use super::passwords::{self, Digest, digest};
use super::{Identity, Outcome, Refusal};
use crate::message::{Reply, RequestHead};
use crate::policy::{Visit, headers};

/// The work of some schemes grows with its square.
const MAX_PASSWORD_BYTES: usize = 256;
/// The requests of one policy that may wait for a hash.
const MAX_WAITING: usize = 128;
const WRONG: Refusal = Refusal::Wrong("the user or the password is wrong");

pub(in crate::policy) struct Basic {
    pub(super) challenge: HeaderValue,
    users: HashMap<Str, User>,
    /// An unknown user's password is checked against it, so that the time does not tell who exists.
    decoy: Str,
    waiting: Semaphore,
    /// One hash at a time, so that guesses at one policy do not hold up another's users.
    turn: Arc<Semaphore>,
}

struct User {
    hash: Str,
    identity: Arc<Identity>,
    /// Of the password that has been found right.
    known: OnceLock<Digest>,
}

impl Basic {
    pub fn new(declared: &tombolo_model::Basic) -> Self {
        Self::with_parameters(declared, ", charset=\"UTF-8\"")
    }

    /// `parameters` follow the realm in the challenge.
    pub fn with_parameters(declared: &tombolo_model::Basic, parameters: &str) -> Self {
        let users = declared.users.expose();
        let user = |(name, hash): (&Str, &Str)| {
            (
                name.clone(),
                User {
                    hash: hash.clone(),
                    identity: Identity::named(name),
                    known: OnceLock::new(),
                },
            )
        };
        let challenge = format!("Basic realm=\"{}\"{parameters}", declared.realm);
        Self {
            challenge: headers::value_of(&challenge).unwrap_or(HeaderValue::from_static("Basic")),
            users: users.iter().map(user).collect(),
            decoy: users.values().next().cloned().unwrap_or_default(),
            waiting: Semaphore::new(MAX_WAITING),
            turn: Arc::new(Semaphore::new(1)),
        }
    }

    /// For where a password is the only way in.
    pub async fn user(&self, visit: &Visit<'_>) -> Result<Option<String>, Reply> {
        match self.identify(visit).await {
            Ok(identity) => Ok(identity.name.as_deref().map(str::to_owned)),
            Err(refusal) => Err(refusal.into_reply(vec![self.challenge.clone()])),
        }
    }

    pub(super) async fn identify(&self, visit: &Visit<'_>) -> Outcome {
        let (name, password) = credentials(&visit.request.head).ok_or(Refusal::Absent)?;
        if password.len() > MAX_PASSWORD_BYTES {
            return Err(WRONG);
        }
        let user = self.users.get(name.as_str());
        let presented = digest(&password);
        let remembered = || {
            let is_known = |user: &&User| {
                user.known
                    .get()
                    .is_some_and(|it| verify_slices_are_equal(it, &presented).is_ok())
            };
            user.filter(is_known).map(|user| user.identity.clone())
        };
        if let Some(identity) = remembered() {
            return Ok(identity);
        }

        let _place = self
            .waiting
            .try_acquire()
            .map_err(|_| Refusal::unavailable("too many passwords wait to be checked"))?;
        let turn = self.turn.clone().acquire_owned().await;
        // A page's other requests have waited behind the first.
        if let Some(identity) = remembered() {
            return Ok(identity);
        }
        let core = visit.resources.shared.hashing.clone().acquire_owned().await;
        let hash = user.map_or(&self.decoy, |user| &user.hash).clone();
        // The permits go with the work, which a client that leaves cannot stop.
        let work =
            tokio::task::spawn_blocking(move || (passwords::verify(&password, &hash), turn, core));
        match (user, work.await) {
            (Some(user), Ok((true, _turn, _))) => {
                user.known.get_or_init(|| presented);
                Ok(user.identity.clone())
            }
            _ => Err(WRONG),
        }
    }
}

/// The user and the password.
pub fn credentials(head: &RequestHead) -> Option<(String, Vec<u8>)> {
    let decoded = STANDARD
        .decode(headers::authorization(head, "authorization", "basic")?)
        .ok()?;
    let (name, password) = decoded.split_at(decoded.iter().position(|byte| *byte == b':')?);
    Some((
        String::from_utf8(name.to_vec()).ok()?,
        password[1..].to_vec(),
    ))
}
