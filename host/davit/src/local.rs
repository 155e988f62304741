//! What the commands that run one module on the user's machine share.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context as _, bail};
use davit_api::plugin::Spec;
use davit_api::{Limits, Plugin, yaml};
use davit_artifact::Request;
use davit_sandbox::Module;
use serde_json::{Map, Value};

use crate::fetch::{self, FetchArgs};
use crate::plugin::source;
use crate::sandbox::SandboxArgs;
use crate::telemetry::text;

#[derive(Clone, Debug, clap::Args)]
pub struct ModuleArgs {
    #[command(flatten)]
    pub fetch: FetchArgs,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

/// A compiled module, and the Plugin that it runs as.
#[derive(Clone)]
pub struct Loaded {
    pub plugin: Plugin,
    pub module: Arc<Module>,
    /// The host-wide limits.
    pub limits: Limits,
}

impl ModuleArgs {
    /// Loads a Plugin document, or a module by path or reference, which is granted what it requests.
    pub async fn load(&self, argument: &str) -> anyhow::Result<Loaded> {
        let (document, reference) = match plugin_document(argument)? {
            Some(plugin) => (Some(plugin.clone()), plugin.spec.module.parse()?),
            None => (None, fetch::reference(argument)?),
        };
        let mut request = Request::new(reference);
        if let Some(Plugin { spec, .. }) = &document {
            request.sha256 = spec.pin().map(str::to_owned);
            request.ca_bundle = spec.ca_bundle.clone().map(String::into_bytes);
        }
        let fetched = fetch::fetch_showing_progress(&self.fetch.fetcher()?, request).await?;
        let engine = self.sandbox.engine(self.fetch.cache_dir().as_deref())?;
        let module = engine.load(fetched.bytes).await.with_context(|| format!("cannot load {argument}"))?;
        let plugin = document.unwrap_or_else(|| {
            let spec = Spec { module: argument.to_owned(), grant_requested: true, ..Spec::default() };
            Plugin::new(&module.manifest.name, spec)
        });
        Ok(Loaded { plugin, module, limits: self.sandbox.limits() })
    }
}

/// The Plugin in the file that an argument names, unless it names a module.
pub fn plugin_document(argument: &str) -> anyhow::Result<Option<Plugin>> {
    let path = Path::new(argument);
    let mut plugins = if argument == "-" || is_yaml_file(path) { source::from_file(path)? } else { Vec::new() };
    if plugins.len() > 1 {
        bail!("{argument} holds {} Plugins; give one", plugins.len());
    }
    Ok(plugins.pop())
}

pub fn is_yaml_file(path: &Path) -> bool {
    path.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|one| end.eq_ignore_ascii_case(one)))
        && path.is_file()
}

/// Reads the value of `--settings`: a YAML or JSON map, or the name of a file that holds one.
pub fn settings(argument: &str) -> anyhow::Result<Map<String, Value>> {
    let path = Path::new(argument);
    let is_inline = !path.is_file() && argument.contains([':', '{']);
    let document =
        if is_inline { yaml::document("--settings", argument.as_bytes())? } else { crate::files::document(path)? };
    Ok(document.parse()?)
}

/// Prints a result that may hold a guest's text.
pub fn print(result: &str) {
    print_styled(&text::block(result));
}

/// Like [`print`], for text whose untrusted parts were escaped before it was coloured.
pub fn print_styled(result: &str) {
    println!("{}", result.trim_end_matches('\n'));
}

pub fn print_json(result: &impl serde::Serialize) -> anyhow::Result<()> {
    print(&serde_json::to_string_pretty(result)?);
    Ok(())
}

/// Exits with 0 for yes, 1 for no, and 2 for an error, so that a script can tell a finding from a failure to look.
pub fn exit_code(answer: anyhow::Result<bool>) -> ExitCode {
    answer.map_or_else(
        |error| {
            eprintln!("error: {}", text::block(&format!("{error:#}")));
            ExitCode::from(2)
        },
        |yes| ExitCode::from(u8::from(!yes)),
    )
}

/// Prints aligned columns, the first row being their headings.
pub fn print_table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<[String; N]> = rows.into_iter().map(|row| row.map(|cell| text::line(&cell).into_owned())).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let widths: [usize; N] = std::array::from_fn(width);
    for row in &rows {
        let cells: Vec<String> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        print(cells.join("   ").trim_end());
    }
}
