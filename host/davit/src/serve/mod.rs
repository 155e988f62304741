//! The commands that go on running: a replica, and the node agent.

#[cfg(target_os = "linux")]
pub mod agent;
pub mod run;
