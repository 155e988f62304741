//! One turn of one key: is it still ours, what does the guest want, and what came of that.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use davit_api::marks::{self, Owner};
use davit_api::plan::{Event, Reference, Severity};
use davit_api::query::Filter;
use davit_api::{Key, Kind, Plan, ReadError, Target};
use davit_cluster::apply::{Job, Memory, Report};
use davit_cluster::backoff::Backoff;
use davit_cluster::{Object, Reader};
use davit_sandbox::{Call, Input, LastCall, Outcome};

use super::Controller;
use super::queue::{Cause, Next, Turn};
use crate::observe::Write;
use crate::plugin::monitor::Would;
use crate::plugin::serving::Occasion;

const SHORTEST_REQUEUE: Duration = Duration::from_millis(50);
/// A call that takes longer than this is followed by a rest as long as itself.
const COSTLY: Duration = Duration::from_millis(50);

/// What is kept of a key between its turns.
pub struct Remembered {
    /// The last call's reads, which wake the key for as long as this is held.
    reader: Option<Arc<Reader>>,
    last: LastCall,
    writes: Memory,
    backoff: Backoff,
    /// What was last logged about it, so that a key which keeps failing is not a flood.
    pub complaint: Option<String>,
    /// What woke it for its latest turn.
    cause: String,
}

impl Default for Remembered {
    fn default() -> Self {
        let backoff = Backoff::new(Duration::from_millis(100), Duration::from_mins(2));
        Self {
            reader: None,
            last: LastCall::default(),
            writes: Memory::default(),
            backoff,
            complaint: None,
            cause: String::new(),
        }
    }
}

/// Whether a key is to be called.
enum Standing {
    Call(Option<Arc<Object>>),
    /// Its object is being deleted where the plugin may no longer act, and must not hang there.
    Release(Arc<Object>),
    /// It has left the plugin's scope, and its children stay as they are.
    Left,
}

impl Controller {
    pub(super) async fn reconcile(&self, turn: &mut Turn) -> Next {
        let owner =
            Owner { plugin: self.serving.name().to_owned(), hook: self.hook.name.clone(), key: Key::clone(&turn.key) };
        turn.remembered.reader = None;
        turn.remembered.cause = turn.cause.to_string();
        let result = match self.standing(&owner).await {
            Ok(Standing::Call(subject)) => self.call(&owner, subject, turn).await,
            Ok(Standing::Release(subject)) => {
                self.account(&owner, &turn.remembered.cause, &self.applier.set_finalizer(&owner, &subject, false).await)
                    .await
            }
            Ok(Standing::Left) => Ok(Next::default()),
            Err(error) => Err(error.to_string()),
        };
        let remembered = &mut turn.remembered;
        match result {
            Ok(next) => {
                remembered.backoff.reset();
                remembered.complaint = None;
                if next.again.is_none() && !next.keep && !self.queue.objects(&owner.key).0 {
                    self.serving.observer(&owner.hook).forget_gauges(&owner.key);
                }
                next
            }
            Err(error) => {
                if remembered.complaint.as_ref() != Some(&error)
                    && self.preview.is_none()
                    && self.serving.guest.may_log()
                {
                    tracing::warn!(plugin = owner.plugin, hook = owner.hook, key = %owner.key, "the reconcile failed, and will be retried: {error}");
                }
                remembered.complaint = Some(error);
                Next { again: Some((remembered.backoff.fail(), Cause::Retry)), ..Next::default() }
            }
        }
    }

    fn holds_finalizer(&self, object: &Object) -> bool {
        object.finalizers().contains(&marks::finalizer(self.serving.name(), &self.hook.name))
    }

