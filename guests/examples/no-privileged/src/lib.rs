//! Refuses pods that have a privileged container of any sort.

use davit_sdk::{Result, input, verdict};
use serde::Deserialize;

davit_sdk::export!(admit);

#[derive(Deserialize)]
struct Pod {
    spec: Option<Spec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    containers: Option<Vec<Container>>,
    init_containers: Option<Vec<Container>>,
    ephemeral_containers: Option<Vec<Container>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    name: String,
    security_context: Option<SecurityContext>,
}

#[derive(Deserialize)]
struct SecurityContext {
    privileged: Option<bool>,
}

fn admit(_hook: &str) -> Result<()> {
    let mut names = privileged(input::object(&[])?);
    if !names.is_empty() {
        // A pod from before the plugin must still be able to lose its finalizers.
        let before = privileged(input::old_object(&[])?);
        names.retain(|name| !before.contains(name));
    }
    if !names.is_empty() {
        verdict::deny(&format!("privileged containers are not allowed: {}", names.join(", ")));
    }
    Ok(())
}

fn privileged(pod: Option<Pod>) -> Vec<String> {
    let lists =
        pod.and_then(|pod| pod.spec).map(|spec| [spec.containers, spec.init_containers, spec.ephemeral_containers]);
    let containers = lists.unwrap_or_default().into_iter().flatten().flatten();
    containers
        .filter(|container| container.security_context.as_ref().is_some_and(|context| context.privileged == Some(true)))
        .map(|container| container.name)
        .collect()
}
