//! The harness of the black-box tests: real servers on loopback, the built `davit`, and ways to wait.
//!
//! Everything blocks, objects are plain JSON, and a step that should not fail panics with the reason. Every process
//! ends when its handle is dropped, or at the latest with the test program. A failing test prints their logs.
//!
//! ```ignore
//! let cluster = Cluster::start();
//! let namespace = cluster.namespace("shop");
//! let _host = Host::on(&cluster).bundled("default-labels", json!({"labels": {"team": "a"}})).start();
//! let maps = cluster.objects("v1/ConfigMap", &namespace);
//! eventually("the hook labels new objects", || {
//!     let made = maps.create(json!({"metadata": {"generateName": "probe-"}}));
//!     made["metadata"]["labels"]["team"] == "a"
//! });
//! ```

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::missing_panics_doc,
    clippy::needless_pass_by_value,
    reason = "a harness fails its test by panicking, and takes `json!` literals by value"
)]

mod audit;
mod authority;
mod client;
mod cluster;
mod command;
mod etcd;
mod git;
mod host;
pub mod http;
pub mod kubewarden;
mod node;
mod objects;
mod paths;
mod process;
pub mod puppet;
mod real_volcano;
mod registry;
mod relay;
mod rest;
mod upstream;
mod volcano;
mod wait;
pub mod web;

pub use audit::Request;
pub use authority::{Authority, Identity};
pub use client::{Client, documents};
pub use cluster::{Cluster, ClusterOptions};
pub use command::{Finished, Run, davit, tool, with_toolchains};
pub use git::commit_working_tree;
pub use host::{Host, HostOptions, bundled_plugin};
pub use http::Reply;
pub use node::Node;
pub use objects::{Objects, owner_reference};
pub use paths::{davit_path, dev_cache, guest, previous_release, repository, scratch, target_dir, tool_path};
pub use process::{Process, free_port};
pub use real_volcano::{Kubelet, RealVolcano, VolcanoOptions};
pub use registry::Registry;
pub use relay::Relay;
pub use serde_json::{Value, json};
pub use upstream::upstream;
pub use volcano::Volcano;
pub use wait::{Outcome, eventually, eventually_eq, skip, stays, within};
