//! A vendor's path in each language: `davit new`, `davit build`, the SDKs and the tutorial.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a helper fails its test by panicking")]

mod conformance;
mod projects;
mod tutorial;

use std::env;
use std::path::PathBuf;
use std::process::Command;

use davit_tests::{davit_path, dev_cache};

/// Puts `davit`, the languages, and `more` in front of a command's `PATH`.
fn with_toolchains(mut command: Command, more: &[PathBuf]) -> Command {
    let program_dir = davit_path().parent().unwrap().to_owned();
    // Sharing the folder of `make guests` saves compiling the Rust SDK's dependencies again.
    let target = env::var_os("GUEST_TARGET_DIR").map_or_else(|| program_dir.with_file_name("guests"), PathBuf::from);
    let mut path = vec![program_dir, dev_cache().join("rust/bin"), dev_cache().join("tools/bin")];
    path.extend_from_slice(more);
    path.extend(env::split_paths(&env::var_os("PATH").unwrap()));
    command.env("PATH", env::join_paths(path).unwrap()).env("CARGO_TARGET_DIR", target);
    command
}
