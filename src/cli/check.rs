//! `terrace check`

use super::{Context, Outcome};
use crate::diagnostic::Diagnostic;

#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) fn run(_args: Args, _cx: &Context) -> Outcome {
    Err(Diagnostic::error("`check` is not supported yet").into())
}
