//! Holds what every command shares: the global flags, the working directory and the two output streams.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::STACK_BYTES;
use super::activity::above_live_view;
use super::flags::{self, switch};
use super::log::{self, LogArgs};
use super::progress::Progress;
use crate::analysis::terragrunt::StackFileGenerator;
use crate::base::diagnostic::{Diagnostic, Diagnostics, printable_json, printable_lines};
use crate::base::files::{Disk, Files, ProjectLock, has_journal, recover};
use crate::base::path::ProjectPath;
use crate::codegen::project::{Directory, Project, Root, find_root};
use crate::deploy::UnitDownloads;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub(super) struct GlobalArgs {
    /// Work as if started in this directory
    #[arg(short = 'C', long, global = true, env = "TM_ARG_CHDIR", value_name = "DIR", value_parser = flags::path())]
    pub chdir: Option<PathBuf>,
    /// Select only stacks that changed in git
    #[arg(short = 'c', long, global = true, env = "TM_ARG_CHANGED", value_parser = switch)]
    pub changed: bool,
    /// Compare with this git revision, or as in `A...B`, and not with the default branch
    #[arg(short = 'B', long, global = true, env = "TM_ARG_GIT_CHANGE_BASE", value_name = "REV")]
    pub git_change_base: Option<String>,
    /// Select stacks by tag: `a:b` needs both, `a,b` either
    #[arg(long, global = true, env = "TM_ARG_TAGS", value_name = "FILTER")]
    pub tags: Vec<String>,
    /// Leave out stacks that have any of these tags
    #[arg(long, global = true, env = "TM_ARG_NO_TAGS", value_name = "TAGS", value_delimiter = ',')]
    pub no_tags: Vec<String>,
    /// Print only errors and the output of commands
    #[arg(long, global = true, env = "TM_ARG_QUIET", value_parser = switch)]
    pub quiet: bool,
    /// Print more detail
    #[arg(short, long, global = true, env = "TM_ARG_VERBOSE", action = clap::ArgAction::Count)]
    pub verbose: u8,
    #[command(flatten)]
    log: LogArgs,
    #[arg(long, global = true, hide = true, env = "TM_DISABLE_CHECK_GIT_UNTRACKED", value_parser = switch)]
    pub disable_check_git_untracked: bool,
    #[arg(long, global = true, hide = true, env = "TM_DISABLE_CHECK_GIT_UNCOMMITTED", value_parser = switch)]
    pub disable_check_git_uncommitted: bool,
    /// Terramate's switch for its update check, which terrace does not have
    #[arg(long, global = true, hide = true, alias = "disable-checkpoint-signature")]
    disable_checkpoint: bool,
}

/// The surroundings of one command. It loads projects and prints, and lives until the process exits.
pub(super) struct Context {
    pub args: GlobalArgs,
    /// The directory after `-C`. It is absolute, with links resolved.
    pub working_dir: PathBuf,
    projects: Projects,
}

/// The projects that a command has loaded, in a list that can grow while they are borrowed.
#[derive(Default)]
struct Projects(OnceLock<Box<(Project, Projects)>>);

impl Projects {
    fn first(&self) -> Option<&Project> {
        self.0.get().map(|link| &link.0)
    }

    /// Stores `project` at the end of the list, and lends it for as long as the list lives.
    fn push(&self, project: Project) -> &Project {
        let mut unstored = Some(project);
        let (here, rest) =
            &**self.0.get_or_init(|| Box::new((unstored.take().expect("set above"), Self::default())));
        unstored.map_or(here, |project| rest.push(project))
    }
}

impl Context {
    /// Enters the working directory, and undoes the edit of a run that was killed there.
    pub fn new(args: GlobalArgs) -> Result<Self, Diagnostics> {
        args.log.install();
        let dir = args.chdir.clone().filter(|dir| dir != Path::new("")).unwrap_or_else(|| ".".into());
        let working_dir =
            dir.canonicalize().map_err(|cause| Diagnostic::io("enter", dir.display(), &cause))?;
        let context = Self { args, working_dir, projects: Projects::default() };
        // Looking for the root takes longer, and not every command needs one.
        if context.working_dir.ancestors().any(has_journal)
            && let Ok(root) = context.root()
            && has_journal(&root.dir)
        {
            context.lock(&root.dir)?;
        }
        Ok(context)
    }

    /// Waits for any run that is editing the project, and undoes the edit of one that was killed.
    pub fn lock(&self, root: &Path) -> Result<ProjectLock, Diagnostic> {
        let lock =
            ProjectLock::acquire(root, || self.say("Waiting for another run of terrace in this project"));
        self.report(recover(&lock)?);
        if !self.working_dir.exists() {
            return Err(Diagnostic::error(format!("{} is no longer there", self.working_dir.display())));
        }
        Ok(lock)
    }

    /// The root of the project that the working directory is in.
    pub fn root(&self) -> Result<Root, Diagnostic> {
        find_root(&self.working_dir)
    }

