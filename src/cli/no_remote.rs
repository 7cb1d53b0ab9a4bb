//! Refuses `terrace remote` and `--remote` in a build that lacks them.

use std::ffi::OsStr;

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;

pub(super) use super::cloud::Unsupported as Args;
use super::{Context, Outcome};
use crate::base::diagnostic::Diagnostic;
use crate::codegen::project::Project;
use crate::deploy::run::Executor;

pub(super) fn run(_: Args, _: &Context) -> Outcome {
    Err(refusal().into())
}

fn refusal() -> Diagnostic {
    if cfg!(windows) {
        return Diagnostic::error("terrace cannot run commands on Kubernetes from Windows")
            .hint("use the Linux build, for example in WSL");
    }
    Diagnostic::error("this build of terrace cannot run commands on Kubernetes")
        .hint("build it with the feature `kubernetes`")
}

#[derive(clap::Args)]
pub(super) struct RemoteArgs {
    #[arg(long, hide = true, value_parser = OnlyOff)]
    pub remote: bool,
}

impl RemoteArgs {
    pub fn executor_for_plan<'a>(
        &self,
        _: &'a Project,
        _: &'a Context,
        _uses_relay: bool,
    ) -> Option<Box<dyn Executor + 'a>> {
        None
    }

    pub fn executor_for_apply<'a>(
        &self,
        _: &'a Project,
        _: &'a Context,
        _uses_relay: bool,
    ) -> Option<Box<dyn Executor + 'a>> {
        None
    }

    pub fn executor<'a>(&self, _: &'a Project, _: &'a Context) -> Option<Box<dyn Executor + 'a>> {
        None
    }
}

/// Refuses the switch as it is read, before the flags that go with it can be called unknown.
#[derive(Clone)]
struct OnlyOff;

impl TypedValueParser for OnlyOff {
    type Value = bool;

    fn parse_ref(
        &self,
        _: &clap::Command,
        _: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<bool, clap::Error> {
        if value == "false" {
            return Ok(false);
        }
        let text = refusal().render() + "\n";
        Err(clap::Error::raw(ErrorKind::InvalidValue, text.trim_start_matches("error: ")))
    }
}
