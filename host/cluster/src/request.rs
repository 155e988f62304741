//! Requests to the API server, with bodies as plain JSON, and its refusals.

use std::time::Duration;

use davit_api::{ReadError, Target, json};
use http::Method;

const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(10);

/// A refusal by the API server, or with code 0 a failure to get any answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub code: u16,
    pub message: String,
    names_object: bool,
    retry_after: Option<Duration>,
    /// Why no request was made, as when the kind is not served.
    unsent: Option<Box<ReadError>>,
}

impl ApiError {
    /// A 404 about the object itself. One that names no object is about the whole kind.
    pub fn is_object_missing(&self) -> bool {
        self.code == 404 && self.names_object
    }

    pub fn new(code: u16, message: impl std::fmt::Display) -> Self {
        Self { code, message: message.to_string(), names_object: false, retry_after: None, unsent: None }
    }

    pub(crate) fn missing(target: &Target) -> Self {
        Self { names_object: true, ..Self::new(404, format!("{target} not found")) }
    }

    pub(crate) fn is_not_served(&self) -> bool {
        matches!(self.unsent.as_deref(), Some(ReadError::NotServed(_)))
    }

    /// How long the server has asked to be left alone, with `Retry-After`.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// The same, with the wait that the value of a `Retry-After` header asks for.
    pub(crate) fn asking_to_wait(self, seconds: Option<&str>) -> Self {
        Self { retry_after: seconds.and_then(parse_delay), ..self }
    }

    /// Reads a Status, or whatever a proxy has sent in its place. `code` stands in where that has none.
    pub(crate) fn from_status(code: u16, body: &[u8]) -> Self {
        let code = json::member(body, "code").and_then(|code| json::text(code).parse().ok()).unwrap_or(code);
        let message = json::member(body, "message").map_or_else(|| String::from_utf8_lossy(body), json::text);
        let detail = |name| json::member(json::member(body, "details")?, name);
        Self {
            code,
            message: abridged(&without_addresses(message.trim())),
            names_object: detail("name").is_some(),
            retry_after: detail("retryAfterSeconds").and_then(|seconds| parse_delay(&json::text(seconds))),
            unsent: None,
        }
    }

    pub(crate) fn from_response(head: &http::response::Parts, body: &[u8]) -> Self {
        let status = Self::from_status(0, body);
        let asked = head.headers.get(http::header::RETRY_AFTER).and_then(|delay| parse_delay(delay.to_str().ok()?));
        Self { code: head.status.as_u16(), retry_after: asked.or(status.retry_after), ..status }
    }
}

impl From<ApiError> for ReadError {
    fn from(error: ApiError) -> Self {
        if let Some(original) = error.unsent {
            return *original;
        }
        match error.code {
            403 => Self::Unavailable(format!("the host's own account lacks the RBAC for this: {error}")),
            400 | 405 | 422 => Self::Other(error.message),
            _ => Self::Unavailable(error.message),
        }
    }
}

impl From<ReadError> for ApiError {
    fn from(error: ReadError) -> Self {
        Self { unsent: Some(Box::new(error.clone())), ..Self::new(0, error) }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::new(status.code, status.message),
            other => Self::new(0, root_cause(&other)),
        }
    }
}

/// Kubernetes 1.30 quotes a value with its pointers, as in `(*int64)(0xc00b011430)`. Those differ in each answer, which
/// would make one failure look like ever new ones.
fn without_addresses(message: &str) -> String {
    let mut parts = message.split(")(0x");
    let mut steady = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        steady.push_str(")(…");
        steady.push_str(part.trim_start_matches(|digit: char| digit.is_ascii_hexdigit()));
    }
    steady
}

/// A refusal quotes the whole value before it gives the cause, so a long one loses its middle.
fn abridged(message: &str) -> String {
    if message.len() <= 2000 {
        return message.to_owned();
    }
    let start = &message[..message.floor_char_boundary(1000)];
    let end = &message[message.floor_char_boundary(message.len() - 1000)..];
    format!("{start}…{end}")
}

fn parse_delay(seconds: &str) -> Option<Duration> {
    Some(Duration::from_secs(seconds.parse().ok()?).min(LONGEST_RETRY_AFTER))
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

#[derive(Clone, Debug)]
pub struct Request {
    method: Method,
    path: String,
    content_type: &'static str,
    accept: &'static str,
    body: Vec<u8>,
}

impl Request {
    fn new(method: Method, path: &str, content_type: &'static str, body: Vec<u8>) -> Self {
        Self { method, path: path.to_owned(), content_type, accept: "application/json", body }
    }

    pub fn get(path: &str) -> Self {
        Self::new(Method::GET, path, "application/json", Vec::new())
    }

    pub fn create(path: &str, object: &serde_json::Value) -> Self {
        Self::new(Method::POST, path, "application/json", json::to_vec(object))
    }

    pub fn delete(path: &str, options: &serde_json::Value) -> Self {
        Self::new(Method::DELETE, path, "application/json", json::to_vec(options))
    }

    pub fn merge(path: &str, changes: &serde_json::Value) -> Self {
        Self::new(Method::PATCH, path, "application/merge-patch+json", json::to_vec(changes))
    }

    pub fn json_patch(path: &str, operations: &serde_json::Value) -> Self {
        Self::new(Method::PATCH, path, "application/json-patch+json", json::to_vec(operations))
    }

    /// Server-side apply, which takes the fields from any other manager.
    pub fn apply(path: &str, object: &serde_json::Value) -> Self {
        Self::new(Method::PATCH, path, "application/apply-patch+yaml", json::to_vec(object)).with("force", "true")
    }

    /// Adds a query parameter.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.path.push(if self.path.contains('?') { '&' } else { '?' });
        self.path.push_str(&form_urlencoded::Serializer::new(String::new()).append_pair(name, value).finish());
        self
    }

    pub(crate) fn is_read(&self) -> bool {
        self.method == Method::GET
    }

    pub(crate) fn into_http(self) -> Result<http::Request<kube::client::Body>, ApiError> {
        let request = http::Request::builder()
            .method(self.method)
            .uri(self.path)
            .header("content-type", self.content_type)
            .header("accept", self.accept)
            .header("user-agent", concat!("davit/", env!("CARGO_PKG_VERSION")));
        request.body(self.body.into()).map_err(|error| ApiError::new(400, error))
    }

    /// Asks for another form of the reply.
    pub fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_reads_the_same_wherever_the_server_held_the_value() {
        let refusal = |address: &str| {
            let message = format!("Grace:(*int64)({address}), Mode:0x1a4, OS:(*core.PodOS)(nil): field is immutable");
            ApiError::from_status(422, serde_json::json!({"message": message}).to_string().as_bytes())
        };
        assert_eq!(refusal("0xc00b011430"), refusal("0xc006ab1170"));
        assert_eq!(refusal("0xc0").message, "Grace:(*int64)(…), Mode:0x1a4, OS:(*core.PodOS)(nil): field is immutable");
    }
}
