//! Proposes the `deployment` blocks that an existing repository has evidence for, and questions about the rest.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::environments::{EnvironmentFiles, Environments};
use super::file_names::{STACK_NAME, stage_of};
use super::questions::{Question, QuestionSubjects, commented};
use crate::analysis::terraform::{Argument, BackendLocation, Invocation, ModuleReader, WorkspaceUse};
use crate::analysis::terragrunt::is_unit;
use crate::base::diagnostic::Diagnostics;
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Stack, check_id};
use crate::language::syntax::{self, quote};
use crate::language::value::Text;

/// The part of `terrace.hcl` that declares an adopted project's deployments.
pub(super) struct Proposal {
    /// The text of the blocks, with the open questions as comments.
    pub blocks: String,
    /// A warning for each open question.
    pub warnings: Diagnostics,
}

/// A `deployment` block without its stacks: all that stacks must have in common to share one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DeploymentBlock {
    /// The stage that the name stands for. It comes first, so that blocks sort by it.
    stage: Option<usize>,
    name: String,
    /// The workspace, which may hold [`STACK_NAME`], or `None` for the default one.
    workspace: Option<String>,
    given: EnvironmentFiles,
}

/// The ways to name a workspace after a stack and an environment.
const SPELLINGS: [fn(&str) -> String; 4] = [
    str::to_owned,
    |name| format!("{STACK_NAME}-{name}"),
    |name| format!("{name}-{STACK_NAME}"),
    |name| format!("{STACK_NAME}_{name}"),
];

/// A proposal that is being worked out, stack by stack.
struct ProposalDraft<'p> {
    project: &'p Project,
    reader: &'p ModuleReader<'p>,
    /// The index in [`SPELLINGS`] of the one that the code uses, if it shows any.
    spelling: Option<usize>,
    blocks: BTreeMap<DeploymentBlock, Vec<&'p Stack>>,
    /// Blocks that lack the answer to a question, and so are written as comments.
    unfinished: BTreeMap<DeploymentBlock, Vec<&'p Stack>>,
    questions: BTreeMap<Question, QuestionSubjects>,
}

impl Proposal {
    /// Proposes `deployment` blocks for the environments that are found in the project's files.
    pub fn new(project: &Project, is_excluded: &dyn Fn(&ProjectPath) -> bool) -> Self {
        let reader = ModuleReader::new(project.listed_files());
        let mut environments = Environments::find(project, &reader, is_excluded);
        let mut draft = ProposalDraft {
            project,
            reader: &reader,
            spelling: usual_spelling(project, &reader, &environments.of_stacks),
            blocks: BTreeMap::new(),
            unfinished: BTreeMap::new(),
            questions: BTreeMap::new(),
        };
        for stack in project.stacks().iter().filter(|stack| !is_unit(project.directory_of(stack))) {
            draft.add(stack, environments.of_stacks.remove(&stack.index).unwrap_or_default());
        }
        for file in &environments.unmatched {
            draft.add_question(Question::Files, file);
        }
        draft.finish()
    }
}

impl<'p> ProposalDraft<'p> {
    /// Adds `subject` to those that `question` is asked about, and returns them all.
    fn add_question(&mut self, question: Question, subject: &ProjectPath) -> &mut QuestionSubjects {
        let subjects = self.questions.entry(question).or_default();
        subjects.paths.insert(subject.clone());
        subjects
    }