    /// The working directory as a path in the project at `root`.
    pub fn current_dir(&self, root: &Path) -> Result<ProjectPath, Diagnostic> {
        let not_utf8 =
            || Diagnostic::error(format!("the name of {} is not UTF-8", self.working_dir.display()));
        ProjectPath::from_host(root, &self.working_dir).ok_or_else(not_utf8)
    }

    /// The working directory in `project`, which must not be a hidden or skipped one.
    pub fn current_directory<'p>(&self, project: &'p Project) -> Result<&'p Directory, Diagnostic> {
        let path = self.current_dir(project.root())?;
        let unread = || {
            Diagnostic::error(format!(
                "{path} is not part of the project: it is hidden, or below a `.tmskip` file"
            ))
        };
        project.directory(path.as_str()).ok_or_else(unread)
    }

    /// The project in the working tree.
    pub fn project(&self) -> Result<&Project, Diagnostics> {
        self.load(Arc::new(Disk::new(self.root()?.dir)))
    }

    /// The project in the working tree, for which the remote sources of generated units are downloaded.
    pub fn project_to_deploy(&self) -> Result<&Project, Diagnostics> {
        let generator = StackFileGenerator { downloader: Some(Box::new(UnitDownloads::default())) };
        self.load_with(Arc::new(Disk::new(self.root()?.dir)), generator)
    }

    /// The project in the working tree, which no other run of terrace changes while the lock lives.
    pub fn locked_project(&self) -> Result<(&Project, ProjectLock), Diagnostics> {
        let root = self.root()?.dir;
        let lock = self.lock(&root)?;
        Ok((self.load(Arc::new(Disk::new(root)))?, lock))
    }

    /// Loads a project and shows its warnings. A second one, such as a commit's, shares the files that are the same.
    pub fn load(&self, files: Arc<dyn Files>) -> Result<&Project, Diagnostics> {
        self.load_with(files, StackFileGenerator::default())
    }

    fn load_with(
        &self,
        files: Arc<dyn Files>,
        generator: StackFileGenerator,
    ) -> Result<&Project, Diagnostics> {
        start_threads(None);
        let project = Progress::during(self, "Reading the project", None, |_| match self.projects.first() {
            Some(earlier) => earlier.reload(files),
            None => Project::load_with(files, Arc::new(generator)),
        })?;
        self.report(project.warnings.clone());
        Ok(self.projects.push(project))
    }

    /// Writes text for people to standard output. Nothing in it can steer a terminal or a CI runner.
    pub fn print(&self, text: impl AsRef<str>) -> Result<(), Diagnostic> {
        self.print_exact(printable_lines(text.as_ref()))
    }

    /// Writes text with colours, which only a terminal gets. Its maker has made the users' text in it safe.
    pub fn print_styled(&self, text: &str) -> Result<(), Diagnostic> {
        match anstream::AutoStream::choice(&std::io::stdout()) {
            anstream::ColorChoice::Never => self.print_exact(anstream::adapter::strip_str(text).to_string()),
            _ => self.print_exact(text),
        }
    }

    /// Writes data to standard output byte for byte, such as a file or a value. A reader that has gone away is no
    /// error.
    pub fn print_exact(&self, data: impl AsRef<[u8]>) -> Result<(), Diagnostic> {
        let mut out = std::io::stdout().lock();
        match out.write_all(data.as_ref()).and_then(|()| out.flush()) {
            Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
                Err(Diagnostic::io("write to", "standard output", &cause))
            }
            _ => Ok(()),
        }
    }

    pub fn print_json(&self, value: &impl serde::Serialize) -> Result<(), Diagnostic> {
        let json =
            serde_json::to_string_pretty(value).map_err(|cause| Diagnostic::error(cause.to_string()))?;
        self.print_exact(printable_json(json) + "\n")
    }

    /// Writes a line of progress to standard error, unless `--quiet`.
    pub fn say(&self, line: impl std::fmt::Display) {
        if !self.args.quiet {
            let text = format!("{line}\n");
            _ = above_live_view(|| std::io::stderr().write_all(printable_lines(&text).as_bytes()));
        }
    }

    /// Shows warnings, or errors that do not end the command.
    pub fn report(&self, diagnostics: impl Into<Diagnostics>) {
        show(diagnostics.into());
    }
}

/// Starts the threads for parallel work, one for each core by default. Only the first call counts.
pub(super) fn start_threads(count: Option<usize>) {
    // More threads than cores gain nothing, and each reserves its stack.
    let most = || std::thread::available_parallelism().map_or(0, usize::from).max(16);
    let count = count.map_or(0, |count| count.min(most()));
    _ = rayon::ThreadPoolBuilder::new().num_threads(count).stack_size(STACK_BYTES).build_global();
}

/// Writes a workflow command to standard error, if GitHub Actions is there to read it.
pub(super) fn annotate(command: impl FnOnce() -> String) {
    if std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true") {
        _ = std::io::stderr().write_all((command() + "\n").as_bytes());
    }
}

/// Shows warnings and errors, with equal ones merged, and annotates them on GitHub Actions.
pub(super) fn show(diagnostics: Diagnostics) {
    for diagnostic in diagnostics.merged().folded() {
        if above_live_view(|| log::write(&diagnostic)) {
            annotate(|| diagnostic.github_annotation());
        }
    }
}
