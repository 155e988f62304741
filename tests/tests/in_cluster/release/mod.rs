//! A release, published to a registry on loopback and then used with nothing from the checkout.

mod arm64;
mod contents;
mod installing;
mod refusals;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use davit_tests::{Registry, Run, commit_working_tree, davit_path, guest, repository, scratch, target_dir, tool};
use tempfile::TempDir;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The registry, the signer's keys and the files of one release.
struct Release {
    registry: Registry,
    /// It holds `cosign.key`, `cosign.pub`, and the release's files in `files`.
    dir: TempDir,
}

impl Release {
    fn prepare() -> Self {
        let release = Self { registry: Registry::start(), dir: scratch() };
        release.command("cosign").arg("generate-key-pair").succeeds();
        release
    }

    /// A tool in the release's folder, with the settings of `make release`.
    fn command(&self, name: &str) -> Command {
        let mut command = tool(name);
        command.current_dir(&self.dir).env("REGISTRY", self.place()).env("PLAIN_HTTP", "true");
        command.env("SIGNING_KEY", self.path("cosign.key")).env("COSIGN_PASSWORD", "throwaway");
        command
    }

    /// The part that all its references start with.
    fn place(&self) -> String {
        format!("{}/acme/platform", self.registry.address())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Unpacks the archive for this machine type, and gives its program.
    fn unpack(&self, machine: &str) -> PathBuf {
        let name = format!("davit-{VERSION}-linux-{machine}");
        self.command("tar").args(["-xzf", &format!("files/{name}.tar.gz")]).succeeds();
        self.path(&name).join("davit")
    }

    /// Publishes the development build, with two guests, as the only architecture.
    fn publishing_this_build(&self) -> Command {
        for folder in ["built/x86_64", "built/guests"] {
            fs::create_dir_all(self.path(folder)).unwrap();
        }
        self.command("strip").arg(davit_path()).args(["-o", "built/x86_64/davit"]).succeeds();
        for name in ["no-privileged", "website"] {
            fs::copy(guest(name), self.path(&format!("built/guests/{name}.wasm"))).unwrap();
        }
        let mut publish = self.command("bash");
        publish.arg(repository("scripts/release/publish")).args(["built", "files"]).env("COMPRESSION", "1");
        publish
    }
}

/// Makes `folder` a clean checkout of the working tree, at the tag of its version.
fn check_out_tag(folder: &Path) {
    let source = scratch();
    commit_working_tree(source.path());
    fs::create_dir_all(folder).unwrap();
    let git = |arguments: &[&str]| tool("git").args(arguments).current_dir(folder).succeeds();
    git(&["init", "--quiet"]);
    git(&["fetch", "--quiet", source.path().to_str().unwrap(), "HEAD"]);
    git(&["checkout", "--quiet", "--force", "FETCH_HEAD"]);
    git(&["-c", "tag.gpgSign=false", "tag", "--force", &format!("v{VERSION}")]);
}

#[test]
fn what_is_published_verifies_and_installs_from_the_registry_alone() {
    let release = Release::prepare();
    release.publishing_this_build().succeeds();
    contents::assert_whole_and_signed(&release, &["amd64"], 2);
    installing::install_and_use(&release);
}

#[test]
#[ignore = "long: compiles an optimised program for two architectures"]
fn make_release_serves_both_architectures() {
    let release = Release::prepare();
    // The same folder each time, so that Cargo compiles only what has changed.
    let checkout = target_dir().join("tagged");
    check_out_tag(&checkout);
    let mut make = release.command("make");
    make.arg("release").arg(format!("TAG=v{VERSION}")).env_remove("MAKEFLAGS").current_dir(&checkout);
    make.env("CARGO_TARGET_DIR", checkout.join("target")).succeeds();
    release.command("cp").arg("-r").arg(checkout.join("dist/release")).arg("files").succeeds();

    let guests = fs::read_dir(repository("dist/guests")).unwrap().count();
    contents::assert_whole_and_signed(&release, &["amd64", "arm64"], guests);
    for machine in ["x86_64", "aarch64"] {
        contents::assert_portable(&release.unpack(machine));
    }
    installing::install_and_use(&release);
    arm64::admit_and_reconcile(&release);
}
