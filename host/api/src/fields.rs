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

/// `text` starts with the value, and may go on past it.
fn collect<'a>(text: &'a [u8], path: &[String], depth: usize, found: &mut Vec<Cow<'a, str>>) {
    if text.starts_with(b"[") {
        if depth < MAX_DEPTH {
            json::elements(text).for_each(|element| collect(element, path, depth + 1, found));
        }
    } else if let Some((name, rest)) = path.split_first() {
        if let Some(inner) = json::from_member(text, name) {
            collect(inner, rest, depth, found);
        }
    } else if let (value, _) = json::split_value(text)
        && value != b"null"
    {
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

    /// Copies from the value that `text` starts with, and gives what follows it, so that no byte is passed twice.
    fn copy<'a>(&self, text: &'a [u8], depth: usize, out: &mut Vec<u8>) -> &'a [u8] {
        match text {
            [b'{', inside @ ..] if !self.0.is_empty() => json::past_container(self.copy_members(inside, depth, out)),
            [b'[', inside @ ..] if !self.0.is_empty() && depth < MAX_DEPTH => {
                let mut rest = inside;
                out.push(b'[');
                while let Some(element) = json::next_value(rest) {
                    if rest.len() < inside.len() {
                        out.push(b',');
                    }
                    rest = self.copy(element, depth + 1, out);
                }
                out.push(b']');
                json::past_container(rest)
            }
            _ => {
                let (value, rest) = json::split_value(text);
                out.extend_from_slice(value);
                rest
            }
        }
    }

    /// Stops at the last member that is wanted, and gives the remainder of the object.
    fn copy_members<'a>(&self, mut rest: &'a [u8], depth: usize, out: &mut Vec<u8>) -> &'a [u8] {
        let (mut object, mut missing) = (ObjectWriter::open(out), self.0.len());
        while missing > 0
            && let Some((name, after)) = json::next_value(rest).map(json::split_value)
            && let Some(value) = json::next_value(after)
        {
            rest = if let Some(child) = self.0.get(json::text(name).as_ref()) {
                missing -= 1;
                child.copy(value, depth, object.name(name))
            } else {
                json::split_value(value).1
            };
        }
        object.close();
        rest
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
        match object.trim_ascii_start() {
            [b'{', inside @ ..] => self.0.copy_members(inside, 0, &mut out),
            other => self.0.copy(other, 0, &mut out),
        };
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

    fn random_value(random: &mut fastrand::Rng, depth: u32) -> Value {
        let count = random.usize(..4);
        match random.u8(..if depth == 0 { 3 } else { 7 }) {
            0 => Value::Null,
            1 => random.i8(..).into(),
            2 => "}\"]".repeat(count).into(),
            3 => (0..count).map(|_| random_value(random, depth - 1)).collect(),
            _ => ["a", "b", "c"][..count].iter().map(|name| (*name, random_value(random, depth - 1))).collect(),
        }
    }

    fn pruned(tree: &Tree, value: &Value) -> Value {
        match value {
            Value::Array(elements) => elements.iter().map(|element| pruned(tree, element)).collect(),
            Value::Object(members) if !tree.0.is_empty() => {
                members.iter().filter_map(|(name, inner)| Some((name, pruned(tree.0.get(name)?, inner)))).collect()
            }
            other => other.clone(),
        }
    }

    #[test]
    fn a_projection_equals_pruning_the_parsed_tree_and_survives_damage() {
        let mut random = fastrand::Rng::with_seed(3);
        let fields: Fields = serde_json::from_value(json!(["a.a", "a.c.b", "b.b.a", "c"])).unwrap();
        for _ in 0..5000 {
            let value = random_value(&mut random, 5);
            let mut text = if random.bool() { format!("{value:#}") } else { value.to_string() }.into_bytes();
            assert_eq!(serde_json::from_slice::<Value>(&fields.project(&text)).unwrap(), pruned(&fields.0, &value));
            text.remove(random.usize(..text.len()));
            assert!(fields.project(&text).len() <= 2 * text.len() + 2);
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
