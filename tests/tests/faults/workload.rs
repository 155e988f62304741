//! Seeded changes by a cluster's users. The same seed asks for the same things, whatever the host is going through.

use std::collections::{BTreeMap, VecDeque};

use davit_tests::{Client, Value, Volcano, eventually, eventually_eq, json};

pub const WEBSITE: &str = "examples.davit.dev/v1/Website";
pub const NAMESPACES: [&str; 4] = ["shop", "lab", "copy-a", "copy-b"];
const CHANGES_PER_ROUND: usize = 10;

/// Websites, mirrored Secrets and namespaces. These changes never wait for the host.
pub struct Edits {
    client: Client,
    random: fastrand::Rng,
    sites: BTreeMap<String, Value>,
    /// The namespace that each Secret is mirrored to.
    secrets: BTreeMap<String, &'static str>,
    made: usize,
}

impl Edits {
    pub fn new(client: &Client, seed: u64) -> Self {
        let (sites, secrets) = Default::default();
        Self { client: client.clone(), random: fastrand::Rng::with_seed(seed), sites, secrets, made: 0 }
    }

    pub fn round(&mut self) {
        for _ in 0..CHANGES_PER_ROUND {
            if self.random.bool() { self.change_site() } else { self.change_secret() }
        }
    }

    /// Makes a namespace that the plugins have work in, and deletes it at once.
    pub fn doom_namespace(&mut self) {
        let name = self.fresh_name("doomed");
        let namespace = self.client.namespace(&name);
        for name in ["one", "two"] {
            self.client.objects(WEBSITE, &namespace).apply(self.site(name));
        }
        self.client.objects("v1/Namespace", "").delete(&namespace);
    }

    /// Puts back the Websites that went with their CRD.
    pub fn restore_sites(&self) {
        let sites = self.client.objects(WEBSITE, "shop");
        for site in self.sites.values() {
            let mut site = site.clone();
            (site["apiVersion"], site["kind"]) = ("examples.davit.dev/v1".into(), "Website".into());
            let path = format!("/{}?fieldManager=test", site["metadata"]["name"].as_str().unwrap());
            eventually("the Website is accepted", || sites.request("PATCH", &path, Some(&site)).into_result());
        }
    }

    /// Keeps the comparison of two runs from passing when both did nothing.
    pub fn await_outcome(&self) {
        let sites: Vec<_> = self.sites.keys().cloned().collect();
        for kind in ["apps/v1/Deployment", "v1/Service"] {
            eventually_eq(kind, || self.client.objects(kind, "shop").names(), sites.clone());
        }
        for namespace in ["copy-a", "copy-b"] {
            let copies: Vec<_> =
                self.secrets.iter().filter(|(_, to)| **to == namespace).map(|(name, _)| name.clone()).collect();
            eventually_eq("the copies", || self.client.objects("v1/Secret", namespace).names(), copies);
        }
        let namespaces = self.client.objects("v1/Namespace", "");
        eventually("the deleted namespaces go", || !namespaces.names().iter().any(|name| name.starts_with("doomed")));
    }

    fn change_site(&mut self) {
        let existing = self.sites.keys().cloned().collect();
        let (name, is_kept) = self.pick(WEBSITE, "site", existing);
        self.sites.remove(&name);
        if is_kept {
            let site = self.site(&name);
            self.client.objects(WEBSITE, "shop").apply(site.clone());
            self.sites.insert(name, site);
        }
    }

    fn change_secret(&mut self) {
        let existing = self.secrets.keys().cloned().collect();
        let (name, is_kept) = self.pick("v1/Secret", "secret", existing);
        self.secrets.remove(&name);
        if is_kept {
            let to = self.random.choice(["copy-a", "copy-b"]).unwrap();
            let annotations =
                json!({"secret-mirror.examples.davit.dev/namespaces": format!("kubernetes.io/metadata.name={to}")});
            let data = json!({"token": self.random.u32(1000..10_000).to_string()});
            let secret = json!({"metadata": {"name": name, "annotations": annotations}, "data": data});
            self.client.objects("v1/Secret", "shop").apply(secret);
            self.secrets.insert(name, to);
        }
    }

