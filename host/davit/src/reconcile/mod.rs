//! Runs each plugin's reconcilers while this process leads.
//!
//! [`sources`] turns changes in the cache into keys, the [`queue`] hands each key to one task at a time, and [`key`]
//! calls the guest and has its plan carried out.

mod account;
mod key;
pub mod preview;
mod queue;
mod sources;
mod standing;

use std::sync::Arc;

use davit_api::hooks::Reconciler;
use davit_cluster::apply::{Applier, Mode};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::host::Host;
use crate::plugin::{Serving, Slot};
use crate::replica::Lead;
use queue::Queue;

/// One reconciler of one version, for one term of leadership.
struct Controller {
    host: Arc<Host>,
    serving: Arc<Serving>,
    hook: Reconciler,
    applier: Applier,
    queue: Arc<Queue>,
    stop: CancellationToken,
    /// Where a dry run's findings go.
    preview: Option<Arc<parking_lot::Mutex<preview::Preview>>>,
}

/// Whether the reconcilers of one can go on for the other, keeping what they remember.
fn is_same(a: &Serving, b: &Serving) -> bool {
    a.guest.is_same_version(&b.guest)
        && a.guest.hooks().reconcile == b.guest.hooks().reconcile
        && a.policy == b.policy
        && a.namespace_selector == b.namespace_selector
        && a.mode == b.mode
}

/// Ends, once no write is under way, when the plugin is removed or `shutdown` is cancelled.
pub async fn run(host: Arc<Host>, slot: Arc<Slot>, lead: Lead, shutdown: CancellationToken) {
    let (mut states, mut leading) = (slot.subscribe(), lead.watch());
    // Held from one version to the next, so that an upgrade lists nothing again.
    let mut watches = Vec::new();
    while !shutdown.is_cancelled() && !slot.removed.is_cancelled() {
        let leads = *leading.borrow_and_update();
        let serving = states.borrow_and_update().serving.clone().filter(|_| leads);
        drop(std::mem::replace(&mut watches, serving.as_deref().map(Serving::watches).unwrap_or_default()));
        let stop = CancellationToken::new();
        let mut running = serving.as_ref().map(|serving| start(&host, serving, &lead, &stop)).unwrap_or_default();
        let is_outdated = |state: &crate::plugin::State| match (&serving, &state.serving) {
            (Some(running), Some(now)) => !is_same(running, now),
            (running, now) => running.is_some() || (now.is_some() && leads),
        };
        tokio::select! {
            _ = states.wait_for(is_outdated) => {}
            Ok(()) = leading.changed() => {}
            () = slot.removed.cancelled() => {}
            () = shutdown.cancelled() => {}
        }
        stop.cancel();
        while running.join_next().await.is_some() {}
        slot.observer.metrics.guest.lock().clear_gauges();
    }
}

fn start(host: &Arc<Host>, serving: &Arc<Serving>, lead: &Lead, stop: &CancellationToken) -> JoinSet<()> {
    let Some(view) = serving.view.clone() else { return JoinSet::new() };
    let mode = if serving.is_monitoring() { Mode::Monitor } else { Mode::Enforce };
    let mut applier = Applier::new(view, serving.policy.clone(), mode, serving.guest.limits());
    let (lead, stopped) = (lead.clone(), stop.clone());
    applier.may_write = Arc::new(move || lead.holds() && !stopped.is_cancelled());
    let controller = |hook: &Reconciler| Controller {
        host: host.clone(),
        serving: serving.clone(),
        hook: hook.clone(),
        applier: applier.clone(),
        queue: Arc::new(Queue::new(serving.hook_metrics(&hook.name))),
        stop: stop.clone(),
        preview: None,
    };
    serving.guest.hooks().reconcile.iter().map(|hook| Arc::new(controller(hook)).run()).collect()
}

impl Controller {
    async fn run(self: Arc<Self>) {
        let mut workers = JoinSet::new();
        let work = async {
            let _subscriptions = self.subscribe().await;
            for _ in 0..self.serving.guest.limits().concurrency {
                workers.spawn(self.clone().work());
            }
            self.queue.keep_time().await;
        };
        self.stop.run_until_cancelled(work).await;
        while workers.join_next().await.is_some() {}
        self.queue.close();
    }

    async fn work(self: Arc<Self>) {
        while let Some(mut turn) = self.stop.run_until_cancelled(self.queue.next()).await {
            let next = self.reconcile(&mut turn).await;
            self.queue.done(turn, next);
            tokio::task::yield_now().await;
        }
    }
}
