//! Two times that the cluster does not keep. Forgetting them only ever delays an eviction.

use std::collections::BTreeMap;

use davit_sdk::{Result, Timestamp, clock, last_call};
use serde::{Deserialize, Serialize};

use crate::node::Situation;

#[derive(Default, Serialize, Deserialize)]
struct History {
    node_uid: String,
    outage: Option<Outage>,
    /// When each taint that has no `timeAdded` was first seen.
    undated_taints: BTreeMap<String, Timestamp>,
}

#[derive(Serialize, Deserialize)]
struct Outage {
    readiness: String,
    /// The Ready condition's own time, which starts again at a flip between False and Unknown.
    changed: Timestamp,
    began: Timestamp,
}

/// Fills in what earlier calls saw, and records the same for the next.
pub fn recall(node_uid: &str, mut situation: Situation) -> Result<Situation> {
    let past = last_call::state::<History>()?.filter(|past| past.node_uid == node_uid).unwrap_or_default();
    let mut history = History { node_uid: node_uid.to_owned(), ..History::default() };

    if let Some(changed) = situation.not_ready_since {
        // The same status with a new time means that the node was Ready in between.
        let same_outage = past.outage.filter(|past| past.changed == changed || past.readiness != situation.readiness);
        let began = same_outage.map_or(changed, |past| past.began.min(changed));
        situation.not_ready_since = Some(began);
        history.outage = Some(Outage { readiness: situation.readiness.clone(), changed, began });
    }
    for taint in situation.taints.iter_mut().filter(|taint| taint.time_added.is_none() && !taint.marks_outage()) {
        let name = format!("{}={}", taint.key, taint.value);
        let first_seen = past.undated_taints.get(&name).copied().unwrap_or_else(clock::now);
        taint.time_added = Some(first_seen);
        history.undated_taints.insert(name, first_seen);
    }

    if history.outage.is_none() && history.undated_taints.is_empty() {
        last_call::clear_state();
    } else {
        last_call::set_state(&history)?;
    }
    Ok(situation)
}
