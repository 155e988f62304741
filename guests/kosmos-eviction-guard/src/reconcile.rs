//! Reports a node's held pods, and finishes the evictions that Kubernetes gave up on.

use std::collections::BTreeMap;
use std::time::Duration;

use davit_sdk::views::Condition;
use davit_sdk::{Kind, Result, Timestamp, clock, effects, input, metrics, reads};

use crate::admit::way_out;
use crate::history;
use crate::node::{self, Hold, Situation};
use crate::pod::{self, DISRUPTION_TARGET, Pod};
use crate::settings::Settings;

/// A node can stand for tens of thousands of pods, which is more than one plan may change.
const PODS_PER_CALL: usize = 500;
const EVENTS_PER_NODE: u32 = 5000;
const BETWEEN_BATCHES: Duration = Duration::from_secs(1);
/// How long Kubernetes gets to evict a pod that shows no sign of its having tried.
const HEAD_START: Duration = Duration::from_mins(1);

#[derive(PartialEq)]
enum Step {
    Mark,
    Unmark,
    Evict,
}

#[derive(Default)]
struct Decision {
    is_held: bool,
    step: Option<Step>,
    /// When time alone changes the decision.
    revisit: Option<Timestamp>,
}

pub fn look_after_node(_hook: &str) -> Result<()> {
    let (settings, name) = (Settings::read()?, input::key()?.name);
    // The pods of a node that is gone are the pod garbage collector's.
    let Some(node) = node::get(&name).fetch()? else { return Ok(()) };
    let cached = Situation::of(&node, &settings);
    let situation = history::recall(&node.metadata.uid, cached.clone())?;
    // It has the plugin's name, so that two guards with different selectors never release each other's pods.
    let mark = format!("{}.eviction-guard.davit.dev/Held", input::plugin_name());

    let (held, steps) = survey(&name, &situation, &mark)?;
    if situation.is_guarded {
        metrics::set_gauge("held_pods", &[], held.into());
    }
    if steps.iter().any(|(step, _)| *step == Step::Evict) {
        let live = node::get(&name).live().fetch()?.map(|node| Situation::of(&node, &settings));
        if live != Some(cached) {
            effects::requeue_after(BETWEEN_BATCHES);
            return Ok(());
        }
    }
    steps.iter().try_for_each(|(step, pod)| carry_out(step, pod, &mark))
}

/// Reports and counts the held pods, picks a batch of steps, and asks for the next call.
fn survey(node: &str, situation: &Situation, mark: &str) -> Result<(u32, Vec<(Step, Pod)>)> {
    let now = clock::now();
    let mut pods = reads::list(&Kind::POD).matching("spec.nodeName", &[node]).fields(pod::FIELDS);
    if !situation.is_guarded || situation.taints.is_empty() {
        pods = pods.matching("status.conditions.type", &[mark]);
    }
    let (mut held, mut steps, mut revisit) = (0, Vec::new(), None);
    let mut reach = Reach::default();
    for pod in pods.iter() {
        let pod: Pod = pod?;
        if !pod::is_active(&pod) || !reach.covers(&pod)? {
            continue;
        }
        let mut decision = decide(&pod, situation, pod::condition(&pod, mark).is_some(), now);
        held += u32::from(decision.is_held);
        // Asked for in every call: the host makes each event once, and puts off those beyond its rate.
        if decision.is_held && held <= EVENTS_PER_NODE {
            effects::warning(&pod.target(), "EvictionHeld", &why_held(node));
        }
        match decision.step {
            Some(step) if steps.len() < PODS_PER_CALL => steps.push((step, pod)),
            Some(_) => decision.revisit = Some(now + BETWEEN_BATCHES),
            None => {}
        }
        revisit = revisit.into_iter().chain(decision.revisit).min();
    }
    if let Some(time) = revisit {
        effects::requeue_after(time.since(now));
    }
    Ok((held, steps))
}

fn decide(pod: &Pod, situation: &Situation, is_marked: bool, now: Timestamp) -> Decision {
    let wait_until = |time| Decision { revisit: Some(time), ..Decision::default() };
    let take = |step| Decision { step, ..Decision::default() };
    match (situation.hold(pod), situation.eviction_time(pod)) {
        (Some(hold), due) if is_marked || due.is_some_and(|due| due <= now) => Decision {
            is_held: true,
            step: (!is_marked).then_some(Step::Mark),
            revisit: if let Hold::Until(end) = hold { Some(end) } else { None },
        },
        (_, None) => take(is_marked.then_some(Step::Unmark)),
        (Some(_), Some(due)) => wait_until(due),
        (None, Some(due)) => {
            let was_tried = is_marked || pod::condition(pod, DISRUPTION_TARGET).is_some();
            let due = if was_tried { due } else { due + HEAD_START };
            if due <= now { take(Some(Step::Evict)) } else { wait_until(due) }
        }
    }
}

