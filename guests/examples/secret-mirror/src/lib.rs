//! Keeps copies of a Secret in the namespaces that its annotation selects.
//!
//! Whoever may annotate a Secret can thereby add one to other namespaces, though never replace one.

use davit_sdk::{Kind, Labels, Object, Result, Selector, Target, effects, input, json, last_call, reads};
use serde::Deserialize;

davit_sdk::export!(reconcile);

/// Its value is a label selector, as `kubectl --selector` takes it.
const NAMESPACES: &str = "secret-mirror.examples.davit.dev/namespaces";

#[derive(Deserialize)]
struct Contents {
    r#type: Option<String>,
    data: Option<Labels>,
}

fn reconcile(_hook: &str) -> Result<()> {
    // Metadata comes from the cache, so a Secret without the annotation costs no request.
    let source: Option<Object> = input::object(&[&format!("metadata.annotations['{NAMESPACES}']")])?;
    let Some(source) = source else { return Ok(()) };
    match source.metadata.annotation(NAMESPACES).map(parse_selector) {
        None => Ok(()),
        Some(Ok(selector)) => mirror(&source.target(), &selector),
        Some(Err(error)) => {
            // A typing mistake must not take away the copies that are in use.
            effects::keep_all();
            effects::warning(&source.target(), "BadSelector", &format!("{NAMESPACES}: {error}"));
            Ok(())
        }
    }
}

fn parse_selector(text: &str) -> Result<Selector> {
    if text.trim().is_empty() {
        return Err("it is empty; to select every namespace, write kubernetes.io/metadata.name".into());
    }
    text.parse()
}

fn mirror(source: &Target, selector: &Selector) -> Result<()> {
    let Some(contents) = input::object::<Contents>(&["type", "data"])? else { return Ok(()) };
    for namespace in reads::list(&Kind::NAMESPACE).selector(selector).fields(&["metadata.deletionTimestamp"]).iter() {
        let Object { metadata: namespace, .. }: Object = namespace?;
        let target = Kind::SECRET.named(&namespace.name, &source.name);
        if namespace.name == source.namespace || namespace.is_terminating() || !reads::allowed("create", &target)? {
            continue;
        }
        let copy = json!({
            "apiVersion": "v1", "kind": "Secret",
            "metadata": {"name": target.name, "namespace": target.namespace},
            "type": contents.r#type.as_deref().unwrap_or("Opaque"),
            "data": contents.data.as_ref().unwrap_or(&Labels::new()),
        });
        effects::own(&copy).independent().plan()?;
    }
    for failure in last_call::failures()?.iter().filter(|failure| failure.effect == "own") {
        effects::warning(source, "NotMirrored", &format!("{}: {}", failure.target, failure.message));
    }
    Ok(())
}
