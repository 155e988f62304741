//! What a node's state means for its pods: which are held, and when Kubernetes would evict them.

use std::time::Duration;

use davit_sdk::views::{Condition, NodeStatus};
use davit_sdk::{Kind, Object, Timestamp, clock, reads};
use serde::Deserialize;

use crate::pod::{self, Pod};
use crate::settings::Settings;
use crate::taint::{OUT_OF_SERVICE, Taint};

/// Heartbeats are left out, so that they wake nothing.
const FIELDS: &[&str] = &[
    "metadata.creationTimestamp",
    "metadata.labels",
    "spec.taints",
    "status.conditions.type",
    "status.conditions.status",
    "status.conditions.lastTransitionTime",
];

pub type Node = Object<Spec, NodeStatus>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    #[serde(deserialize_with = "davit_sdk::json::or_default")]
    taints: Vec<Taint>,
}

pub fn get(name: &str) -> reads::Get<'_> {
    reads::get(&Kind::NODE, "", name).fields(FIELDS)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    Indefinite,
    Until(Timestamp),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Situation {
    pub is_guarded: bool,
    /// The status of the Ready condition, or empty.
    pub readiness: String,
    /// `None` while the node is Ready.
    pub not_ready_since: Option<Timestamp>,
    /// Only those that evict.
    pub taints: Vec<Taint>,
    is_out_of_service: bool,
    max_hold: Option<Duration>,
    now: Timestamp,
}

impl Situation {
    pub fn of(node: &Node, settings: &Settings) -> Self {
        let now = clock::now();
        let taints: Vec<Taint> = node.spec.taints.iter().filter(|taint| taint.evicts()).cloned().collect();
        let ready = Condition::find(&node.status.conditions, "Ready");
        let not_ready_since = match ready {
            Some(ready) if ready.is_true() => None,
            _ => {
                let changed = ready.and_then(|ready| ready.last_transition_time);
                let tainted = taints.iter().filter(|taint| taint.marks_outage()).find_map(|taint| taint.time_added);
                Some(changed.or(tainted).or(node.metadata.creation_timestamp).unwrap_or(now))
            }
        };
        Self {
            is_guarded: settings.node_selector.matches(&node.metadata.labels),
            readiness: ready.map(|ready| ready.status.clone()).unwrap_or_default(),
            not_ready_since,
            taints,
            is_out_of_service: node.spec.taints.iter().any(|taint| taint.key == OUT_OF_SERVICE),
            max_hold: settings.max_hold(),
            now,
        }
    }

    /// Whether the guard holds this pod now, and until when if nothing changes.
    pub fn hold(&self, pod: &Pod) -> Option<Hold> {
        let is_dark = self.not_ready_since.is_some() || self.taints.iter().any(Taint::marks_outage);
        if !self.is_guarded || !is_dark || self.is_out_of_service || !pod::is_active(pod) || pod::has_opted_out(pod) {
            return None;
        }
        // A node that is Ready again has no maximum: its taint is about to go.
        let maximum = self.not_ready_since.zip(self.max_hold).map(|(since, max_hold)| since + max_hold);
        let other_taints = self.taints.iter().filter(|taint| !taint.marks_outage());
        match other_taints.filter_map(|taint| self.expiry(taint, pod)).chain(maximum).min() {
            None => Some(Hold::Indefinite),
            Some(end) => (self.now < end).then_some(Hold::Until(end)),
        }
    }

    /// When the pod's tolerations run out, or ran out. The leftover taint of a node that has recovered does not count.
    ///
    /// `DisruptionTarget` cannot tell this: Kubernetes resets it after two minutes, and it outlasts the outage.
    pub fn eviction_time(&self, pod: &Pod) -> Option<Timestamp> {
        let in_force = self.taints.iter().filter(|taint| !taint.marks_outage() || self.not_ready_since.is_some());
        in_force.filter_map(|taint| self.expiry(taint, pod)).min()
    }

    fn expiry(&self, taint: &Taint, pod: &Pod) -> Option<Timestamp> {
        let grace = taint.grace(&pod.spec.tolerations)?;
        let added = taint.time_added.or(self.not_ready_since.filter(|_| taint.marks_outage()));
        let start = added.unwrap_or(self.now).max(pod::bound_at(pod));
        // The API server's clock may be ahead of this one.
        Some(start.min(self.now) + grace)
    }
}
