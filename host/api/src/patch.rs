//! Applying a guest's JSON Patch without letting it grow or nest a document without bound.

use json_patch::PatchOperation;
use serde_json::Value;

const MAX_DEPTH: usize = 200;
/// Values that `move` and `copy` may carry in all. Each copy can double the document.
const MAX_CARRIED: usize = 200_000;

/// How deep a value is, and its weight: one for each value and for each 64 bytes of text.
fn measure(value: &Value) -> (usize, usize) {
    let sum = |(depth, weight): (usize, usize), (inner, more): (usize, usize)| (depth.max(inner + 1), weight + more);
    match value {
        Value::Array(items) => items.iter().map(measure).fold((0, 1), sum),
        Value::Object(members) => {
            members.values().map(measure).fold((0, 1 + members.keys().map(String::len).sum::<usize>() / 64), sum)
        }
        Value::String(text) => (0, 1 + text.len() / 64),
        _ => (0, 1),
    }
}

pub fn apply(document: &mut Value, operations: &[PatchOperation]) -> Result<(), String> {
    let mut carried = 0;
    for (index, operation) in operations.iter().enumerate() {
        let mut carry = |from: &str| {
            let (depth, weight) = document.pointer(from).map(measure).unwrap_or_default();
            carried += weight;
            depth
        };
        let depth = match operation {
            PatchOperation::Add(add) => measure(&add.value).0,
            PatchOperation::Replace(replace) => measure(&replace.value).0,
            PatchOperation::Copy(copy) => carry(copy.from.as_str()),
            PatchOperation::Move(moved) => carry(moved.from.as_str()),
            PatchOperation::Remove(_) | PatchOperation::Test(_) => 0,
        };
        if carried > MAX_CARRIED || depth + operation.path().count() > MAX_DEPTH {
            return Err(format!("operation {index} makes the object too large or too deep"));
        }
        json_patch::patch_unsafe(document, std::slice::from_ref(operation))
            .map_err(|error| format!("operation {index} fails at {:.200}: {}", error.path.as_str(), error.kind))?;
    }
    Ok(())
}

/// The shortest patch at hand that turns `before` into `after`, which `operations` did.
pub fn minimal(before: &Value, after: &Value, mut operations: Vec<PatchOperation>) -> Vec<PatchOperation> {
    operations.retain(|operation| !matches!(operation, PatchOperation::Test(_)));
    // A diff drops what did not change, but rewrites a whole list for one insertion at its head.
    let diff = json_patch::diff(before, after).0;
    if crate::json::to_vec(&diff).len() <= crate::json::to_vec(&operations).len() { diff } else { operations }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn operations(value: Value) -> Vec<PatchOperation> {
        serde_json::from_value(value).unwrap()
    }

    fn random_value(random: &mut fastrand::Rng, depth: u8) -> Value {
        match random.u8(..if depth == 0 { 2 } else { 4 }) {
            0 => Value::Null,
            1 => random.u8(..3).into(),
            2 => (0..random.u8(..4)).map(|_| random_value(random, depth - 1)).collect(),
            _ => ["a", "b/c", "~", ""]
                .into_iter()
                .filter_map(|name| Some((name, random_value(random, depth - 1))).filter(|_| random.bool()))
                .collect(),
        }
    }

    #[test]
    fn the_patch_that_is_sent_gives_the_intended_object() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..5000 {
            let (before, after) =
                (json!({"spec": random_value(&mut random, 4)}), json!({"spec": random_value(&mut random, 4)}));
            let sent = minimal(
                &before,
                &after,
                operations(json!([{"op": "replace", "path": "/spec", "value": after["spec"]}])),
            );
            assert_eq!(sent.is_empty(), before == after);
            let mut patched = before;
            apply(&mut patched, &sent).unwrap();
            assert_eq!(patched, after);
        }
    }

    #[test]
    fn copying_a_document_into_itself_is_stopped() {
        let doubling = (0..64).map(|n| json!({"op": "copy", "from": "/a", "path": format!("/a/{n}")})).collect();
        let error = apply(&mut json!({"a": {}}), &operations(doubling)).unwrap_err();
        assert!(error.contains("too large or too deep"), "{error}");
    }
}
