//! Follows the measured user's requests in the audit log, reading each line once so as to disturb little.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};

use davit_tests::Cluster;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Request {
    pub verb: String,
    #[serde(rename = "requestURI")]
    pub uri: String,
    stage: String,
}

impl Request {
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str())
    }

    pub fn path(&self) -> &str {
        self.uri.split('?').next().unwrap()
    }
}

pub struct Audit {
    log: BufReader<File>,
    line: String,
    seen: Vec<Request>,
}

impl Audit {
    pub fn from_now(cluster: &Cluster) -> Self {
        let mut log = File::open(cluster.kubeconfig().with_file_name("audit.log")).unwrap();
        log.seek(SeekFrom::End(0)).unwrap();
        Self { log: BufReader::new(log), line: String::new(), seen: Vec::new() }
    }

    pub fn requests(&mut self) -> &[Request] {
        while self.log.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
            if self.line.starts_with("{\"kind\":\"Event\"") && self.line.contains(r#""username":"davit""#) {
                let request: Request = serde_json::from_str(&self.line).unwrap();
                // A watch is logged at its start and again at its end.
                if (request.verb == "watch") == (request.stage == "ResponseStarted") {
                    self.seen.push(request);
                }
            }
            self.line.clear();
        }
        &self.seen
    }

    pub fn count(&mut self, wanted: impl Fn(&Request) -> bool) -> f64 {
        self.requests().iter().filter(|request| wanted(request)).count() as f64
    }
}
