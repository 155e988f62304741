//! Boots a kernel with cgroup v2 and runs this very program's suite inside it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::node::turn;
use crate::skip;

const INIT: &str = "#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
echo '+cpu +memory' >/sys/fs/cgroup/cgroup.subtree_control
CI=true /suite suite::
poweroff -f
";

fn kernel() -> PathBuf {
    let cache = env::var_os("DAVIT_DEV_CACHE").map(PathBuf::from);
    cache.unwrap_or_else(|| env::home_dir().unwrap().join(".cache/davit-dev")).join("kernel/vmlinuz")
}

fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// Copies a program, and the libraries that it loads.
fn install(program: &Path, root: &Path, name: &str) {
    let libraries = String::from_utf8(Command::new("ldd").arg(program).output().unwrap().stdout).unwrap();
    let libraries = libraries.split_whitespace().filter_map(|word| Some((Path::new(word), word.strip_prefix('/')?)));
    for (from, to) in libraries.chain([(program, name)]) {
        fs::create_dir_all(root.join(to).parent().unwrap()).unwrap();
        fs::copy(from, root.join(to)).unwrap();
    }
}

#[test]
fn the_suite_passes_on_a_v2_kernel() {
    let (Some(qemu), Some(busybox)) = (on_path("qemu-system-x86_64"), on_path("busybox")) else {
        return skip("needs qemu-system-x86_64 and busybox");
    };
    if env::consts::ARCH != "x86_64" || !kernel().is_file() {
        return skip(&format!("needs an x86-64 machine and {}, which `make test` fetches", kernel().display()));
    }
    let _turn = turn();
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().join("root");
    install(&busybox, &root, "bin/busybox");
    install(&env::current_exe().unwrap(), &root, "suite");
    fs::write(root.join("init"), INIT).unwrap();
    let pack = "chmod +x init && find . | busybox cpio -o -H newc >../initramfs";
    assert!(Command::new("sh").args(["-c", pack]).current_dir(&root).status().unwrap().success());

    let output = Command::new("timeout")
        .arg("600")
        .arg(qemu)
        .args(["-nic", "none", "-m", "256", "-nographic", "-no-reboot", "-append", "console=ttyS0 quiet panic=-1"])
        .args([Path::new("-kernel"), &kernel(), Path::new("-initrd"), &scratch.path().join("initramfs")])
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let console = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(console.contains("test result: ok.") && !console.contains("ok. 0 passed"), "{console}");
    assert!(console.contains("the_kernel_accepts_every_order_that_is_chosen ... ok"), "{console}");
}
