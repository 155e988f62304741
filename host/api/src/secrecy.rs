//! Where a Secret's values are, and blanking them.

use serde_json::Value;

pub const HIDDEN: &str = "(hidden)";
/// The JSON pointer of kubectl's copy of the whole object.
pub const LAST_APPLIED: &str = "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";

/// Replaces every value under this one, and tells whether there was any.
pub fn blank(value: &mut Value, with: &str) -> bool {
    match value {
        Value::Null => false,
        Value::Object(members) => members.values_mut().fold(false, |any, member| any | blank(member, with)),
        Value::Array(items) => items.iter_mut().fold(false, |any, item| any | blank(item, with)),
        other => {
            *other = with.into();
            true
        }
    }
}

/// Like [`blank`], for each of these places that the object has.
pub fn blank_at(object: &mut Value, places: &[(&str, &str)]) -> bool {
    places.iter().fold(false, |any, (at, with)| any | object.pointer_mut(at).is_some_and(|value| blank(value, with)))
}

/// Blanks a Secret's values. `encoded` is for those that are in base64.
pub fn hide_secret(secret: &mut Value, encoded: &str) -> bool {
    blank_at(secret, &[("/data", encoded), ("/stringData", HIDDEN), (LAST_APPLIED, HIDDEN)])
}
