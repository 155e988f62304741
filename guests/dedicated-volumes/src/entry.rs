//! Reads the annotation of one task.

use davit_sdk::{Value, names};
use serde::{Deserialize, Serialize};

use crate::claim_spec;
use crate::job::Status;

const MOST_ENTRIES: usize = 64;
/// Room in a claim's name for any replica index.
const LONGEST_INDEX: &str = "2147483647";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Reclaim {
    #[default]
    OnJobDeletion,
    Retain,
    OnSuccess,
    OnCompletion,
}

impl Reclaim {
    pub fn frees_at(self, status: &Status) -> bool {
        match self {
            Self::OnSuccess => status.has_succeeded(),
            Self::OnCompletion => status.has_ended(),
            Self::OnJobDeletion | Self::Retain => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an entry with a mountPath")]
pub struct Entry {
    pub mount_path: String,
    pub generate_name: Option<String>,
    pub volume_claim_name: Option<String>,
    pub volume_claim: Option<Value>,
    pub reclaim: Option<Reclaim>,
}

/// An error goes after the annotation's name, as in `[0].mountPath: must ...`.
pub fn parse(text: &str) -> Result<Vec<Entry>, String> {
    // The bounds keep a hostile text within the guest's stack and memory.
    let options = serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! { max_depth: 12, max_nodes: 10_000, max_total_scalar_bytes: 1 << 20 },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 10_000, max_replay_stack_depth: 8 },
    };
    let document: Value =
        serde_saphyr::from_str_with_options(text, options).map_err(|error| format!(": not YAML or JSON: {error}"))?;
    match document.as_array() {
        None => return Err(": must be a list; start each entry with \"- mountPath:\"".into()),
        Some(list) if list.len() > MOST_ENTRIES => return Err(format!(": has more than {MOST_ENTRIES} entries")),
        Some(list) => {
            // Serde would fill an entry's fields from a list, by position.
            if let Some(position) = list.iter().position(|entry| !entry.is_object()) {
                return Err(format!("[{position}]: must be a map with a mountPath"));
            }
        }
    }
    let entries: Vec<Entry> = serde_path_to_error::deserialize(&document).map_err(|error| error.to_string())?;
    for (position, entry) in entries.iter().enumerate() {
        entry.check(&entries[..position]).map_err(|problem| format!("[{position}].{problem}"))?;
    }
    Ok(entries)
}

impl Entry {
    pub fn is_mounted_at(&self, path: &str) -> bool {
        segments(&self.mount_path).eq(segments(path))
    }

    fn check(&self, earlier: &[Self]) -> Result<(), String> {
        let path = &self.mount_path;
        if path.contains(':') {
            return Err(format!("mountPath: {path:?} must not contain a colon"));
        }
        if !path.starts_with('/') || segments(path).next().is_none() || segments(path).any(|segment| segment == "..") {
            return Err(format!("mountPath: {path:?} must be an absolute path below /, without \"..\""));
        }
        if let Some(position) = earlier.iter().position(|other| other.is_mounted_at(path)) {
            return Err(format!("mountPath: {path:?} is a duplicate of entry {position}"));
        }
        let rule = "use lower-case letters, digits, '-' and '.', for a name of up to 253 characters";
        match (&self.generate_name, &self.volume_claim_name, &self.volume_claim) {
            (Some(_), Some(_), _) => Err("generateName: set only one of generateName and volumeClaimName".into()),
            (None, None, None) => Err("volumeClaim: required, unless the entry names claims that exist".into()),
            (Some(prefix), ..)
                if prefix.is_empty() || !names::is_dns_subdomain(&format!("{prefix}{LONGEST_INDEX}")) =>
            {
                Err(format!("generateName: {prefix:?} gives no valid claim name; {rule}"))
            }
            (_, Some(name), _) if !names::is_dns_subdomain(name) => {
                Err(format!("volumeClaimName: {name:?} is not a valid claim name; {rule}"))
            }
            (.., spec) => spec.as_ref().map_or(Ok(()), claim_spec::check),
        }
    }
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|segment| !matches!(*segment, "" | "."))
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALID: &str = "\
- mountPath: /data
  generateName: train-pvc-      # replica N gets train-pvc-N
  volumeClaim: &size {accessModes: [ReadWriteOnce], resources: {requests: {storage: 8Gi}}}
  reclaim: OnSuccess
- {mountPath: /shared, volumeClaimName: corpus, volumeClaim: *size}
";

