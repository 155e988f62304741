//! Registry credentials, from pull Secrets and from Docker's own file and helpers.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;

use crate::reference::{DOCKER_HUB, canonical_registry, is_under};

/// Helpers may ask the user to unlock a keychain.
const HELPER_TIMEOUT: Duration = Duration::from_mins(1);

/// No variant quotes the file, which holds passwords.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{origin} is not in the form of Docker's config.json (line {line}, column {column})")]
    Malformed { origin: String, line: usize, column: usize },
    #[error("the `auth` of {0} is not USER:PASSWORD in base64; log in again, or make the pull Secret again")]
    MalformedAuth(String),
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: std::io::Error },
    #[error("the credential helper {program} failed: {problem}; mend it, or remove it from Docker's config.json")]
    Helper { program: String, problem: String },
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Credential {
    Password {
        user: String,
        password: String,
    },
    /// An OAuth2 refresh token, for the registry's token service.
    IdentityToken(String),
    /// A bearer token for the registry itself.
    RegistryToken(String),
}

/// Docker's file for this user: `$DOCKER_CONFIG/config.json`, else `~/.docker/config.json`.
pub fn docker_config_path() -> Option<PathBuf> {
    let named = std::env::var_os("DOCKER_CONFIG").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    Some(named.or_else(|| Some(std::env::home_dir()?.join(".docker")))?.join("config.json"))
}

/// The places to look, in order.
#[derive(Clone, Copy)]
pub(crate) struct Keyring<'a> {
    pub pull_secrets: &'a [Vec<u8>],
    pub docker_config: Option<&'a Path>,
}

