//! A registry inside the node's network, which its pods can reach.

use std::fs;
use std::path::Path;

use davit_tests::{Node, Process, Run, json, scratch};
use tempfile::TempDir;

/// On the node's own address.
pub const ADDRESS: &str = "10.77.0.1:5000";

pub fn module() -> String {
    format!("oci://{ADDRESS}/remote:1")
}

pub struct NodeRegistry<'a> {
    node: &'a Node,
    _process: Process,
    _dir: TempDir,
}

impl<'a> NodeRegistry<'a> {
    /// Starts it with this file as [`module`].
    pub fn serving(node: &'a Node, file: &Path) -> Self {
        let registry = Self::start(node, ADDRESS, None);
        node.davit().args(["push", "--plain-http", ADDRESS]).arg(file).arg(module()).succeeds();
        registry
    }

    /// Serves another registry's storage folder on this address, or an empty one.
    pub fn start(node: &'a Node, address: &str, storage: Option<&Path>) -> Self {
        let dir = scratch();
        let storage = json!({"filesystem": {"rootdirectory": storage.unwrap_or(dir.path())}});
        let config = dir.path().join("config.yaml");
        fs::write(&config, json!({"version": "0.1", "storage": storage, "http": {"addr": address}}).to_string())
            .unwrap();
        let process = Process::spawn(node.tool("docker-registry").arg("serve").arg(config));
        process.await_log("listening on");
        Self { node, _process: process, _dir: dir }
    }

    pub fn set_reachable(&self, is_reachable: bool) {
        let rule = ["INPUT", "-p", "tcp", "--dport", "5000", "-j", "REJECT", "--reject-with", "tcp-reset"];
        self.node.tool("iptables").arg(if is_reachable { "--delete" } else { "--insert" }).args(rule).succeeds();
    }
}
