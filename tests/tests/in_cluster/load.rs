//! Steady admission traffic that notes every wrong answer.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use davit_tests::{Client, eventually};

use crate::{is_denied_by_hook, try_pod};

const PACE: Duration = Duration::from_millis(20);
const MOST_REQUESTS: usize = 50_000;

#[derive(Default)]
struct Tally {
    sent: AtomicUsize,
    wrong: Mutex<Vec<String>>,
    stop: AtomicBool,
}

/// One stream of pods that must be admitted, and one that must be denied, so a hook that is skipped shows too.
pub struct Load(Arc<Tally>);

impl Load {
    pub fn start(client: &Client) -> Self {
        let load = Self(Arc::default());
        for privileged in [false, true] {
            let (client, tally) = (client.clone(), load.0.clone());
            thread::spawn(move || {
                while !tally.stop.load(Relaxed) && tally.sent.load(Relaxed) < MOST_REQUESTS {
                    let outcome = try_pod(&client, privileged);
                    if !(if privileged { is_denied_by_hook(&outcome) } else { outcome.is_ok() }) {
                        let answer = outcome.map_or_else(|reply| reply.message(), |_| "admitted".into());
                        tally.wrong.lock().unwrap().push(format!("{} {answer}", jiff::Timestamp::now()));
                    }
                    tally.sent.fetch_add(1, Relaxed);
                    thread::sleep(PACE);
                }
            });
        }
        load
    }

    /// Runs `change`, lets some more requests follow it, and asserts that none has failed.
    #[track_caller]
    pub fn survives(&self, what: &str, change: impl FnOnce()) {
        let sent = || self.0.sent.load(Relaxed);
        let before = sent();
        change();
        let after = sent();
        eventually("more requests are answered", || sent() >= after + 100);
        let wrong = self.0.wrong.lock().unwrap().clone();
        assert!(wrong.is_empty(), "{what} failed {} requests: {:#?}", wrong.len(), &wrong[..wrong.len().min(5)]);
        println!("{what}: {} requests, none failed", sent() - before);
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.0.stop.store(true, Relaxed);
    }
}
