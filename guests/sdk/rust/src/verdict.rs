//! An admission hook's answer. A hook that says nothing allows the request.

use crate::json::encode;
use crate::{Labels, Patch, Result, Value, input, sys};

/// Refuses the request with status 403. Say what is wrong and how to mend it.
pub fn deny(message: &str) {
    deny_with_code(403, message);
}

pub fn deny_with_code(code: u16, message: &str) {
    sys::verdict::deny(code, message);
}

/// Takes back an earlier denial.
pub fn allow() {
    sys::verdict::allow();
}

pub fn warn(message: &str) {
    sys::verdict::warn(message);
}

/// Changes the object. This needs a mutating hook.
pub fn patch(patch: &Patch) {
    if !patch.is_empty() {
        sys::verdict::patch(&encode(patch));
    }
}

/// Hands the whole object to `change`, and patches what it changed. On DELETE it does nothing.
///
/// This and the two functions below start from the object as it arrived, without the hook's earlier patches. So use
/// each once in a call, and do not mix this one with the others.
pub fn mutate(change: impl FnOnce(&mut Value) -> Result<()>) -> Result<()> {
    mutate_fields(&[], change)
}

/// Sets these labels, and keeps the others.
pub fn set_labels(labels: &Labels) -> Result<()> {
    set_metadata("labels", "metadata.labels", labels)
}

/// Sets these annotations, and keeps the others.
pub fn set_annotations(annotations: &Labels) -> Result<()> {
    set_metadata("annotations", "metadata.annotations", annotations)
}

fn set_metadata(map: &str, path: &str, entries: &Labels) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    mutate_fields(&[path], |object| {
        for (key, value) in entries {
            object["metadata"][map][key] = value.as_str().into();
        }
        Ok(())
    })
}

/// Private, because setting a field that was left out of `fields` would replace what the object has there.
fn mutate_fields(fields: &[&str], change: impl FnOnce(&mut Value) -> Result<()>) -> Result<()> {
    if let Some(before) = input::object::<Value>(fields)? {
        let mut after = before.clone();
        change(&mut after)?;
        patch(&Patch::between(&before, &after));
    }
    Ok(())
}
