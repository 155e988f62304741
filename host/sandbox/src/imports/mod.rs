//! The imports. Each decodes its JSON, asks the policy, and then reads from the world or adds to the output.
//!
//! A [`ReadError`] goes to the guest, which may handle it. A [`CallError`] ends the call.

mod effects;
mod reads;
mod report;

use davit_api::policy::Forbidden;
use davit_api::{ReadError, strict};
use serde::de::DeserializeOwned;

use crate::CallError;
use crate::bindings::types::{self, ErrorKind};
use crate::state::State;

type Json = Vec<u8>;
type Fallible<T> = wasmtime::Result<Result<T, types::Error>>;

fn decode<T: DeserializeOwned>(what: &str, json: &[u8]) -> Result<T, String> {
    strict::from_slice(if json.is_empty() { b"{}" } else { json }).map_err(|error| format!("{what}: {error}"))
}

impl types::Host for State {}

impl From<ReadError> for types::Error {
    fn from(error: ReadError) -> Self {
        let (kind, message) = match error {
            ReadError::Forbidden(message) => (ErrorKind::Forbidden, message),
            ReadError::NotServed(message) => (ErrorKind::NotServed, message),
            ReadError::Unavailable(message) => (ErrorKind::Unavailable, message),
            ReadError::Other(message) => (ErrorKind::Other, message),
        };
        Self { kind, message }
    }
}

impl From<Forbidden> for CallError {
    fn from(forbidden: Forbidden) -> Self {
        Self::Forbidden(forbidden.to_string())
    }
}
