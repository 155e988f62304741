//! The source of `tests/compat/1.0/module.wasm`, kept to be read. That module is never built again.
//!
//! It uses the bindings directly, so that it depends on the contract alone and not on an SDK.
#![cfg(target_arch = "wasm32")]

use bindings::davit::plugin::{clock, effects, http, input, last_call, log, metrics, node, reads, types, verdict};
use bindings::exports::davit::plugin::{admission_hook, configure_hook, node_hook, reconcile_hook};
use serde_json::{Value, json};

#[allow(unsafe_code, clippy::pedantic, reason = "generated")]
mod bindings {
    use super::Frozen;

    wit_bindgen::generate!({ path: "../../../wit", world: "plugin" });
    export!(Frozen);
}

struct Frozen;

impl configure_hook::Guest for Frozen {
    fn configure() -> Result<Vec<u8>, String> {
        let greeting = parse(&input::settings())["greeting"].take();
        if greeting == "" {
            return Err("the greeting is empty".into());
        }
        let notice = format!("{} says {}", input::plugin_name(), text(&greeting));
        Ok(bytes(&json!({"node": {"limits": {"intervalSeconds": 5}}, "notice": notice})))
    }
}

impl admission_hook::Guest for Frozen {
    fn admit(hook: String) -> Result<(), String> {
        let request = parse(&input::request().unwrap_or_default());
        let object = found(input::object(&bytes(&json!({"fields": ["data"]}))))?;
        let old = found(input::old_object(&[]))?;
        verdict::deny(422, "the map asked to be denied");
        if !object["data"]["deny"].is_null() {
            return Ok(());
        }
        verdict::allow();
        verdict::warn(&format!("{hook} saw {}, from {}", text(&request["operation"]), old["data"]["value"]));
        let add = |key: &str, value: &Value| {
            verdict::patch(&bytes(&json!([{"op": "add", "path": format!("/data/{key}"), "value": value}])));
        };
        add("greeting", &parse(&input::settings())["greeting"]);
        if let Some(reply) = exchange(&object["data"]) {
            add("reply", &reply);
        }
        Ok(())
    }
}

impl reconcile_hook::Guest for Frozen {
    fn reconcile(hook: String) -> Result<(), String> {
        let (key, object) = (parse(&input::key().unwrap_or_default()), found(input::object(&[]))?);
        if object.is_null() {
            return Ok(());
        }
        if hook == "effects" {
            return use_every_effect(&key, &object);
        }
        if object["data"]["reply"].is_null() {
            effects::patch(&bytes(&key), &bytes(&json!({"data": {"reply": exchange(&object["data"])}})), &[]);
        }
        Ok(())
    }
}

fn use_every_effect(key: &Value, object: &Value) -> Result<(), String> {
    let (namespace, uid) = (&key["namespace"], &object["metadata"]["uid"]);
    let target = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": namespace, "name": name});
    let map = |name: &str, data: Value| {
        let metadata = json!({"namespace": namespace, "name": name});
        bytes(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))
    };
    let listing = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "namespace": namespace, "limit": 10, "fields": ["data"],
        "selector": {"matchLabels": {"example.com/hook": "effects"}}, "where": {"data.value": []},
    });
    let may = |kind: &str| {
        let access = json!({"verb": "delete", "apiVersion": "v1", "kind": kind, "namespace": namespace, "name": "a"});
        reads::allowed(&bytes(&access)).map_err(|error| error.message)
    };
    let kinds = answer(reads::kinds())?;
    let seen = json!({
        "got": found(reads::get(&bytes(key)))?["data"]["value"],
        "missing": found(reads::get(&bytes(&target("missing"))))?.to_string(),
        "listed": answer(reads::list(&bytes(&listing)))?["items"][0]["metadata"]["name"],
        "plural": kinds.as_array().into_iter().flatten().find(|kind| kind["kind"] == "ConfigMap").map(|kind| &kind["plural"]),
        "allowed": format!("{} {}", may("ConfigMap")?, may("Secret")?),
    });
    effects::own(&map("owned", seen), &bytes(&json!({"ownerReference": true})));
    effects::keep(&bytes(&json!({"name": "kept"})));
    effects::apply(&map("applied", json!({"by": "apply"})), &bytes(&json!({"independent": true})));
    effects::create(&map("created", json!({"by": "create"})), &[]);
    effects::patch(
        &bytes(key),
        &bytes(&json!({"data": {"by": "patch"}})),
        &bytes(&json!({"type": "merge", "uid": uid})),
    );
    effects::delete(&bytes(&target("doomed")), &bytes(&json!({"propagationPolicy": "Background"})));
    let mut regarding = key.clone();
    regarding["uid"] = uid.clone();
    effects::event(&bytes(&json!({"regarding": regarding, "type": "Normal", "reason": "Frozen", "message": "done"})));
    effects::requeue_after(3_600_000);

    let (state, failures) = (last_call::state().unwrap_or_default(), parse(&last_call::failures()));
    let state = String::from_utf8_lossy(&state);
    log::write(log::Level::Info, &format!("at {}, state {state:?}, failed with {}", clock::now(), failures[0]["code"]));
    last_call::set_state(b"called");
    metrics::add_counter("calls", &bytes(&json!({"hook": "effects"})), 1.0);
    metrics::set_gauge("maps", &[], 1.0);
    Ok(())
}

impl node_hook::Guest for Frozen {
    fn tick(_hook: String) -> Result<(), String> {
        log::write(log::Level::Info, &format!("on {}", node::name().map_err(|error| error.message)?));
        let used = answer(node::usage(&[]))?["cpuMillicores"].as_u64().unwrap_or(0);
        node::set_status(&bytes(&json!({"resources": {"example.com/cpu": (used / 1000).to_string()}})));
        let pods = answer(reads::list(&bytes(&json!({"apiVersion": "v1", "kind": "Pod"}))))?;
        for pod in pods["items"].as_array().into_iter().flatten() {
            let mut limits = json!({"pod": pod["metadata"]["uid"], "container": "main"});
            let usage = answer(node::usage(&bytes(&limits)))?;
            limits["cpuQuotaMillicores"] = usage["cpuMillicores"].clone();
            limits["cpuWeightMillicores"] = 100.into();
            limits["memoryLimitBytes"] = usage["memoryWorkingSetBytes"].clone();
            node::set_limits(&bytes(&limits));
        }
        Ok(())
    }
}

/// Sends a map's `request` with its `body`, and gives the reply or the error as JSON text.
fn exchange(data: &Value) -> Option<Value> {
    let reply = match http::send(data["request"].as_str()?.as_bytes(), text(&data["body"]).as_bytes()) {
        Ok(http::Response { head, body }) => {
            let start = String::from_utf8_lossy(&body[..body.len().min(200)]);
            json!({"head": parse(&head), "length": body.len(), "body": start})
        }
        Err(error) => {
            let kind = ["forbidden", "not-served", "unavailable", "other"][error.kind as usize];
            json!({"error": kind, "message": error.message})
        }
    };
    log::write(log::Level::Info, &format!("reply: {reply}"));
    Some(reply.to_string().into())
}

fn answer(result: Result<Vec<u8>, types::Error>) -> Result<Value, String> {
    found(result.map(Some))
}

fn found(result: Result<Option<Vec<u8>>, types::Error>) -> Result<Value, String> {
    Ok(parse(&result.map_err(|error| error.message)?.unwrap_or_default()))
}

fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap_or_default()
}

fn bytes(value: &Value) -> Vec<u8> {
    value.to_string().into_bytes()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
