//! Keeping traffic from an endpoint that refuses, hangs or drops packets, where no health check does.
//!
//! A suspect is only avoided, never ejected: it still serves when no other endpoint can.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use super::clock::{Micros, micros};

/// With this many attempts since its last answer, an endpoint is silent.
const SILENT_AFTER: u32 = 3;
/// How long it may stay so, unless it is known to be slow to answer.
const MIN_PATIENCE: Duration = Duration::from_secs(2);
const MAX_PATIENCE: Duration = Duration::from_secs(120);
/// The wait before each trial of a suspect. The last repeats.
const TRIAL_WAITS: [Duration; 4] = [
    Duration::from_secs(2),
    Duration::from_secs(4),
    Duration::from_secs(8),
    Duration::from_secs(10),
];
/// After a trial succeeds, its share of the traffic grows back over this time.
const RECOVERY: Duration = Duration::from_secs(10);

/// Workers race on these without a lock. At worst that costs one more trial.
///
/// Each method takes the clock as a function, as an endpoint that is well never needs the time.
#[derive(Default)]
pub(super) struct Suspicion {
    unanswered: AtomicU32,
    /// When it turned silent, or 0.
    silent_since: AtomicU64,
    /// The longest that an answer has taken which ended a silence.
    slowest_answer: AtomicU64,
    /// When it may next get a request, or 0 if it is no suspect.
    next_trial: AtomicU64,
    trials: AtomicU32,
    /// When it has all its traffic again, or 0.
    recovered_at: AtomicU64,
}

impl Suspicion {
    pub fn note_attempt(&self, now: impl Fn() -> Micros) {
        if self.unanswered.fetch_add(1, Relaxed) == SILENT_AFTER - 1 {
            self.silent_since.store(now(), Relaxed);
        }
        let next_trial = self.next_trial.load(Relaxed);
        if next_trial != 0 && next_trial <= now() {
            let trials = self.trials.fetch_add(1, Relaxed) as usize + 1;
            let wait = TRIAL_WAITS[trials.min(TRIAL_WAITS.len() - 1)];
            self.next_trial.store(now() + micros(wait), Relaxed);
        }
    }

    /// Any status is an answer: a 500 says nothing of whether the endpoint can be reached.
    pub fn note_answer(&self, asked: Instant, now: impl Fn() -> Micros) {
        self.unanswered.store(0, Relaxed);
        if self.silent_since.load(Relaxed) != 0 {
            self.silent_since.store(0, Relaxed);
            self.slowest_answer
                .fetch_max(micros(asked.elapsed()), Relaxed);
        }
        if self.next_trial.load(Relaxed) != 0 {
            self.next_trial.store(0, Relaxed);
            self.trials.store(0, Relaxed);
            self.recovered_at.store(now() + micros(RECOVERY), Relaxed);
        }
    }

    /// Makes it a suspect, or keeps it one.
    pub fn suspect(&self, now: Micros) {
        self.next_trial
            .fetch_max(now + micros(TRIAL_WAITS[0]), Relaxed);
    }

    /// How long it has been silent.
    pub fn silence(&self, now: impl Fn() -> Micros) -> Duration {
        match self.silent_since.load(Relaxed) {
            0 => Duration::ZERO,
            since => Duration::from_micros(now().saturating_sub(since)),
        }
    }

    /// Whether to prefer other endpoints. While it recovers, the request's `draw` decides.
    pub fn is_avoided(&self, now: impl Fn() -> Micros, draw: impl FnOnce() -> u64) -> bool {
        let next_trial = self.next_trial.load(Relaxed);
        if next_trial != 0 {
            return now() < next_trial;
        }
        if self.silent_since.load(Relaxed) != 0 && self.silence(&now) > self.patience() {
            self.suspect(now());
            return true;
        }
        let recovered_at = self.recovered_at.load(Relaxed);
        if recovered_at == 0 {
            return false;
        }
        let left = recovered_at.saturating_sub(now());
        if left == 0 {
            self.recovered_at.store(0, Relaxed);
        }
        draw() % micros(RECOVERY) < left
    }

    /// Slow work is no hang, and must not move a hashed key from its endpoint again and again.
    fn patience(&self) -> Duration {
        let slowest = Duration::from_micros(self.slowest_answer.load(Relaxed));
        (2 * slowest).clamp(MIN_PATIENCE, MAX_PATIENCE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: f64) -> impl Fn() -> Micros {
        move || 1 + (seconds * 1e6) as u64
    }

    /// Of 100 requests whose draws are evenly spread.
    fn avoided(suspicion: &Suspicion, seconds: f64) -> usize {
        let draws = (0..100).map(|n| n * micros(RECOVERY) / 100);
        draws
            .filter(|draw| suspicion.is_avoided(at(seconds), || *draw))
            .count()
    }

    fn silent(suspicion: &Suspicion, seconds: f64) {
        for _ in 0..SILENT_AFTER {
            suspicion.note_attempt(at(seconds));
        }
    }

    #[test]
    fn a_silent_endpoint_gets_ever_fewer_trials_and_returns_gradually() {
        let suspicion = Suspicion::default();
        silent(&suspicion, 0.0);
        assert_eq!(
            (avoided(&suspicion, 1.9), avoided(&suspicion, 3.0)),
            (0, 100)
        );
        for trial in [5.0, 9.0, 17.0, 27.0, 37.0] {
            assert_eq!(
                (avoided(&suspicion, trial - 0.1), avoided(&suspicion, trial)),
                (100, 0)
            );
            suspicion.note_attempt(at(trial));
        }
        suspicion.note_answer(Instant::now(), at(37.0));
        assert_eq!(
            [37.0, 39.5, 42.0, 47.0].map(|time| avoided(&suspicion, time)),
            [100, 75, 50, 0]
        );
    }

    #[test]
    fn an_endpoint_that_has_answered_slowly_is_given_time() {
        let suspicion = Suspicion::default();
        silent(&suspicion, 0.0);
        suspicion.note_answer(Instant::now() - Duration::from_secs(5), at(5.0));
        silent(&suspicion, 100.0);
        assert_eq!(
            (avoided(&suspicion, 109.0), avoided(&suspicion, 221.0)),
            (0, 100)
        );
    }
}
