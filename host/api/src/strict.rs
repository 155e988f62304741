//! Turning JSON into the project's types, with errors that name the field and the nearest right name.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Field(String),
    Index(usize),
}

#[derive(Clone, Debug, thiserror::Error)]
pub struct Error {
    pub path: Vec<Step>,
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.path.iter().enumerate() {
            match step {
                Step::Field(name) if position == 0 => write!(f, "{name:.80}")?,
                Step::Field(name) => write!(f, ".{name:.80}")?,
                Step::Index(index) => write!(f, "[{index}]")?,
            }
        }
        write!(f, "{}{:.600}", if self.path.is_empty() { "" } else { ": " }, self.message)
    }
}

impl From<serde_path_to_error::Error<serde_json::Error>> for Error {
    fn from(error: serde_path_to_error::Error<serde_json::Error>) -> Self {
        let path = error.path().iter().filter_map(|segment| match segment {
            Segment::Seq { index } => Some(Step::Index(*index)),
            Segment::Map { key } | Segment::Enum { variant: key } => Some(Step::Field(key.clone())),
            Segment::Unknown => None,
        });
        let message = error.inner().to_string();
        // serde words these as "unknown field `a`, expected one of `b`, `c`", and offers no other form.
        let mut quoted = message.split('`').skip(1).step_by(2);
        let what = [("unknown field", "field"), ("unknown variant", "value")]
            .into_iter()
            .find(|(start, _)| message.starts_with(start));
        let message = match (what, quoted.next()) {
            (Some((_, what)), Some(name)) => unknown(what, name, &quoted.collect::<Vec<_>>()),
            _ => message.clone(),
        };
        Self { path: path.collect(), message }
    }
}

pub fn from_value<T: DeserializeOwned>(value: &Value) -> Result<T, Error> {
    Ok(serde_path_to_error::deserialize(value)?)
}

pub fn from_slice<T: DeserializeOwned>(json: &[u8]) -> Result<T, Error> {
    // Tracking the path costs time, so it is done only to explain a failure.
    serde_json::from_slice(json).map_err(|plain| {
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(json));
        tracked.err().map_or_else(|| Error { path: Vec::new(), message: plain.to_string() }, Error::from)
    })
}

/// Says that `name` is not among `known`, and offers the nearest one.
pub fn unknown(what: &str, name: &str, known: &[&str]) -> String {
    let name: String = name.chars().take(80).collect();
    let distance = |candidate: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &candidate.to_lowercase());
    match known.iter().min_by_key(|candidate| distance(candidate)) {
        Some(nearest) if distance(nearest) <= nearest.len().div_ceil(2) => {
            format!("unknown {what} `{name}`; did you mean `{nearest}`?")
        }
        Some(_) => format!("unknown {what} `{name}`; expected one of {}", known.join(", ")),
        None => format!("unknown {what} `{name}`"),
    }
}

/// Checks the `apiVersion` and `kind` that every file of Davit's starts with.
pub fn check_format(api_version: &str, kind: &str, expected_kind: &str) -> Result<(), String> {
    if kind != expected_kind {
        return Err(format!("its kind is {kind:.80?}, where {expected_kind} was expected"));
    }
    if api_version != crate::API_VERSION {
        return Err(format!(
            "its apiVersion is {api_version:.80?}; this version of Davit reads {}",
            crate::API_VERSION
        ));
    }
    Ok(())
}
