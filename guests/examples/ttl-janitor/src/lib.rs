//! Deletes objects of the kinds in the settings when their annotation says so.

use davit_sdk::configure::Adjustments;
use davit_sdk::effects::Propagation;
use davit_sdk::{Kind, Object, Result, Timestamp, clock, effects, input, json};
use serde::Deserialize;

davit_sdk::export!(configure, reconcile);

/// Its value is a time, or a duration counted from the object's creation.
const EXPIRES: &str = "ttl-janitor.examples.davit.dev/expires";
const EXPIRES_PATH: &str = "metadata.annotations['ttl-janitor.examples.davit.dev/expires']";

#[derive(Deserialize)]
struct Settings {
    kinds: Vec<Kind>,
}

fn configure() -> Result<Adjustments> {
    let Settings { kinds } = input::settings()?;
    let source = |kind: &Kind| json!({"apiVersion": kind.api_version, "kind": kind.kind, "where": {EXPIRES_PATH: []}});
    let mut adjustments = Adjustments::default();
    let hook = adjustments.reconcile("objects");
    hook.enabled = Some(true);
    hook.sources = Some(kinds.iter().map(source).collect());
    Ok(adjustments)
}

fn reconcile(_hook: &str) -> Result<()> {
    let object: Option<Object> =
        input::object(&[EXPIRES_PATH, "metadata.creationTimestamp", "metadata.deletionTimestamp"])?;
    let Some(object) = object.filter(|object| !object.metadata.is_terminating()) else { return Ok(()) };
    let Some(text) = object.metadata.annotation(EXPIRES) else { return Ok(()) };
    let now = clock::now();
    let created = object.metadata.creation_timestamp.unwrap_or(now);
    match text.parse::<Timestamp>().or_else(|_| clock::parse_duration(text).map(|lifetime| created + lifetime)) {
        Ok(expiry) if expiry > now => effects::requeue_after(expiry.since(now)),
        // Without a policy, the API server leaves a Job's pods behind.
        Ok(_) => effects::delete(&object.target()).propagation(Propagation::Background).plan()?,
        Err(_) => {
            let message = format!("{EXPIRES} is {text:?}, not a duration such as 7d or an RFC 3339 time");
            effects::warning(&object.target(), "BadExpiry", &message);
        }
    }
    Ok(())
}
