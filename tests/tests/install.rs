//! Each way to install the program gives one that works outside the checkout.
//!
//! The Cargo routes use the development profile and this build's compiled dependencies, to stay quick.

#![allow(clippy::unwrap_used, reason = "the tests' helpers fail their test by panicking")]

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use davit_tests::{
    Run, commit_working_tree, davit_path, guest, repository, scratch, target_dir, tool, with_toolchains,
};

const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: shop}, \
                   spec: {containers: [{name: main, securityContext: {privileged: true}}]}}";
const CASE: &str =
    "apiVersion: davit.dev/v1alpha1\nkind: PluginTest\ncases:\n- name: denies\n  expect: {allowed: false}\n";

/// Runs a guest, and makes a project from the files that the program carries.
fn assert_works(program: &Path, module: &str) {
    let home = scratch();
    let run = |arguments: &[&str]| {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", home.path()).current_dir(home.path()).args(arguments).succeeds()
    };
    fs::write(home.path().join("case.yaml"), format!("{CASE}  admit: {{object: {POD}}}\n")).unwrap();
    assert!(run(&["test", module, "case.yaml"]).contains("1 passed"));
    assert!(run(&["completions", "bash"]).contains("--max-module-size"));

    for language in ["rust", "go", "python", "js"] {
        let (installed, built) = (format!("installed/{language}"), format!("built/{language}"));
        for (maker, folder) in [(program, &installed), (&davit_path(), &built)] {
            fs::create_dir_all(home.path().join(folder)).unwrap();
            Command::new(maker)
                .args(["new", "demo", "--lang", language])
                .current_dir(home.path().join(folder))
                .succeeds();
        }
        tool("diff").args(["-r", &installed, &built]).current_dir(home.path()).succeeds();
    }
}

/// An empty folder whose path is the same in every run, so that Cargo replaces its last output for it.
fn steady_folder(name: &str) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    target_dir().hash(&mut hasher);
    let folder = env::temp_dir().join(format!("davit-install-{name}-{:x}", hasher.finish()));
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// Shares compiled dependencies with this build, and leaves its finished programs alone.
fn cargo(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.env("CARGO_BUILD_BUILD_DIR", target_dir()).env("CARGO_TARGET_DIR", folder.join("target"));
    command.env("CARGO_INCREMENTAL", "0").current_dir(folder);
    command
}

fn install(mut cargo: Command, folder: &Path, source: &[&str]) {
    cargo.args(["install", "--debug", "--locked", "--root", "."]).args(source).succeeds();
    assert_works(&folder.join("bin/davit"), guest("no-privileged").to_str().unwrap());
    fs::remove_dir_all(folder).unwrap();
}

#[test]
fn from_the_release_archive() {
    let (guests, folder) = (scratch(), scratch());
    fs::copy(guest("no-privileged"), guests.path().join("no-privileged.wasm")).unwrap();
    let mut package = Command::new(repository("scripts/package"));
    let archive = package.arg(davit_path()).args([guests.path(), folder.path()]).env("COMPRESSION", "1").succeeds();
    let archive = archive.trim();
    tool("sha256sum").args(["--check", &format!("{archive}.sha256")]).current_dir(&folder).succeeds();
    tool("tar").args(["-xzf", archive]).current_dir(&folder).succeeds();

    let unpacked = Path::new(archive.strip_suffix(".tar.gz").unwrap());
    let link = folder.path().join("davit");
    std::os::unix::fs::symlink(unpacked.join("davit"), &link).unwrap();
    assert_works(&link, "bundled:no-privileged");
    let complete =
        "source completions/davit.bash; COMP_WORDS=(davit ins); COMP_CWORD=1; _davit davit ins davit; echo $COMPREPLY";
    assert_eq!(tool("bash").args(["-c", complete]).current_dir(unpacked).succeeds(), "inspect\n");
    assert!(
        ["completions/_davit", "completions/davit.fish", "LICENSE"].iter().all(|file| unpacked.join(file).is_file())
    );
}

/// This script is all that the workflow runs on macOS.
#[test]
fn the_authoring_smoke_test_passes() {
    with_toolchains(tool("bash"), &[]).arg(repository("tests/authoring-smoke")).succeeds();
}

#[test]
fn from_the_packaged_crates() {
    let folder = steady_folder("crates");
    let mut package = cargo(&folder);
    package.args([
        "package",
        "--workspace",
        "--exclude=davit-tests",
        "--no-verify",
        "--exclude-lockfile",
        "--allow-dirty",
    ]);
    package.env_remove("CARGO_BUILD_BUILD_DIR").arg("--manifest-path").arg(repository("Cargo.toml")).succeeds();

    // No registry has the crates, so a workspace of the unpacked ones stands in for it.
    let mut manifest = "[workspace]\nresolver = \"3\"\nmembers = [\"davit*\"]\n[patch.crates-io]\n".to_owned();
    for archive in fs::read_dir(folder.join("target/package")).unwrap().map(|entry| entry.unwrap().path()) {
        let Some(unpacked) = archive.file_name().unwrap().to_str().unwrap().strip_suffix(".crate") else { continue };
        tool("tar").arg("-xmzf").arg(&archive).current_dir(&folder).succeeds();
        let (name, _version) = unpacked.rsplit_once('-').unwrap();
        if name != "davit" {
            manifest.extend([name, " = { path = \"", unpacked, "\" }\n"]);
        }
    }
    let ours = fs::read_to_string(repository("Cargo.toml")).unwrap();
    fs::write(folder.join("Cargo.toml"), manifest + &ours[ours.find("[profile.").unwrap()..]).unwrap();
    fs::copy(repository("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    cargo(&folder).args(["update", "--workspace", "--offline"]).succeeds();
    install(cargo(&folder), &folder, &["--offline", "--path", concat!("davit-", env!("CARGO_PKG_VERSION"))]);
}

#[test]
fn from_a_git_url() {
    let folder = steady_folder("git");
    let commit = commit_working_tree(&folder.join("source.git"));
    // Cargo takes a git checkout never to change, and would reuse another commit's crates. It keeps those apart by the
    // path of this wrapper, which does nothing.
    let wrapper = folder.join(commit).join("env");
    fs::create_dir(wrapper.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink("/usr/bin/env", &wrapper).unwrap();
    let mut cargo = cargo(&folder);
    cargo.env("RUSTC_WORKSPACE_WRAPPER", wrapper);
    install(cargo, &folder, &["--git", &format!("file://{}", folder.join("source.git").display()), "davit"]);
}