    #[test]
    fn text_as_people_save_it_reads_the_same() {
        let expected = parse(VALID).unwrap();
        let json = serde_json::to_string_pretty(&serde_saphyr::from_str::<Value>(VALID).unwrap()).unwrap();
        let marked = [format!("\u{feff}{VALID}"), format!("---\n{VALID}...\n")];
        for text in [VALID.replace('\n', "\r\n"), json.replace("  ", "\t"), json].into_iter().chain(marked) {
            assert_eq!(parse(&text).as_ref(), Ok(&expected), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_refused_with_its_field() {
        for (right, wrong, message) in [
            ("/data", "'/da:ta'", "[0].mountPath: \"/da:ta\" must not contain a colon"),
            ("/data", "data", "[0].mountPath: \"data\" must be an absolute path"),
            ("/data", "/a/../shared", "[0].mountPath: \"/a/../shared\" must be"),
            ("/shared", "/data//", "[1].mountPath: \"/data//\" is a duplicate of entry 0"),
            ("mountPath: /shared, ", "", "[1]: missing field `mountPath`"),
            ("corpus", "corpus, generateName: a", "[1].generateName: set only one"),
            ("corpus", "Corpus", "[1].volumeClaimName: \"Corpus\" is not a valid"),
            ("train-pvc- ", "train_ ", "[0].generateName: \"train_\" gives no valid"),
            ("OnSuccess", "onSuccess", "[0].reclaim: unknown variant `onSuccess`, expected one of"),
            ("reclaim", "reclaimPolicy", "[0].reclaimPolicy: unknown field"),
            ("8Gi", "8GB", "[0].volumeClaim.resources.requests.storage: "),
            ("8Gi", "0", "[0].volumeClaim.resources.requests.storage: give a size"),
            ("[ReadWriteOnce]", "[]", "[0].volumeClaim.accessModes: give at least one"),
            ("{accessModes", "{storageClass: a, accessModes", "[0].volumeClaim.storageClass: unknown field"),
            ("{accessModes", "{volumeMode: Block, accessModes", "[0].volumeClaim.volumeMode: "),
            (", volumeClaimName: corpus, volumeClaim: *size", "", "[1].volumeClaim: required"),
            ("  reclaim: OnSuccess", "  mountPath: /again", ": not YAML or JSON"),
            ("*size}", "*size", ": not YAML or JSON"),
            (VALID, "mountPath: /data", ": must be a list"),
            (VALID, "", ": must be a list"),
            (VALID, "- [/data]", "[0]: must be a map"),
        ] {
            let error = parse(&VALID.replacen(right, wrong, 1)).unwrap_err();
            assert!(error.starts_with(message), "{wrong:?} gave: {error}");
        }
    }

    #[test]
    fn the_number_of_entries_is_bounded() {
        let entries = |count| (0..count).map(|n| format!("- {{mountPath: /{n}, generateName: a}}")).collect::<Vec<_>>();
        assert_eq!(parse(&entries(MOST_ENTRIES).join("\n")).unwrap().len(), MOST_ENTRIES);
        assert_eq!(parse(&entries(MOST_ENTRIES + 1).join("\n")).unwrap_err(), ": has more than 64 entries");
    }

    #[test]
    fn mangled_text_is_refused_or_gives_usable_entries() {
        const PIECES: [&str; 20] = [
            "[",
            "]",
            "{",
            "}",
            ":",
            ": ",
            "- ",
            "\n",
            "  ",
            "\"",
            "&a ",
            "*size",
            "<<: ",
            "!!binary ",
            "#",
            "/",
            "é",
            "\0",
            "1e999",
            "null",
        ];
        let mut random = fastrand::Rng::with_seed(3);
        let mut accepted = 0;
        for _ in 0..5000 {
            let mut text: Vec<char> = VALID.chars().collect();
            for _ in 0..random.usize(1..4) {
                let start = random.usize(..text.len());
                let end = text.len().min(start + random.usize(..6));
                let times = if random.u8(..20) == 0 { 200 } else { random.usize(..2) };
                text.splice(start..end, PIECES[random.usize(..PIECES.len())].repeat(times).chars());
            }
            let text: String = text.into_iter().collect();
            match parse(&text) {
                Err(error) => assert!(error.starts_with([':', '[']), "{text:?} gave: {error}"),
                Ok(entries) => {
                    accepted += 1;
                    for entry in entries {
                        assert!(entry.mount_path.starts_with('/') && !entry.mount_path.contains(':'), "{text:?}");
                        let mut names =
                            entry.generate_name.map(|prefix| prefix + "0").into_iter().chain(entry.volume_claim_name);
                        assert!(names.next().is_none_or(|name| names::is_dns_subdomain(&name)), "{text:?}");
                        assert_eq!(names.next(), None, "{text:?}");
                    }
                }
            }
        }
        assert!((100..4000).contains(&accepted), "{accepted} accepted: the mangling tests only one side");
    }
}
