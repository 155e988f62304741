//! The API server's own record of what it was asked.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use serde_json::Value;

/// All that the host asks, and everybody's writes.
pub(crate) const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Metadata, users: [davit]}
  - {level: None, users: ['system:apiserver']}
  - {level: Metadata, verbs: [create, update, patch, delete, deletecollection]}
";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    pub user: String,
    pub verb: String,
    /// The plural, with `/SUBRESOURCE` if there is one.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub code: u64,
    /// What admission and authorization noted of it.
    pub annotations: Value,
}

impl Request {
    /// Whether it asks for a lasting change.
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str()) && !self.uri.contains("dryRun=All")
    }
}

pub(crate) fn read(log: &Path) -> Vec<Request> {
    let log = fs::read_to_string(log).unwrap();
    // The last line may be half written.
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    // Kubernetes 1.30 can log the start of one watch twice.
    let mut seen = HashSet::new();
    events
        .filter(|event| seen.insert(format!("{} {}", event["auditID"], event["stage"])))
        .filter_map(|event| parse(&event))
        .collect()
}

fn parse(event: &Value) -> Option<Request> {
    let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
    // A watch is logged at its start and again at its end.
    let stage = if event["verb"] == "watch" { "ResponseStarted" } else { "ResponseComplete" };
    let resource = format!("{}/{}", text("/objectRef/resource"), text("/objectRef/subresource"));
    (event["stage"] == stage).then(|| Request {
        user: text("/user/username"),
        verb: text("/verb"),
        resource: resource.trim_end_matches('/').to_owned(),
        namespace: text("/objectRef/namespace"),
        name: text("/objectRef/name"),
        uri: text("/requestURI"),
        code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
        annotations: event["annotations"].clone(),
    })
}
