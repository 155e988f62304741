//! The SDK as a project's dependency, named on one line of the language's own dependency file.
//!
//! That line has a git tag, or a path. The path `.davit/sdk-VERSION` stands for the SDK that this version of the
//! program carries. It is unpacked there on demand and stays out of git, so it is the same on every machine. The SDK
//! only grows, so it also stands in for an earlier one that a clone lacks.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use davit_json::encoding;
use semver::Version;
use url::Url;

use super::{Language, carried};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const HOME: &str = ".davit";
const PREFIX: &str = ".davit/sdk-";

/// Where a project gets its SDK.
#[derive(Debug, PartialEq, Eq)]
pub enum Source {
    Carried,
    Git { url: Url, tag: String },
}

impl Source {
    /// What the dependency file says of the SDK's place, in that file's syntax.
    pub fn spec(&self, language: Language) -> anyhow::Result<String> {
        let Self::Git { url, tag } = self else { return Ok(path_spec(language, &format!("./{PREFIX}{VERSION}"))) };
        Ok(match language {
            Language::Rust => format!("{{ git = \"{url}\", tag = \"{tag}\" }}"),
            Language::Go => {
                let is_version = tag.strip_prefix('v').is_some_and(|rest| Version::parse(rest).is_ok());
                ensure!(is_version, "Go takes only a tag such as v1.2.0, and not {tag}");
                format!("{}/guests/sdk/go {tag}", go_repository(url)?)
            }
            Language::Python => format!("davit-sdk @ git+{url}@{tag}#subdirectory=guests/sdk/python"),
            // npm installs only a repository's root, whose package.json stands for this SDK.
            Language::Js => format!("git+{url}#{tag}"),
        })
    }
}

/// Like [`Source::spec`], for a folder.
pub fn path_spec(language: Language, path: &str) -> String {
    match language {
        Language::Rust => format!("{{ path = \"{path}\" }}"),
        Language::Go | Language::Python => path.to_owned(),
        Language::Js => format!("file:{path}"),
    }
}

/// Reads the address of a git repository.
pub fn repository(text: &str) -> anyhow::Result<Url> {
    let is_usable = |url: &Url| {
        ["https", "http", "ssh", "file"].contains(&url.scheme()) && url.query().is_none() && url.fragment().is_none()
    };
    let url = text.parse().ok().filter(is_usable);
    let url = url.context("write it like https://git.example.com/davit.git or ssh://git@git.example.com/davit.git")?;
    ensure!(url.password().is_none(), "its password would be written into the project; use a git credential helper");
    Ok(url)
}

/// Reads a tag that needs no quoting in any dependency file.
pub fn tag(text: &str) -> anyhow::Result<String> {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "._-+/".contains(character);
    ensure!(!text.is_empty() && text.chars().all(is_plain), "write it like v1.2.0");
    Ok(text.to_owned())
}

/// Go takes `.git` for the end of a repository's path, except on the hosts that it knows, where it refuses that.
fn go_repository(url: &Url) -> anyhow::Result<String> {
    let host = url.host_str().filter(|host| host.contains('.') && url.port().is_none());
    let host =
        host.context("a Go module's address needs a host with a dot and no port; git's insteadOf can map one")?;
    let path = url.path().trim_end_matches('/').trim_end_matches(".git");
    Ok(format!("{host}{path}{}", if ["github.com", "bitbucket.org"].contains(&host) { "" } else { ".git" }))
}

/// Unpacks the program's SDK if the project depends on that, and gives its folder.
pub fn provide(language: Language, dir: &Path) -> anyhow::Result<Option<PathBuf>> {
    let file = match language {
        Language::Rust => "Cargo.toml",
        Language::Go => "go.mod",
        Language::Python => "requirements.txt",
        Language::Js => "package.json",
    };
    // The toolchain explains a file that it needs and cannot read.
    let bytes = fs::read(dir.join(file)).unwrap_or_default();
    let text = encoding::decode(&bytes).text;
    let Some(version) = pinned_version(&text) else { return Ok(None) };
    let folder = dir.join(format!("{PREFIX}{version}"));
    let stands_in = version != VERSION && !folder.is_dir();
    if stands_in && !can_replace(VERSION, version) {
        bail!(
            "{file} pins the SDK of davit {version}, and this is davit {VERSION}. Build once with that version, or \
             change {PREFIX}{version} to {PREFIX}{VERSION} in {file}"
        );
    }
    if stands_in {
        tracing::warn!(
            "{file} pins the SDK of davit {version}, which is not here, so that of {VERSION} takes its place. Change \
             {PREFIX}{version} to {PREFIX}{VERSION} in {file}, so that everybody builds with the same one"
        );
    }
    if version == VERSION || stands_in {
        unpack(language, &dir.join(HOME), &folder).with_context(|| format!("cannot write {}", folder.display()))?;
    }
    Ok(Some(folder))
}

