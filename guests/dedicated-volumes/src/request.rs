//! A whole Job's request: which claim each replica gets.

use std::collections::BTreeMap;

use davit_sdk::{Value, names};

use crate::entry::{self, Entry, Reclaim};
use crate::job::{ANNOTATION, Job};

/// In a whole Job. Every entry is compared with every other, at each admission.
const MAX_ENTRIES: usize = 256;

pub struct Request {
    tasks: Vec<Task>,
}

/// A task that has the annotation.
pub struct Task {
    /// Its place in `spec.tasks`.
    pub position: usize,
    pub name: String,
    pod_prefix: String,
    replicas: i64,
    pub volumes: Vec<Volume>,
}

pub struct Volume {
    pub entry: Entry,
    naming: Naming,
}

#[derive(PartialEq)]
enum Naming {
    PerReplica { prefix: String },
    Shared(String),
}

impl Request {
    /// An error names the task and the field.
    pub fn of(job: &Job) -> Result<Self, String> {
        let job_name = &job.metadata.name;
        let mut tasks = Vec::new();
        for (position, task) in job.spec.tasks.iter().enumerate() {
            let Some(text) = task.annotation() else { continue };
            let name = task.name(position);
            let entries = entry::parse(text).map_err(|problem| format!("task {name:?}: {ANNOTATION}{problem}"))?;
            let volumes = entries.into_iter().map(|entry| Volume::new(entry, job_name, &name)).collect();
            let pod_prefix = format!("{job_name}-{name}-");
            tasks.push(Task { position, name, pod_prefix, replicas: task.replicas, volumes });
            if tasks.iter().map(|task| task.volumes.len()).sum::<usize>() > MAX_ENTRIES {
                return Err(format!("the tasks' {ANNOTATION} have more than {MAX_ENTRIES} entries in all"));
            }
        }
        Ok(Self { tasks })
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    /// The task and the index of the replica that has this pod name. Volcano sets an index annotation only since 1.9.
    pub fn replica(&self, pod_name: &str) -> Option<(&Task, i64)> {
        self.tasks.iter().find_map(|task| {
            index_after(&task.pod_prefix, pod_name).filter(|index| *index < task.replicas).map(|index| (task, index))
        })
    }

    /// How to make a volume's claim. Of the tasks that share a claim, only one needs to say.
    pub fn recipe<'a>(&'a self, volume: &'a Volume) -> Option<(&'a Value, Reclaim)> {
        let sharers = || self.volumes().filter(|other| other.naming == volume.naming).map(|other| &other.entry);
        let spec = sharers().find_map(|entry| entry.volume_claim.as_ref())?;
        Some((spec, sharers().find_map(|entry| entry.reclaim).unwrap_or_default()))
    }

    /// The first claim of each volume that the plugin can make, by name. Jobs take these in order, and before the rest of
    /// their volumes' claims, so that two Jobs never each hold a part of what both need.
    pub fn first_claims(&self) -> BTreeMap<String, &Volume> {
        let running = self.tasks.iter().filter(|task| task.replicas > 0).flat_map(|task| &task.volumes);
        running.filter(|volume| self.recipe(volume).is_some()).map(|volume| (volume.claim_name(0), volume)).collect()
    }

    /// Whether a replica has this claim, or had it before a scale-down.
    pub fn names(&self, claim: &str) -> bool {
        self.volumes().any(|volume| volume.names(claim, i64::MAX))
    }

    /// Refuses two entries that would meet in one claim without meaning to.
    pub fn check_collisions(&self) -> Result<(), String> {
        let all: Vec<_> = self
            .tasks
            .iter()
            .flat_map(|task| (0..).zip(&task.volumes).map(move |(at, volume)| (task, at, volume)))
            .collect();
        for (count, &(task, at, volume)) in all.iter().enumerate() {
            for &(other_task, other_at, other) in &all[..count] {
                // If two runs of names overlap at all, then the first name of one is in the other.
                let overlap = |one: &Volume, two: &Volume, replicas: i64| {
                    Some(one.claim_name(0)).filter(|name| two.names(name, replicas.max(1)))
                };
                let common =
                    overlap(volume, other, other_task.replicas).or_else(|| overlap(other, volume, task.replicas));
                let Some(claim) = common else { continue };
                let is_shared = task.position != other_task.position && volume.is_shared() && other.is_shared();
                let mend = match is_shared {
                    true if volume.agrees_with(other) => continue,
                    true => "to share it, give both the same volumeClaim and reclaim",
                    false => "give each its own name",
                };
                let field = if volume.is_shared() { "volumeClaimName" } else { "generateName" };
                let problem = format!(
                    "{field}: the claim name {claim:?} collides with entry {other_at} of task {:?}; {mend}",
                    other_task.name
                );
                return Err(task.blame(at, &problem));
            }
        }
        Ok(())
    }

    fn volumes(&self) -> impl Iterator<Item = &Volume> {
        self.tasks.iter().flat_map(|task| &task.volumes)
    }
}

impl Task {
    /// `problem` starts with the name of the entry's field.
    pub fn blame(&self, entry: usize, problem: &str) -> String {
        format!("task {:?}: {ANNOTATION}[{entry}].{problem}", self.name)
    }
}

