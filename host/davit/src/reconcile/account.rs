//! Telling the operator what came of a plan.

use std::time::Duration;

use davit_api::Target;
use davit_api::marks::Owner;
use davit_api::plan::{Event, Reference, Severity};
use davit_cluster::apply::Report;

use super::Controller;
use super::queue::{Cause, Next};
use crate::observe::Write;
use crate::plugin::monitor::Would;

impl Controller {
    /// Counts and reports what was written, and says when the rest is to be tried.
    pub(super) async fn account(&self, owner: &Owner, cause: &str, report: &Report) -> Result<Next, String> {
        if let Some(preview) = &self.preview {
            preview.lock().note(&owner.key, report);
            return Ok(Next::default());
        }
        self.serving.observer(&owner.hook).acted(&owner.key, cause, &Write::all(report, self.serving.is_monitoring()));
        for write in &report.writes {
            if self.serving.is_monitoring() {
                self.serving.monitor.note(
                    &owner.hook,
                    Would::Write,
                    &format!("would {} {} for {}", write.verb, write.target, owner.key),
                );
            } else {
                tracing::debug!(plugin = owner.plugin, key = %owner.key, "{} {}", write.verb, write.target);
            }
        }
        for target in &report.contested {
            self.report_fight(owner, target).await;
        }
        if let Some(first) = report.failures.first() {
            return Err(first.to_string());
        }
        let retry = if report.stale { Some(Duration::from_millis(10)) } else { report.retry_after };
        Ok(Next { again: retry.map(|delay| (delay, Cause::Retry)), ..Next::default() })
    }

    async fn report_fight(&self, owner: &Owner, target: &Target) {
        let message =
            format!("someone keeps undoing what the plugin {} writes here, so its writes are throttled", owner.plugin);
        if self.serving.guest.may_log() {
            tracing::warn!(plugin = owner.plugin, object = %target, "{message}");
        }
        let watch = self.applier.view.watch_of(&self.applier.policy, target).ok();
        let uid = watch
            .and_then(|watch| watch.get(target.namespace.as_deref(), &target.name))
            .map(|object| object.uid.to_string());
        let event = Event {
            regarding: Reference::new(target.clone(), uid),
            severity: Severity::Warning,
            reason: "WriteFight".to_owned(),
            message,
        };
        if let Err(error) = self.applier.record(&owner.plugin, &event).await {
            tracing::debug!("cannot make an event: {error}");
        }
    }
}
