//! The keys of one reconciler: duplicates merge, and a key is with one worker at a time.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use davit_api::{Key, Target};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;

use super::key::Remembered;
use crate::telemetry::metrics::HookMetrics;

/// Why a key is called. Of several causes, the first is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    Changed(Target),
    /// A kind that it read has come or gone.
    Kind,
    Requeue,
    Retry,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Changed(target) => write!(f, "{target} changed"),
            Self::Kind => f.write_str("a kind that it reads came or went"),
            Self::Requeue => f.write_str("its requeue time came"),
            Self::Retry => f.write_str("its last call did not go through"),
        }
    }
}

/// A key in a worker's hands.
pub struct Turn {
    pub key: Arc<Key>,
    pub cause: Cause,
    pub remembered: Box<Remembered>,
}

/// What is to become of a key after its turn.
#[derive(Debug, Default)]
pub struct Next {
    pub again: Option<(Duration, Cause)>,
    /// A key that is already woken again waits this long, so that a costly one handles changes in batches.
    pub rest: Duration,
    /// Whether to remember it even if it has no objects.
    pub keep: bool,
}

#[derive(Default)]
struct Entry {
    objects: usize,
    had_objects: bool,
    woken: Option<Cause>,
    running: bool,
    timer: Option<(Instant, Cause)>,
    resting: bool,
    remembered: Option<Box<Remembered>>,
}

#[derive(Default)]
struct Keys {
    entries: HashMap<Arc<Key>, Entry>,
    ready: VecDeque<Arc<Key>>,
    timers: BTreeSet<(Instant, Arc<Key>)>,
}

/// The cache wakes keys under its own lock. So nothing that touches the cache, such as dropping a key's reads, may
/// happen under this one.
pub struct Queue {
    keys: Mutex<Keys>,
    ready: Semaphore,
    timers_changed: Notify,
    metrics: Arc<HookMetrics>,
}

impl Queue {
    pub fn new(metrics: Arc<HookMetrics>) -> Self {
        Self { keys: Mutex::default(), ready: Semaphore::new(0), timers_changed: Notify::new(), metrics }
    }

    pub fn wake(&self, key: &Key, cause: impl FnOnce() -> Cause) {
        self.count_objects(key, 0, cause);
    }

    /// Wakes a key that has gained or lost objects.
    pub fn count_objects(&self, key: &Key, gained: isize, cause: impl FnOnce() -> Cause) {
        let mut keys = self.keys.lock();
        let key = keys.entries.get_key_value(key).map_or_else(|| Arc::new(key.clone()), |(known, _)| known.clone());
        let entry = keys.entries.entry(key.clone()).or_default();
        entry.objects = entry.objects.saturating_add_signed(gained);
        entry.had_objects |= gained > 0;
        if entry.woken.is_none() {
            entry.woken = Some(cause());
            if !entry.running && !entry.resting {
                self.make_ready(&mut keys, key);
            }
        }
    }

    /// Whether the key has objects now, and whether it has ever had any since this queue began.
    pub fn objects(&self, key: &Key) -> (bool, bool) {
        self.keys.lock().entries.get(key).map_or((false, false), |entry| (entry.objects > 0, entry.had_objects))
    }

    pub fn waiting(&self) -> usize {
        self.keys.lock().ready.len()
    }

    fn make_ready(&self, keys: &mut Keys, key: Arc<Key>) {
        keys.ready.push_back(key);
        self.metrics.queue_depth.inc();
        self.ready.add_permits(1);
    }

    pub async fn next(&self) -> Turn {
        loop {
            if let Ok(permit) = self.ready.acquire().await {
                permit.forget();
            }
            let mut keys = self.keys.lock();
            let Keys { entries, ready, timers } = &mut *keys;
            let Some(key) = ready.pop_front() else { continue };
            self.metrics.queue_depth.dec();
            let entry = entries.entry(key.clone()).or_default();
            if let Some((due, _)) = entry.timer.take() {
                timers.remove(&(due, key.clone()));
            }
            entry.running = true;
            return Turn {
                key,
                cause: entry.woken.take().unwrap_or(Cause::Retry),
                remembered: entry.remembered.take().unwrap_or_default(),
            };
        }
    }

    pub fn done(&self, Turn { key, remembered, .. }: Turn, next: Next) {
        let mut remembered = Some(remembered);
        let mut keys = self.keys.lock();
        let Some(entry) = keys.entries.get_mut(&key) else { return };
        entry.running = false;
        entry.resting = entry.woken.is_some() && !next.rest.is_zero();
        let again = if entry.resting { Some((next.rest, Cause::Retry)) } else { next.again };
        if entry.woken.is_none() && again.is_none() && entry.objects == 0 && !next.keep {
            keys.entries.remove(&key);
            return;
        }
        entry.remembered = remembered.take();
        if entry.woken.is_some() && !entry.resting {
            self.make_ready(&mut keys, key);
        } else if let Some((delay, cause)) = again {
            let due = Instant::now() + delay;
            entry.timer = Some((due, cause));
            keys.timers.insert((due, key));
            self.timers_changed.notify_one();
        }
    }

    /// Wakes keys as their times come. It never returns.
    pub async fn keep_time(&self) {
        loop {
            match self.fire_timers() {
                Some(due) => drop(tokio::time::timeout_at(due, self.timers_changed.notified()).await),
                None => self.timers_changed.notified().await,
            }
        }
    }

    fn fire_timers(&self) -> Option<Instant> {
        let (mut keys, now) = (self.keys.lock(), Instant::now());
        while keys.timers.first()?.0 <= now {
            let (_, key) = keys.timers.pop_first()?;
            let Some(entry) = keys.entries.get_mut(&key) else { continue };
            let is_waiting = entry.woken.is_none() || entry.resting;
            entry.woken = entry.woken.take().or(entry.timer.take().map(|(_, cause)| cause));
            entry.resting = false;
            if is_waiting {
                self.make_ready(&mut keys, key);
            }
        }
        keys.timers.first().map(|(due, _)| *due)
    }

    /// Forgets every key, and so its reads.
    pub fn close(&self) {
        let keys = std::mem::take(&mut *self.keys.lock());
        drop(keys);
        self.metrics.queue_depth.set(0);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn duplicates_merge_and_a_key_woken_during_its_turn_gets_one_more() {
        let queue = Queue::new(crate::telemetry::metrics::metrics().plugin("queue-test").hook("h"));
        let wake = |name| queue.wake(&Key::value(None, name), || Cause::Kind);
        ["a", "b", "a"].into_iter().for_each(wake);
        let (a, b) = (queue.next().await, queue.next().await);
        assert_eq!([&a.key.name, &b.key.name], ["a", "b"]);
        ["a", "a"].into_iter().for_each(wake);
        assert!(queue.next().now_or_never().is_none());

        queue.done(a, Next::default());
        queue.done(b, Next::default());
        queue.done(queue.next().await, Next::default());
        assert!(queue.next().now_or_never().is_none());
        assert!(queue.keys.lock().entries.is_empty());
    }
}
