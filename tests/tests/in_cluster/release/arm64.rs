//! The arm64 image's program, under emulation, with only the image's files around it.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use davit_tests::{
    Cluster, Process, Run, bundled_plugin, eventually, eventually_eq, free_port, http, json, repository, tool_path,
    within,
};

use super::{Release, contents};
use crate::{is_denied_by_hook, try_pod};

/// The host starts itself to compile a module, so the kernel must know the emulator. From Linux 6.7, a user namespace
/// has its own list of those, which leaves the machine's alone.
const EMULATE: &str = r#"
mkdir proc formats
mount --rbind /proc proc
mount -t binfmt_misc none formats
printf '%s' ":arm64:M:18:\xb7\x00::$0:F" >formats/register
exec chroot . /opt/davit/davit "$@"
"#;

fn unpack_image(release: &Release) -> PathBuf {
    let image = contents::references(release).remove(0);
    let mut fetch = release.command("oras");
    let manifest = fetch.args(["manifest", "fetch", "--plain-http", "--platform=linux/arm64", &image]).json();
    let root = release.path("arm64");
    fs::create_dir(&root).unwrap();
    for layer in manifest["layers"].as_array().unwrap() {
        let blob = format!("{}/davit@{}", release.place(), layer["digest"].as_str().unwrap());
        release.command("oras").args(["blob", "fetch", "--plain-http", "--output=layer.tar.gz", &blob]).succeeds();
        release.command("tar").args(["-xzf", "layer.tar.gz", "-C", "arm64"]).succeeds();
    }
    release.command("cmp").args([root.join("opt/davit/davit"), release.unpack("aarch64")]).succeeds();
    root
}

pub fn admit_and_reconcile(release: &Release) {
    let root = unpack_image(release);
    let cluster = Cluster::with_controllers();
    cluster.apply_file(repository("guests/examples/website/crd.yaml"));
    fs::copy(cluster.host_kubeconfig(), root.join("kubeconfig")).unwrap();
    // The registry is given by name, to show that the image's C library can look one up.
    fs::write(root.join("etc/hosts"), "127.0.0.1 registry.test\n").unwrap();
    let registry = release.registry.address().replace("127.0.0.1", "registry.test");

    let mut guard = bundled_plugin("no-privileged", json!({}));
    let pinned = contents::references(release).into_iter().find(|reference| reference.contains("/no-privileged:"));
    guard["spec"]["module"] = format!("oci://{}", pinned.unwrap().replace("127.0.0.1", "registry.test")).into();
    fs::write(root.join("guard.json"), guard.to_string()).unwrap();

    let webhook = format!("127.0.0.1:{}", free_port());
    let admin = format!("127.0.0.1:{}", free_port());
    let mut command = release.command("unshare");
    command.current_dir(root).args(["--map-root-user", "--mount", "sh", "-ec", EMULATE]);
    command.arg(tool_path("qemu-aarch64-static").expect("run `scripts/setup long`"));
    command.args(["run", "--kubeconfig=/kubeconfig", "--cache-dir=/cache", "--plain-http", &registry]);
    command.args(["--listen", &webhook, "--admin", &admin, "--webhook-url", &format!("https://{webhook}")]);
    // The emulator keeps a record for each page that the pool reserves.
    command.args(["--max-instances=4", "--plugin=/guard.json", "--plugin=/opt/davit/guests/website.wasm"]);
    let host = Process::spawn(command.env("NO_PROXY", "*"));
    within(Duration::from_mins(10), "the host is ready", || {
        assert!(host.exit_status().is_none(), "the host has ended");
        http::get(&format!("http://{admin}/readyz")).is_success()
    });

    eventually("privileged pods are denied", || is_denied_by_hook(&try_pod(&cluster, true)));
    try_pod(&cluster, false).unwrap();
    let site = json!({"metadata": {"name": "front"}, "spec": {"image": "nginx"}});
    cluster.objects("examples.davit.dev/v1/Website", "default").create(site);
    eventually_eq("the children", || cluster.objects("apps/v1/Deployment", "default").names(), ["front"]);
}
