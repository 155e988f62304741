//! Short ways to describe pods and wishes.

use davit_cgroup::{Claim, Container, Knob, Native, Pod, Target, Wishes};

pub const UID: &str = "0a1b-2c3d";

/// A pod with no native limits, whose running containers have their names as IDs.
pub fn pod(containers: &[&str]) -> Pod {
    let container = |name: &&str| Container {
        name: (*name).to_owned(),
        id: Some(format!("containerd://{name}")),
        native: Native::default(),
    };
    Pod { uid: UID.to_owned(), native: Native::default(), containers: containers.iter().map(container).collect() }
}

/// One owner's complete wishes. The empty name is the pod itself.
pub fn wishes(owner: &str, amounts: &[(&str, Knob, u64)]) -> Wishes {
    let amounts = amounts.iter().map(|(name, knob, amount)| {
        let container = (!name.is_empty()).then(|| (*name).to_owned());
        (Target { pod: UID.to_owned(), container, knob: *knob }, *amount)
    });
    Wishes::from([(owner.to_owned(), Claim { amounts: amounts.collect(), complete: true })])
}
