//! The SDK as a dependency: the one that the program carries, one at a git tag, and a released project's copy.

use std::fs;
use std::process::Command;

use davit_tests::{Run, Value, davit, repository, scratch, tool};

use crate::project::{CARRIED_SDK, Project};

const GIT: &str = "git -c user.name=test -c user.email=test@example.com -c commit.gpgSign=false -c tag.gpgSign=false";
/// Git maps this to a folder, and is allowed no other protocol, so nothing is sent to it.
const URL: &str = "https://git.example.test/acme/davit.git";

/// What a colleague gets from git.
fn clone_of(project: &Project) -> Project {
    project.shell(&format!("git init -q && git add --all && {GIT} commit -qm Start")).succeeds();
    Project::made_by("clone", |desk| _ = tool("git").arg("clone").arg(&project.dir).arg(desk.join("clone")).succeeds())
}

#[test]
fn a_clone_holds_no_sdk_and_builds() {
    let clone = clone_of(&Project::new("cloned", &["--lang", "go"]));
    assert!(!clone.dir.join(".davit").exists() && !clone.dir.join("sdk").exists());
    clone.davit(&["build"]).succeeds();
    assert_eq!(clone.shell("git status --porcelain").succeeds(), "");

    fs::remove_file(clone.dir.join(CARRIED_SDK).join("hooks.go")).unwrap();
    clone.davit(&["build"]).succeeds();
}

#[test]
fn a_clone_that_pins_an_earlier_release_builds() {
    for (language, file) in [("rust", "Cargo.toml"), ("go", "go.mod")] {
        let project = Project::new("earlier", &["--lang", language]);
        project.edit(file, CARRIED_SDK, ".davit/sdk-0.1.0");
        let built = clone_of(&project).davit(&["build"]).finish();
        let names_the_mend = built.stderr.contains(&format!("Change .davit/sdk-0.1.0 to {CARRIED_SDK} in {file}"));
        assert!(built.code == Some(0) && names_the_mend, "{built:?}");
    }
}

#[test]
fn a_pin_of_an_unknown_version_names_the_line_to_change() {
    for (language, file) in
        [("rust", "Cargo.toml"), ("go", "go.mod"), ("python", "requirements.txt"), ("js", "package.json")]
    {
        let project = Project::new("pinned", &["--lang", language]);
        assert_eq!(project.read(file).matches(CARRIED_SDK).count(), 1, "{file}");
        project.edit(file, CARRIED_SDK, ".davit/sdk-0.0.9");
        let error = project.davit(&["build"]).fails();
        assert!(error.contains(&format!("change .davit/sdk-0.0.9 to {CARRIED_SDK} in {file}")), "{error}");
    }
}

#[test]
fn each_sdk_has_the_programs_version() {
    let version = env!("CARGO_PKG_VERSION");
    let read = |file: &str| fs::read_to_string(repository(file)).unwrap();
    for file in ["guests/sdk/rust/Cargo.toml", "guests/sdk/python/pyproject.toml"] {
        assert!(read(file).contains(&format!("\nversion = \"{version}\"")), "{file}");
    }
    let [root, own] = ["package.json", "guests/sdk/js/package.json"].map(|file| read(file).parse::<Value>().unwrap());
    assert_eq!([&root["version"], &own["version"]], [version; 2]);
    assert_eq!(root["exports"].to_string().replace("/guests/sdk/js", ""), own["exports"].to_string());
}

#[test]
fn javascript_is_not_built_with_the_sdk_of_the_pin_before() {
    let project = Project::new("relinked", &["--lang", "js"]);
    project.shell(&format!("cp -r {CARRIED_SDK} .davit/sdk-0.0.9")).succeeds();
    project.edit("package.json", CARRIED_SDK, ".davit/sdk-0.0.9");
    project.install_js_sdk().succeeds();
    project.edit("package.json", ".davit/sdk-0.0.9", CARRIED_SDK);
    assert!(project.davit(&["build"]).fails().contains("npm install"));
}

#[test]
fn a_repository_that_cannot_be_used_is_refused_before_anything_is_written() {
    let desk = scratch();
    for (url, tag, expected) in [
        ("git@git.example.test:acme/davit.git", "v1.0.0", "ssh://git@"),
        ("https://me:hunter2@git.example.test/davit.git", "v1.0.0", "credential helper"),
        ("file:///srv/davit.git", "v1.0.0", "needs a host"),
        (URL, "latest", "Go takes only a tag such as"),
        (URL, "v1\"", "write it like v1.2.0"),
    ] {
        let flags = ["new", "refused", "--lang", "go", "--sdk-git", url, "--sdk-tag", tag];
        let error = davit().current_dir(&desk).args(flags).fails();
        assert!(error.contains(expected), "{url} {tag}: {error}");
    }
    assert_eq!(fs::read_dir(&desk).unwrap().count(), 0);
}

