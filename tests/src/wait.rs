//! Waiting on conditions.

use std::fmt::Debug;
use std::time::{Duration, Instant};
use std::{env, thread};

/// Generous, since it only matters to a test that fails.
const DEADLINE: Duration = Duration::from_mins(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// What a probe may return: a `bool`, an `Option`, or a `Result` whose last error is shown on a timeout.
pub trait Outcome {
    type Value;
    fn into_result(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();
    fn into_result(self) -> Result<(), String> {
        if self { Ok(()) } else { Err("false".into()) }
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(|| "nothing".into())
    }
}

impl<T, E: Debug> Outcome for Result<T, E> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:?}"))
    }
}

/// Probes until it succeeds, and gives what it found.
#[track_caller]
pub fn eventually<O: Outcome>(what: &str, probe: impl FnMut() -> O) -> O::Value {
    within(DEADLINE, what, probe)
}

/// Probes until it gives `expected`. A timeout shows the last value.
#[track_caller]
pub fn eventually_eq<T: PartialEq<E> + Debug, E: Debug>(what: &str, mut probe: impl FnMut() -> T, expected: E) {
    eventually(&format!("{what} is {expected:?}"), || {
        let found = probe();
        if found == expected { Ok(()) } else { Err(found) }
    });
}

#[track_caller]
pub fn within<O: Outcome>(deadline: Duration, what: &str, mut probe: impl FnMut() -> O) -> O::Value {
    let start = Instant::now();
    loop {
        match probe().into_result() {
            Ok(value) => return value,
            Err(last) => assert!(start.elapsed() < deadline, "waited {deadline:?} until {what}; last saw {last}"),
        }
        thread::sleep((start.elapsed() / 5).clamp(Duration::from_millis(20), LONGEST_PAUSE));
    }
}

/// Asserts that `holds` is true all the time until `until` is, and once more after.
///
/// Choose as `until` a witness that the wrong thing has had its chance, such as a later object being handled.
#[track_caller]
pub fn stays(what: &str, mut holds: impl FnMut() -> bool, mut until: impl FnMut() -> bool) {
    eventually(&format!("the witness for \"{what}\" appears"), || {
        let is_over = until();
        assert!(holds(), "no longer true: {what}");
        is_over
    });
}

/// Says that a test cannot run here; the caller then returns. In CI it fails instead.
#[track_caller]
pub fn skip(reason: &str) {
    use std::io::Write;
    assert!(env::var("CI").as_deref() != Ok("true"), "CI must run every test, but this one {reason}");
    // Written past the test runner's capture, so that it shows although the test passes.
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {reason}", thread::current().name().unwrap_or("a test"));
}
