//! What one plugin may use.

use std::time::Duration;

use crate::plugin::PluginLimits;
use crate::{Manifest, quantity};

/// The largest state that a key may keep between calls.
pub const STATE_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Summed over all of an instance's memories and tables.
    pub memory: u64,
    /// The most that a manifest or a Plugin may ask for.
    pub max_memory: u64,
    pub admission_timeout: Duration,
    /// For reconcile, node and configure calls.
    pub timeout: Duration,
    pub plan_effects: usize,
    pub plan_bytes: u64,
    /// Calls at once, for admission and for the other roles each.
    pub concurrency: usize,
    /// With 0 nothing is logged, for a caller that shows a call's lines itself.
    pub log_lines_per_second: u32,
    pub events_per_second: u32,
    pub writes_per_second: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: 64 << 20,
            max_memory: 512 << 20,
            admission_timeout: Duration::from_secs(2),
            timeout: Duration::from_secs(10),
            plan_effects: 10_000,
            plan_bytes: 64 << 20,
            concurrency: 8,
            log_lines_per_second: 100,
            events_per_second: 20,
            writes_per_second: 200,
        }
    }
}

/// An amount of guest memory. Kubernetes reads `64m` as thousandths of a byte.
pub fn memory(text: &str) -> Result<u64, String> {
    const PAGE: u64 = 64 << 10;
    match quantity::bytes(text)? {
        ..PAGE => Err(format!("{text} is less than one page of 64Ki; write a size such as 64Mi")),
        bytes => Ok(bytes),
    }
}

impl Limits {
    /// These host-wide limits, with what the manifest asks for and, over that, what the operator set.
    pub fn for_plugin(&self, manifest: &Manifest, set: &PluginLimits) -> Result<Self, String> {
        let mut limits = self.clone();
        if let Some(memory) = set.memory.as_ref().or(manifest.limits.memory.as_ref()) {
            limits.memory = self::memory(memory).map_err(|error| format!("limits.memory: {error}"))?;
        }
        if limits.memory > self.max_memory {
            let (asked, ceiling) = (quantity::show_bytes(limits.memory), quantity::show_bytes(self.max_memory));
            return Err(format!(
                "limits.memory is {asked}, past the host's {ceiling}; lower it or raise --max-guest-memory"
            ));
        }
        if let Some(timeout) = &set.timeout {
            limits.timeout = quantity::duration(timeout).map_err(|error| format!("limits.timeout: {error}"))?;
            if limits.timeout.is_zero() || limits.timeout > Duration::from_hours(1) {
                return Err(format!("limits.timeout is {timeout}; it must be above zero and at most 1h"));
            }
            limits.admission_timeout = limits.timeout;
        }
        Ok(limits)
    }
}
