use std::time::Duration;

use davit_sdk::{Labels, Result, Selector, Value, input};
use serde::{Deserialize, Deserializer, de};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    #[serde(deserialize_with = "selector_or_labels")]
    pub node_selector: Selector,
    pub users: Vec<String>,
    max_hold_seconds: Option<u64>,
    pub guard_eviction_api: bool,
}

impl Settings {
    pub fn read() -> Result<Self> {
        input::settings()
    }

    pub fn max_hold(&self) -> Option<Duration> {
        self.max_hold_seconds.map(Duration::from_secs)
    }
}

/// A pod's `nodeSelector` is a plain map, so people write this one that way too.
fn selector_or_labels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Selector, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let selector = if value.get("matchLabels").or(value.get("matchExpressions")).is_some() {
        Selector::deserialize(value)
    } else {
        Labels::deserialize(value).map(|match_labels| Selector { match_labels, ..Selector::default() })
    };
    selector.map_err(|error| {
        de::Error::custom(format!(
            "nodeSelector must be a label selector or a map of labels, with \"true\" and numbers in quotes: {error}"
        ))
    })
}
