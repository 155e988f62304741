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

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
struct Container {
    name: String,
    image: Option<String>,
    security_context: Option<SecurityContext>,
}

#[derive(Deserialize, PartialEq)]
struct SecurityContext {
    privileged: Option<bool>,
}

fn admit(_hook: &str) -> Result<()> {
    let containers = privileged(input::object(&[])?);
    // A pod from before the plugin may still change in other ways, or it could never lose its finalizers.
    if !containers.is_empty() && containers != privileged(input::old_object(&[])?) {
        let names: Vec<_> = containers.into_iter().map(|container| container.name).collect();
        verdict::deny(&format!("privileged containers are not allowed: {}", names.join(", ")));
    }
    Ok(())
}

fn privileged(pod: Option<Pod>) -> Vec<Container> {
    let Some(Pod { spec: Some(spec) }) = pod else { return Vec::new() };
    let all = [spec.containers, spec.init_containers, spec.ephemeral_containers].into_iter().flatten().flatten();
    all.filter(|container| container.security_context == Some(SecurityContext { privileged: Some(true) })).collect()
}
