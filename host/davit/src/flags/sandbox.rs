//! The flags that bound guests, for every command that runs one.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::value_parser;
use davit_api::{Limits, quantity};
use davit_sandbox::compile::Compiler;
use davit_sandbox::{Engine, EngineConfig, SharedMemory};

use crate::flags::values;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct SandboxArgs {
    /// A guest's memory, unless its manifest or Plugin sets it
    #[arg(long, value_name = "SIZE", default_value = quantity::show_bytes(Limits::default().memory), value_parser = davit_api::limits::memory)]
    guest_memory: u64,
    /// The most memory that a manifest or Plugin may set
    #[arg(long, value_name = "SIZE", default_value = quantity::show_bytes(Limits::default().max_memory), value_parser = davit_api::limits::memory)]
    max_guest_memory: u64,
    /// The memory of all calls together, beyond the first 4Mi of each. By default it has no bound of its own
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    shared_guest_memory: Option<u64>,
    /// The time for one admission call, unless the Plugin sets it
    #[arg(long, value_name = "TIME", default_value = format!("{:?}", Limits::default().admission_timeout), value_parser = values::timeout)]
    admission_timeout: Duration,
    /// The time for any other call, unless the Plugin sets it
    #[arg(long, value_name = "TIME", default_value = format!("{:?}", Limits::default().timeout), value_parser = values::timeout)]
    call_timeout: Duration,
    /// Effects in one plan
    #[arg(long, value_name = "N", default_value_t = Limits::default().plan_effects)]
    max_plan_effects: usize,
    /// The size of one plan
    #[arg(long, value_name = "SIZE", default_value = quantity::show_bytes(Limits::default().plan_bytes), value_parser = values::size)]
    max_plan_size: u64,
    /// One plugin's admission calls at once, and its other calls at once
    #[arg(long, value_name = "N", default_value = Limits::default().concurrency.to_string(), value_parser = value_parser!(u16).range(1..))]
    concurrency: u16,
    /// Calls at once, over all plugins. A quarter are kept for admission and conversion
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = value_parser!(u32).range(1..=4096))]
    max_instances: u32,
    /// One plugin's log lines a second
    #[arg(long, value_name = "N", default_value_t = Limits::default().log_lines_per_second, value_parser = value_parser!(u32).range(1..))]
    log_rate: u32,
    /// One plugin's events a second
    #[arg(long, value_name = "N", default_value_t = Limits::default().events_per_second, value_parser = value_parser!(u32).range(1..))]
    event_rate: u32,
    /// One plugin's write requests a second
    #[arg(long, value_name = "N", default_value_t = Limits::default().writes_per_second, value_parser = value_parser!(u32).range(1..))]
    write_rate: u32,
    /// The time for compiling one module
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = values::timeout)]
    compile_timeout: Duration,
    /// The memory for compiling one module. Only Linux enforces it
    #[arg(long, value_name = "SIZE", default_value = "2Gi", value_parser = values::size)]
    compile_memory: u64,
}

impl SandboxArgs {
    /// The host-wide limits, which [`Limits::for_plugin`] refines.
    pub fn limits(&self) -> Limits {
        Limits {
            memory: self.guest_memory,
            max_memory: self.max_guest_memory,
            admission_timeout: self.admission_timeout,
            timeout: self.call_timeout,
            plan_effects: self.max_plan_effects,
            plan_bytes: self.max_plan_size,
            concurrency: self.concurrency.into(),
            log_lines_per_second: self.log_rate,
            events_per_second: self.event_rate,
            writes_per_second: self.write_rate,
        }
    }

    /// Starts an engine that compiles in a child process, and caches the results under `cache_dir`.
    /// `plans` bounds the memory of all parsed plans together.
    pub fn engine(&self, cache_dir: Option<&Path>, plans: Option<u64>) -> anyhow::Result<Engine> {
        // Half is for reconcilers, and one call must always fit.
        ensure!(
            self.shared_guest_memory.is_none_or(|shared| shared / 2 >= self.max_guest_memory),
            "--shared-guest-memory must be at least twice --max-guest-memory, which is {}; raise it or lower that",
            quantity::show_bytes(self.max_guest_memory)
        );
        // A plan may take four times its size once parsed.
        ensure!(
            plans.is_none_or(|shared| shared / 8 >= self.max_plan_size),
            "--shared-plan-memory must be at least eight times --max-plan-size, which is {}; raise it or lower that",
            quantity::show_bytes(self.max_plan_size)
        );
        // This link still leads to the running program after an upgrade has replaced its file.
        let running = Path::new("/proc/self/exe");
        let program = if running.exists() { running.to_owned() } else { std::env::current_exe()? };
        let compiler = Compiler {
            program,
            arguments: vec!["compile".to_owned()],
            timeout: self.compile_timeout,
            memory: self.compile_memory,
            cache: cache_dir.map(|root| root.join("compiled")),
        };
        let engine = Engine::bounded(
            EngineConfig { instances: self.max_instances, compiler },
            SharedMemory { guests: self.shared_guest_memory, plans },
        );
        engine.map_err(anyhow::Error::from).context("cannot start the WebAssembly engine")
    }
}
