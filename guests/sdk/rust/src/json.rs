//! Helpers for JSON as Kubernetes writes it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Error, Result};

/// Reads `null` as the default, as the API server does: `#[serde(default, deserialize_with = "or_default")]`.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub(crate) fn decode<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T> {
    // Checking the text once is cheaper than checking each string in it.
    let text = std::str::from_utf8(bytes).map_err(|error| unreadable(what, &error))?;
    serde_json::from_str(text).map_err(|error| unreadable(what, &error))
}

fn unreadable(what: &str, cause: &dyn std::fmt::Display) -> Error {
    Error::other(format_args!("cannot read {what}: {cause}"))
}

/// For the SDK's own types, which have only string keys and so cannot fail.
pub(crate) fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}
