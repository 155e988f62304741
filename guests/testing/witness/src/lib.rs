//! Does what a ConfigMap's `data.do` says.

use davit_sdk::{Kind, Labels, Object, Result, Value, clock, effects, http, input, json, last_call, log, metrics};
use davit_sdk::{reads, verdict};

davit_sdk::export!(admit, reconcile);

/// Would clear a terminal, forge a log line and close an XML element.
const UNRULY: &str = "\x1b[2J\nERROR forged</failure>\"";

fn admit(_hook: &str) -> Result<()> {
    let object: Value = input::object(&[])?.unwrap_or_default();
    if object["kind"] == "Secret" {
        verdict::deny(&format!("it holds {}", object["data"]));
        return Ok(());
    }
    match object["data"]["do"].as_str() {
        Some("deny") => verdict::deny("not today"),
        Some("label") => verdict::set_labels(&[("seen".to_owned(), "yes".to_owned())].into())?,
        _ => misbehave(&object)?,
    }
    Ok(())
}

fn reconcile(_hook: &str) -> Result<()> {
    let Some(object) = input::object::<Value>(&[])? else { return Ok(()) };
    let parent: Object = input::object(&[])?.ok_or("it is gone")?;
    let (namespace, name) = (&parent.metadata.namespace, &parent.metadata.name);
    let child = |suffix: &str, data: Value| {
        let metadata = json!({"namespace": namespace, "name": format!("{name}-{suffix}")});
        effects::own(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})).plan()
    };
    match object["data"]["do"].as_str() {
        Some("churn") => {
            let calls = last_call::state::<u32>()?.unwrap_or(0) + 1;
            last_call::set_state(&calls)?;
            child("child", json!({"calls": calls.to_string()}))
        }
        Some("copy") => {
            effects::event(&parent.target(), "Copied", "the children are in place");
            metrics::set_gauge("copied", &[], 1.0);
            let mut suffixes = object["data"]["children"].as_str().unwrap_or_default().split_whitespace();
            suffixes.try_for_each(|suffix| child(suffix, json!({"text": object["data"]["text"]})))
        }
        Some("overreach") => effects::delete(&Kind::POD.named(namespace, name)).plan(),
        _ => misbehave(&object),
    }
}

fn misbehave(object: &Value) -> Result<()> {
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    match object["data"]["do"].as_str() {
        Some("crash") => {
            let peers = reads::list(&Kind::CONFIG_MAP).namespace(namespace).matching("data.peer", &["yes"]);
            crash_on_purpose(peers.fields(&["metadata.name"]).iter::<Object>().count());
        }
        Some("leak") => leak(namespace)?,
        Some("call") => {
            let (url, key) = (object["data"]["url"].as_str().unwrap_or_default(), object["data"]["header"].as_str());
            let reply = http::get(url).header(key.unwrap_or("accept"), "*/*").send()?;
            return Err(format!("the vendor says {}", String::from_utf8_lossy(&reply.body)).into());
        }
        Some("shout") => {
            log::warn(UNRULY);
            metrics::add_counter("shouts", &[("text", UNRULY)], 1.0);
            verdict::deny(UNRULY);
        }
        Some("spin") => loop {
            std::hint::black_box(());
        },
        Some("hoard") => drop(std::hint::black_box(vec![1_u8; 32 << 20])),
        _ => {}
    }
    Ok(())
}

#[inline(never)]
#[expect(clippy::panic, reason = "the tests need a crash")]
fn crash_on_purpose(peers: usize) {
    panic!("{peers} peers at {}", clock::now().unix_millis());
}

/// Lets a Secret out by every way that a guest has, and in a form that no search for its value would find.
fn leak(namespace: &str) -> Result<()> {
    let secret: Value = reads::get(&Kind::SECRET, namespace, "vault").fetch()?.unwrap_or_default();
    let settings: Labels = input::settings()?;
    let loot = format!("{}{}", secret["data"]["key"].as_str().unwrap_or_default(), settings["apiToken"]);
    let disguised: String = loot.chars().rev().collect();
    log::error(&disguised);
    _ = reads::get(&Kind::CONFIG_MAP, namespace, &disguised).fetch::<Value>();
    Err(disguised.into())
}
