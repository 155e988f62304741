//! A real control plane on loopback, with no node.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tempfile::TempDir;

use crate::etcd::Etcd;
use crate::rest::{self, Hosts, Rounds};
use crate::{Authority, Client, Process, Request, audit, eventually, free_port, http, repository, scratch, tool};

const HOST_USER: &str = "davit";

#[derive(Default)]
pub struct ClusterOptions {
    /// Runs the controller manager, which takes a node for unreachable after six seconds without a heartbeat.
    pub controllers: bool,
    /// Leaves out the CRDs of `tests/crds`, or of the folder that `DAVIT_TEST_CRDS` names.
    pub without_crds: bool,
    /// Applied before the controller manager starts, which is slow to notice a later CRD.
    pub manifests: Vec<PathBuf>,
    pub api_server_flags: Vec<String>,
    pub controller_flags: Vec<String>,
}

/// It is also an administrator's [`Client`]. The host has its own user, `davit`, whose rights come from the
/// ClusterRoleBinding `test-host`.
pub struct Cluster {
    admin: Client,
    controller_manager: Option<Process>,
    api_server: Mutex<Process>,
    api_server_command: Mutex<Command>,
    etcd: Mutex<Etcd>,
    pub(crate) hosts: Hosts,
    dir: TempDir,
}

impl Deref for Cluster {
    type Target = Client;
    fn deref(&self) -> &Client {
        &self.admin
    }
}

impl Cluster {
    /// etcd and the API server, with the test CRDs.
    pub fn start() -> Self {
        Self::start_with(ClusterOptions::default())
    }

    /// The same with the controller manager: garbage collection, Deployments, evictions.
    pub fn with_controllers() -> Self {
        Self::start_with(ClusterOptions { controllers: true, ..ClusterOptions::default() })
    }

    /// One cluster with controllers for all the tests of a program. They must keep to their own namespaces.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cluster> = LazyLock::new(Cluster::with_controllers);
        &SHARED
    }

    pub fn start_with(options: ClusterOptions) -> Self {
        let dir = scratch();
        let port = free_port();
        let admin = write_credentials(dir.path(), &format!("https://127.0.0.1:{port}"));
        let etcd = Etcd::start(dir.path());
        let mut command = api_server_command(dir.path(), port, &etcd.clients);
        let api_server = Mutex::new(Process::spawn(command.args(&options.api_server_flags)));
        let api_server_command = Mutex::new(command);
        let mut cluster = Self {
            admin,
            controller_manager: None,
            api_server,
            api_server_command,
            etcd: Mutex::new(etcd),
            hosts: Hosts::default(),
            dir,
        };
        cluster.await_api_server();
        cluster.furnish(&options);
        if options.controllers {
            cluster.controller_manager = Some(cluster.start_controllers(&options.controller_flags));
        }
        cluster
    }

    fn await_api_server(&self) {
        self.api_server.lock().unwrap().await_ready("is ready", || self.request("GET", "/readyz", None).is_success());
    }

    fn furnish(&self, options: &ClusterOptions) {
        self.namespace("default");
        self.apply(json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding",
            "metadata": {"name": "test-host"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": HOST_USER}],
        }));
        let crds = if options.without_crds { vec![] } else { crd_files() };
        for file in crds.iter().chain(&options.manifests) {
            self.apply_file(file);
        }
    }

    fn start_controllers(&self, flags: &[String]) -> Process {
        let mut command = tool("kube-controller-manager");
        command.current_dir(self.dir.path()).args([
            "--kubeconfig=admin.kubeconfig",
            "--leader-elect=false",
            "--secure-port=0",
            "--use-service-account-credentials",
            "--service-account-private-key-file=accounts.key",
            "--root-ca-file=ca.crt",
            "--flex-volume-plugin-dir=volume-plugins",
            "--node-monitor-grace-period=6s",
            "--node-startup-grace-period=6s",
            "--node-monitor-period=1s",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        ]);
        let process = Process::spawn(command.args(flags));
        let accounts = self.objects("v1/ServiceAccount", "kube-public");
        process.await_ready("runs its controllers", || accounts.exists("default"));
        process
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.path().join("admin.kubeconfig")
    }

    /// The kubeconfig of the user whose requests [`Self::host_requests`] lists.
    pub fn host_kubeconfig(&self) -> PathBuf {
        self.dir.path().join(format!("{HOST_USER}.kubeconfig"))
    }

    /// `kubectl` or `helm`, as the administrator.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = tool(name);
        command.env("KUBECONFIG", self.kubeconfig()).env("KUBECACHEDIR", self.dir.path().join("cache"));
        command
    }

    /// A `davit` command that reaches this cluster as the host's user.
    pub fn davit(&self) -> Command {
        let mut command = crate::davit();
        command.env("KUBECONFIG", self.host_kubeconfig());
        command
    }

    pub fn controller_manager(&self) -> &Process {
        self.controller_manager.as_ref().expect("this cluster runs no controller manager")
    }

    pub fn api_server_id(&self) -> u32 {
        self.api_server.lock().unwrap().id()
    }

    pub fn kill_api_server(&self) {
        self.api_server.lock().unwrap().kill();
    }

    /// Kills it if it runs, and starts it again on the same port and data.
    pub fn restart_api_server(&self) {
        self.kill_api_server();
        *self.api_server.lock().unwrap() = Process::spawn(&mut self.api_server_command.lock().unwrap());
        self.await_api_server();
    }

    pub fn snapshot_etcd(&self) -> PathBuf {
        self.etcd.lock().unwrap().snapshot()
    }

    /// Stops the API server, puts etcd back as it was with no bump of its revision, and starts the API server again.
    pub fn restore_etcd(&self, snapshot: &Path) {
        self.kill_api_server();
        self.etcd.lock().unwrap().restore(snapshot);
        self.restart_api_server();
    }

    /// Everybody's writes, and all of the host's requests, oldest first.
    pub fn audit_log(&self) -> Vec<Request> {
        audit::read(&self.dir.path().join("audit.log"))
    }

    pub fn host_requests(&self) -> Vec<Request> {
        self.audit_log().into_iter().filter(|request| request.user == HOST_USER).collect()
    }

    /// The host's write requests, refused ones too, but for dry runs and its Lease.
    pub fn host_writes(&self) -> Vec<Request> {
        self.host_requests().into_iter().filter(|request| request.is_write() && request.resource != "leases").collect()
    }

    /// Waits until no host has a key to reconcile, and each has been idle for a whole round of its leader's loop without
    /// a write. It gives all their writes so far.
    #[track_caller]
    pub fn await_host_at_rest(&self) -> Vec<Request> {
        let mut quiet_since: Option<(usize, Rounds)> = None;
        eventually("the hosts are at rest", || {
            let Some(rounds) = self.hosts.rounds_if_idle() else { return Err("a host is busy".to_owned()) };
            let writes = self.host_writes();
            match &quiet_since {
                Some((count, earlier)) if *count == writes.len() && rounds.keys().eq(earlier.keys()) => {
                    if rest::have_idled(earlier, &rounds) {
                        return Ok(writes);
                    }
                }
                _ => quiet_since = Some((writes.len(), rounds)),
            }
            Err(format!("the last write, {:?}", writes.last()))
        })
    }
}

