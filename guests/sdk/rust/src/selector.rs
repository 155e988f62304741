use serde::{Deserialize, Serialize};

use crate::json::or_default;
use crate::{Error, Labels, Result, names};

/// A label selector. An empty one matches everything, so unknown fields are refused rather than ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Selector {
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Labels::is_empty")]
    pub match_labels: Labels,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operator {
    In,
    /// Also matches objects that lack the label.
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    /// Matches objects that have this label.
    pub fn label(key: &str, value: &str) -> Self {
        Self { match_labels: [(key.to_owned(), value.to_owned())].into(), ..Self::default() }
    }

    pub fn and(mut self, key: &str, operator: Operator, values: &[&str]) -> Self {
        let values = values.iter().map(|&value| value.to_owned()).collect();
        self.match_expressions.push(Requirement { key: key.to_owned(), operator, values });
        self
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.matches(labels))
    }

    /// Fails if the API server would refuse this selector.
    pub fn validate(&self) -> Result<()> {
        for (key, value) in &self.match_labels {
            validate_label(key, std::slice::from_ref(value))?;
        }
        for Requirement { key, operator, values } in &self.match_expressions {
            validate_label(key, values)?;
            if matches!(operator, Operator::In | Operator::NotIn) == values.is_empty() {
                let mend = if values.is_empty() { "needs at least one value" } else { "takes no values" };
                return Err(format!("{operator:?} on the label {key} {mend}").into());
            }
        }
        Ok(())
    }
}

fn validate_label(key: &str, values: &[String]) -> Result<()> {
    if !names::is_label_key(key) {
        return Err(format!("{key:?} is not a valid label key").into());
    }
    let invalid = values.iter().find(|value| !names::is_label_value(value));
    invalid.map_or(Ok(()), |value| Err(format!("{value:?} is not a valid value for the label {key}").into()))
}

impl Requirement {
    fn matches(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        match self.operator {
            Operator::In => value.is_some_and(|value| self.values.contains(value)),
            Operator::NotIn => value.is_none_or(|value| !self.values.contains(value)),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }

    fn parse(term: &str) -> Option<Self> {
        let term = term.trim();
        let (key, operator, values) = if let Some((head, set)) = term.split_once('(') {
            let (key, word) = head.trim_end().rsplit_once(char::is_whitespace)?;
            let operator = match word {
                "in" => Operator::In,
                "notin" => Operator::NotIn,
                _ => return None,
            };
            (key, operator, set.strip_suffix(')')?.split(',').collect())
        } else if let Some((key, value)) = term.split_once("!=") {
            (key, Operator::NotIn, vec![value])
        } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
            (key, Operator::In, vec![value])
        } else if let Some(key) = term.strip_prefix('!') {
            (key, Operator::DoesNotExist, Vec::new())
        } else {
            (term, Operator::Exists, Vec::new())
        };
        let values = values.into_iter().map(|value| value.trim().to_owned()).collect();
        Some(Self { key: key.trim().to_owned(), operator, values })
    }
}

/// Reads the syntax of `kubectl --selector`, such as `team=web,tier in (a,b),!legacy`.
impl std::str::FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut selector = Self::default();
        if text.trim().is_empty() {
            return Ok(selector);
        }
        let mut in_set = false;
        let terms = text.split(|letter| {
            in_set = letter == '(' || (in_set && letter != ')');
            letter == ',' && !in_set
        });
        for term in terms {
            let requirement = Requirement::parse(term)
                .ok_or_else(|| format!("{term:?} is not a requirement such as team=web, tier in (a,b) or !legacy"))?;
            selector.match_expressions.push(requirement);
        }
        selector.validate().map(|()| selector)
    }
}
