//! Vendoring, as `generate` asks for it.

use super::Context;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::generate::vendor::locate;
use crate::project::Project;

/// The sources among `requests` that are not vendored yet.
pub(super) fn missing<'r>(project: &Project, requests: &'r [String]) -> Vec<&'r String> {
    let is_there = |source: &String| {
        locate(&project.vendor.dir(), source).is_ok_and(|dir| project.files().kind(&dir).is_ok())
    };
    requests.iter().filter(|source| !is_there(source)).collect()
}

/// Downloads what is missing and reports on it. Returns whether there was anything to do.
pub(super) fn satisfy(_cx: &Context, project: &Project, requests: &[String]) -> Result<bool, Diagnostics> {
    let unsupported = |source| Diagnostic::error(format!("downloading {source} is not supported yet"));
    missing(project, requests).into_iter().map(unsupported).collect::<Diagnostics>().or_ok(false)
}
