//! Claims, and the marks that say which Job one was made for.

use davit_sdk::{Kind, Object, Result, Value, effects, json, reads};

use crate::entry::Reclaim;
use crate::job::Job;

pub const JOB_UID: &str = "volumes.davit.dev/job-uid";
const JOB_NAME: &str = "volumes.davit.dev/job";
/// The claim's own name, so that a copy of it is nobody's.
const CLAIM_NAME: &str = "volumes.davit.dev/claim";
const RECLAIM: &str = "volumes.davit.dev/reclaim";

const KIND: Kind = Kind::PERSISTENT_VOLUME_CLAIM;
const FIELDS: &[&str] = &[
    "metadata.annotations['volumes.davit.dev/claim']",
    "metadata.annotations['volumes.davit.dev/job']",
    "metadata.annotations['volumes.davit.dev/reclaim']",
    "metadata.deletionTimestamp",
    "metadata.finalizers",
    "metadata.labels['volumes.davit.dev/job-uid']",
    "metadata.ownerReferences",
];

pub type Claim = Object;

pub fn get<'a>(namespace: &'a str, name: &'a str) -> reads::Get<'a> {
    reads::get(&KIND, namespace, name).fields(FIELDS)
}

/// The claims that are marked with a Job's UID.
pub fn of_job<'a>(namespace: &'a str, uid: &'a str) -> reads::List<'a> {
    reads::list(&KIND)
        .namespace(namespace)
        .matching("metadata.labels['volumes.davit.dev/job-uid']", &[uid])
        .fields(FIELDS)
}

/// The Job that a claim is marked for.
pub struct Holder<'a> {
    pub name: &'a str,
    pub uid: &'a str,
}

/// `None` for a claim that the plugin did not make.
pub fn holder(claim: &Claim) -> Option<Holder<'_>> {
    claim.metadata.annotation(CLAIM_NAME).filter(|name| *name == claim.metadata.name)?;
    Some(Holder { name: claim.metadata.annotation(JOB_NAME)?, uid: claim.metadata.label(JOB_UID)? })
}

/// A mark that cannot be read keeps the data.
pub fn reclaim(claim: &Claim) -> Reclaim {
    let mark = claim.metadata.annotation(RECLAIM).and_then(|text| serde_json::from_value(text.into()).ok());
    mark.unwrap_or(Reclaim::Retain)
}

pub fn create(name: &str, spec: &Value, reclaim: Reclaim, job: &Job) -> Result<()> {
    let mut metadata = marks(name, job, reclaim);
    metadata["name"] = name.into();
    metadata["namespace"] = job.metadata.namespace.as_str().into();
    if reclaim != Reclaim::Retain {
        metadata["ownerReferences"] = json!([job.owner_reference()]);
    }
    let claim = json!({"apiVersion": KIND.api_version, "kind": KIND.kind, "metadata": metadata, "spec": spec});
    effects::create(&claim).independent().plan()
}

/// Marks a retained claim for a later Job. It stays retained: the later Job's policy is not about the earlier data.
///
/// `claim` must come from a read that has its version, which lets only one of two Jobs take it.
pub fn take_over(claim: &Claim, job: &Job) -> Result<()> {
    let patch = json!({"metadata": marks(&claim.metadata.name, job, Reclaim::Retain)});
    effects::merge_patch(&claim.target(), &patch)
        .resource_version(&claim.metadata.resource_version)
        .independent()
        .plan()
}

fn marks(name: &str, job: &Job, reclaim: Reclaim) -> Value {
    json!({"labels": {JOB_UID: job.metadata.uid}, "annotations": {CLAIM_NAME: name, JOB_NAME: job.metadata.name, RECLAIM: reclaim}})
}
