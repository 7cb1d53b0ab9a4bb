//! `terrace create` creates one stack, or one for each root module or Terragrunt unit.

use std::process::ExitCode;

use super::{Context, Outcome, generate, vendor};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::files::ProjectLock;
use crate::base::path::ProjectPath;
use crate::codegen::generate::Generation;
use crate::codegen::project::Project;
use crate::edit::create::{self, Attributes, NewStack};
use crate::edit::ids::assign_id;
use crate::edit::roots::{Reason, Roots};
use crate::edit::units::UnitStacks;

/// Create a stack, and generate its files
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  terrace create stacks/aws/acme-development/eu-west-1/queue --tags sqs",
    group = clap::ArgGroup::new("what").required(true)
)]
pub(super) struct Args {
    /// The new stack's directory
    #[arg(group = "what")]
    path: Option<String>,
    /// Make a stack of each directory that configures a Terraform backend or provider, and is not a called module
    #[arg(long, group = "what", conflicts_with = "Single")]
    all_terraform: bool,
    /// Make a stack of each Terragrunt unit, with its dependencies in `after`
    #[arg(long, group = "what", conflicts_with = "Single")]
    all_terragrunt: bool,
    /// Give an id to each stack that has none
    #[arg(long, group = "what", conflicts_with = "Single")]
    ensure_stack_ids: bool,
    #[command(flatten)]
    single: Single,
    /// Write only `stack.tm.hcl`
    #[arg(long)]
    no_generate: bool,
}

// The flags that describe one stack, and so do not go with `--all-terraform` and its like.
#[derive(clap::Args)]
struct Single {
    /// The stack's id [default: a random UUID]
    #[arg(long)]
    id: Option<String>,
    /// The stack's name [default: that of its directory]
    #[arg(long)]
    name: Option<String>,
    /// The stack's description [default: its name]
    #[arg(long)]
    description: Option<String>,
    /// Add an `import` block for each of these files
    #[arg(long, value_delimiter = ',', value_name = "FILES")]
    import: Vec<String>,
    /// Stacks that run before this one
    #[arg(long, value_delimiter = ',', value_name = "STACKS")]
    after: Vec<String>,
    /// Stacks that run after this one
    #[arg(long, value_delimiter = ',', value_name = "STACKS")]
    before: Vec<String>,
    /// Stacks that are selected whenever this one is
    #[arg(long, value_delimiter = ',', value_name = "STACKS")]
    wants: Vec<String>,
    /// Stacks that bring this one along when they are selected
    #[arg(long, value_delimiter = ',', value_name = "STACKS")]
    wanted_by: Vec<String>,
    /// Files whose changes mark this stack as changed
    #[arg(long, value_delimiter = ',', value_name = "FILES")]
    watch: Vec<String>,
    /// Do nothing if the stack exists
    #[arg(long)]
    ignore_existing: bool,
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    let (project, lock) = cx.locked_project()?;
    if args.ensure_stack_ids {
        return ensure_ids(project, cx);
    }
    let here = cx.current_dir(project.root())?;
    let roots = if args.all_terraform { Roots::find(project, &here) } else { Roots::default() };
    let dirs = match &args.path {
        Some(path) => {
            // As in Terramate, even a path with a leading `/` starts at the working directory.
            let dir = here
                .resolve(path.trim_start_matches('/'))
                .ok_or_else(|| Diagnostic::error(format!("{path} is outside the project")))?;
            match create::already_there(project, &dir) {
                Some(_) if args.single.ignore_existing => return Ok(ExitCode::SUCCESS),
                Some(error) => return Err(error.into()),
                None => create::check_location(project, &dir).map(|()| vec![dir])?,
            }
        }
        None => roots.found.clone(),
    };
    dirs.iter().filter_map(|dir| create::already_there(project, dir)).collect::<Diagnostics>().or_ok(())?;
    let Single { id, name, description, import: imports, after, before, wants, wanted_by, watch, .. } =
        args.single;
    let tags = cx.args.tags.iter().flat_map(|tags| tags.split(',')).map(str::to_owned).collect();
    let attributes =
        Attributes { id, name, description, tags, after, before, wants, wanted_by, watch, imports };
    let mut stacks = dirs
        .into_iter()
        .map(|dir| NewStack::new(project.root(), dir, &attributes))
        .collect::<Result<Vec<_>, _>>()?;

