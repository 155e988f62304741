//! Where the checkout, the built program, the guests and the tools are.

use std::env;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// A path inside the checkout.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

/// The folder of the build profile that this test belongs to.
pub(crate) fn build_dir() -> PathBuf {
    let program = env::current_exe().unwrap();
    let folder = program.parent().unwrap();
    if folder.ends_with("deps") { folder.parent().unwrap() } else { folder }.to_owned()
}

/// Cargo's target folder.
pub fn target_dir() -> PathBuf {
    build_dir().parent().unwrap().to_owned()
}

pub fn davit_path() -> PathBuf {
    let path = build_dir().join("davit");
    assert!(path.is_file(), "{} is missing: run `make build`", path.display());
    path
}

/// The built module of a bundled guest or an example.
pub fn guest(name: &str) -> PathBuf {
    let path = repository(&format!("dist/guests/{name}.wasm"));
    assert!(path.is_file(), "{} is missing: run `make guests`", path.display());
    path
}

/// The folder that the set-up script installs into.
pub fn dev_cache() -> PathBuf {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    variable("DAVIT_DEV_CACHE").unwrap_or_else(|| {
        variable("XDG_CACHE_HOME").unwrap_or_else(|| env::home_dir().unwrap().join(".cache")).join("davit-dev")
    })
}

/// The source of release 0.1.0, with its program and guests in `dist`.
pub fn previous_release() -> PathBuf {
    let path = dev_cache().join("davit-0.1.0");
    assert!(path.join("dist/davit").is_file(), "{} is not built: run `scripts/setup previous`", path.display());
    path
}

/// `PATH`, with the tools of the set-up script in front, and any other version of Kubernetes in front of those.
pub(crate) fn search_path() -> Vec<PathBuf> {
    let mut folders: Vec<_> = env::var_os("DAVIT_TEST_KUBERNETES").map(PathBuf::from).into_iter().collect();
    folders.push(dev_cache().join("tools/bin"));
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    folders
}

pub fn tool_path(name: &str) -> Option<PathBuf> {
    search_path().into_iter().map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// A new empty folder outside the checkout.
pub fn scratch() -> TempDir {
    tempfile::tempdir_in(crate::process::scratch_root()).unwrap()
}