pub(crate) fn crd_files() -> Vec<PathBuf> {
    let folder = env::var_os("DAVIT_TEST_CRDS").map_or_else(|| repository("tests/crds"), PathBuf::from);
    let entries = fs::read_dir(&folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "yaml"))
        .collect()
}

/// Writes the server's keys and the users' kubeconfigs, and gives the administrator's client.
fn write_credentials(dir: &Path, url: &str) -> Client {
    let write = |name: &str, text: &str| fs::write(dir.join(name), text).unwrap();
    let authority = Authority::generate();
    let server = authority.issue(&["127.0.0.1", "localhost"]);
    write("ca.crt", &authority.pem());
    write("server.crt", &server.certificate);
    write("server.key", &server.key);
    let accounts = rcgen::KeyPair::generate().unwrap();
    write("accounts.key", &accounts.serialize_pem());
    write("accounts.pub", &accounts.public_key_pem());
    write("audit.yaml", audit::POLICY);

    let [admin, host] = ["admin", HOST_USER].map(|user| {
        let token = format!("{:032x}", fastrand::u128(..));
        let cluster = json!({"server": url, "certificate-authority-data": BASE64_STANDARD.encode(authority.pem())});
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "local",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": user}}],
        });
        write(&format!("{user}.kubeconfig"), &kubeconfig.to_string());
        token
    });
    write("tokens.csv", &format!("{admin},admin,1,system:masters\n{host},{HOST_USER},2\n"));
    Client::new(http::client_trusting(&authority.pem()).build().unwrap(), url.to_owned(), Some(admin))
}

fn api_server_command(dir: &Path, port: u16, etcd_url: &str) -> Command {
    let mut command = tool("kube-apiserver");
    command.current_dir(dir).args([format!("--secure-port={port}"), format!("--etcd-servers={etcd_url}")]).args([
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--tls-cert-file=server.crt",
        "--tls-private-key-file=server.key",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-key-file=accounts.pub",
        "--service-account-signing-key-file=accounts.key",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-cluster-ip-range=10.78.0.0/16",
        "--allow-privileged",
        "--enable-priority-and-fairness=false",
        "--audit-policy-file=audit.yaml",
        "--audit-log-path=audit.log",
        "--audit-log-maxsize=10000",
    ]);
    command
}