    /// A key from a child's mark is checked like any other, since anyone who can edit the child could have written it.
    async fn standing(&self, owner: &Owner) -> Result<Standing, ReadError> {
        let (key, policy) = (&owner.key, &self.applier.policy);
        let namespace = key.namespace.as_deref();
        let Some(target) = key.target() else {
            let is_in_scope = |source: &davit_api::hooks::Source| {
                source.key.is_some() && policy.may_reconcile(&source.kind(), namespace, "-")
            };
            let is_ours = self.queue.objects(key).0 || self.hook.sources.iter().any(is_in_scope);
            return Ok(if is_ours { Standing::Call(None) } else { Standing::Left });
        };
        let sources =
            || self.hook.sources.iter().filter(|source| source.key.is_none() && source.kind() == target.kind());
        if sources().next().is_none() {
            return Ok(Standing::Left);
        }
        let watches = self.watches(&target.kind(), namespace);
        watches.iter().try_for_each(|watch| watch.problem().map_or(Ok(()), Err))?;
        let subject = watches.iter().find_map(|watch| watch.get(namespace, &target.name));
        let is_finalizing =
            subject.as_ref().is_some_and(|subject| subject.is_terminating() && self.holds_finalizer(subject));
        Ok(match (policy.may_reconcile(&target.kind(), namespace, &target.name), subject) {
            (false, Some(subject)) if is_finalizing && !self.is_newly_selected(&target).await? => {
                Standing::Release(subject)
            }
            (true, Some(subject))
                if is_finalizing || sources().any(|source| source.filter().matches(namespace, &subject.json)) =>
            {
                Standing::Call(Some(subject))
            }
            (true, None) if self.queue.objects(key).1 || self.applier.view.cluster().get(&target).await?.is_none() => {
                Standing::Call(None)
            }
            _ => Standing::Left,
        })
    }

    /// The policy's namespaces can lag behind the selector, and a finalizer must not be released on that account.
    async fn is_newly_selected(&self, target: &Target) -> Result<bool, ReadError> {
        let home = if target.kind().is_core("Namespace") { Some(&target.name) } else { target.namespace.as_ref() };
        let unselected = |home: &&String| self.applier.policy.selected.as_ref().is_some_and(|all| !all.contains(*home));
        let Some(home) = home.filter(unselected) else { return Ok(false) };
        let namespace =
            self.applier.view.cluster().get(&Target::new(&Kind::new("v1", "Namespace"), None, home)).await?;
        Ok(namespace.is_some_and(|namespace| self.serving.namespace_selector.matches_object(&namespace.json)))
    }

