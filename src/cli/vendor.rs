//! Vendors remote modules, for `terrace experimental vendor` and where `generate` asks for them.

use std::process::ExitCode;

use rustc_hash::FxHashSet;

use super::{Context, Outcome};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::path::ProjectPath;
use crate::codegen::generate::vendor::{ModuleSource, Vendored, Vendoring, locate};
use crate::codegen::project::Project;

/// Keep copies of remote modules in the project
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLE: &str = "Example:\n  terrace experimental vendor download github.com/acme/network v1.2.0";

#[derive(clap::Subcommand)]
enum Command {
    /// Download a module, and the git modules that it calls
    #[command(after_help = EXAMPLE)]
    Download {
        /// Put it below this directory, not below `vendor.dir`
        #[arg(short, long)]
        dir: Option<String>,
        /// A git module source, with no `ref`
        source: String,
        /// The tag, branch or commit
        #[arg(value_name = "REF")]
        reference: String,
    },
}

pub(super) fn run(
    Args { command: Command::Download { dir, source, reference } }: Args,
    cx: &Context,
) -> Outcome {
    let project = cx.project()?;
    let mut source = ModuleSource::parse(&source).map_err(Diagnostic::error)?;
    if !source.reference.is_empty() {
        return Err(
            Diagnostic::error("the source must have no `ref`, since that is the next argument").into()
        );
    }
    source.reference = reference;
    let vendor_dir = match dir {
        Some(dir) => (cx.current_dir(project.root())?.resolve(&dir))
            .ok_or_else(|| Diagnostic::error(format!("{dir} is outside the project")))?,
        None => project.vendor.dir(),
    };
    let failed = download(cx, project, vendor_dir, vec![source.clone()])?;
    Ok(if failed.contains(&source.text) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// The sources among `requests` that are not vendored yet.
pub(super) fn missing<'r>(project: &Project, requests: &'r [String]) -> Vec<&'r String> {
    let is_there = |source: &String| {
        locate(&project.vendor.dir(), source).is_ok_and(|dir| project.files().kind(&dir).is_ok())
    };
    requests.iter().filter(|source| !is_there(source)).collect()
}

/// Downloads the modules among `requests` that are not vendored yet, and prints the report. Returns whether there
/// were any.
pub(super) fn download_missing(
    cx: &Context,
    project: &Project,
    requests: &[String],
) -> Result<bool, Diagnostics> {
    let mut dirs = FxHashSet::default();
    let distinct = missing(project, requests)
        .into_iter()
        .filter(|text| dirs.insert(locate(&project.vendor.dir(), text)));
    let sources: Vec<_> = distinct
        .map(|text| ModuleSource::parse(text))
        .collect::<Result<_, _>>()
        .map_err(Diagnostic::error)?;
    if sources.is_empty() {
        return Ok(false);
    }
    let failed = download(cx, project, project.vendor.dir(), sources)?;
    failed
        .iter()
        .map(|source| Diagnostic::error(format!("cannot vendor {source}")))
        .collect::<Diagnostics>()
        .or_ok(true)
}

/// Downloads `sources` into `vendor_dir`, prints Terramate's report, and returns the sources that failed.
fn download(
    cx: &Context,
    project: &Project,
    vendor_dir: ProjectPath,
    sources: Vec<ModuleSource>,
) -> Result<Vec<String>, Diagnostic> {
    let announce = |module: &Vendored| {
        _ = cx.print(format!("vendor: downloading {} at {}\n", module.source.text, module.dir))
    };
    let mut vendoring = Vendoring::new(project.root(), vendor_dir, &announce);
    for source in sources {
        vendoring.add(source);
    }
    vendoring.vendored.sort_by(|a, b| a.dir.cmp(&b.dir));
    let vendored = vendoring.vendored.iter().map(|Vendored { source, dir }| {
        format!("[+] {}\n    ref: {}\n    dir: {dir}\n", source.url, source.reference)
    });
    let ignored = vendoring
        .ignored
        .iter()
        .map(|ignored| format!("[!] {}\n    reason: {}\n", ignored.source, ignored.reason));
    cx.print(format!("Vendor report:\n\n{}", vendored.chain(ignored).collect::<String>()))?;
    cx.report(vendoring.warnings);
    Ok(vendoring
        .ignored
        .into_iter()
        .filter(|ignored| ignored.is_failure)
        .map(|ignored| ignored.source)
        .collect())
}