/// A repository of this working tree. At `v0.1.0` it has the SDKs as they are, and at `v0.2.0` each has a mark.
fn tagged_repository() -> Project {
    let source = Project::made_by("", |_| ());
    let copy = "git -C \"$CHECKOUT\" ls-files -z --cached --others --exclude-standard | \
                tar -C \"$CHECKOUT\" --null --files-from - --ignore-failed-read -c | tar -x";
    let script = format!(
        "{copy}
        git init -q
        release() {{ git add --all; {GIT} commit -qm $1; {GIT} tag $1; {GIT} tag guests/sdk/go/$1; }}
        release v0.1.0
        echo 'pub const MARK: u8 = 2;' >>guests/sdk/rust/src/lib.rs
        echo 'const Mark = 2' >>guests/sdk/go/hooks.go
        echo 'MARK = 2' >>guests/sdk/python/davit/__init__.py
        echo 'export const mark = 2;' >>guests/sdk/js/index.js
        sed -i 's/^version = .*/version = \"0.2.0\"/' guests/sdk/python/pyproject.toml
        release v0.2.0"
    );
    source.shell(&script).env("CHECKOUT", repository("")).succeeds();
    source
}

/// Makes a project on the first tag, and then changes one line so that `code` can have `uses_mark` added.
fn assert_follows_tags(language: &str, file: &str, install: &str, code: &str, uses_mark: &str) {
    let source = tagged_repository();
    let project = Project::new("tagged", &["--lang", language, "--sdk-git", URL, "--sdk-tag", "v0.1.0"]);
    assert!(!project.dir.join(".davit").exists());
    let caches = scratch();
    let git_config = format!(
        "[protocol]\nallow = never\n[protocol \"file\"]\nallow = always\n[url \"file://{}\"]\ninsteadOf = {URL}\ninsteadOf = {}\n",
        source.dir.display(),
        URL.trim_end_matches(".git")
    );
    fs::write(caches.path().join("gitconfig"), git_config).unwrap();
    let run = |script: &str| -> Command {
        let mut shell = project.shell(script);
        shell.env("GIT_CONFIG_GLOBAL", caches.path().join("gitconfig")).env("GOPROXY", "off");
        // The tags mean other commits in each run, so no cache of git sources may outlast it.
        shell.envs([("GOPRIVATE", "git.example.test"), ("GOFLAGS", "-modcacherw")]).env("GOMODCACHE", caches.path());
        shell.env("CARGO_NET_GIT_FETCH_WITH_CLI", "true").env("CACHES", caches.path());
        shell
    };
    run(&format!("{install}\ndavit build")).succeeds();
    project.write(code, &(project.read(code) + uses_mark));
    run(&format!("{install}\ndavit build")).fails();

    assert_eq!(project.read(file).matches("v0.1.0").count(), 1);
    project.edit(file, "v0.1.0", "v0.2.0");
    run(&format!("{install}\ndavit build")).succeeds();
}

#[test]
fn go_follows_a_git_tag() {
    assert_follows_tags("go", "go.mod", "go mod tidy", "main.go", "var _ = davit.Mark\n");
}

#[test]
#[ignore = "long: compiles the SDK twice"]
fn rust_follows_a_git_tag() {
    let own_git_cache =
        "for part in registry config.toml; do ln -sfn \"${CARGO_HOME:-$HOME/.cargo}/$part\" \"$CACHES/$part\"; done
                         export CARGO_HOME=$CACHES CARGO_TARGET_DIR=target";
    assert_follows_tags("rust", "Cargo.toml", own_git_cache, "src/lib.rs", "const _: u8 = davit_sdk::MARK;\n");
}

#[test]
#[ignore = "long: installs the toolchain, and builds three times"]
fn python_follows_a_git_tag() {
    let install = "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt";
    assert_follows_tags("python", "requirements.txt", install, "plugin.py", "print(davit.MARK)\n");
}

#[test]
#[ignore = "long: builds three times"]
fn javascript_follows_a_git_tag() {
    let install = "npm pkg delete devDependencies && npm install --no-audit --no-fund --cache \"$CACHES\"";
    assert_follows_tags("js", "package.json", install, "src/index.js", "export { mark } from \"davit-sdk\";\n");
}

/// A project as `davit new` of Davit 0.1.0 made it, with its copy of the SDK.
fn released(language: &str) -> Project {
    let archive = repository("tests/compat/projects.tar.gz");
    let unpack = |desk: &std::path::Path| _ = tool("tar").current_dir(desk).arg("-xmzf").arg(archive).succeeds();
    let project = Project::made_by(&format!("{language}/released"), unpack);
    if language == "js" {
        project.install_js_sdk().succeeds();
    }
    project
}

#[test]
fn a_released_project_with_a_copy_of_the_sdk_builds() {
    for language in ["rust", "go", "python", "js"] {
        let project = released(language);
        project.davit(&["build"]).succeeds();
        assert!(!project.dir.join(".davit").exists());
    }
}

#[test]
#[ignore = "long: compiles three large modules"]
fn a_released_project_passes_its_cases() {
    for language in ["rust", "go", "python", "js"] {
        released(language).davit(&["test"]).succeeds();
    }
}
