//! A real one-node cluster, with the project's own image loaded.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, thread};

use serde_json::Value;

use crate::cluster::crd_files;
use crate::{
    Client, Host, Request, Run, audit, davit_path, eventually, http, repository, scratch, skip, tool, tool_path,
};

/// Takes the node down at the end of its input, which comes on drop or when this program ends.
const JANITOR: &str = r#"trap '' INT TERM HUP; read -r _; "$0" down "$1" && rm -rf "$1""#;

/// The node `node1` of `tests/node-cluster`. It is also an administrator's [`Client`].
pub struct Node {
    admin: Client,
    dir: PathBuf,
    janitor: Child,
    _only_one: MutexGuard<'static, ()>,
}

impl Deref for Node {
    type Target = Client;
    fn deref(&self) -> &Client {
        &self.admin
    }
}

impl Node {
    /// Has a shell, `sleep`, `cat`, `ls` and `nc`, and sleeps by default.
    pub const BUSYBOX: &str = "localhost/busybox:1";

    /// The node's own address, which its pods can reach.
    pub const ADDRESS: &str = "10.77.0.1";

    /// Starts it with the chart's default image. Where it cannot run, this says so and gives none.
    pub fn start() -> Option<Self> {
        let node = Self::start_empty()?;
        node.load_image(env!("CARGO_PKG_VERSION"), &repository("dist/guests"));
        Some(node)
    }

    /// The same with no image of Davit.
    pub fn start_empty() -> Option<Self> {
        static ONLY_ONE: Mutex<()> = Mutex::new(());
        if let Some(need) = unmet_need() {
            skip(&format!("needs {need} to run a real node"));
            return None;
        }
        let only_one = ONLY_ONE.lock().unwrap_or_else(PoisonError::into_inner);
        let dir = tempfile::Builder::new().prefix("davit-node-").tempdir().unwrap().keep();
        let script = repository("tests/node-cluster");
        let janitor = tool("sh").args(["-c", JANITOR]).args([&script, &dir]).stdin(Stdio::piped()).spawn().unwrap();
        let http = http::client().unix_socket(dir.join("api.sock")).build().unwrap();
        let node =
            Self { admin: Client::new(http, "http://localhost".into(), None), dir, janitor, _only_one: only_one };
        tool("bash").arg(script).arg("up").arg(&node.dir).succeeds();
        Some(node)
    }

    /// Builds `localhost/davit:TAG` with the guests of this folder, and loads it.
    pub fn load_image(&self, tag: &str, guests: &Path) {
        self.load_image_of(&davit_path(), tag, guests);
    }

    /// The same with another build of the program.
    pub fn load_image_of(&self, program: &Path, tag: &str, guests: &Path) {
        let work = scratch();
        let archive = work.path().join("image.tar");
        Self::build_image(program, tag, guests, &archive);
        self.tool("ctr").args(["--namespace=k8s.io", "images", "import"]).arg(archive).succeeds();
    }

    /// Writes `localhost/davit:TAG` to an archive, by the project's recipe, with this program and the guests of this folder.
    pub fn build_image(program: &Path, tag: &str, guests: &Path, archive: &Path) {
        let image = format!("localhost/davit:{tag}");
        let work = scratch();
        let storage = format!("--root={} --storage-driver=vfs", work.path().join("storage").display());
        let mut build = tool("bash");
        build.env("IMAGE_BUILDER", format!("buildah {storage}")).env("BUILDAH_ISOLATION", "chroot");
        build.arg(repository("deploy/image/build")).arg(&image).arg(program).arg(guests).succeeds();
        let destination = format!("docker-archive:{}:{image}", archive.display());
        tool("buildah").args(storage.split(' ')).args(["push", "--quiet", &image, &destination]).succeeds();
    }

    /// A program inside the node's namespaces, such as `kubectl`, `helm`, `ctr` or `cat`, run from the checkout.
    pub fn tool(&self, program: impl AsRef<Path>) -> Command {
        let mut command = tool("bash");
        command.current_dir(repository("")).env("KUBECACHEDIR", self.dir.join("cache"));
        command.arg(repository("tests/node-cluster")).arg("exec").arg(&self.dir).arg(program.as_ref());
        command
    }

    /// The built program, as the administrator.
    pub fn davit(&self) -> Command {
        self.tool(davit_path())
    }

    /// `helm` for the namespace [`Host::NAMESPACE`].
    pub fn helm(&self) -> Command {
        let mut command = self.tool("helm");
        command.args(["--namespace", Host::NAMESPACE]);
        command
    }

    /// Installs or upgrades the chart with exactly these values, and waits for the host's rollout.
    #[track_caller]
    pub fn install(&self, values: Value) {
        self.start_install(values);
        self.await_rollout();
    }

    #[track_caller]
    pub fn start_install(&self, values: Value) {
        let arguments = ["upgrade", "--install", "--create-namespace", "--reset-values", "--values=-"];
        self.helm().args(arguments).args(["davit", "deploy/chart"]).input(&values.to_string()).succeeds();
    }

    /// Waits until the host's pods are all new and ready.
    #[track_caller]
    pub fn await_rollout(&self) {
        let deployments = self.objects("apps/v1/Deployment", Host::NAMESPACE);
        eventually("the host is rolled out", || {
            let host = deployments.get("davit").unwrap_or_default();
            let status = &host["status"];
            let is_wanted = |count| status[count].as_u64().unwrap_or_default() == host["spec"]["replicas"];
            let is_done = status["observedGeneration"] == host["metadata"]["generation"]
                && ["replicas", "updatedReplicas", "availableReplicas"].into_iter().all(is_wanted);
            if is_done { Ok(()) } else { Err(status.to_string()) }
        });
    }

    /// The write requests of the host and the agent, oldest first, but for dry runs and the Lease.
    pub fn host_writes(&self) -> Vec<Request> {
        let requests = audit::read(&self.dir.join("audit.log"));
        requests.into_iter().filter(|request| request.is_write() && request.resource != "leases").collect()
    }

    /// Installs the CRDs that a [`crate::Cluster`] starts with.
    pub fn apply_test_crds(&self) {
        for file in crd_files() {
            self.apply_file(file);
        }
    }

    fn describe(&self) {
        let selector = "--selector=app.kubernetes.io/name=davit";
        for arguments in [
            &["get", "pods,events", "--all-namespaces"][..],
            &["get", "plugins", "--output=jsonpath={.items[*].status}"],
            &["logs", "--namespace", Host::NAMESPACE, selector, "--prefix", "--tail=40"],
        ] {
            eprintln!("---- kubectl {} ----\n{}", arguments[0], self.tool("kubectl").args(arguments).finish().stdout);
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if thread::panicking() {
            if self.dir.join("ready").exists() {
                self.describe();
            } else {
                eprintln!("{}", fs::read_to_string(self.dir.join("up.log")).unwrap_or_default());
            }
        }
        // Waiting closes its input.
        let _ = self.janitor.wait();
    }
}

fn unmet_need() -> Option<&'static str> {
    if !rustix::process::getuid().is_root() {
        return Some("root");
    }
    if !Path::new("/sys/fs/cgroup/memory").is_dir() {
        return Some("cgroup v1");
    }
    let programs = ["kubelet", "containerd", "runc", "buildah", "busybox", "iptables", "ip", "helm"];
    programs.into_iter().find(|program| tool_path(program).is_none())
}
