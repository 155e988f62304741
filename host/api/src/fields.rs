//! Field paths, and copying only the named fields of an object.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::json::{self, ObjectWriter};

const MAX_DEPTH: usize = 32;

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a field path; write it like status.phase or metadata.labels['a.b/c']")]
pub struct InvalidPath(String);

/// A path such as `metadata.labels['a.b/c']`. It passes through arrays.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Path(Vec<String>);

impl Path {
    pub fn new<'a>(segments: impl IntoIterator<Item = &'a str>) -> Self {
        Self(segments.into_iter().map(str::to_owned).collect())
    }

    pub fn label(name: &str) -> Self {
        Self::new(["metadata", "labels", name])
    }

    pub fn annotation(name: &str) -> Self {
        Self::new(["metadata", "annotations", name])
    }

    pub fn owner_uid() -> Self {
        Self::new(["metadata", "ownerReferences", "uid"])
    }

    pub fn segments(&self) -> &[String] {
        &self.0
    }

    /// Every value at this path, as text. Null counts as absent.
    pub fn values<'a>(&self, object: &'a [u8]) -> Vec<Cow<'a, str>> {
        let mut found = Vec::new();
        collect(object, &self.0, 0, &mut found);
        found
    }
}

fn collect<'a>(value: &'a [u8], path: &[String], depth: usize, found: &mut Vec<Cow<'a, str>>) {
    if value.starts_with(b"[") {
        if depth < MAX_DEPTH {
            json::elements(value).for_each(|element| collect(element, path, depth + 1, found));
        }
    } else if let Some((name, rest)) = path.split_first() {
        if let Some(inner) = json::member(value, name) {
            collect(inner, rest, depth, found);
        }
    } else if value != b"null" {
        found.push(json::text(value));
    }
}

impl FromStr for Path {
    type Err = InvalidPath;

    fn from_str(text: &str) -> Result<Self, InvalidPath> {
        let invalid = || InvalidPath(text.chars().take(200).collect());
        let mut segments = Vec::new();
        let mut rest = text;
        loop {
            let (segment, after) = if let Some(quoted) = rest.strip_prefix("['") {
                quoted.split_once("']").ok_or_else(invalid)?
            } else if let Some(quoted) = rest.strip_prefix("[\"") {
                quoted.split_once("\"]").ok_or_else(invalid)?
            } else {
                rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()))
            };
            if segment.is_empty() || segments.len() == MAX_DEPTH {
                return Err(invalid());
            }
            segments.push(segment.to_owned());
            rest = match after.as_bytes().first() {
                None => return Ok(Self(segments)),
                Some(b'.') => &after[1..],
                Some(b'[') => after,
                Some(_) => return Err(invalid()),
            };
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, segment) in self.0.iter().enumerate() {
            match (segment.contains(['.', '[', '/']), index) {
                (true, _) => write!(f, "['{segment}']")?,
                (false, 0) => f.write_str(segment)?,
                (false, _) => write!(f, ".{segment}")?,
            }
        }
        Ok(())
    }
}

impl TryFrom<String> for Path {
    type Error = InvalidPath;

    fn try_from(text: String) -> Result<Self, InvalidPath> {
        text.parse()
    }
}

impl From<Path> for String {
    fn from(path: Path) -> Self {
        path.to_string()
    }
}

/// The fields that a read wants. The object's identity is always among them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Vec<Path>", into = "Vec<Path>")]
pub struct Fields(Tree);

/// A node without children stands for the whole value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Tree(BTreeMap<String, Tree>);

impl Tree {
    fn insert<S: AsRef<str>>(&mut self, path: &[S]) {
        let Some((name, rest)) = path.split_first() else { return self.0.clear() };
        match self.0.get_mut(name.as_ref()) {
            Some(child) if child.0.is_empty() => {}
            Some(child) => child.insert(rest),
            None => self.0.entry(name.as_ref().to_owned()).or_default().insert(rest),
        }
    }

