//! Admission: names the group that a new pod belongs to.

use davit_sdk::views::Pod;
use davit_sdk::{ErrorKind, Labels, Result, input, verdict};

use crate::group::{self, GANG_SIZE, GROUP_NAME, Member};
use crate::owners::{self, Owner};
use crate::settings::Settings;

/// An error leaves the pod as it is, for Volcano's own controller to group.
pub fn admit(_hook: &str) -> Result<()> {
    let settings: Settings = input::settings()?;
    let fields = ["metadata.generateName", "metadata.annotations", "metadata.ownerReferences", "spec.schedulerName"];
    let Some(Pod { metadata, spec, .. }) = input::object(&fields)? else { return Ok(()) };
    if !settings.scheduler_names.contains(&spec.scheduler_name)
        || metadata.annotation(GROUP_NAME).is_some_and(|name| !name.is_empty())
    {
        return Ok(());
    }
    let request = input::request()?;
    let chain = owners::climb(&request.namespace, &metadata)?;
    let own_name = match owners::resolve(&chain, &settings.rules) {
        Some(owner) => group::name_for_owner(&owner.reference),
        None if metadata.name.is_empty() => group::name_for_pod(&metadata.generate_name, &request.uid),
        None => group::name_for_pod(&metadata.name, &request.uid),
    };
    // A gang has Volcano's own name, so that its pods meet in one group whichever of the two controllers links them.
    let link = if let Some(direct) = chain.first()
        && let Some(size) = gang_size(&request.namespace, direct)?
        && !has_pods_in(&request.namespace, &own_name, direct)?
    {
        Labels::from([
            (GROUP_NAME.into(), group::volcano_name(&direct.reference)),
            (GANG_SIZE.into(), size.to_string()),
        ])
    } else {
        Labels::from([(GROUP_NAME.into(), own_name)])
    };
    verdict::set_annotations(&link)
}

/// An existing group counts as well, since the owner may be of a kind that this plugin cannot read.
fn gang_size(namespace: &str, direct: &Owner) -> Result<Option<i32>> {
    if let Some(size @ 2..) = direct.min_member() {
        return Ok(Some(size));
    }
    match group::read(namespace, &group::volcano_name(&direct.reference)) {
        Err(error) if error.kind == ErrorKind::NotServed => Ok(None),
        found => Ok(found?.map(|group| group.spec.min_member).filter(|size| *size > 1)),
    }
}

/// An owner that becomes a gang while it runs stays in the group that its pods already have. On its own in a new
/// group, a replacement pod would never reach the gang's size.
fn has_pods_in(namespace: &str, name: &str, direct: &Owner) -> Result<bool> {
    for pod in group::members(namespace, name).owner(&direct.reference.uid).iter::<Member>() {
        let pod = pod?;
        if !pod.status.is_finished() && !pod.metadata.is_terminating() {
            return Ok(true);
        }
    }
    Ok(false)
}
