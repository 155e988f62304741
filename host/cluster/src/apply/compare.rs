//! Telling whether a write would change anything, although the server defaults and normalises fields.

use std::hash::{DefaultHasher, Hash, Hasher};

use davit_api::quantity;
use serde_json::Value;

/// Maps whose values the server rewrites in canonical form, such as `0.5` as `500m`.
const QUANTITY_MAPS: [&str; 4] = ["requests", "limits", "hard", "capacity"];

/// Whether the live object has everything that is wanted. It may have more.
pub fn satisfies(live: &Value, wanted: &Value) -> bool {
    satisfies_in(live, wanted, false)
}

fn satisfies_in(live: &Value, wanted: &Value, are_quantities: bool) -> bool {
    match (live, wanted) {
        (Value::Object(_) | Value::Null, Value::Object(members)) => members.iter().all(|(name, wanted)| {
            satisfies_in(
                &live[name],
                wanted,
                if wanted.is_object() { QUANTITY_MAPS.contains(&name.as_str()) } else { are_quantities },
            )
        }),
        (Value::Array(have), Value::Array(want)) => {
            have.len() == want.len() && have.iter().zip(want).all(|(a, b)| satisfies(a, b))
        }
        (Value::Null, Value::Array(want)) => want.is_empty(),
        (Value::String(have), _) if are_quantities => {
            let want = wanted.as_str().map_or_else(|| wanted.to_string(), str::to_owned);
            *have == want || quantity::nanos(have).is_some_and(|have| quantity::nanos(&want) == Some(have))
        }
        _ => live == wanted,
    }
}

/// A hash of the live object at the places that `wanted` names. While it is what it was right after a write, that write
/// need not be repeated, whatever the server made of it.
pub fn fingerprint(live: &Value, wanted: &Value) -> u64 {
    fn feed(live: &Value, wanted: &Value, hasher: &mut DefaultHasher) {
        match (live, wanted) {
            (Value::Object(_), Value::Object(members)) => members.iter().for_each(|(name, wanted)| {
                // The server moves a Secret's stringData into its data.
                feed(
                    &live[if name == "stringData" && live["kind"] == "Secret" { "data" } else { name }],
                    wanted,
                    hasher,
                );
            }),
            (Value::Array(have), Value::Array(want)) if have.len() == want.len() => {
                have.iter().zip(want).for_each(|(have, want)| feed(have, want, hasher));
            }
            _ => live.hash(hasher),
        }
    }
    let mut hasher = DefaultHasher::new();
    live["metadata"]["uid"].hash(&mut hasher);
    feed(live, wanted, &mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_and_canonical_quantities_are_no_difference() {
        let live = json!({"spec": [{"resources": {"limits": {"cpu": "500m", "pods": "1k"}}, "defaulted": 1}]});
        assert!(satisfies(
            &live,
            &json!({"spec": [{"resources": {"limits": {"cpu": "0.5", "pods": 1000}}, "env": []}], "x": {}})
        ));
    }

    #[test]
    fn a_changed_removed_or_added_value_is_a_difference() {
        for (live, wanted) in [
            (json!({"version": "1.10"}), json!({"version": "1.1"})),
            (json!({}), json!({"automount": false})),
            (json!({"args": ["a", "b"]}), json!({"args": ["a"]})),
        ] {
            assert!(!satisfies(&live, &wanted), "{live}");
            assert_ne!(fingerprint(&live, &wanted), fingerprint(&wanted, &wanted));
        }
    }
}
