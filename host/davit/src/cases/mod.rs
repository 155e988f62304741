//! `davit test`'s cases: reading them, running them offline, and judging what happened.

mod expect;
pub mod format;
pub mod junit;
mod pattern;
mod run;
mod suite;

pub use suite::{Suite, files_under};

/// How one case went.
#[derive(Debug, serde::Serialize)]
pub struct Report {
    pub file: String,
    pub name: String,
    pub seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}
