//! Sells a node's idle capacity as extended resources, holds the pods that buy it to what they bought, and throttles
//! them when online work needs the CPU back.

mod advertise;
mod convert;
mod prediction;
mod protect;
mod settings;

use davit_sdk::configure::Adjustments;
use davit_sdk::views::{Node, PodSpec, PodStatus, Resources};
use davit_sdk::{Kind, Object, Result, input, last_call, node, reads};
use serde::{Deserialize, Serialize};

use crate::advertise::Offer;
use crate::prediction::Prediction;
use crate::protect::Throttle;
use crate::settings::{Resource, Settings};

davit_sdk::export!(configure, tick, reconcile = prediction::make);

const NODE_FIELDS: &[&str] = &["metadata.annotations", "status.capacity", "status.allocatable"];
const POD_FIELDS: &[&str] = &[
    "spec.priority",
    "spec.overhead",
    "spec.containers.name",
    "spec.containers.resources",
    "spec.initContainers.name",
    "spec.initContainers.resources",
    "spec.initContainers.restartPolicy",
    "status.phase",
];

type Pod = Object<PodSpec, PodStatus>;

#[derive(Default, Serialize, Deserialize)]
struct State {
    cpu: Offer,
    memory: Offer,
    throttle: Throttle,
}

fn configure() -> Result<Adjustments> {
    let settings: Settings = input::settings()?;
    settings.check()?;
    let mut adjustments = Adjustments::default();
    adjustments.node("reclaim").interval_seconds = Some(settings.interval_seconds);
    adjustments.reconcile("predictions").enabled = Some(settings.prediction_template.is_some());
    Ok(adjustments)
}

fn tick(_hook: &str) -> Result<()> {
    let settings: Settings = input::settings()?;
    let mut state: State = last_call::state()?.unwrap_or_default();
    let node: Node = input::object(NODE_FIELDS)?.ok_or("the Node does not exist")?;
    let (cpu, memory) = (settings.cpu(), settings.memory());
    let mut pods = buyers(&node.metadata.name, &cpu, &memory)?;
    let usage = node::usage()?;
    let prediction = Prediction::read(&settings, &node.metadata.name);

    let mut offered = Resources::new();
    for (resource, offer) in [(&cpu, &mut state.cpu), (&memory, &mut state.memory)] {
        let measured = if settings.use_measurement { offer.measure(&settings, resource, usage, &pods) } else { None };
        let busy = measured.max(prediction.peak(&settings, resource));
        offered.insert(resource.name.to_owned(), offer.decide(&settings, resource, &node, &pods, busy));
    }
    node::set_status(&offered);

    // The three controls are granted together, but a pod in kube-system or outside a podSelector has none.
    pods.retain(|pod| node::may_control(&pod.metadata.uid, node::Control::CpuQuota) == Ok(true));
    state.throttle.step(&settings, &node, usage.cpu_millicores, &pods);
    for pod in &pods {
        convert::limit(pod, &cpu, &memory, state.throttle.percent(pod));
    }
    last_call::set_state(&state)
}

/// The node's unfinished pods that hold either resource.
fn buyers(node: &str, cpu: &Resource, memory: &Resource) -> Result<Vec<Pod>> {
    let mut pods: Vec<Pod> = reads::list(&Kind::POD).matching("spec.nodeName", &[node]).fields(POD_FIELDS).fetch()?;
    pods.retain(|pod| !pod.status.is_finished() && (cpu.held_by(pod) > 0 || memory.held_by(pod) > 0));
    Ok(pods)
}