    fn copy(&self, value: &[u8], depth: usize, out: &mut Vec<u8>) {
        match value.first() {
            Some(b'{') if !self.0.is_empty() => {
                let mut object = ObjectWriter::open(out);
                let wanted = json::members(value)
                    .filter_map(|(name, inner)| Some((name, inner, self.0.get(json::text(name).as_ref())?)));
                for (name, inner, child) in wanted.take(self.0.len()) {
                    child.copy(inner, depth, object.name(name));
                }
                object.close();
            }
            Some(b'[') if !self.0.is_empty() && depth < MAX_DEPTH => {
                out.push(b'[');
                for (index, element) in json::elements(value).enumerate() {
                    if index > 0 {
                        out.push(b',');
                    }
                    self.copy(element, depth + 1, out);
                }
                out.push(b']');
            }
            _ => out.extend_from_slice(value),
        }
    }

    fn paths(&self) -> Vec<Vec<String>> {
        if self.0.is_empty() {
            return vec![Vec::new()];
        }
        let below = self.0.iter().flat_map(|(name, child)| child.paths().into_iter().map(move |rest| (name, rest)));
        below.map(|(name, rest)| std::iter::once(name.clone()).chain(rest).collect()).collect()
    }
}

impl Fields {
    /// Only what identifies the object, for a reader that cares whether it exists.
    pub fn identity() -> Self {
        Vec::new().into()
    }

    pub fn project(&self, object: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(256);
        self.0.copy(object.trim_ascii_start(), 0, &mut out);
        out
    }

    pub fn is_metadata_only(&self) -> bool {
        self.0.0.keys().all(|name| matches!(name.as_str(), "apiVersion" | "kind" | "metadata"))
    }
}

/// The named fields of an object, or all of it.
pub fn project<'a>(fields: Option<&Fields>, object: &'a [u8]) -> Cow<'a, [u8]> {
    fields.map_or(Cow::Borrowed(object), |fields| Cow::Owned(fields.project(object)))
}

impl From<Vec<Path>> for Fields {
    fn from(paths: Vec<Path>) -> Self {
        const IDENTITY: [&[&str]; 5] =
            [&["apiVersion"], &["kind"], &["metadata", "name"], &["metadata", "namespace"], &["metadata", "uid"]];
        let mut tree = Tree::default();
        for path in IDENTITY {
            tree.insert(path);
        }
        for path in paths {
            tree.insert(&path.0);
        }
        Self(tree)
    }
}

impl From<Fields> for Vec<Path> {
    fn from(fields: Fields) -> Self {
        fields.0.paths().into_iter().map(Path).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const POD: &[u8] = br#"{"kind":"Pod","metadata":{"name":"p","labels":{"a.b/c":"1","d":"2"}},
        "spec":{"containers":[{"name":"x","image":"i"},{"name":"y"}],"priority":5},"status":null}"#;

    #[test]
    fn a_projection_keeps_the_shape_and_the_identity() {
        let fields: Fields =
            serde_json::from_value(json!(["spec.containers.image", "metadata.labels['a.b/c']"])).unwrap();
        assert_eq!(
            serde_json::from_slice::<Value>(&fields.project(POD)).unwrap(),
            json!({"kind": "Pod", "metadata": {"name": "p", "labels": {"a.b/c": "1"}},
                   "spec": {"containers": [{"image": "i"}, {}]}})
        );
        assert_eq!(serde_json::from_value::<Fields>(json!(fields)).unwrap(), fields);
    }

    #[test]
    fn a_whole_field_wins_over_its_parts_in_either_order() {
        for paths in [json!(["spec", "spec.priority"]), json!(["spec.priority", "spec"])] {
            let projected = serde_json::from_value::<Fields>(paths).unwrap().project(POD);
            assert_eq!(json::member(&projected, "spec"), json::member(POD, "spec"));
        }
    }

    #[test]
    fn values_pass_through_arrays() {
        let values = |path: &str| path.parse::<Path>().unwrap().values(POD);
        assert_eq!(values("spec.containers.name"), ["x", "y"]);
        assert_eq!(values("spec.priority"), ["5"]);
        assert!(values("status").is_empty());
    }

    #[test]
    fn malformed_paths_are_refused() {
        for path in ["", "a..b", "a.", "a[0]", "a['b", "a['b']c"] {
            assert!(path.parse::<Path>().is_err(), "{path}");
        }
    }
}
