//! PodGroups: their names, the marks that tell whose they are, and the pods that name them.

use davit_sdk::views::{PodStatus, Resources};
use davit_sdk::{Kind, Object, OwnerReference, Result, Unread, names, reads};
use serde::Deserialize;

pub const POD_GROUP: Kind = Kind::of("scheduling.volcano.sh/v1beta1", "PodGroup");
/// The annotation by which a pod names its group.
pub const GROUP_NAME: &str = "scheduling.k8s.io/group-name";
/// On a pod that was linked to a gang: its size then, in case the owner no longer says.
pub const GANG_SIZE: &str = "podgroup-owner.davit.dev/min-member";
/// The label of the groups that this plugin looks after.
pub const MANAGED: &str = "podgroup-owner.davit.dev/managed";

const OWN_PREFIX: &str = "davit-";
const POD_PREFIX: &str = "davit-pod-";
const VOLCANO_PREFIX: &str = "podgroup-";

pub type Group = Object<GroupSpec>;
pub type Member = Object<Unread, PodStatus>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupSpec {
    pub min_member: i32,
    pub min_resources: Option<Resources>,
}

/// Who chose a group's name.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    Ours,
    Volcano,
}

impl Naming {
    pub fn of(name: &str) -> Option<Self> {
        if name.starts_with(OWN_PREFIX) && names::is_generated(name) {
            Some(Self::Ours)
        } else {
            name.starts_with(VOLCANO_PREFIX).then_some(Self::Volcano)
        }
    }
}

pub fn name_for_owner(owner: &OwnerReference) -> String {
    names::generate(&format!("{OWN_PREFIX}{}-{}", owner.kind, owner.name), &[&owner.uid])
}

/// A pod has no UID at admission, so the request's stands in for it.
pub fn name_for_pod(name: &str, request_uid: &str) -> String {
    names::generate(&format!("{POD_PREFIX}{name}"), &[request_uid])
}

pub fn is_named_for_pod(name: &str) -> bool {
    name.starts_with(POD_PREFIX)
}

/// The name that Volcano's own controller gives the group of this owner's pods.
pub fn volcano_name(owner: &OwnerReference) -> String {
    format!("{VOLCANO_PREFIX}{}", owner.uid)
}

pub fn is_managed(group: &Group) -> bool {
    group.metadata.label(MANAGED).is_some()
}

/// A Volcano Job's group is named `JOB-UID`, so that of a Job named `podgroup` has to be told apart.
pub fn is_made_by_volcano(group: &Group) -> bool {
    (group.metadata.owner_references.iter())
        .any(|owner| volcano_name(owner) == group.metadata.name && !owner.api_version.starts_with("batch.volcano.sh/"))
}

/// Leaves out the status, which the scheduler rewrites all the time.
pub fn read(namespace: &str, name: &str) -> Result<Option<Group>> {
    let fields =
        ["metadata.labels", "metadata.annotations", "metadata.ownerReferences", "spec.minMember", "spec.minResources"];
    reads::get(&POD_GROUP, namespace, name).fields(&fields).fetch()
}

/// The pods that name a group. Only a few small fields are read, so that a group of thousands stays cheap.
pub fn members<'a>(namespace: &'a str, name: &'a str) -> reads::List<'a> {
    reads::list(&Kind::POD)
        .namespace(namespace)
        .matching("metadata.annotations['scheduling.k8s.io/group-name']", &[name])
        .fields(&["metadata.creationTimestamp", "metadata.deletionTimestamp", "status.phase"])
}
