//! One module for each subcommand. Its `Args` has the help text, and its `run` does the work.

mod compile;
mod crd;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(hide = true)]
    Compile,
    #[command(hide = true)]
    Crd,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Compile => compile::run(),
            Self::Crd => Ok(crd::run()),
        }
    }
}