    /// Puts `stack` in a block for each of its environments, with a workspace where only that keeps their states apart.
    fn add(&mut self, stack: &'p Stack, mut environments: BTreeMap<String, EnvironmentFiles>) {
        let used = self.reader.workspace_use(&stack.dir);
        let has_separate_states = self.has_separate_states(stack, &environments, &used);
        // Where backend files separate the states, a workspace that a map also has is a throwaway copy.
        let are_throwaways = has_separate_states && used.all.contains("default");
        let has_listed_workspaces = !used.all.is_empty() && !are_throwaways;
        if has_listed_workspaces && !has_separate_states {
            for name in used.all.iter().map(|workspace| environment_of(stack, workspace)) {
                if check_id(name).is_ok() {
                    environments.entry(name.to_owned()).or_default();
                }
            }
        }
        let needs_workspaces = has_listed_workspaces
            || used.is_required
            || (!has_separate_states && (used.is_needed || environments.len() > 1));
        let obstacle = self.obstacle(stack, &environments, &used, needs_workspaces);
        if let Some(question) = &obstacle {
            let subjects = self.add_question(question.clone(), &stack.dir);
            if *question == Question::Workspaces {
                subjects.names.extend(used.some.iter().map(|name| quote(name)));
            }
        }
        self.ask_for_variables(stack, &environments);
        for (name, given) in environments {
            let workspace = if needs_workspaces && obstacle.is_none() {
                self.workspace(stack, &name, &used)
            } else {
                None
            };
            let blocks = if obstacle.is_none() { &mut self.blocks } else { &mut self.unfinished };
            blocks
                .entry(DeploymentBlock { stage: stage_of(&name), name, workspace, given })
                .or_default()
                .push(stack);
        }
    }

    /// Whether each environment has a state of its own without any workspace.
    fn has_separate_states(
        &self,
        stack: &Stack,
        environments: &BTreeMap<String, EnvironmentFiles>,
        used: &WorkspaceUse,
    ) -> bool {
        let has_backend_files = environments.values().all(|given| !given.backend_files.is_empty());
        if environments.is_empty() || !(has_backend_files || used.varies_by_variable) {
            return false;
        }
        let locations: Vec<_> = environments.values().map(|given| self.location(stack, given)).collect();
        (0..locations.len()).all(|later| !locations[..later].contains(&locations[later]))
    }

    /// The question that must be answered before the stack can have deployments.
    fn obstacle(
        &self,
        stack: &Stack,
        environments: &BTreeMap<String, EnvironmentFiles>,
        used: &WorkspaceUse,
        needs_workspaces: bool,
    ) -> Option<Question> {
        let nothing = environments.is_empty().then(EnvironmentFiles::default);
        let mut missing =
            environments.values().chain(&nothing).map(|given| self.location(stack, given).missing_settings());
        // Then a command line gives the rest, and may separate the states in any way.
        if let Some(missing) = missing.find(|missing| !missing.is_empty()) {
            return Some(Question::StateLocation(missing));
        }
        if needs_workspaces && !used.is_possible {
            return Some(Question::SharedState);
        }
        // A lone file for all environments says nothing about which there are.
        let names_environments =
            environments.len() > 1 || environments.keys().any(|name| stage_of(name).is_some());
        (needs_workspaces && used.all.is_empty() && !names_environments).then_some(Question::Workspaces)
    }

    /// The workspace of the environment `name`, or `None` for the default one.
    fn workspace(&mut self, stack: &Stack, name: &str, used: &WorkspaceUse) -> Option<String> {
        let known =
            used.all.iter().chain(&used.some).find(|workspace| environment_of(stack, workspace) == name);
        let spelling = known.map(|workspace| usize::from(workspace != name)).or(self.spelling);
        if spelling.is_none() {
            self.add_question(Question::WorkspaceNames, &stack.dir);
        }
        Some(SPELLINGS[spelling.unwrap_or(0)](name)).filter(|workspace| workspace != "default")
    }

    /// Asks about each variable of `stack` that has no default, and that no file sets in some environment.
    fn ask_for_variables(&mut self, stack: &Stack, environments: &BTreeMap<String, EnvironmentFiles>) {
        let module = self.reader.module(&stack.dir);
        let nothing = environments.is_empty().then(EnvironmentFiles::default);
        for given in environments.values().chain(&nothing) {
            let named = given.var_files.iter().map(|file| path_of(stack, file));
            let files = self.reader.automatic_files(&stack.dir).into_iter().chain(named);
            // A file that cannot be read, such as an encrypted one, may set any.
            let Ok(files) = files.map(|file| self.reader.variable_file(&file)).collect::<Result<Vec<_>, _>>()
            else {
                continue;
            };
            let required =
                module.code().blocks_of("variable").filter(|block| block.body.attribute("default").is_none());
            for name in required.filter_map(|block| block.labels.first()) {
                if !files.iter().any(|file| file.iter().any(|set| set.name == name.text)) {
                    self.add_question(Question::Variables, &stack.dir).names.insert(name.text.to_string());
                }
            }
        }
    }