/// Whether code that was written against the SDK `pinned` builds with the SDK `carried`.
fn can_replace(carried: &str, pinned: &str) -> bool {
    let first_release = Version::new(0, 1, 0);
    match (Version::parse(carried), Version::parse(pinned)) {
        (Ok(carried), Ok(pinned)) => (first_release..=carried).contains(&pinned),
        _ => false,
    }
}

fn pinned_version(dependencies: &str) -> Option<&str> {
    let code = dependencies.split(['\n', '\r']).filter_map(|line| line.split(" #").next()?.split(" //").next());
    let code = code.filter(|line| !line.trim_start().starts_with(['#', '/']));
    let words = code.flat_map(|line| line.split(|one: char| one.is_whitespace() || "\"':=>".contains(one)));
    words.map(|word| word.trim_start_matches("./").trim_end_matches('/')).find_map(|word| word.strip_prefix(PREFIX))
}

/// Files that are right are left alone, since a toolchain goes by their times.
fn unpack(language: Language, home: &Path, folder: &Path) -> anyhow::Result<()> {
    let mut files = carried::files(&format!("sdk/{}", language.folder()));
    if let Some(manifest) = files.get_mut(Path::new("Cargo.toml")) {
        // The lints are all that the SDK takes from its workspace.
        *manifest = manifest.replace("\n[lints]\nworkspace = true\n", "");
    }
    fs::create_dir_all(home)?;
    // `davit dev` and `davit test` may build at once.
    let lock = fs::File::open(home)?;
    let _ = lock.lock();
    if files.iter().all(|(path, text)| fs::read(folder.join(path)).is_ok_and(|found| found == text.as_bytes())) {
        return Ok(());
    }
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::write(home.join(".gitignore"), "# `davit build` writes this folder, and undoes edits to it.\n*\n")?;
    Ok(carried::write(&files, folder)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pin_is_found_in_each_syntax_and_not_in_a_comment() {
        for text in [
            "# .davit/sdk-0.0.1\r\ndavit-sdk={path='.davit/sdk-1.2.0/'}\r\n",
            "// => ./.davit/sdk-0.0.1\nreplace (\n\tdavit.dev/sdk/davit =>./.davit/sdk-1.2.0\n)",
            "# .davit/sdk-0.0.1\r-e ./.davit/sdk-1.2.0  # the SDK",
            r#"{"homepage": "https://a.example/#b", "dependencies":{"davit-sdk":"file:.davit/sdk-1.2.0"}}"#,
        ] {
            assert_eq!(pinned_version(text), Some("1.2.0"), "{text}");
        }
        assert_eq!(pinned_version("davit-sdk = { path = \"sdk\" } # .davit/sdk-1.2.0"), None);
    }

    #[test]
    fn an_sdk_stands_in_for_earlier_releases_only() {
        assert!(can_replace("0.1.1", "0.1.0") && can_replace("0.10.0", "0.9.3"));
        assert!(!can_replace("0.1.1", "0.1.2") && !can_replace("0.1.1", "0.0.9") && !can_replace("0.1.1", "mine"));
    }

    #[test]
    fn go_gets_the_repositorys_path_as_it_wants_it() {
        let path = |url: &str| go_repository(&url.parse().unwrap()).ok();
        assert_eq!(path("https://github.com/acme/davit.git").unwrap(), "github.com/acme/davit");
        assert_eq!(path("ssh://git@git.example.com/a/b/davit/").unwrap(), "git.example.com/a/b/davit.git");
        assert_eq!(path("file:///srv/davit"), None);
    }
}