impl Volume {
    fn new(entry: Entry, job: &str, task: &str) -> Self {
        let naming = match (&entry.volume_claim_name, &entry.generate_name) {
            (Some(name), _) => Naming::Shared(name.clone()),
            (_, Some(prefix)) => Naming::PerReplica { prefix: prefix.clone() },
            // Without the Job's UID, so that a re-made Job finds its retained claims.
            _ => Naming::PerReplica {
                prefix: names::generate(&format!("{job}-{task}"), &[job, task, &entry.mount_path]) + "-",
            },
        };
        Self { entry, naming }
    }

    pub fn claim_name(&self, index: i64) -> String {
        match &self.naming {
            Naming::PerReplica { prefix } => format!("{prefix}{index}"),
            Naming::Shared(name) => name.clone(),
        }
    }

    fn names(&self, claim: &str, replicas: i64) -> bool {
        match &self.naming {
            Naming::PerReplica { prefix } => index_after(prefix, claim).is_some_and(|index| index < replicas),
            Naming::Shared(name) => name == claim,
        }
    }

    fn is_shared(&self) -> bool {
        matches!(self.naming, Naming::Shared(_))
    }

    /// Each field is the same in both, or left to the other.
    fn agrees_with(&self, other: &Self) -> bool {
        let (one, two) = (&self.entry, &other.entry);
        one.volume_claim.as_ref().zip(two.volume_claim.as_ref()).is_none_or(|(one, two)| one == two)
            && one.reclaim.zip(two.reclaim).is_none_or(|(one, two)| one == two)
    }
}

/// Only the plain spelling counts, so that `a-01` and `a-+1` are not replica 1.
fn index_after(prefix: &str, name: &str) -> Option<i64> {
    let digits = name.strip_prefix(prefix)?;
    digits.parse::<u32>().ok().filter(|index| index.to_string() == digits).map(i64::from)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use davit_sdk::json;

    use super::*;

    fn request(job: &str, tasks: &[(&str, i64, Value)]) -> Request {
        let task = |(name, replicas, entries): &(&str, i64, Value)| json!({"name": name, "replicas": replicas, "template": {"metadata": {"annotations": {ANNOTATION: entries.to_string()}}}});
        let job = json!({"metadata": {"name": job}, "spec": {"tasks": tasks.iter().map(task).collect::<Vec<_>>()}});
        Request::of(&serde_json::from_value(job).unwrap()).unwrap()
    }

    fn claims(request: &Request) -> Vec<String> {
        let of_task = |task: &Task| -> Vec<_> {
            (0..task.replicas)
                .flat_map(|index| task.volumes.iter().map(move |volume| volume.claim_name(index)))
                .collect()
        };
        request.tasks.iter().flat_map(of_task).collect()
    }

    #[test]
    fn derived_names_differ_by_job_task_entry_and_replica() {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let entries = json!([{"mountPath": "/a", "volumeClaim": spec}, {"mountPath": "/b", "volumeClaim": spec}]);
        let long = "x".repeat(63);
        let pairs = [("a-b", "c"), ("a", "b-c"), (&long, "one"), (&long, "two")];
        let all: BTreeSet<_> =
            pairs.iter().flat_map(|(job, task)| claims(&request(job, &[(task, 2, entries.clone())]))).collect();
        assert_eq!(all.len(), 16);
        assert!(all.iter().all(|name| names::is_dns_subdomain(name)));
    }

    #[test]
    fn a_job_has_a_bounded_number_of_entries() {
        let entries: Value =
            (0..64).map(|n| json!({"mountPath": format!("/{n}"), "volumeClaimName": format!("c{n}")})).collect();
        let task = json!({"template": {"metadata": {"annotations": {ANNOTATION: entries.to_string()}}}});
        let refusal = |tasks| {
            let job = json!({"metadata": {"name": "j"}, "spec": {"tasks": vec![&task; tasks]}});
            Request::of(&serde_json::from_value(job).unwrap()).err()
        };
        assert_eq!(refusal(4), None);
        assert!(refusal(5).unwrap().contains("more than 256 entries"));
    }

    #[test]
    fn only_a_replicas_own_name_finds_it() {
        let request = request("demo", &[("a", 2, json!([])), ("a-1", 1, json!([]))]);
        let find = |pod| request.replica(pod).map(|(task, index)| (task.name.as_str(), index));
        assert_eq!((find("demo-a-1"), find("demo-a-1-0")), (Some(("a", 1)), Some(("a-1", 0))));
        for pod in ["demo-a-2", "demo-a-01", "demo-a--1", "demo-a-", "demo-b-0", "other-a-0"] {
            assert_eq!(find(pod), None, "{pod}");
        }
    }

    #[test]
    fn collisions_are_found_exactly_when_two_replicas_would_get_one_name() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let [one, two] = ["one", "two"].map(|task| {
                let prefix = random.choice(["p", "p0", "p1", "p10", "p11", "p2", "p-"]).unwrap();
                (task, random.i64(1..130), json!([{"mountPath": "/a", "generateName": prefix}]))
            });
            let tasks = [one, two];
            let request = request("demo", &tasks);
            let names = claims(&request);
            let all_differ = names.iter().collect::<BTreeSet<_>>().len() == names.len();
            assert_eq!(request.check_collisions().is_ok(), all_differ, "{tasks:?}");
        }
    }
}
