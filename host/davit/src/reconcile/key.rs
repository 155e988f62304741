//! One turn of one key: the guest is called, and its plan is carried out.

use std::sync::Arc;
use std::time::Duration;

use davit_api::marks::Owner;
use davit_api::{Key, Plan, Target};
use davit_cluster::apply::{Job, Memory};
use davit_cluster::backoff::Backoff;
use davit_cluster::{Object, Reader};
use davit_sandbox::{Call, Input, LastCall, Outcome};

use super::Controller;
use super::queue::{Cause, Next, Turn};
use super::standing::Standing;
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
            if may_prune && !children.iter().map(|(child, _)| child).all(plan.retainer()) {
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
}
