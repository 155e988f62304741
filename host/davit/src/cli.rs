//! The command line, and the `DAVIT_` variable of every flag.

use clap::{ArgAction, CommandFactory, FromArgMatches};

use crate::{commands, telemetry};

/// Runs Kubernetes controllers and admission hooks as sandboxed WebAssembly plugins
#[derive(clap::Parser)]
#[command(name = "davit", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: commands::Command,
    #[command(flatten)]
    pub logs: telemetry::logs::Args,
}

/// How a command prints its result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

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

pub fn command() -> clap::Command {
    with_variables(Cli::command())
}

pub fn parse() -> Cli {
    Cli::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit())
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
