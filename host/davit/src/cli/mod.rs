//! The command line, and the `DAVIT_` variable of every flag.

mod reference;

use std::process::ExitCode;

use clap::{ArgAction, CommandFactory, FromArgMatches};
use davit_api::{crd, yaml};

use crate::author::{build, dev, eval, inspect, new, pull, push, replay, test};
use crate::flags::logs;
use crate::operate::{convert, diff, doctor, recordings, status, uninstall};
use crate::output::exit_code;
#[cfg(target_os = "linux")]
use crate::serve::agent;
use crate::serve::run;

/// Runs Kubernetes controllers and admission hooks as sandboxed WebAssembly plugins
#[derive(clap::Parser)]
#[command(name = "davit", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub logs: logs::Args,
}

#[derive(clap::Subcommand)]
pub enum Command {
    Run(Box<run::Args>),
    #[cfg(target_os = "linux")]
    Agent(Box<agent::Args>),
    New(new::Args),
    Build(build::Args),
    Dev(Box<dev::Args>),
    Eval(eval::Args),
    Test(test::Args),
    Replay(replay::Args),
    Diff(diff::Args),
    Recordings(recordings::Args),
    Status(status::Args),
    Doctor(doctor::Args),
    Inspect(inspect::Args),
    Convert(convert::Args),
    Push(push::Args),
    Pull(pull::Args),
    Uninstall(uninstall::Args),
    /// Print a shell's completion script
    ///
    /// For bash, add `source <(davit completions bash)` to ~/.bashrc.
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    Reference,
    // The host runs this as the child process in which it compiles a module.
    #[command(hide = true)]
    Compile,
    // This prints the host's CRDs, from which the chart's copies are made.
    #[command(hide = true)]
    Crd,
}

impl Command {
    /// Does the command's work, and gives the program's exit code.
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            // These answer yes or no, and keep an error apart from both.
            Self::Eval(args) => return Ok(exit_code(eval::run(args).await)),
            Self::Test(args) => return Ok(exit_code(test::run(args).await)),
            Self::Replay(args) => return Ok(exit_code(replay::run(args).await)),
            Self::Diff(args) => return Ok(exit_code(Box::pin(diff::run(args)).await)),
            Self::Doctor(args) => return Ok(exit_code(doctor::run(args).await)),

            // These can succeed in part.
            Self::Recordings(args) => return recordings::run(args).await,
            Self::Status(args) => return status::run(args).await,
            Self::Uninstall(args) => return uninstall::run(args).await,

            Self::Run(args) => run::run(*args).await?,
            #[cfg(target_os = "linux")]
            Self::Agent(args) => Box::pin(agent::run(*args)).await?,
            Self::New(args) => new::run(&args)?,
            Self::Build(args) => build::run(&args)?,
            Self::Dev(args) => Box::pin(dev::run(*args)).await?,
            Self::Inspect(args) => inspect::run(args).await?,
            Self::Convert(args) => convert::run(args).await?,
            Self::Push(args) => push::run(args).await?,
            Self::Pull(args) => pull::run(args).await?,
            Self::Completions { shell } => {
                // The generator panics if a write fails.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut command(), "davit", &mut script);
                print!("{}", String::from_utf8(script)?);
            }
            Self::Reference => println!("{}", reference::page(&command())),
            Self::Compile => davit_sandbox::compile::serve()?,
            Self::Crd => {
                print!("{}---\n{}", yaml::to_string(&crd::definition()), yaml::to_string(&crd::witness_definition()));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The variable that sets a flag, unless the flag names its own.
pub fn usual_variable(flag: &str) -> String {
    format!("DAVIT_{}", flag.to_uppercase().replace('-', "_"))
}

/// A flag that means something else to another command names its own variable.
fn with_variables(command: clap::Command) -> clap::Command {
    let named = |argument: clap::Arg| {
        let Some(usual) = argument.get_long().map(usual_variable) else { return argument };
        let argument = if argument.get_env().is_some() { argument } else { argument.env(usual) }.hide_env_values(true);
        let is_switch = matches!(argument.get_action(), ArgAction::SetTrue);
        if is_switch { argument.value_parser(clap::builder::BoolishValueParser::new()) } else { argument }
    };
    command.mut_args(named).mut_subcommands(with_variables)
}

/// The definition of the whole command line, with a variable on every flag.
pub fn command() -> clap::Command {
    with_variables(Cli::command())
}

/// Reads the program's arguments, and exits with a message if they are wrong.
pub fn parse() -> Cli {
    let mut cli = Cli::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    if matches!(cli.command, Command::Dev(_)) {
        // It prints a guest's lines with their call, so the log need not repeat them.
        cli.logs.log_level.insert_str(0, "guest=off,");
    }
    cli
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_flag_has_a_variable() {
        let command = super::command();
        command.clone().debug_assert();
        for argument in command.get_subcommands().flat_map(clap::Command::get_arguments).chain(command.get_arguments())
        {
            let has_variable = argument.get_env().is_some_and(|name| name.to_string_lossy().starts_with("DAVIT_"));
            assert_eq!(has_variable, argument.get_long().is_some(), "{}", argument.get_id());
        }
    }
}
