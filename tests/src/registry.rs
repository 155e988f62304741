//! A real OCI registry on loopback.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Process, free_port, http, scratch, tool};

/// The `distribution` registry. It has no referrers API.
pub struct Registry {
    process: Process,
    command: Command,
    port: u16,
    dir: TempDir,
}

impl Registry {
    /// Plain HTTP, open to all.
    pub fn start() -> Self {
        Self::start_with(json!({}))
    }

    /// Merges `extra` into the registry's configuration, for `http.tls` or `auth`.
    pub fn start_with(extra: Value) -> Self {
        let (dir, port) = (scratch(), free_port());
        let mut config = json!({
            "version": "0.1",
            "log": {"level": "warn"},
            "storage": {"filesystem": {"rootdirectory": dir.path().join("storage")}, "delete": {"enabled": true}},
            "http": {"addr": format!("127.0.0.1:{port}")},
        });
        json_patch::merge(&mut config, &extra);
        let file = dir.path().join("config.yaml");
        fs::write(&file, config.to_string()).unwrap();
        let mut command = tool("docker-registry");
        command.arg("serve").arg(file);
        let registry = Self { process: Process::spawn(&mut command), command, port, dir };
        registry.await_answer();
        registry
    }

    fn await_answer(&self) {
        // Any status will do: with TLS or passwords it is a refusal.
        self.process.await_ready("answers", || http::get(&format!("http://{}/v2/", self.address())).code != 0);
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// The folder that holds its blobs.
    pub fn storage(&self) -> PathBuf {
        self.dir.path().join("storage")
    }

    /// Its access log.
    pub fn log(&self) -> String {
        self.process.log()
    }

    pub fn stop(&self) {
        self.process.kill();
    }

    /// Starts it again with the same port and contents.
    pub fn restart(&mut self) {
        self.stop();
        self.process = Process::spawn(&mut self.command);
        self.await_answer();
    }
}