    if args.all_terragrunt {
        let units = UnitStacks::new(project, &here, &|_| true, &attributes)?;
        cx.report(units.warnings);
        stacks = units.stacks;
    }

    let generation = if args.no_generate {
        create::apply(&lock, &stacks, None)?;
        None
    } else {
        Some(create_and_generate(project, &stacks, here, &lock, cx).map_err(with_no_generate_hint)?)
    };
    cx.print(stacks.iter().map(|stack| format!("Created stack {}\n", stack.dir)).collect::<String>())?;
    if args.all_terraform {
        report_search(&roots, cx);
    }
    if let Some(generation) = generation {
        if cx.args.verbose > 0 && args.path.is_some() {
            cx.print(generate::report::brief(&generation))?;
        }
        vendor::download_missing(cx, project, &generation.vendor_requests)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Says which directories `--all-terraform` passed over, and why. That goes to standard error, since standard output is
/// Terramate's.
fn report_search(roots: &Roots, cx: &Context) {
    let hint =
        "if its directory is a root module, fix it and try again; if not, a `.tmskip` file there hides it";
    let broken = roots.broken.iter().map(|error| error.clone().into_warning().note(hint));
    cx.report(broken.collect::<Diagnostics>());
    let mut plain = 0;
    let mut ignored = 0;
    for (dir, reason) in &roots.passed_over {
        let why = match reason {
            Reason::CalledBy(caller) => format!("{caller} calls it as a module"),
            Reason::LinkedFrom(other) => format!("it only holds files that are linked to, as from {other}"),
            Reason::Broken => "it has a file that cannot be read".to_owned(),
            Reason::Ignored => "git ignores it".to_owned(),
            Reason::NoSign => "it configures no backend or provider".to_owned(),
        };
        // There can be hundreds of these two kinds.
        plain += usize::from(matches!(reason, Reason::NoSign));
        ignored += usize::from(matches!(reason, Reason::Ignored));
        if cx.args.verbose > 0
            || matches!(reason, Reason::CalledBy(_) | Reason::LinkedFrom(_) | Reason::Broken)
        {
            cx.say(format!("Passed over {dir}: {why}"));
        }
    }
    let created = roots.found.len();
    let others = roots.passed_over.len();
    let counts = [(plain, "with no backend or provider"), (ignored, "ignored by git")];
    let unnamed: String = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!(", {count} {what}"))
        .collect();
    let verbose_hint = if cx.args.verbose == 0 && !unnamed.is_empty() { " (-v names them)" } else { "" };
    cx.say(format!(
        "Stacks created: {created}. Terraform directories passed over: {others}{unnamed}{verbose_hint}"
    ));
}

/// Creates `stacks` if generating succeeds with them, and returns what was generated.
///
/// Like Terramate, this generates everything below the working directory, and not only the new stacks.
fn create_and_generate(
    project: &Project,
    stacks: &[NewStack],
    here: ProjectPath,
    lock: &ProjectLock,
    cx: &Context,
) -> Result<Generation, Diagnostics> {
    let preview = create::preview(project, stacks)?;
    let mut targets: Vec<ProjectPath> =
        stacks.iter().map(|stack| stack.dir.clone()).filter(|dir| !dir.is_within(&here)).collect();
    targets.push(here);
    let generation = generate::render(&preview, &targets, cx);
    generation.errors().or_ok(())?;
    create::apply(lock, stacks, Some(&generation))?;
    generate::note_new_configuration(&generation, cx);
    cx.report(create::left_bare(&preview, stacks));
    Ok(generation)
}

/// `errors` of generating, with a last one that says that nothing was created, and how to go on.
fn with_no_generate_hint(mut errors: Diagnostics) -> Diagnostics {
    let summary = Diagnostic::error("no stack was created, because generating code failed");
    errors.push(
        summary
            .hint("fix that, or pass `--no-generate` to create the stack first and configure it afterwards"),
    );
    errors
}

/// Gives an id to each stack that has none.
fn ensure_ids(project: &Project, cx: &Context) -> Outcome {
    project.duplicate_ids().or_ok(())?;
    for stack in project.written_stacks().filter(|stack| stack.id.is_none()) {
        cx.print(format!("Generated ID {} for stack {}\n", assign_id(project, stack)?, stack.dir))?;
    }
    Ok(ExitCode::SUCCESS)
}
