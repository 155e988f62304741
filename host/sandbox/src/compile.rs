//! Compiling in a child process, which unlike a thread can be stopped, and caching the result on disk.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use davit_api::{digest, quantity};
use tokio::io::AsyncWriteExt;

/// The length of the SHA-256, in hex, that ends a cache entry.
const CHECKSUM: usize = 64;

/// Why a module was not compiled.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the compiler could not be run: {0}")]
    Run(#[from] std::io::Error),
    #[error("the module does not compile: {0:.2000}")]
    Refused(String),
    #[error("compiling took longer than {0:?}; see --compile-timeout")]
    TimedOut(Duration),
    #[error("compiling needed more than {} of memory; see --compile-memory", quantity::show_bytes(*.0))]
    OutOfMemory(u64),
}

/// How to run the compiling child, what it may use, and where its results are kept.
#[derive(Clone, Debug)]
pub struct Compiler {
    /// A program that runs [`serve`] when given `arguments`.
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub timeout: Duration,
    pub memory: u64,
    /// Entries are machine code, so only the host's own user may be able to write here.
    pub cache: Option<PathBuf>,
}

/// The settings that shape machine code, which the compiling child must share.
pub(crate) fn code_config() -> wasmtime::Config {
    let mut config = wasmtime::Config::new();
    config.epoch_interruption(true).relaxed_simd_deterministic(true).wasm_memory64(false).generate_address_map(false);
    config.max_wasm_stack(1 << 20).async_stack_size(3 << 20);
    config
}

/// Runs in the child. It reads a module on standard input, and writes machine code on standard output.
pub fn serve() -> wasmtime::Result<()> {
    // Serving comes first, for the processor and when memory runs out. Both are only hints.
    let _ = rustix::process::nice(10);
    #[cfg(target_os = "linux")]
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    let engine = wasmtime::Engine::new(&code_config())?;
    let compiled = match wasmparser::Parser::is_core_wasm(&bytes) {
        true => engine.precompile_module(&bytes)?,
        false => engine.precompile_component(&bytes)?,
    };
    Ok(std::io::stdout().write_all(&compiled)?)
}

/// Only Linux has this file, so elsewhere the compiler's memory has no bound.
fn resident_bytes(process: u32) -> Option<u64> {
    let statm = std::fs::read_to_string(format!("/proc/{process}/statm")).ok()?;
    Some(statm.split(' ').nth(1)?.parse::<u64>().ok()? * rustix::param::page_size() as u64)
}

fn checksum(key: &str, compiled: &[u8]) -> String {
    digest::sha256(format!("{key} {}", digest::sha256(compiled)).as_bytes())
}

impl Compiler {
    /// Gives a component's machine code. The child is killed if it passes a limit, or if the future is dropped.
    pub(crate) async fn compile(&self, component: &[u8]) -> Result<Vec<u8>, Error> {
        let mut command = tokio::process::Command::new(&self.program);
        command.args(&self.arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn()?;
        let stdin = child.stdin.take();
        let process = child.id();
        let finished = async {
            if let Some(mut stdin) = stdin {
                // A child that stops reading explains itself by its exit.
                let _ = stdin.write_all(component).await;
            }
            child.wait_with_output().await
        };
        let too_large = async {
            while process.and_then(resident_bytes).is_none_or(|resident| resident <= self.memory) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let output = tokio::select! {
            output = finished => output?,
            () = too_large => return Err(Error::OutOfMemory(self.memory)),
            () = tokio::time::sleep(self.timeout) => return Err(Error::TimedOut(self.timeout)),
        };
        match (output.status.success(), String::from_utf8_lossy(&output.stderr).trim()) {
            (true, _) => Ok(output.stdout),
            (false, "") => Err(Error::Refused(format!("the compiler ended with {}", output.status))),
            (false, said) => Err(Error::Refused(said.to_owned())),
        }
    }

    /// A cache entry, if it is whole and was written under this key.
    pub(crate) fn cached(&self, key: &str) -> Option<Vec<u8>> {
        let path = self.cache.as_ref()?.join(key);
        let mut entry = std::fs::read(&path).ok()?;
        let stored = entry.split_off(entry.len().saturating_sub(CHECKSUM));
        if stored != checksum(key, &entry).as_bytes() {
            tracing::warn!(entry = %path.display(), "a compile cache entry is damaged, and will be replaced");
            return None;
        }
        // Use keeps an entry from being evicted.
        let _ = std::fs::File::open(&path).and_then(|file| file.set_modified(std::time::SystemTime::now()));
        Some(entry)
    }

    /// A cache that cannot be written costs time at the next start, and nothing else.
    pub(crate) fn store(&self, key: &str, compiled: &[u8]) {
        let Some(folder) = &self.cache else { return };
        let write = || {
            std::fs::create_dir_all(folder)?;
            evict_unused(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(compiled)?;
            file.write_all(checksum(key, compiled).as_bytes())?;
            file.persist(folder.join(key)).map_err(|error| error.error)
        };
        if let Err(error) = write() {
            tracing::warn!(folder = %folder.display(), %error, "cannot write the compile cache; going on without it");
        }
    }
}

fn evict_unused(folder: &Path) -> std::io::Result<()> {
    for entry in std::fs::read_dir(folder)?.flatten() {
        let idle = entry.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|used| used.elapsed().ok());
        if idle.is_some_and(|idle| idle > Duration::from_hours(24 * 30)) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
    Ok(())
}