    /// Whether a key that has no objects has lost them for good, rather than to a selector.
    async fn is_gone(&self, key: &Key, has_had_objects: bool) -> Result<bool, ReadError> {
        let cluster = self.applier.view.cluster();
        if let Some(target) = key.target() {
            return Ok(cluster.get(&target).await?.is_none());
        }
        for (kind, by) in self.hook.sources.iter().filter_map(|source| Some((source.kind(), source.key.as_ref()?))) {
            let filter = Filter {
                namespace: key.namespace.clone(),
                conditions: [(by.path(), vec![key.name.clone()])].into(),
                ..Filter::default()
            };
            let watches = self.watches(&kind, key.namespace.as_deref());
            watches.iter().try_for_each(|watch| watch.problem().map_or(Ok(()), Err))?;
            let mut found = watches.iter().any(|watch| !watch.list(&filter).is_empty());
            // The cache holds objects whatever their labels. It is doubted only where it has never shown this key's.
            if !found && !has_had_objects {
                let first = |_| {
                    found = true;
                    ControlFlow::Break(())
                };
                cluster.list(&kind, &filter, first).await?;
            }
            if found {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn call(&self, owner: &Owner, subject: Option<Arc<Object>>, turn: &mut Turn) -> Result<Next, String> {
        if let Some(subject) = subject
            .as_ref()
            .filter(|subject| self.hook.finalizer && !subject.is_terminating() && !self.holds_finalizer(subject))
        {
            let next = self
                .account(owner, &turn.remembered.cause, &self.applier.set_finalizer(owner, subject, true).await)
                .await?;
            if next.again.is_some() {
                return Ok(next);
            }
        }
        let (queue, key) = (Arc::downgrade(&self.queue), turn.key.clone());
        let waker = move |changed: Option<&Target>| {
            queue.upgrade().inspect(|queue| queue.wake(&key, || changed.cloned().map_or(Cause::Kind, Cause::Changed)));
        };
        let reader =
            Arc::new(Reader::tracking(self.applier.view.clone(), self.applier.policy.clone(), Arc::new(waker)));
        let remembered = &mut *turn.remembered;
        remembered.reader = Some(reader.clone());

        let call = Call {
            last: remembered.last.clone(),
            ..self.serving.new_call(&owner.hook, Input::Reconcile(owner.key.clone()))
        };
        let (world, cause) = (self.host.world(Some(reader.clone())), remembered.cause.clone());
        let called =
            self.serving.call(&self.serving.guest, call, world, Occasion { cause: &cause, ..Occasion::default() });
        let Some(outcome) = self.stop.run_until_cancelled(called).await else { return Ok(Next::default()) };
        let result = match (outcome.plan(), &outcome.result) {
            (Some(plan), _) => self.carry_out(owner, subject.as_deref(), &reader, plan, &outcome, remembered).await,
            (None, failed) => {
                let error = failed.as_ref().err().map(ToString::to_string).unwrap_or_default();
                if self.serving.is_monitoring() && self.preview.is_none() {
                    self.serving.monitor.note(
                        &owner.hook,
                        Would::Fail,
                        &format!("would fail on {}: {error}", owner.key),
                    );
                }
                Err(error)
            }
        };
        reader.finish();
        let rest = if outcome.elapsed > COSTLY { outcome.elapsed.min(Duration::from_secs(1)) } else { Duration::ZERO };
        result.map(|next| Next { rest, ..next })
    }

    async fn carry_out(
        &self,
        owner: &Owner,
        subject: Option<&Object>,
        reader: &Reader,
        plan: &Plan,
        outcome: &Outcome,
        remembered: &mut Remembered,
    ) -> Result<Next, String> {
        let is_finalizing = subject.is_some_and(|subject| subject.is_terminating() && self.holds_finalizer(subject));
        let (has_objects, has_had_objects) = self.queue.objects(&owner.key);
        let (mut may_prune, mut keep) = (!outcome.read_failed, false);
        if !has_objects && !is_finalizing {
            let children = self.applier.children(owner, &self.hook.owns).await.map_err(|error| error.to_string())?;
            keep = !children.is_empty()
                || plan.effects.iter().any(|effect| matches!(effect, davit_api::Effect::Own { .. }));
            if may_prune && children.iter().any(|(child, _)| !plan.retains(child)) {
                may_prune = self.is_gone(&owner.key, has_had_objects).await.map_err(|error| error.to_string())?;
            }
        }
        let release = is_finalizing && may_prune && plan.requeue_after().is_none();
        let job = Job { owner, plan, reader, subject, prune: if may_prune { &self.hook.owns } else { &[] }, release };
        let report = self.applier.carry_out(job, &mut remembered.writes).await;
        remembered.last = LastCall { failures: report.failures.clone(), state: outcome.state.clone() };

        let requeue = plan.requeue_after().map(|delay| (delay.max(SHORTEST_REQUEUE), Cause::Requeue));
        // Not every failed read can wake the key, and it may have held back a prune or a finalizer.
        let reread = outcome.read_failed.then_some((Duration::from_secs(fastrand::u64(30..60)), Cause::Retry));
        let again = match self.account(owner, &remembered.cause, &report).await {
            Ok(next) => next.again,
            Err(error) if requeue.is_none() => return Err(error),
            Err(error) => {
                // One effect that keeps failing must not hold up the guest's own schedule.
                let mut backoff = remembered.backoff;
                if requeue.as_ref().is_some_and(|(delay, _)| *delay > backoff.fail()) {
                    return Err(error);
                }
                None
            }
        };
        Ok(Next {
            again: [again, requeue, reread].into_iter().flatten().min_by_key(|(delay, _)| *delay),
            keep,
            ..Next::default()
        })
    }

    /// Counts and reports what was written, and says when the rest is to be tried.
    async fn account(&self, owner: &Owner, cause: &str, report: &Report) -> Result<Next, String> {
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
