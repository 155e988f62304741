//! Advances the engine's epoch, so that running guests yield. It sleeps while there are none.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

const TICK: Duration = Duration::from_millis(1);
/// Ticks with no call before the thread parks. Waking it for every call would cost more than the call.
const LINGER: u32 = 10;

#[derive(Default)]
struct Shared {
    running: AtomicUsize,
    started: AtomicBool,
    parked: AtomicBool,
}

pub struct Ticker {
    shared: Arc<Shared>,
    thread: Thread,
}

/// Keeps the epoch advancing while it lives.
pub struct Ticking<'a>(&'a Shared);

impl Ticker {
    pub fn start(engine: &wasmtime::Engine) -> std::io::Result<Self> {
        let (shared, engine) = (Arc::new(Shared::default()), engine.weak());
        let seen = shared.clone();
        let handle = thread::Builder::new().name("davit-epoch".into()).spawn(move || {
            let mut idle = 0;
            while engine.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                idle = if seen.started.swap(false, SeqCst) || seen.running.load(SeqCst) > 0 { 0 } else { idle + 1 };
                if idle > LINGER {
                    seen.parked.store(true, SeqCst);
                    if seen.running.load(SeqCst) == 0 {
                        thread::park_timeout(Duration::from_mins(1));
                    }
                    seen.parked.store(false, SeqCst);
                }
                thread::sleep(TICK);
            }
        })?;
        Ok(Self { shared, thread: handle.thread().clone() })
    }

    pub fn keep_ticking(&self) -> Ticking<'_> {
        self.shared.running.fetch_add(1, SeqCst);
        self.shared.started.store(true, SeqCst);
        if self.shared.parked.load(SeqCst) {
            self.thread.unpark();
        }
        Ticking(&self.shared)
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}
