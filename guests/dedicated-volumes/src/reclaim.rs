//! Frees the claims of a Job that has ended.

use std::collections::BTreeSet;
use std::time::Duration;

use davit_sdk::{Patch, Result, effects, input};

use crate::claim::{self, Claim};
use crate::job::Job;
use crate::pod::{self, Pod};
use crate::request::Request;

const PROTECTION: &str = "kubernetes.io/pvc-protection";
const CLAIMS_PER_CALL: usize = 1000;
const SOON: Duration = Duration::from_secs(1);

pub fn delete_claims(job: &Job, request: &Request) -> Result<()> {
    let mut claims: Vec<Claim> = claim::of_job(&job.metadata.namespace, &job.metadata.uid).fetch()?;
    claims.retain(|claim| {
        !claim.metadata.is_terminating()
            && claim::holder(claim).is_some()
            && claim::reclaim(claim).frees_at(&job.status)
            && request.names(&claim.metadata.name)
    });
    batch(&claims).iter().try_for_each(|claim| effects::delete(&claim.target()).independent().plan())
}

/// Kubernetes holds a deleted claim while any scheduled pod names it, even a finished one. The key is a Job's UID.
///
/// A gated pod does not count as a user: it is waiting for this very claim to go.
pub fn lift_protection() -> Result<()> {
    let key = input::key()?;
    let deleted = claim::of_job(&key.namespace, &key.name).matching("metadata.deletionTimestamp", &[]);
    let mut claims: Vec<Claim> = deleted.fetch()?;
    claims.retain(|claim| protection(claim).is_some() && claim::holder(claim).is_some());

    // The cached read is the one that wakes this key when a pod finishes.
    drop_those_in_use(&mut claims, &key.namespace, false)?;
    if drop_those_in_use(&mut claims, &key.namespace, true)? {
        effects::requeue_after(SOON);
    }
    for claim in batch(&claims) {
        let Some(position) = protection(claim) else { continue };
        let path = format!("/metadata/finalizers/{position}");
        let removal = Patch::new().test(&path, PROTECTION).remove(&path);
        effects::json_patch(&claim.target(), &removal).independent().plan()?;
    }
    Ok(())
}

/// Says whether it dropped any.
fn drop_those_in_use(claims: &mut Vec<Claim>, namespace: &str, live: bool) -> Result<bool> {
    if claims.is_empty() {
        return Ok(false);
    }
    let names: Vec<&str> = claims.iter().map(|claim| claim.metadata.name.as_str()).collect();
    let mut in_use = BTreeSet::new();
    let pods = pod::naming(namespace, &names);
    for pod in if live { pods.live() } else { pods }.iter() {
        let pod: Pod = pod?;
        if pod::may_use_volumes(&pod) {
            in_use.extend(pod.spec.claim_names().map(str::to_owned));
        }
    }
    claims.retain(|claim| !in_use.contains(&claim.metadata.name));
    Ok(!in_use.is_empty())
}

fn protection(claim: &Claim) -> Option<usize> {
    claim.metadata.finalizers.iter().position(|finalizer| finalizer == PROTECTION)
}

fn batch(claims: &[Claim]) -> &[Claim] {
    if claims.len() > CLAIMS_PER_CALL {
        effects::requeue_after(SOON);
    }
    &claims[..claims.len().min(CLAIMS_PER_CALL)]
}
