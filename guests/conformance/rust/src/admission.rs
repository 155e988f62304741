use std::sync::atomic::{AtomicU32, Ordering};

use davit_sdk::input::{self, Request};
use davit_sdk::{Patch, Result, json, verdict};
use serde::Deserialize;

use crate::{ConfigMap, mode};

static CALLS: AtomicU32 = AtomicU32::new(1);

pub fn admit(hook: &str) -> Result<()> {
    let request = input::request()?;
    match hook {
        "judge" => judge(&request),
        "edit" => edit(&request),
        _ => Err(format!("there is no hook {hook}").into()),
    }
}

fn judge(request: &Request) -> Result<()> {
    #[derive(Deserialize)]
    struct Large {
        pages: Vec<Vec<Vec<String>>>,
    }
    match request.name.as_str() {
        "describe" => describe(request)?,
        "deny" => verdict::deny("not today"),
        "throttle" => verdict::deny_with_code(429, "later"),
        "relent" => {
            verdict::deny("no");
            verdict::allow();
        }
        "fail" => return Err("cannot decide".into()),
        #[expect(clippy::panic, reason = "a crash is what this case is about")]
        "crash" => panic!("broken on purpose"),
        "count" => verdict::warn(&format!("call {}", CALLS.fetch_add(1, Ordering::Relaxed))),
        "large" => {
            let mut characters = 0;
            for _ in 0..50 {
                let object: Large = input::object(&[])?.ok_or("there is no object")?;
                characters += object.pages.iter().flatten().flatten().map(String::len).sum::<usize>();
            }
            verdict::warn(&format!("{characters} characters"));
        }
        _ => {}
    }
    Ok(())
}

fn describe(request: &Request) -> Result<()> {
    let Request { uid, operation, kind, resource, namespace, user_info, dry_run, .. } = request;
    let who = format!("{} {}", user_info.username, user_info.groups.join("+"));
    let run = if *dry_run { "dry" } else { "real" };
    verdict::warn(&format!("{} {}", input::plugin_name(), mode()?));
    verdict::warn(&format!("{uid} {operation} {} {} {namespace} {who} {run}", kind.kind, resource.resource));
    for (age, object) in [("new", input::object(&["data.colour"])?), ("old", input::old_object(&["data.colour"])?)] {
        let entries = |object: ConfigMap| object.data.iter().map(|(key, value)| format!("{key}={value}")).collect();
        verdict::warn(&format!("{age} {}", object.map_or(vec!["none".to_owned()], entries).join(",")));
    }
    Ok(())
}

fn edit(request: &Request) -> Result<()> {
    if request.name == "patch" {
        verdict::patch(&Patch::new().remove("/spec/hostPID"));
        verdict::patch(&Patch::new().add("/spec/priority", 0));
        return Ok(());
    }
    verdict::mutate(|pod| {
        pod["metadata"]["labels"]["conformance.example/a~b"] = json!("seen");
        pod["metadata"]["annotations"].as_object_mut().ok_or("there are no annotations")?.remove("drop");
        let containers = pod["spec"]["containers"].as_array_mut().ok_or("there are no containers")?;
        containers[0]["image"] = json!("new");
        containers.push(json!({"name": "sidecar", "image": "helper"}));
        Ok(())
    })
}
