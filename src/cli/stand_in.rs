//! Answers Terragrunt when it starts terrace in place of Terraform, during a preview.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use super::context;
use crate::deploy::{StandInAnswer, answer_terragrunt, is_stand_in_program};

/// Answers Terragrunt and gives the exit status, or `None` if this process was started in any other way.
pub(super) fn run_if_started_by_terragrunt() -> Option<ExitCode> {
    let mut words = std::env::args_os();
    let program = PathBuf::from(words.next()?);
    if !is_stand_in_program(&program) {
        return None;
    }
    let arguments: Vec<OsString> = words.collect();
    Some(match answer_terragrunt(&program, &arguments) {
        Ok(StandInAnswer::Exit(code)) => ExitCode::from(u8::try_from(code).unwrap_or(1)),
        Ok(StandInAnswer::Output(text)) => match std::io::stdout().write_all(text.as_bytes()) {
            Ok(()) => ExitCode::SUCCESS,
            Err(_) => ExitCode::FAILURE,
        },
        Err(error) => {
            context::show(error.into());
            ExitCode::FAILURE
        }
    })
}
