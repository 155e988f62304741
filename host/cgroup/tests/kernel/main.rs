//! One suite for real kernels: it runs on this machine's, and again under qemu on one with cgroup v2.
#![cfg(test)]

mod node;
mod suite;
#[path = "../support/mod.rs"]
mod support;
mod vm;

/// Says why a test cannot run here. In CI that is a failure.
fn skip(reason: &str) {
    use std::io::Write;

    assert!(std::env::var("CI").as_deref() != Ok("true"), "{reason}");
    // The test harness would hide `eprintln!`.
    let test = std::thread::current();
    writeln!(std::io::stderr(), "skipped {}: {reason}", test.name().unwrap_or_default()).unwrap();
}
