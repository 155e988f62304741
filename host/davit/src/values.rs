//! The values that flags of several commands take.

use std::time::Duration;

use davit_api::object::validate_namespace;
use davit_api::quantity;

pub fn timeout(text: &str) -> Result<Duration, String> {
    let duration = quantity::duration(text)?;
    if duration.is_zero() || duration > Duration::from_hours(24) {
        return Err("it must be above zero and at most 24h".into());
    }
    Ok(duration)
}

/// Kubernetes reads `8m` as thousandths of a byte, which rounds up to one.
pub fn size(text: &str) -> Result<u64, String> {
    match quantity::bytes(text)? {
        0 | 1 => Err("it is too small; write a size such as 8Mi".into()),
        bytes => Ok(bytes),
    }
}

pub fn namespace(text: &str) -> Result<String, String> {
    validate_namespace(Some(text)).map(|()| text.to_owned())
}
