//! Running `davit` and the tools to their end.

use std::env;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::paths::{build_dir, davit_path, dev_cache, repository, search_path, tool_path};

/// The built program, cut off from the user's own cluster and settings.
pub fn davit() -> Command {
    let mut command = isolated(Command::new(davit_path()));
    command.env("DAVIT_BUNDLED_DIR", repository("dist/guests")).env("DAVIT_CACHE_DIR", build_dir().join("test-cache"));
    command
}

/// A tool from the set-up script's folder or from `PATH`, cut off from the user's own cluster.
pub fn tool(name: &str) -> Command {
    isolated(Command::new(tool_path(name).unwrap_or_else(|| panic!("{name} is not installed: run `make setup`"))))
}

/// Puts `davit`, the languages, and `more` in front of a command's `PATH`.
pub fn with_toolchains(mut command: Command, more: &[PathBuf]) -> Command {
    let program_dir = davit_path().parent().unwrap().to_owned();
    // Sharing the folder of `make guests` saves compiling the Rust SDK's dependencies again.
    let target = env::var_os("GUEST_TARGET_DIR").map_or_else(|| program_dir.with_file_name("guests"), PathBuf::from);
    let mut path = vec![program_dir, dev_cache().join("rust/bin"), dev_cache().join("tools/bin")];
    path.extend_from_slice(more);
    path.extend(env::split_paths(&env::var_os("PATH").unwrap()));
    command.env("PATH", env::join_paths(path).unwrap()).env("CARGO_TARGET_DIR", target);
    command
}

fn isolated(mut command: Command) -> Command {
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if (text.starts_with("DAVIT_") && text != "DAVIT_DEV_CACHE") || text.starts_with("KUBERNETES_") {
            command.env_remove(name);
        }
    }
    command.env("KUBECONFIG", "/nonexistent/kubeconfig").env("PATH", env::join_paths(search_path()).unwrap());
    command
}

#[derive(Debug)]
pub struct Finished {
    /// None when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Ways to run a [`Command`] to its end.
pub trait Run {
    fn finish(&mut self) -> Finished;

    /// Gives it this text as its standard input.
    fn input(&mut self, text: &str) -> &mut Self;

    /// Asserts success, and gives the standard output.
    fn succeeds(&mut self) -> String;

    /// Asserts a failure that is not a panic, and gives the standard error.
    fn fails(&mut self) -> String;

    /// Asserts success, and parses the standard output.
    #[track_caller]
    fn json(&mut self) -> Value {
        let output = self.succeeds();
        serde_json::from_str(&output).unwrap_or_else(|error| panic!("not JSON ({error}): {output}"))
    }
}

impl Run for Command {
    fn finish(&mut self) -> Finished {
        let output = self.output().unwrap_or_else(|error| panic!("cannot run {}: {error}", describe(self)));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Finished { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    fn input(&mut self, text: &str) -> &mut Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file.rewind().unwrap();
        self.stdin(Stdio::from(file))
    }

    #[track_caller]
    fn succeeds(&mut self) -> String {
        let Finished { code, stdout, stderr } = self.finish();
        assert!(code == Some(0), "{} ended with {code:?}\n{stdout}\n{stderr}", describe(self));
        stdout
    }

    #[track_caller]
    fn fails(&mut self) -> String {
        let Finished { code, stdout, stderr } = self.finish();
        let failed_cleanly = code.is_some_and(|code| code != 0) && !stderr.contains("thread 'main' panicked");
        assert!(failed_cleanly, "{} should fail cleanly, but ended with {code:?}\n{stdout}\n{stderr}", describe(self));
        stderr
    }
}

fn describe(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