    /// The location of the state of `stack` when it is run with the `given` files.
    fn location(&self, stack: &Stack, given: &EnvironmentFiles) -> BackendLocation {
        let from_stack = |file: &String| Text::from(path_of(stack, file).relative_to(&stack.dir));
        let variables = given.var_files.iter().map(from_stack).map(Argument::VariableFile);
        let settings = given.backend_files.iter().map(from_stack).map(Argument::BackendFile);
        let arguments = variables.chain(settings).map(|argument| (argument, None)).collect();
        let module = self.reader.module(&stack.dir);
        let backend = module.backend(&self.project.config);
        self.reader.location(&module, backend.as_ref(), &Invocation { arguments, ..Invocation::default() })
    }

    /// For each deployment, those that it comes after: the ones of the nearest earlier stage that share a stack with
    /// it.
    fn waves(&self) -> BTreeMap<&str, Vec<String>> {
        let mut of_stacks = BTreeMap::<usize, Vec<(usize, &str)>>::new();
        for (block, stacks) in &self.blocks {
            for stack in stacks {
                of_stacks
                    .entry(stack.index)
                    .or_default()
                    .extend(block.stage.map(|stage| (stage, block.name.as_str())));
            }
        }
        let mut earlier = BTreeMap::<&str, BTreeSet<(usize, &str)>>::new();
        for own in of_stacks.values() {
            for &(stage, name) in own {
                earlier.entry(name).or_default().extend(own.iter().filter(|(other, _)| *other < stage));
            }
        }
        let last_stage = |all: BTreeSet<(usize, &str)>| {
            let last = all.last().map(|(stage, _)| *stage);
            all.iter().filter(|(stage, _)| Some(*stage) == last).map(|(_, name)| name.to_string()).collect()
        };
        earlier.into_iter().map(|(name, all)| (name, last_stage(all))).collect()
    }

    /// Writes out the blocks. Open questions, and the blocks that wait for their answers, become comments.
    fn finish(self) -> Proposal {
        let waves = self.waves();
        let mut text = String::new();
        for (block, stacks) in &self.blocks {
            text +=
                &block.text(self.project, stacks, waves.get(block.name.as_str()).map_or(&[], Vec::as_slice));
        }
        for (question, subjects) in &self.questions {
            text += &question.comment(subjects);
        }
        if !self.unfinished.is_empty() {
            text += &commented("These deployments lack only the answers above.");
        }
        for (block, stacks) in &self.unfinished {
            let block = block.text(self.project, stacks, &[]);
            text += &commented(&syntax::format(&block).unwrap_or(block));
        }
        let warnings = self.questions.iter().map(|(question, subjects)| question.warning(subjects)).collect();
        Proposal { blocks: text, warnings }
    }
}

/// The environment that a workspace is for, which it may name after the stack.
fn environment_of<'w>(stack: &Stack, workspace: &'w str) -> &'w str {
    workspace.strip_prefix(&format!("{}-", stack.name)).unwrap_or(workspace)
}

/// The project path of a `file` as a `deployment` block of `stack` names it.
fn path_of(stack: &Stack, file: &str) -> ProjectPath {
    stack.dir.resolve_clamped(&file.replace(STACK_NAME, &stack.name))
}

/// The index in [`SPELLINGS`] of the one that the code names most often, if it names any: as the workspace of a state
/// read, for example.
fn usual_spelling(
    project: &Project,
    reader: &ModuleReader,
    environments: &BTreeMap<usize, BTreeMap<String, EnvironmentFiles>>,
) -> Option<usize> {
    let texts: BTreeSet<_> =
        project.stacks().iter().flat_map(|stack| reader.module(&stack.dir).workspace_texts()).collect();
    let count = |spelling: fn(&str) -> String| {
        let all = environments.iter().flat_map(|(&stack, own)| {
            own.keys().map(move |name| spelling(name).replace(STACK_NAME, &project.stacks()[stack].name))
        });
        all.filter(|workspace| texts.contains(workspace)).collect::<BTreeSet<_>>().len()
    };
    (0..SPELLINGS.len())
        .map(|index| (count(SPELLINGS[index]), index))
        .filter(|(count, _)| *count > 0)
        .max()
        .map(|(_, index)| index)
}

