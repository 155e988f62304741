//! Adds the labels in the settings to objects that lack them.

use davit_sdk::configure::Adjustments;
use davit_sdk::{Labels, Object, Result, input, names, verdict};
use serde::Deserialize;

davit_sdk::export!(configure, admit);

#[derive(Deserialize)]
struct Settings {
    labels: Labels,
}

/// An invalid label would make the API server refuse every object that it is added to.
fn configure() -> Result<Adjustments> {
    let Settings { labels } = input::settings()?;
    match labels.iter().find(|(key, value)| !names::is_label_key(key) || !names::is_label_value(value)) {
        Some((key, value)) => Err(format!("labels: {key}={value} is not a valid label, such as team=web").into()),
        None => Ok(Adjustments::default()),
    }
}

fn admit(_hook: &str) -> Result<()> {
    let Settings { mut labels } = input::settings()?;
    let object: Object = input::object(&["metadata.labels"])?.unwrap_or_default();
    labels.retain(|key, _| object.metadata.label(key).is_none());
    verdict::set_labels(&labels)
}

#[cfg(test)]
mod tests {
    use davit_sdk::json;
    use davit_sdk::testing::Host;

    #[test]
    fn adds_only_the_labels_that_are_missing() {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {"team": "mine"}}});
        let host = Host::new().settings(json!({"labels": {"team": "shop", "tier": "web"}})).creating(pod);
        let outcome = host.call(|| super::admit("objects")).unwrap();
        assert_eq!(outcome.object["metadata"]["labels"], json!({"team": "mine", "tier": "web"}));
    }
}
