//! What a module says about itself.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::grants::ResourceGrant;
use crate::object::is_dns_label;
use crate::{Grants, Hooks, Kind, Verb, is_default, quantity, strict};

pub const KIND: &str = "PluginManifest";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Manifest {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub version: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings_schema: Option<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub permissions: Grants,
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional_permissions: Grants,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: RequestedLimits,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cache: Vec<Kind>,
    /// File names in `plugin.yaml`, and whole objects once embedded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub crds: Vec<Value>,
    #[serde(default)]
    pub hooks: Hooks,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RequestedLimits {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<String>,
}

impl Manifest {
    pub fn validate(&self) -> Result<(), String> {
        strict::check_format(&self.api_version, &self.kind, KIND)?;
        if !is_dns_label(&self.name) {
            return Err(format!(
                "{:?} is not a plugin name; use up to 63 lower-case letters, digits and dashes",
                self.name
            ));
        }
        if self.version.is_empty()
            || self.version.len() > 64
            || !self.version.bytes().all(|byte| byte.is_ascii_graphic())
        {
            return Err(format!("{:.80?} is not a version such as 1.2.0", self.version));
        }
        self.permissions.validate().map_err(|error| format!("permissions: {error}"))?;
        self.optional_permissions.validate().map_err(|error| format!("optionalPermissions: {error}"))?;
        if let Some(memory) = &self.limits.memory {
            quantity::bytes(memory).map_err(|error| format!("limits.memory: {error}"))?;
        }
        self.cache.iter().try_for_each(Kind::validate).map_err(|error| format!("cache: {error}"))?;
        self.validator()?;
        self.hooks.validate()
    }

    /// What the plugin cannot start without.
    pub fn required(&self) -> Grants {
        let mut grants = self.permissions.clone();
        let cached = self.cache.iter().map(|kind| ResourceGrant::on(kind, &[Verb::Get])).collect();
        for implied in [self.hooks.with_enabled(true).needs(), Grants { resources: cached, ..Grants::default() }] {
            add_uncovered(&mut grants, implied);
        }
        grants
    }

    /// Everything that it asks for, which is what `grantRequested` grants.
    pub fn requested(&self) -> Grants {
        let mut grants = self.required();
        grants.extend(&self.optional_permissions);
        add_uncovered(&mut grants, self.hooks.with_enabled(false).needs());
        grants
    }

    fn validator(&self) -> Result<Option<jsonschema::Validator>, String> {
        let compiled = self.settings_schema.as_ref().map(jsonschema::validator_for).transpose();
        compiled.map_err(|error| format!("settingsSchema is not a valid JSON Schema: {error}"))
    }

    /// The settings that a guest sees: the operator's, with defaults, checked against the schema.
    pub fn settings(&self, given: &Map<String, Value>) -> Result<Value, String> {
        let mut settings = given.clone();
        let properties = self.settings_schema.as_ref().and_then(|schema| schema.get("properties")?.as_object());
        for (name, property) in properties.into_iter().flatten() {
            if let Some(default) = property.get("default") {
                settings.entry(name).or_insert_with(|| default.clone());
            }
        }
        let settings = Value::Object(settings);
        let Some(validator) = self.validator()? else { return Ok(settings) };
        let problems: Vec<String> =
            validator.iter_errors(&settings).take(10).map(|error| self.describe(&error)).collect();
        if problems.is_empty() { Ok(settings) } else { Err(problems.join("; ")) }
    }

    fn describe(&self, error: &jsonschema::ValidationError<'_>) -> String {
        let place = format!("settings{}", error.instance_path().to_string().replace('/', "."));
        if let jsonschema::error::ValidationErrorKind::AdditionalProperties { unexpected } = error.kind()
            && let Some(name) = unexpected.first()
        {
            let siblings = error.schema_path().to_string().replace("/additionalProperties", "/properties");
            let known = self.settings_schema.as_ref().and_then(|schema| schema.pointer(&siblings)?.as_object());
            let known: Vec<&str> = known.into_iter().flat_map(Map::keys).map(String::as_str).collect();
            return format!("{place}: {}", strict::unknown("field", name, &known));
        }
        format!("{place}: {error}")
    }
}

/// Adds only the rules that say something new, so that a manifest can narrow what its hooks imply.
fn add_uncovered(grants: &mut Grants, mut implied: Grants) {
    implied
        .resources
        .retain(|rule| !grants.missing(&Grants { resources: vec![rule.clone()], ..Grants::default() }).is_empty());
    grants.extend(&implied);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn manifest() -> Manifest {
        serde_json::from_value(json!({
            "apiVersion": crate::API_VERSION, "kind": KIND, "name": "p", "version": "1",
            "settingsSchema": {"additionalProperties": false, "properties": {"replicas": {"type": "integer", "default": 1}}},
            "hooks": {
                "reconcile": [{"name": "r", "for": [{"apiVersion": "v1", "kind": "Pod"}]}],
                "node": [{"name": "n", "enabled": false}],
            },
        }))
        .unwrap()
    }

    #[test]
    fn hooks_imply_permissions_and_disabled_ones_are_optional() {
        assert_eq!(Grants::default().missing(&manifest().required()), ["get Pod", "list Pod"]);
        assert_eq!(manifest().required().missing(&manifest().requested()), ["run on nodes"]);
    }

    #[test]
    fn settings_get_defaults_and_a_misspelling_gets_the_right_name() {
        assert_eq!(manifest().settings(&Map::new()), Ok(json!({"replicas": 1})));
        let error = manifest().settings(json!({"replcas": 2}).as_object().unwrap()).unwrap_err();
        assert_eq!(error, "settings: unknown field `replcas`; did you mean `replicas`?");
    }
}
