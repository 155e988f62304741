//! Keeps a group in being while an unfinished pod names it, and releases it afterwards.

use std::time::Duration;

use davit_sdk::views::Pod;
use davit_sdk::{Kind, Metadata, OwnerReference, Result, Timestamp, clock, effects, input, last_call, reads};
use serde::{Deserialize, Serialize};

use crate::contents::{self, Contents};
use crate::group::{self, GANG_SIZE, Group, Member, Naming};
use crate::owners::{self, Owner};
use crate::settings::Settings;

/// The key's state while its group has no unfinished pod. A restart loses it, which only delays the release.
#[derive(Serialize, Deserialize)]
struct Idle {
    group_uid: String,
    since: Timestamp,
}

pub fn reconcile(_hook: &str) -> Result<()> {
    let key = input::key()?;
    let Some(naming) = Naming::of(&key.name) else { return Ok(()) };
    let settings: Settings = input::settings()?;
    let group = group::read(&key.namespace, &key.name)?;

    // The newest pod stands for the group, since after a rollout it is the one that has the new template.
    let rank = |pod: &Metadata| (!pod.is_terminating(), pod.creation_timestamp);
    let mut current: Option<Metadata> = None;
    let mut last_created = None;
    for pod in group::members(&key.namespace, &key.name).iter() {
        let Member { metadata, status, .. } = pod?;
        last_created = last_created.max(metadata.creation_timestamp);
        if !status.is_finished() && current.as_ref().is_none_or(|best| rank(&metadata) > rank(best)) {
            current = Some(metadata);
        }
    }

    if let (None, Some(group)) = (&current, &group) {
        return release(group, naming, last_created, &settings);
    }
    last_call::clear_state();
    // A terminating pod holds its group, but gets no new one: Volcano or the garbage collector would delete it again.
    let Some(current) = current.filter(|pod| !pod.is_terminating()) else { return Ok(()) };
    let pod = reads::get(&Kind::POD, &key.namespace, &current.name).fields(contents::POD_FIELDS).fetch()?;
    match (pod, naming) {
        (None, _) => Ok(()),
        (Some(pod), Naming::Ours) => keep_own_group(&key.name, group.as_ref(), &pod),
        (Some(pod), Naming::Volcano) => keep_gang(&key.name, group.as_ref(), &pod, &settings),
    }
}

fn keep_own_group(name: &str, group: Option<&Group>, pod: &Pod) -> Result<()> {
    if group.is_some_and(|group| !group::is_managed(group)) {
        return Ok(());
    }
    let chain = owners::climb(&pod.metadata.namespace, &pod.metadata)?;
    // The name says which owner was meant, even if the rules have changed since the pod was linked.
    let height = chain.iter().position(|owner| group::name_for_owner(&owner.reference) == name);
    let is_for_pod = height.is_none() && group::is_named_for_pod(name);
    let min_member = chain.first().and_then(Owner::min_member).unwrap_or(1);
    let min_member = if is_for_pod { min_member.min(1) } else { min_member };
    let contents = Contents::new(pod, &chain, height.unwrap_or(0), min_member);
    match group {
        // What a vanishing owner gave the group, such as its queue, is not taken from the pods that still run.
        Some(_) if chain.iter().any(Owner::is_going) => Ok(()),
        // A pod of some other workload may join a group, but does not speak for it.
        Some(_) if height.is_none() && !is_for_pod => Ok(()),
        Some(group) => contents.update(group),
        None if is_for_pod => create(name, pod, Some(pod.owner_reference()), &contents),
        None => create(name, pod, height.and_then(|height| lasting_reference(&chain[height])), &contents),
    }
}

/// Looks after a group of Volcano's name if it is a gang's, whoever made it.
fn keep_gang(name: &str, group: Option<&Group>, pod: &Pod, settings: &Settings) -> Result<()> {
    let linked_size = pod.metadata.annotation(GANG_SIZE).and_then(|size| size.parse().ok());
    let is_direct_owners = pod.metadata.controller().is_some_and(|owner| group::volcano_name(owner) == name);
    let is_our_scheduler = linked_size.is_some() || settings.scheduler_names.contains(&pod.spec.scheduler_name);
    if !is_direct_owners || !is_our_scheduler {
        return Ok(());
    }
    let chain = owners::climb(&pod.metadata.namespace, &pod.metadata)?;
    let Some(direct) = chain.first() else { return Ok(()) };
    let contents = |size| Contents::new(pod, &chain, 0, size);
    match (group, direct.min_member(), linked_size) {
        (Some(_), ..) if chain.iter().any(Owner::is_going) => Ok(()),
        (Some(group), Some(size), _) if size > 1 || group::is_managed(group) => contents(size).update(group),
        (None, Some(size @ 2..), _) | (None, Some(size), Some(_)) | (None, None, Some(size)) => {
            create(name, pod, lasting_reference(direct), &contents(size))
        }
        _ => Ok(()),
    }
}

/// A group whose owner is going gets none, or the garbage collector would delete it as fast as it is made.
fn lasting_reference(owner: &Owner) -> Option<OwnerReference> {
    (!owner.is_going()).then(|| OwnerReference { block_owner_deletion: false, ..owner.reference.clone() })
}

fn create(name: &str, pod: &Pod, owner: Option<OwnerReference>, contents: &Contents) -> Result<()> {
    // Nothing else would tell the user why the pod is never scheduled.
    if let Some(failure) = last_call::failures()?.iter().find(|failure| failure.effect == "create") {
        effects::warning(&pod.target(), "PodGroupRefused", &format!("cannot make {name}: {}", failure.message));
    }
    contents.create(&pod.metadata.namespace, name, owner)
}

fn release(group: &Group, naming: Naming, last_created: Option<Timestamp>, settings: &Settings) -> Result<()> {
    let seconds = if group::is_managed(group) {
        Some(settings.release_after_seconds)
    } else if naming == Naming::Volcano && group::is_made_by_volcano(group) {
        if group.spec.min_member > 1 {
            Some(settings.release_after_seconds)
        } else {
            settings.sweep_leaked_after_seconds
        }
    } else {
        None
    };
    let Some(seconds) = seconds else { return Ok(()) };
    let now = clock::now();
    let idle = last_call::state::<Idle>()?.filter(|idle| idle.group_uid == group.metadata.uid);
    // A pod that is newer than the wait came and finished between two calls.
    let since = idle.map(|idle| idle.since).filter(|since| last_created <= Some(*since) || last_created > Some(now));
    let since = since.unwrap_or(now);
    let due = since + Duration::from_secs(seconds);
    if due <= now {
        return effects::delete(&group.target()).plan();
    }
    effects::requeue_after(due.since(now));
    last_call::set_state(&Idle { group_uid: group.metadata.uid.clone(), since })
}
