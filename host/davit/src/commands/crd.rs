//! Prints the Plugin CRD, from which the chart's copy is made.

use std::process::ExitCode;

pub fn run() -> ExitCode {
    print!("{}", davit_api::yaml::to_string(&davit_api::crd::definition()));
    ExitCode::SUCCESS
}
