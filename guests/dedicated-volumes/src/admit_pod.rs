//! Gives a Job's pod its volumes, and gates it until the reconciler has seen that its claims are safe.

use davit_sdk::{OwnerReference, Result, Value, input, json, verdict};

use crate::job::{self, ANNOTATION, Job};
use crate::pod::{self, GATE, Pod};
use crate::request::{Request, Task};

pub fn add_volumes() -> Result<()> {
    let Some(pod) = input::object::<Pod>(&[])? else { return Ok(()) };
    let owner = pod.metadata.controller().filter(|owner| is_volcano_job(owner));
    let (Some(owner), Some(copy)) = (owner, pod.metadata.annotation(ANNOTATION)) else { return Ok(()) };

    // The cache may not have the Job yet, or its latest scale-up. Refusing a pod is costly, so ask before doing that.
    let namespace = input::request()?.namespace;
    let query = job::get(&namespace, &owner.name);
    let is_current = |job: &Job| job.spec.tasks.iter().any(|task| task.annotation() == Some(copy));
    let cached = query.fetch().ok().flatten().filter(is_current);
    if let Ok(outcome) = equip(&pod, owner, cached) {
        return outcome;
    }
    equip(&pod, owner, query.live().fetch()?).unwrap_or_else(|problem| {
        verdict::deny(&format!("pod {} would start without its volumes: {problem}", pod.metadata.name));
        Ok(())
    })
}

fn is_volcano_job(owner: &OwnerReference) -> bool {
    owner.kind == job::KIND.kind && owner.target("").kind.group() == job::KIND.group()
}

/// The outer error is a reason to refuse the pod.
fn equip(pod: &Pod, owner: &OwnerReference, job: Option<Job>) -> Result<Result<()>, String> {
    let job = job.filter(|job| job.metadata.uid == owner.uid);
    let job = job.ok_or_else(|| format!("there is no Job {} with the UID {}", owner.name, owner.uid))?;
    let request = Request::of(&job)?;
    request.check_collisions()?;
    let (task, index) = request
        .replica(&pod.metadata.name)
        .ok_or_else(|| format!("it is not a replica of a task of Job {} that has {ANNOTATION}", owner.name))?;
    check_mounts(task, index, &pod.spec)?;
    if task.volumes.is_empty() {
        return Ok(Ok(()));
    }
    Ok(verdict::mutate(|object| {
        let spec = &mut object["spec"];
        mount(spec, task, index);
        add_once(&mut spec["schedulingGates"], json!({"name": GATE}));
        if !pod.spec.node_name.is_empty() {
            pin_by_affinity(spec, &pod.spec.node_name);
        }
        Ok(())
    }))
}

fn volume_name(entry: usize) -> String {
    format!("dedicated-volume-{entry}")
}

/// Refuses a spec that has something else where a volume must go. What an earlier call of the hook added is fine.
pub fn check_mounts(task: &Task, index: i64, spec: &pod::Spec) -> Result<(), String> {
    for (at, volume) in task.volumes.iter().enumerate() {
        let (name, claim) = (volume_name(at), volume.claim_name(index));
        if spec.volumes.iter().any(|other| other.name == name && other.claim_name() != Some(&claim)) {
            return Err(format!("task {:?}: the volume name {name:?} is needed for {ANNOTATION}[{at}]", task.name));
        }
        for container in spec.all_containers() {
            let mut mounts = container.volume_mounts.iter();
            if let Some(mount) = mounts.find(|mount| mount.name != name && volume.entry.is_mounted_at(&mount.path)) {
                let problem =
                    format!("mountPath: {:?} is a duplicate of one in container {:?}", mount.path, container.name);
                return Err(task.blame(at, &problem));
            }
        }
    }
    Ok(())
}

fn mount(spec: &mut Value, task: &Task, index: i64) {
    for (at, volume) in task.volumes.iter().enumerate() {
        let name = volume_name(at);
        let source = json!({"name": name, "persistentVolumeClaim": {"claimName": volume.claim_name(index)}});
        add_once(&mut spec["volumes"], source);
        for list in ["initContainers", "containers"] {
            for container in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                add_once(&mut container["volumeMounts"], json!({"name": name, "mountPath": volume.entry.mount_path}));
            }
        }
    }
}

/// The API server refuses a gate on a pod that names its node.
fn pin_by_affinity(spec: &mut Value, node: &str) {
    verdict::warn(&format!("spec.nodeName became a node affinity for {node}, so that the pod can wait for its claims"));
    if let Some(fields) = spec.as_object_mut() {
        fields.remove("nodeName");
    }
    let required = &mut spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let terms = &mut required["nodeSelectorTerms"];
    if terms.as_array().is_none_or(Vec::is_empty) {
        *terms = json!([{}]);
    }
    for term in terms.as_array_mut().into_iter().flatten() {
        add_once(&mut term["matchFields"], json!({"key": "metadata.name", "operator": "In", "values": [node]}));
    }
}

/// Appends to a list, unless an item already has all of these fields.
fn add_once(list: &mut Value, item: Value) {
    let is_there = |other: &Value| item.as_object().into_iter().flatten().all(|(field, value)| other[field] == *value);
    match list.as_array_mut() {
        Some(items) if items.iter().any(is_there) => {}
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}
