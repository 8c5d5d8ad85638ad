//! Ends the watches that no plan reads any more.

use std::time::{Duration, Instant};

use super::Engine;
use crate::world::Topic;

/// A kind that is given up is often wanted again at once, and listing it costs more than waiting.
const UNREAD_DELAY: Duration = Duration::from_secs(5);

impl Engine {
    /// For a topic that has just lost its last reader.
    pub(super) fn note_unread(&mut self, topic: &Topic) {
        if let Topic::Feed(place, feed) = topic
            && feed.is_on_demand()
        {
            self.unread
                .insert((place.clone(), feed.clone()), Instant::now());
        }
    }

    pub(super) fn end_unread_watches(&mut self) {
        let now = Instant::now();
        let due = self
            .unread
            .extract_if(|_, since| now >= *since + UNREAD_DELAY);
        for ((place, feed), _) in due {
            if self
                .readers
                .contains_key(&Topic::Feed(place.clone(), feed.clone()))
            {
                continue;
            }
            if let Some(session) = self.sessions.get_mut(&place) {
                session.watches.remove(&feed);
            }
            self.world.tables.remove(&(place, feed));
        }
    }
}
