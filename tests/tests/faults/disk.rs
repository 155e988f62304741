//! A small real file system that can be filled or made read-only, in a mount namespace of its own.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Command;

use davit_tests::{Process, Run, davit_path, guest, scratch};
use tempfile::TempDir;

pub struct Disk {
    holder: Process,
    mount_point: TempDir,
}

impl Disk {
    /// A cache disk that broke after these guests had been compiled. `None` where the kernel allows no user namespaces.
    pub fn broken(problem: ErrorKind, compiled: &[&str]) -> Option<Self> {
        let unshare = || {
            let mut command = Command::new("unshare");
            command.args(["--map-root-user", "--mount"]);
            command
        };
        if davit_tests::tool_path("unshare").is_none() || unshare().arg("true").finish().code != Some(0) {
            return None;
        }
        let damage = match problem {
            ErrorKind::ReadOnlyFilesystem => r#"mount -o remount,bind,ro "$0""#,
            _ => r#"head -c 64m /dev/zero >"$0/filler" || true"#,
        };
        let script = format!(
            r#"mount -t tmpfs -o size=32m none "$0"; mkdir "$0/compiled"; cache=$1; shift
            for module; do cp "$cache/$(sha256sum <"$module" | cut -c-64)"* "$0/compiled"; done
            {damage}; echo mounted; exec sleep infinity"#
        );
        let (mount_point, mut command) = (scratch(), unshare());
        command.args(["sh", "-ec", &script]).arg(mount_point.path());
        command.arg(davit_path().with_file_name("test-cache/compiled")).args(compiled.iter().map(|name| guest(name)));
        let holder = Process::spawn(&mut command);
        holder.await_log("mounted");
        let disk = Self { holder, mount_point };
        assert_eq!(fs::write(disk.path().join("probe"), [0; 8192]).unwrap_err().kind(), problem);
        Some(disk)
    }

    /// Other processes reach it through the holder's view of the file systems.
    pub fn path(&self) -> PathBuf {
        format!("/proc/{}/root{}", self.holder.id(), self.mount_point.path().display()).into()
    }
}
