//! Reading the files that users name.

use std::io::Read;
use std::path::Path;

use anyhow::Context;
use davit_api::yaml::{self, Document};

/// A file's bytes, or standard input's for `-`.
pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    if path == Path::new("-") {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
        return Ok(bytes);
    }
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Every object in a YAML or JSON file.
pub fn documents(path: &Path) -> anyhow::Result<Vec<Document>> {
    Ok(yaml::documents(&path.display().to_string(), &read(path)?)?)
}

/// The only object in a YAML or JSON file.
pub fn document(path: &Path) -> anyhow::Result<Document> {
    Ok(yaml::document(&path.display().to_string(), &read(path)?)?)
}
