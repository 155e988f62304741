//! The hooks that a module declares.

mod adjust;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::adjust::Adjustments;
use crate::fields::Path;
use crate::grants::{self, AdmissionGrant, NodeGrant, Operation, ResourceGrant, lists, lists_resource};
use crate::object::is_dns_label;
use crate::policy::protected;
use crate::query::{Conditions, Filter};
use crate::{Grants, Key, Kind, Selector, Target, Verb, is_default};

/// Short enough that plugin, hook and key fit in a field manager's name.
const MAX_NAME: usize = 36;
const MAX_HOOKS: usize = 64;
/// The API server takes 64, and the host adds some of its own.
const MAX_MATCH_CONDITIONS: usize = 56;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub admission: Vec<AdmissionHook>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reconcile: Vec<Reconciler>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub node: Vec<NodeHook>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AdmissionHook {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mutating: bool,
    #[serde(default)]
    pub rules: Vec<Rule>,
    #[serde(default)]
    pub failure_policy: FailurePolicy,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reinvocation_policy: ReinvocationPolicy,
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub object_selector: Selector,
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub namespace_selector: Selector,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_conditions: Vec<MatchCondition>,
    #[serde(default = "enabled")]
    pub enabled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rule {
    pub api_groups: Vec<String>,
    #[serde(default = "any_version")]
    pub api_versions: Vec<String>,
    pub resources: Vec<String>,
    pub operations: Vec<Operation>,
    #[serde(default)]
    pub scope: Scope,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    #[default]
    #[serde(rename = "*")]
    Any,
    Cluster,
    Namespaced,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReinvocationPolicy {
    #[default]
    Never,
    IfNeeded,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MatchCondition {
    pub name: String,
    pub expression: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reconciler {
    pub name: String,
    #[serde(default, rename = "for")]
    pub sources: Vec<Source>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owns: Vec<Kind>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub finalizer: bool,
    #[serde(default = "enabled")]
    pub enabled: bool,
}

/// Objects from which a reconciler's keys come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Source {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub selector: Selector,
    #[serde(default, rename = "where", skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<KeyBy>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum KeyBy {
    Label(String),
    Annotation(String),
    Field(Path),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NodeHook {
    pub name: String,
    #[serde(default = "default_interval")]
    pub interval_seconds: u32,
    #[serde(default = "enabled")]
    pub enabled: bool,
}

fn enabled() -> bool {
    true
}

fn any_version() -> Vec<String> {
    vec!["*".to_owned()]
}

fn default_interval() -> u32 {
    10
}

impl Rule {
    /// Whether a request falls under this rule, leaving aside its version and scope.
    pub fn matches(&self, group: &str, resource: &str, subresource: &str, operation: Operation) -> bool {
        lists(&self.api_groups, group)
            && lists_resource(&self.resources, resource, subresource)
            && self.operations.iter().any(|listed| listed.covers(operation))
    }
}

impl KeyBy {
    pub fn path(&self) -> Path {
        match self {
            Self::Label(name) => Path::label(name),
            Self::Annotation(name) => Path::annotation(name),
            Self::Field(path) => path.clone(),
        }
    }
}

impl Source {
    pub fn kind(&self) -> Kind {
        Kind::new(&self.api_version, &self.kind)
    }

    pub fn filter(&self) -> Filter {
        Filter { namespace: None, selector: self.selector.clone(), conditions: self.conditions.clone() }
    }

    /// The keys that an object belongs to, if it passes [`Self::filter`].
    pub fn keys(&self, namespace: Option<&str>, name: &str, object: &[u8]) -> Vec<Key> {
        let Some(key) = &self.key else { return vec![Target::new(&self.kind(), namespace, name).into()] };
        key.path()
            .values(object)
            .iter()
            .filter(|value| !value.is_empty())
            .map(|value| Key::value(namespace, value))
            .collect()
    }
}

impl AdmissionHook {
    pub fn needs(&self) -> Grants {
        let grant = |rule: &Rule| AdmissionGrant {
            api_groups: rule.api_groups.clone(),
            resources: rule.resources.clone(),
            operations: rule.operations.clone(),
            mutate: self.mutating,
        };
        Grants { admission: self.rules.iter().map(grant).collect(), ..Grants::default() }
    }

    fn validate(&self) -> Result<(), String> {
        for rule in &self.rules {
            if rule.api_groups.is_empty()
                || rule.api_versions.is_empty()
                || rule.resources.is_empty()
                || rule.operations.is_empty()
            {
                return Err(r#"a rule needs apiGroups ("" for the core group), resources and operations"#.into());
            }
            if let Some(resource) = rule.resources.iter().find(|name| name.contains(|c: char| c.is_ascii_uppercase())) {
                return Err(format!("{resource:?} is not a resource; write the lower-case plural, such as pods"));
            }
        }
        if self.match_conditions.len() > MAX_MATCH_CONDITIONS {
            return Err(format!("it has more than {MAX_MATCH_CONDITIONS} matchConditions"));
        }
        protected::check_rules(&self.rules)?;
        self.object_selector.validate().and(self.namespace_selector.validate())
    }
}

impl Reconciler {
    pub fn needs(&self) -> Grants {
        let reads: &[Verb] =
            if self.finalizer { &[Verb::Get, Verb::List, Verb::Patch] } else { &[Verb::Get, Verb::List] };
        let sources = self.sources.iter().map(|source| ResourceGrant::on(&source.kind(), reads));
        let children = self.owns.iter().map(|kind| ResourceGrant::on(kind, &[Verb::Create, Verb::Patch, Verb::Delete]));
        Grants { resources: sources.chain(children).collect(), ..Grants::default() }
    }

    fn validate(&self) -> Result<(), String> {
        for source in &self.sources {
            source.kind().validate()?;
            source.filter().validate()?;
            if self.finalizer && source.key.is_some() {
                return Err("a finalizer needs keys that are objects, so leave out `key`".into());
            }
        }
        self.owns.iter().try_for_each(Kind::validate)
    }
}

impl Hooks {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let admission = self.admission.iter().map(|hook| hook.name.as_str());
        admission
            .chain(self.reconcile.iter().map(|hook| hook.name.as_str()))
            .chain(self.node.iter().map(|hook| hook.name.as_str()))
    }

    /// Only the hooks whose `enabled` is as given.
    pub fn with_enabled(&self, enabled: bool) -> Self {
        let mut hooks = self.clone();
        hooks.admission.retain(|hook| hook.enabled == enabled);
        hooks.reconcile.retain(|hook| hook.enabled == enabled);
        hooks.node.retain(|hook| hook.enabled == enabled);
        hooks
    }

    /// Only the hooks that these grants cover.
    pub fn within(&self, grants: &Grants) -> Self {
        let mut hooks = self.clone();
        hooks.admission.retain(|hook| grants.missing(&hook.needs()).is_empty());
        hooks.reconcile.retain(|hook| grants.missing(&hook.needs()).is_empty());
        hooks.node.retain(|_| grants.node.is_some());
        hooks
    }

    /// The permissions that these hooks imply.
    pub fn needs(&self) -> Grants {
        let mut grants = Grants { node: self.node.first().map(|_| NodeGrant::default()), ..Grants::default() };
        self.needs_of_each().for_each(|needs| grants.extend(&needs));
        grants
    }

    fn needs_of_each(&self) -> impl Iterator<Item = Grants> {
        self.admission.iter().map(AdmissionHook::needs).chain(self.reconcile.iter().map(Reconciler::needs))
    }

    pub fn validate(&self) -> Result<(), String> {
        if self.names().count() > MAX_HOOKS {
            return Err(format!("there are more than {MAX_HOOKS} hooks"));
        }
        grants::check_size(self.needs_of_each()).map_err(|error| format!("hooks: {error}"))?;
        let mut seen = BTreeSet::new();
        for name in self.names() {
            if !is_dns_label(name) || name.len() > MAX_NAME {
                return Err(format!(
                    "{name:?} is not a hook name; use up to {MAX_NAME} lower-case letters, digits and dashes"
                ));
            }
            if !seen.insert(name) {
                return Err(format!("two hooks are named {name}"));
            }
        }
        let admission = self.admission.iter().map(|hook| (&hook.name, hook.validate()));
        let reconcile = self.reconcile.iter().map(|hook| (&hook.name, hook.validate()));
        let node = self.node.iter().filter(|hook| hook.interval_seconds == 0);
        let node = node.map(|hook| (&hook.name, Err("intervalSeconds must be at least 1".to_owned())));
        admission
            .chain(reconcile)
            .chain(node)
            .try_for_each(|(name, result)| result.map_err(|error| format!("hook {name}: {error}")))
    }
}