    /// Chooses between a new object, an edit, a delete, and a delete followed by another object of the same name.
    fn pick(&mut self, kind: &str, prefix: &str, existing: Vec<String>) -> (String, bool) {
        if existing.len() < self.random.usize(3..8) {
            return (self.fresh_name(prefix), true);
        }
        let (name, choice) = (self.random.choice(existing).unwrap(), self.random.u8(..3));
        if choice > 0 {
            self.client.objects(kind, "shop").delete(&name);
        }
        (name, choice < 2)
    }

    fn site(&mut self, name: &str) -> Value {
        let spec = json!({"image": format!("web:{}", self.random.u8(..)), "port": self.random.u16(1..), "replicas": 0});
        json!({"metadata": {"name": name}, "spec": spec})
    }

    /// Names are never used twice by chance, so that what a host forgets to forget piles up.
    fn fresh_name(&mut self, prefix: &str) -> String {
        self.made += 1;
        format!("{prefix}-{}", self.made)
    }
}

struct Job {
    name: String,
    /// By name: the UIDs of the claims that must last as long as the Job.
    lasting_claims: BTreeMap<String, Value>,
}

/// Volcano Jobs with dedicated volumes. Like Volcano, it tries again while their hooks are unreachable.
pub struct Jobs {
    volcano: Volcano,
    random: fastrand::Rng,
    existing: VecDeque<Job>,
    made: usize,
}

impl Jobs {
    pub fn new(client: &Client, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        Self { volcano: Volcano::new(client, "lab"), random, existing: VecDeque::new(), made: 0 }
    }

    pub fn round(&mut self) {
        self.made += 1;
        let (volcano, name) = (&self.volcano, format!("job-{}", self.made));
        let policy = self.random.choice(["OnJobDeletion", "OnSuccess", "OnCompletion"]).unwrap();
        let request = Volcano::job(&name, 2, &[Volcano::entry(&format!("{name}-data-"), policy)]);
        let job = eventually("the Job is admitted", || volcano.jobs.try_create(request.clone()));
        let mut lasting_claims = BTreeMap::new();
        let phase = self.random.choice(["Running", "Completed", "Failed", "Aborted"]).unwrap();
        for index in 0..2 {
            let (pod, claim) = (format!("{name}-task-{index}"), format!("{name}-data-{index}"));
            eventually("the pod is admitted", || volcano.try_create_pod(&job, index));
            volcano.run(&pod);
            let uid = volcano.live_claim(&claim);
            assert!(uid.is_string(), "{pod} was released without its claim");
            lasting_claims.insert(claim, uid);
            if phase != "Running" {
                volcano.finish(&pod);
            }
        }
        volcano.set_phase(&name, phase);
        if matches!((policy, phase), ("OnSuccess", "Completed") | ("OnCompletion", "Completed" | "Failed")) {
            lasting_claims.clear();
        }
        self.existing.push_back(Job { name, lasting_claims });
        self.assert_nothing_lost();
        if self.existing.len() > 6 {
            self.retire_oldest();
        }
    }

    fn retire_oldest(&mut self) {
        let name = self.existing.pop_front().unwrap().name;
        for index in 0..2 {
            self.volcano.pods.delete_now(&format!("{name}-task-{index}"));
        }
        self.volcano.jobs.delete(&name);
    }

    fn assert_nothing_lost(&self) {
        for (name, uid) in self.existing.iter().flat_map(|job| &job.lasting_claims) {
            assert_eq!(&self.volcano.live_claim(name), uid, "claim {name} was deleted or replaced");
        }
    }

    pub fn await_outcome(&self) {
        let mut claims: Vec<_> = self.existing.iter().flat_map(|job| job.lasting_claims.keys().cloned()).collect();
        claims.sort();
        eventually_eq("the claims", || self.volcano.claims.names(), claims);
        self.assert_nothing_lost();
    }
}
