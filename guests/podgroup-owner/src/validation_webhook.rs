//! Before Volcano 1.12, its `/pods/validate` webhook refuses a pod whose group does not exist yet. A group cannot be
//! made before its pod, so linking a pod would get it refused.

use davit_sdk::{ErrorKind, Kind, Metadata, Result, Value, reads};
use serde::Deserialize;

const CONFIGURATION: Kind = Kind::of("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
const PATH: &str = "/pods/validate";
const OVERRIDE: &str = "set ignorePodValidationWebhook if Volcano is 1.12 or later";

#[derive(Deserialize)]
struct Configuration {
    metadata: Metadata,
    webhooks: Option<Vec<Value>>,
}

/// Why no pod may be linked, if that is so.
pub fn objection() -> Result<Option<String>> {
    let fields = ["webhooks.name", "webhooks.clientConfig.service.path", "webhooks.clientConfig.url"];
    let configurations: Vec<Configuration> = match reads::list(&CONFIGURATION).fields(&fields).fetch() {
        Err(error) if error.kind == ErrorKind::Forbidden => {
            return Ok(Some(format!(
                "No pod is linked, because the plugin cannot check for Volcano's {PATH} webhook: {error}. \
                 Grant that, or {OVERRIDE}."
            )));
        }
        listed => listed?,
    };
    let found = configurations.iter().find(|configuration| configuration.webhooks.iter().flatten().any(validates_pods));
    Ok(found.map(|Configuration { metadata, .. }| {
        format!(
            "No pod is linked, because Volcano's {PATH} webhook is registered (in {}), and before 1.12 it refuses a \
             pod whose group does not exist yet. Remove that webhook, or {OVERRIDE}.",
            metadata.name
        )
    }))
}

fn validates_pods(webhook: &Value) -> bool {
    let client = &webhook["clientConfig"];
    let ends_with = |value: &Value, end| value.as_str().is_some_and(|text| text.ends_with(end));
    ends_with(&webhook["name"], ".volcano.sh")
        && (ends_with(&client["service"]["path"], PATH) || ends_with(&client["url"], PATH))
}
