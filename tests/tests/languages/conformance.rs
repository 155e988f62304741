//! One set of cases, and one guest in each language.

use davit_tests::{Run, davit, dev_cache, repository, scratch};

use crate::with_toolchains;

const SUITE: &str = "guests/conformance/suite/tests";

/// Builds a guest of the checkout, and runs cases against it.
#[track_caller]
fn assert_passes(guest: &str, cases: &str) {
    let dir = scratch();
    let module = dir.path().join("guest.wasm");
    let tools = [dev_cache().join("python/bin"), repository("guests/node_modules/.bin")];
    with_toolchains(davit(), &tools).arg("build").arg(repository(guest)).arg("--out").arg(&module).succeeds();
    davit().arg("test").arg(module).arg(repository(cases)).succeeds();
}

#[test]
fn rust_conforms() {
    assert_passes("guests/conformance/rust", SUITE);
}

#[test]
fn go_conforms() {
    assert_passes("guests/conformance/go", SUITE);
}

#[test]
fn python_conforms() {
    assert_passes("guests/conformance/python", SUITE);
}

#[test]
fn javascript_conforms() {
    assert_passes("guests/conformance/js", SUITE);
}

#[test]
fn go_works_with_the_kubernetes_structs() {
    assert_passes("guests/conformance/go-k8s", "guests/conformance/go-k8s/tests");
}

#[test]
#[ignore = "long: compiles three large modules"]
fn the_benchmark_guests_answer_as_the_rust_one_does() {
    for language in ["go", "python", "js"] {
        assert_passes(&format!("tests/bench/guests/{language}"), "guests/examples/no-privileged/tests");
    }
}
