//! One version of a plugin under its current grants, and the path that every live call takes.

use std::collections::HashMap;
use std::sync::Arc;

use davit_api::plugin::Mode;
use davit_api::{Policy, Selector, World, digest, json, status};
use davit_cluster::View;
use davit_sandbox::call::Sample;
use davit_sandbox::{Call, Guest, Input, Outcome};

use super::monitor::Monitor;
use super::version::is_local;
use crate::telemetry::guest_series::Series;
use crate::telemetry::metrics::{HookMetrics, PluginMetrics};
use crate::transcript;

pub struct Serving {
    /// With only the hooks that are enabled and granted.
    pub guest: Guest,
    /// The version before, for hooks that the API server may still call although this one has dropped them.
    pub retired: Option<Guest>,
    pub policy: Arc<Policy>,
    pub mode: Mode,
    pub namespace_selector: Selector,
    /// The module and settings, as the status records them.
    pub record: status::Serving,
    /// What `configure` wants the operator to know.
    pub notice: Option<String>,
    pub view: Option<View>,
    pub monitor: Arc<Monitor>,
    pub metrics: Arc<PluginMetrics>,
    pub(super) hook_metrics: HashMap<String, Arc<HookMetrics>>,
}

/// Why a call is made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Occasion<'a> {
    /// What woke the key or the node hook, in words.
    pub cause: &'a str,
    /// The API server's `traceparent` header.
    pub trace_parent: Option<&'a str>,
}

impl Serving {
    pub fn name(&self) -> &str {
        self.guest.name()
    }

    pub fn is_monitoring(&self) -> bool {
        self.mode == Mode::Monitor
    }

    pub fn hook_metrics(&self, hook: &str) -> Arc<HookMetrics> {
        self.hook_metrics.get(hook).cloned().unwrap_or_else(|| self.metrics.hook(hook))
    }

    /// What replicas compare. A module that each reads from its own disk may differ while the host is upgraded.
    pub fn revision(&self) -> String {
        let status::Serving { resolved, settings, limits, .. } = &self.record;
        let bytes = Some(&resolved.sha256).filter(|_| !is_local(&resolved.module));
        digest::short(&json::to_vec(&(&resolved.module, bytes, settings, limits, self.mode)))
    }

    /// A first call under this plugin's policy and mode.
    pub fn new_call(&self, hook: &str, input: Input) -> Call {
        Call { dry: self.is_monitoring(), ..Call::new(hook, input, self.policy.clone()) }
    }

    /// Runs a call on [`Self::guest`] or [`Self::retired`], and accounts for it.
    pub async fn call(&self, guest: &Guest, call: Call, world: Arc<dyn World>, occasion: Occasion<'_>) -> Outcome {
        let (metrics, input) = (self.hook_metrics(&call.hook), call.input.clone());
        let outcome = guest.call(call, world).await;
        metrics.count_call(self.is_monitoring(), transcript::classify(&outcome), outcome.elapsed, outcome.peak_memory);
        tracing::debug!(plugin = self.name(), hook = metrics.name, cause = occasion.cause, elapsed = ?outcome.elapsed, "called");
        if outcome.result.is_ok() {
            self.take_samples(&metrics.name, &input, &outcome.metrics);
        }
        outcome
    }

    fn take_samples(&self, hook: &str, input: &Input, samples: &[Sample]) {
        let series = |sample: &Sample| Series { name: sample.name.clone(), labels: sample.labels.clone() };
        let owner = match input {
            Input::Admission(_) if samples.is_empty() => return,
            Input::Reconcile(key) => gauge_owner(hook, key),
            _ => hook.to_owned(),
        };
        let mut kept = self.metrics.guest.lock();
        samples.iter().filter(|sample| !sample.gauge).for_each(|sample| kept.add_counter(series(sample), sample.value));
        kept.set_gauges(
            &owner,
            samples.iter().filter(|sample| sample.gauge).map(|sample| (series(sample), sample.value)),
        );
    }

    /// Takes a key's shares out of the plugin's gauges.
    pub fn forget_gauges(&self, hook: &str, key: &davit_api::Key) {
        self.metrics.guest.lock().set_gauges(&gauge_owner(hook, key), []);
    }
}

fn gauge_owner(hook: &str, key: &davit_api::Key) -> String {
    format!("{hook} {key}")
}