impl Keyring<'_> {
    /// Every credential worth trying for `HOST[:PORT]/PATH`, the most specific first.
    pub async fn lookup(&self, name: &str) -> Result<Vec<Credential>, Error> {
        let mut found = Vec::new();
        // Only a Secret's `auths` count: whoever writes a Secret must not get to run a program.
        for secret in self.pull_secrets {
            found.extend(DockerConfig::parse(secret, "a pull Secret")?.stored(name)?);
        }
        let Some(path) = self.docker_config.filter(|_| found.is_empty()) else { return Ok(found) };
        let config = match tokio::fs::read(path).await {
            Ok(bytes) => DockerConfig::parse(&bytes, &path.display().to_string())?,
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(found),
            Err(cause) => return Err(Error::Read { path: path.to_owned(), cause }),
        };
        let (registry, _) = split(name);
        if let Some(helper) = config.helper(registry) {
            found.extend(ask_helper(helper, registry).await?);
        }
        found.extend(config.stored(name)?);
        Ok(found)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DockerConfig {
    auths: Option<BTreeMap<String, Entry>>,
    cred_helpers: Option<BTreeMap<String, String>>,
    creds_store: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
    registrytoken: String,
}

impl DockerConfig {
    fn parse(bytes: &[u8], origin: &str) -> Result<Self, Error> {
        let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
        if bytes.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let mut config: Self = serde_json::from_slice(bytes).map_err(|error| Error::Malformed {
            origin: origin.into(),
            line: error.line(),
            column: error.column(),
        })?;
        // The older `.dockercfg` is the `auths` map alone.
        config.auths = config.auths.or_else(|| serde_json::from_slice(bytes).ok());
        Ok(config)
    }

    fn helper(&self, registry: &str) -> Option<&str> {
        let named = self.cred_helpers.iter().flatten().find(|(key, _)| covers(key, registry));
        named.map(|(_, helper)| helper).or(self.creds_store.as_ref()).map(String::as_str).filter(|h| !h.is_empty())
    }

    fn stored(&self, name: &str) -> Result<Vec<Credential>, Error> {
        let mut entries: Vec<_> = self.auths.iter().flatten().filter(|(key, _)| covers(key, name)).collect();
        entries.sort_by_key(|(key, _)| std::cmp::Reverse((scope(key).1.len(), !key.contains('*'))));
        entries.into_iter().filter_map(|(key, entry)| entry.credential(key).transpose()).collect()
    }
}

impl Entry {
    fn credential(&self, key: &str) -> Result<Option<Credential>, Error> {
        Ok(if !self.registrytoken.is_empty() {
            Some(Credential::RegistryToken(self.registrytoken.clone()))
        } else if !self.identitytoken.is_empty() {
            Some(Credential::IdentityToken(self.identitytoken.clone()))
        } else if !self.auth.is_empty() {
            let decoded = BASE64_STANDARD.decode(self.auth.trim()).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            let pair = decoded.as_deref().and_then(|text| text.trim_end_matches(['\r', '\n']).split_once(':'));
            let (user, password) = pair.ok_or_else(|| Error::MalformedAuth(key.to_owned()))?;
            Some(Credential::Password { user: user.into(), password: password.into() })
        } else {
            (!self.username.is_empty())
                .then(|| Credential::Password { user: self.username.clone(), password: self.password.clone() })
        })
    }
}

fn split(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or((name, ""))
}

/// The host and repository prefix of a key such as `https://index.docker.io/v1/` or `*.example.com/team`.
fn scope(key: &str) -> (String, &str) {
    let (host, path) = split(key.split_once("://").map_or(key, |(_, rest)| rest));
    let path = path.trim_end_matches('/');
    let host = canonical_registry(host).unwrap_or_else(|| host.to_ascii_lowercase());
    (host, if matches!(path, "v1" | "v2") { "" } else { path })
}

/// Matches as the kubelet does: `*` stands within one label of the host, and ports must be equal.
fn covers(key: &str, name: &str) -> bool {
    let (pattern, prefix) = scope(key);
    let (host, path) = split(name);
    let labels = |text: &'_ str| text.split_inclusive(['.', ':']).map(str::to_owned).collect::<Vec<_>>();
    let (patterns, labels) = (labels(&pattern), labels(host));
    let label_matches = |(pattern, label): (&String, &String)| match pattern.split_once('*') {
        Some((before, after)) => label.strip_prefix(before).is_some_and(|rest| rest.ends_with(after)),
        None => pattern == label,
    };
    patterns.len() == labels.len()
        && patterns.iter().zip(&labels).all(label_matches)
        && (prefix.is_empty() || is_under(path, prefix))
}

async fn ask_helper(helper: &str, registry: &str) -> Result<Option<Credential>, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Answer {
        username: String,
        secret: String,
    }

    let program = format!("docker-credential-{helper}");
    let failed = |problem: String| Error::Helper { program: program.clone(), problem };
    let server = if registry == DOCKER_HUB { "https://index.docker.io/v1/" } else { registry };
    let run = async {
        let mut command = tokio::process::Command::new(&program);
        command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // A helper may answer without reading.
            let _ = stdin.write_all(server.as_bytes()).await;
        }
        child.wait_with_output().await
    };
    let output = tokio::time::timeout(HELPER_TIMEOUT, run)
        .await
        .map_err(|_| failed("it did not answer within a minute".into()))?
        .map_err(|error| failed(format!("cannot run it from PATH ({error})")))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned();
        // The helper protocol has no other way to say "none".
        return if said.contains("credentials not found") { Ok(None) } else { Err(failed(said)) };
    }
    let Answer { username, secret } =
        serde_json::from_slice(&output.stdout).map_err(|_| failed("its answer has no Username and Secret".into()))?;
    Ok(match username.as_str() {
        "<token>" => Some(Credential::IdentityToken(secret)),
        _ if secret.is_empty() => None,
        _ => Some(Credential::Password { user: username, password: secret }),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn users(secret: &str, name: &str) -> Result<Vec<String>, Error> {
        let found = Keyring { pull_secrets: &[secret.into()], docker_config: None }.lookup(name).await?;
        let user = |credential| if let Credential::Password { user, .. } = credential { Some(user) } else { None };
        Ok(found.into_iter().filter_map(user).collect())
    }

    #[test]
    fn keys_match_as_the_kubelet_matches_them() {
        for (key, name, expected) in [
            ("r.example", "r.example/a", true),
            ("https://index.docker.io/v1/", "docker.io/library/a", true),
            ("http://r.example:5000/v2/", "r.example:5000/a", true),
            ("r.example", "r.example:5000/a", false),
            ("r.example", "r.example.org/a", false),
            ("*.example", "r.example/a", true),
            ("*.example", "a.r.example/a", false),
            ("r.example/team", "r.example/team/a", true),
            ("r.example/team", "r.example/team2/a", false),
        ] {
            assert_eq!(covers(key, name), expected, "{key} for {name}");
        }
    }

    #[tokio::test]
    async fn the_most_specific_entry_comes_first_in_either_format() {
        let auths = r#"{"r.example": {"auth": "YWxsOng="}, "r.example/team": {"username": "team", "password": "x"}}"#;
        for secret in [auths.to_owned(), format!("\u{feff}{{\"auths\": {auths}}}\r\n")] {
            assert_eq!(users(&secret, "r.example/team/a").await.unwrap(), ["team", "all"]);
        }
    }

    #[tokio::test]
    async fn a_pull_secret_cannot_run_a_helper() {
        assert!(users(r#"{"credsStore": "absent"}"#, "r.example/a").await.unwrap().is_empty());
    }

    #[tokio::test]
    async fn an_error_never_quotes_the_secret() {
        let message = users(r#"{"auths": "hunter2"}"#, "r.example/a").await.unwrap_err().to_string();
        assert!(message.contains("config.json") && !message.contains("hunter2"), "{message}");
    }
}