fn why_held(node: &str) -> String {
    format!("The eviction is held while node {node} is not ready. {}", way_out(node))
}

fn carry_out(step: &Step, pod: &Pod, mark: &str) -> Result<()> {
    let node = &pod.spec.node_name;
    match step {
        Step::Mark => pod::set_condition(pod, mark, "NodeNotReady", &why_held(node)),
        Step::Unmark => pod::remove_condition(pod, mark),
        Step::Evict => {
            let message = format!("The hold is over, and this pod does not tolerate the taints of node {node}.");
            // A Job's pod failure policy tells an eviction from a failure by this condition.
            if !pod::condition(pod, DISRUPTION_TARGET).is_some_and(Condition::is_true) {
                pod::set_condition(pod, DISRUPTION_TARGET, "DeletionByTaintManager", &message)?;
            }
            effects::delete(&pod.target()).independent().plan()?;
            effects::event(&pod.target(), "EvictionFinished", &message);
            Ok(())
        }
    }
}

/// The namespaces whose pods the plugin may touch. The host spares kube-system, and one forbidden write fails a plan.
#[derive(Default)]
struct Reach(BTreeMap<String, bool>);

impl Reach {
    fn covers(&mut self, pod: &Pod) -> Result<bool> {
        if let Some(known) = self.0.get(&pod.metadata.namespace) {
            return Ok(*known);
        }
        let allowed = reads::allowed("delete", &pod.target())?;
        self.0.insert(pod.metadata.namespace.clone(), allowed);
        Ok(allowed)
    }
}

#[cfg(test)]
mod tests {
    use davit_sdk::testing::{Host, Outcome};
    use davit_sdk::{Value, json};

    use super::*;
    use crate::fixtures::{at, dark_node, host, running_pod, with};

    fn run(host: &Host) -> Outcome {
        host.call(|| look_after_node("nodes")).unwrap()
    }

    fn deletes(outcome: &Outcome) -> usize {
        outcome.effects.iter().filter(|effect| effect.verb == "delete").count()
    }

    fn not_ready(status: &str, since: u64) -> Value {
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": at(since)});
        with(dark_node(), &json!({"status": {"conditions": [ready]}}))
    }

    #[test]
    fn a_large_node_is_evicted_in_batches() {
        let pods = (0..1200).map(|index| running_pod(&format!("web-{index}")));
        let outcome = run(&host(9000, &json!({"maxHoldSeconds": 600})).reconciling(dark_node()).objects(pods));
        assert_eq!((deletes(&outcome), outcome.requeue_after), (PODS_PER_CALL, Some(BETWEEN_BATCHES)));
    }

    #[test]
    fn a_large_node_is_counted_in_full_within_the_size_of_one_plan() {
        let pods = (0..5100).map(|index| running_pod(&format!("web-{index}")));
        let outcome = run(&host(9000, &json!({})).reconciling(dark_node()).objects(pods));
        let events = outcome.effects.iter().filter(|effect| effect.verb == "event").count();
        assert_eq!((events, outcome.effects.len() - events), (5000, PODS_PER_CALL));
        assert_eq!(outcome.metrics.values().collect::<Vec<_>>(), [&5100.0]);
    }

    #[test]
    fn the_maximum_counts_through_a_flip_but_starts_again_after_a_recovery() {
        let call = |seconds, node, state| {
            let host = host(seconds, &json!({"maxHoldSeconds": 600}));
            run(&host.reconciling(node).objects([running_pod("web")]).state(state))
        };
        let first = call(100, not_ready("False", 0), None);
        assert_eq!(deletes(&call(600, not_ready("Unknown", 200), first.state.clone())), 1);
        assert_eq!(deletes(&call(600, not_ready("False", 200), first.state)), 0);
    }

    #[test]
    fn a_taint_without_a_time_counts_from_when_it_was_first_seen() {
        let node = with(not_ready("True", 0), &json!({"spec": {"taints": [{"key": "repair", "effect": "NoExecute"}]}}));
        let toleration = json!({"key": "repair", "operator": "Exists", "tolerationSeconds": 100});
        let pod = with(running_pod("web"), &json!({"spec": {"tolerations": [toleration]}}));
        let call = |seconds, state| {
            run(&host(seconds, &json!({})).reconciling(node.clone()).objects([pod.clone()]).state(state))
        };
        let first = call(5000, None);
        assert_eq!((deletes(&first), first.requeue_after), (0, Some(Duration::from_secs(100) + HEAD_START)));
        assert_eq!(deletes(&call(5160, first.state)), 1);
    }
}
