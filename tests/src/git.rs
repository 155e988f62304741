//! The checkout as git would give it to somebody else.

use std::path::Path;

use crate::{Run, repository, tool};

/// Makes a repository in `git_dir` with one commit of the working tree, so that a test sees changes that are not
/// committed yet. It gives the commit's hash, which is the same for the same files.
pub fn commit_working_tree(git_dir: &Path) -> String {
    let git = |arguments: &[&str]| {
        let mut command = tool("git");
        command.args(["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false"]);
        command.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", repository("")).current_dir(repository(""));
        command.envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "2020-01-01T00:00:00Z")));
        command.args(arguments).succeeds()
    };
    git(&["init", "--quiet"]);
    git(&["add", "--all"]);
    git(&["commit", "--quiet", "--no-verify", "--message=The working tree"]);
    git(&["rev-parse", "HEAD"]).trim().to_owned()
}
