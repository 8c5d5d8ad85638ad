//! The counts that replicas share, in Redis or Valkey. Each worker has a connection of its own.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::LazyLock;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use redis::aio::MultiplexedConnection;
use redis::{FromRedisValue, RedisError, Script, ScriptInvocation};
use tokio::time::{sleep, timeout};

use super::{Bucket, Key, Window};
use crate::options::RateLimitStore;

/// The longest that a request waits for the store.
const PATIENCE: Duration = Duration::from_millis(250);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// It goes by the store's clock, so replicas' clocks need not agree. Times are in microseconds.
static TAKE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local time = redis.call('TIME')
         local now = time[1] * 1e6 + time[2]
         local full_at = math.max(tonumber(redis.call('GET', KEYS[1])) or 0, now) + ARGV[1]
         local wait = full_at - now - ARGV[2]
         if wait >= 1 then return math.ceil(wait) end
         redis.call('SET', KEYS[1], string.format('%.2f', full_at), 'PX', math.ceil((full_at - now) / 1e3) + 1)
         return 0",
    )
});

/// Each key has two arguments: its limit, and its window's length.
static COUNT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local counts, has_room = {}, true
         for at, key in ipairs(KEYS) do
           counts[at] = tonumber(redis.call('GET', key)) or 0
           has_room = has_room and counts[at] < tonumber(ARGV[at * 2 - 1])
         end
         for at, key in ipairs(has_room and KEYS or {}) do
           if redis.call('INCR', key) == 1 then redis.call('EXPIRE', key, ARGV[at * 2] + 1) end
         end
         return counts",
    )
});

pub struct Store {
    /// Unset while the store is away, so that no request waits for it.
    connection: RefCell<Option<MultiplexedConnection>>,
}

impl Store {
    pub fn start(address: &RateLimitStore) -> Rc<Self> {
        let store = Rc::new(Self {
            connection: RefCell::new(None),
        });
        tokio::task::spawn_local(keep_connected(Rc::downgrade(&store), address.0.clone()));
        store
    }

    /// As the process's own counters do. It returns nothing while the store is away.
    pub(super) async fn take(&self, name: &str, key: Key<'_>, bucket: Bucket) -> Option<Duration> {
        let [interval, capacity] =
            [bucket.interval, bucket.capacity].map(|it| it.as_secs_f64() * 1e6);
        let mut call = TAKE.key(stored_key(name, key));
        call.arg(interval).arg(capacity);
        self.run(&call).await.map(Duration::from_micros)
    }

    pub(super) async fn count(
        &self,
        name: &str,
        key: Key<'_>,
        windows: &[Window],
    ) -> Option<Vec<u64>> {
        let stem = stored_key(name, key);
        let mut call = COUNT.prepare_invoke();
        for Window { limit, start, end } in windows {
            call.key(format!("{stem}:{start}-{end}"))
                .arg(limit)
                .arg(end - start);
        }
        self.run(&call)
            .await
            .filter(|counts: &Vec<u64>| counts.len() == windows.len())
    }

    /// It returns nothing while the store is away.
    pub async fn run<T: FromRedisValue>(&self, call: &ScriptInvocation<'_>) -> Option<T> {
        let mut connection = self.connection.borrow().clone()?;
        in_time(PATIENCE, call.invoke_async(&mut connection))
            .await
            .map_err(|why| self.lose(&why))
            .ok()
    }

    fn lose(&self, why: &str) {
        if self.connection.take().is_some() {
            tracing::warn!(
                why,
                "lost the rate limit store, so this replica counts alone"
            );
        }
    }
}

async fn keep_connected(store: Weak<Store>, client: redis::Client) {
    let mut last_failure = None;
    while let Some(store) = store.upgrade() {
        let current = store.connection.borrow().clone();
        match current {
            Some(mut connection) => {
                let ping = redis::cmd("PING");
                if let Err(why) = in_time(CONNECT_TIMEOUT, ping.exec_async(&mut connection)).await {
                    store.lose(&why);
                }
            }
            None => match in_time(CONNECT_TIMEOUT, connect(&client)).await {
                Ok(connection) => {
                    tracing::info!("connected to the rate limit store");
                    last_failure = None;
                    store.connection.replace(Some(connection));
                }
                Err(why) if last_failure.as_ref() == Some(&why) => {}
                Err(why) => {
                    tracing::warn!(
                        why,
                        "cannot reach the rate limit store, so this replica counts alone"
                    );
                    last_failure = Some(why);
                }
            },
        }
        sleep(CHECK_INTERVAL).await;
    }
}

/// A store that wants a password takes the connection, and refuses only this.
async fn connect(client: &redis::Client) -> Result<MultiplexedConnection, RedisError> {
    let mut connection = client.get_multiplexed_async_connection().await?;
    TAKE.load_async(&mut connection).await?;
    Ok(connection)
}

async fn in_time<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, RedisError>>,
) -> Result<T, String> {
    let outcome = timeout(limit, call)
        .await
        .map_err(|_| "it did not answer in time")?;
    outcome.map_err(|error| error.to_string())
}

/// A digest, since a key may be a credential.
fn stored_key(name: &str, key: Key<'_>) -> String {
    let (tag, bytes) = match key {
        Key::Network(address) => ("network", address.to_string().into_bytes()),
        Key::Text(text) => ("text", text.to_vec()),
        Key::Object(origin) => ("object", origin.to_string().into_bytes()),
    };
    let sum = digest(
        &SHA256,
        &[name.as_bytes(), tag.as_bytes(), &bytes].join(&b'\n'),
    );
    format!(
        "tombolo:limit:{}",
        URL_SAFE_NO_PAD.encode(&sum.as_ref()[..18])
    )
}
