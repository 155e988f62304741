//! Turns a Website into a Deployment and a Service, and reports on them in its status.

use davit_sdk::{Kind, Object, Result, Unread, Value, effects, input, json, last_call, names, reads};
use serde::Deserialize;

davit_sdk::export!(reconcile);

#[derive(Default, Deserialize)]
struct Spec {
    image: String,
    replicas: Option<u32>,
    port: Option<u16>,
    resources: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rollout {
    observed_generation: i64,
    replicas: u32,
    ready_replicas: u32,
    updated_replicas: u32,
}

fn reconcile(_hook: &str) -> Result<()> {
    let site: Option<Object<Spec>> = input::object(&["spec", "metadata.generation", "metadata.deletionTimestamp"])?;
    // Asking for no children is what removes them.
    let Some(site) = site.filter(|site| !site.metadata.is_terminating()) else { return Ok(()) };
    let (name, namespace) = (names::fit(&site.metadata.name), &site.metadata.namespace);
    let replicas = site.spec.replicas.unwrap_or(1);
    let labels = json!({"examples.davit.dev/website": name});
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
    let container = json!({
        "name": "web",
        "image": site.spec.image,
        "ports": [{"name": "http", "containerPort": site.spec.port.unwrap_or(80)}],
        "resources": site.spec.resources.clone().unwrap_or_else(|| json!({})),
    });
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    });
    let service = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": metadata,
        "spec": {"selector": labels, "ports": [{"name": "http", "port": 80, "targetPort": "http"}]},
    });
    // Independent, so that the status can still say why one of them was refused.
    effects::own(&deployment).owner_reference().independent().plan()?;
    effects::own(&service).owner_reference().independent().plan()?;

    let current: Option<Object<Unread, Rollout>> =
        reads::get(&Kind::DEPLOYMENT, namespace, &name).fields(&["metadata.generation", "status"]).fetch()?;
    let message = last_call::failures()?.into_iter().find(|failure| failure.effect == "own").map(|own| own.message);
    let is_rolled_out = current.as_ref().is_some_and(|Object { metadata, status, .. }| {
        status.observed_generation == metadata.generation
            && [status.replicas, status.updated_replicas, status.ready_replicas] == [replicas; 3]
    });
    let status = json!({
        "observedGeneration": site.metadata.generation,
        "ready": is_rolled_out && message.is_none(),
        "readyReplicas": current.map_or(0, |deployment| deployment.status.ready_replicas),
        "url": format!("http://{name}.{namespace}.svc"),
        "message": message,
    });
    effects::merge_patch(&site.target(), &json!({"status": status})).status().plan()
}
