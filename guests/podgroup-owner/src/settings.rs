//! The Plugin's settings. `plugin.yaml` describes each.

use davit_sdk::{Kind, OwnerReference, Result};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub scheduler_names: Vec<String>,
    pub release_after_seconds: u64,
    /// The default is here and not in the schema, where it would clash with the other spellings.
    #[serde(default = "default_rules", alias = "podgroup-level-rules", alias = "podgroupLevel")]
    pub rules: Vec<Rule>,
    pub sweep_leaked_after_seconds: Option<u64>,
    pub ignore_pod_validation_webhook: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    #[serde(alias = "apiversion")]
    api_version: String,
    kind: String,
    #[serde(default, alias = "adjust-level")]
    pub adjust_level: isize,
}

fn default_rules() -> Vec<Rule> {
    [("apps/v1", "Deployment", 0), ("batch/v1", "Job", 0), ("argoproj.io/v1alpha1", "Workflow", -1)]
        .map(|(version, kind, adjust_level)| Rule { api_version: version.into(), kind: kind.into(), adjust_level })
        .into()
}

impl Settings {
    /// A group without its version would be taken for the core group, and the rule would never match.
    pub fn validate(&self) -> Result<()> {
        match self.rules.iter().find(|rule| rule.api_version != "v1" && !rule.api_version.contains('/')) {
            Some(Rule { api_version, kind, .. }) => {
                Err(format!("the rule for {kind} has apiVersion {api_version}; write it in full, as in apps/v1").into())
            }
            None => Ok(()),
        }
    }
}

impl Rule {
    pub fn matches(&self, owner: &OwnerReference) -> bool {
        self.kind.eq_ignore_ascii_case(&owner.kind)
            && Kind::new(&self.api_version, &self.kind).group() == Kind::new(&owner.api_version, &owner.kind).group()
    }
}
