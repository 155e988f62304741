//! Kubernetes events, each made once.

use std::time::{Duration, Instant};

use davit_api::plan::Event;
use davit_api::{Kind, Target, digest, json, marks};
use serde_json::json;

use super::{Applier, Halt, Mode, Run, Write};
use crate::{ApiError, Request};

impl Applier {
    /// Makes the event unless it exists, and says whether it did. Its name derives from what it says.
    pub async fn record(&self, plugin: &str, event: &Event) -> Result<bool, ApiError> {
        let regarding = &event.regarding;
        let stem: String = regarding
            .name
            .chars()
            .filter(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || *c == '-')
            .take(60)
            .collect();
        let name = format!("{}-{}", stem.trim_matches('-'), digest::short(&json::to_vec(&(plugin, event))));
        let namespace = regarding.namespace.as_deref().unwrap_or("default");
        let target = Target::new(&Kind::new("v1", "Event"), Some(namespace), name.trim_start_matches('-'));
        let cluster = self.view.cluster();
        if self.mode != Mode::Enforce || matches!(cluster.get(&target).await, Ok(Some(_))) || !(self.may_write)() {
            return Ok(false);
        }
        let now = crate::now();
        let body = json!({
            "metadata": {"name": target.name, "labels": {marks::PLUGIN: plugin}},
            "involvedObject": regarding, "type": event.severity, "reason": event.reason, "message": format!("{:.1000}", event.message),
            "source": {"component": plugin}, "reportingComponent": format!("davit.dev/{plugin}"),
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        match cluster.send(Request::create(&format!("/api/v1/namespaces/{namespace}/events"), &body)).await {
            Err(ApiError { code: 409, .. }) => Ok(false),
            sent => sent.map(|_| true),
        }
    }
}

impl Run<'_> {
    /// An event only informs, so failing to make one holds nothing else up.
    pub(super) async fn event(&mut self, event: &Event, identity: u64) -> Result<(), Halt> {
        if self.memory.result(identity).is_some() {
            return Ok(());
        }
        let later = Duration::from_secs(fastrand::u64(5..30));
        if self.applier.mode == Mode::Enforce && !self.applier.events.lock().try_take(Instant::now()) {
            self.report.retry_within(later);
            return Ok(());
        }
        match self.applier.record(&self.job.owner.plugin, event).await {
            Ok(made) if made || self.applier.mode != Mode::Enforce => {
                self.report.writes.push(Write {
                    verb: "event",
                    target: event.regarding.target(),
                    before: None,
                    after: None,
                });
            }
            Ok(_) if !(self.applier.may_write)() => return Err(Halt::Revoked),
            Ok(_) => {}
            Err(ApiError { code: 0 | 429 | 500.., .. }) => {
                self.report.retry_within(later);
                return Ok(());
            }
            Err(error) => tracing::warn!(plugin = self.job.owner.plugin, "cannot make an event: {error}"),
        }
        self.memory.remember(identity, 0);
        Ok(())
    }
}