impl DeploymentBlock {
    /// The text of this block for `stacks`. `earlier` are the deployments that it waits for.
    fn text(&self, project: &Project, stacks: &[&Stack], earlier: &[String]) -> String {
        let list = |items: &[String]| format!("[{}]", items.iter().map(|item| template(item)).join(", "));
        let mut lines = self.selection_lines(project, stacks);
        if let Some(name) = &self.workspace {
            lines.push(format!("workspace = {}", template(name)));
        }
        let lists = [
            ("var_files", &self.given.var_files[..]),
            ("backend_config", &self.given.backend_files),
            ("after", earlier),
        ];
        for (name, items) in lists.into_iter().filter(|(_, items)| !items.is_empty()) {
            lines.push(format!("{name} = {}", list(items)));
        }
        format!("\ndeployment {} {{\n{}\n}}\n", quote(&self.name), lines.join("\n"))
    }

    /// The shortest lines that select just `stacks`.
    fn selection_lines(&self, project: &Project, stacks: &[&Stack]) -> Vec<String> {
        let top = common_directory(stacks);
        let below: Vec<_> = project.stacks_within(&top).collect();
        let in_top = format!("stacks = [{}]", quote(&literal_pattern(&top)));
        if below.len() == stacks.len() {
            return vec![in_top];
        }
        let paths = || stacks.iter().map(|stack| &stack.dir);
        if let Some(file) = self.given.var_files.last().or(self.given.backend_files.last()) {
            let has_file = |stack: &&&Stack| {
                project
                    .files()
                    .kind(&stack.dir.resolve_clamped(&file.replace(STACK_NAME, &stack.name)))
                    .is_ok()
            };
            let with_file = below.iter().filter(has_file).map(|stack| stack.index);
            if with_file.eq(stacks.iter().map(|stack| stack.index)) {
                let start = if file.starts_with('/') { "${terramate.stack.path.to_root}" } else { "" };
                return vec![in_top, format!("condition = tm_fileexists(\"{start}{})", &template(file)[1..])];
            }
        }
        let is_member = |stack: &Stack| stacks.iter().any(|member| member.index == stack.index);
        if paths().all(|dir| project.stacks_within(dir).all(is_member)) {
            return vec![format!(
                "stacks = [{}]",
                paths().map(|dir| quote(&literal_pattern(dir))).join(", ")
            )];
        }
        let paths = paths().map(|dir| quote(dir.as_str())).join(", ");
        vec![format!("condition = tm_contains([{paths}], terramate.stack.path.absolute)")]
    }
}

/// The deepest directory that holds all of `stacks`.
fn common_directory(stacks: &[&Stack]) -> ProjectPath {
    let mut above = std::iter::successors(stacks.first().map(|stack| stack.dir.clone()), ProjectPath::parent);
    above.find(|dir| stacks.iter().all(|stack| stack.dir.is_within(dir))).unwrap_or_else(ProjectPath::root)
}

/// A pattern that matches just `dir`.
fn literal_pattern(dir: &ProjectPath) -> String {
    globset::escape(dir.as_str())
}

/// `text` as a string of HCL, with the stack's name for [`STACK_NAME`].
fn template(text: &str) -> String {
    let parts = text.split(STACK_NAME).map(|part| {
        let quoted = quote(part);
        // A last `$` would escape the interpolation after it.
        let inside = &quoted[1..quoted.len() - 1];
        inside.strip_suffix('$').map_or(inside.to_owned(), |rest| format!("{rest}${{\"$\"}}"))
    });
    format!("\"{}\"", parts.collect::<Vec<_>>().join("${terramate.stack.name}"))
}
