//! The node role.
//!
//! Node hooks take the same call path as all others, and their plans make up the [`desired`] state. From there `limits`
//! keeps the cgroups and `resources` keeps the Node as the plans say, also between calls and while a guest is failing.
//!
//! The agent runs only on Linux. Other systems get the parts with which `davit uninstall` cleans up after it.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only the agent uses the rest of the shared modules"))]

pub mod daemon_set;
mod desired;
pub mod pod;
mod pods;
pub mod resources;

#[cfg(target_os = "linux")]
mod hook;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(target_os = "linux")]
mod process;
#[cfg(target_os = "linux")]
mod runner;
#[cfg(target_os = "linux")]
mod trouble;
#[cfg(target_os = "linux")]
mod world;

#[cfg(target_os = "linux")]
pub use self::process::Agent;
