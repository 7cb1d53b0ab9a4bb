//! Hashes the inputs of a deployment that its digest leaves out: its `input` blocks with the globals in them, the files
//! that git ignores, and the variables on a command line.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Analysis, Contents};
use crate::analysis::deployments::Deployment;
use crate::analysis::terraform::{Argument, is_automatic_variable_file, is_terraform_file, split_words};
use crate::base::diagnostic::Source;
use crate::base::files::Files;
use crate::base::hash::sha256_hex;
use crate::base::path::{self, ProjectPath};
use crate::language::syntax;

/// With this cost of bcrypt, each guess at the content of a file takes about 15 ms.
const SLOW_HASH_COST: u32 = 8;

/// Hashes of the inputs that a digest leaves out, as the record stores them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OtherInputs {
    /// A hash of the `input` blocks, with the value of all that they refer to but the outputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_blocks: Option<String>,
    /// A hash of each variable file or generated file that the digest leaves out, by its path from the stack.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// A hash of the `-var` flags.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variables: Option<String>,
}

/// Works out the other inputs of any number of deployments, and hashes each content once.
pub(crate) struct OtherInputsReader<'a> {
    analysis: &'a Analysis<'a>,
    contents: &'a Contents,
    /// The variables and variable files of terrace's own command line and environment.
    arguments: Vec<Argument>,
}

impl<'a> OtherInputsReader<'a> {
    /// `words` are the arguments for each plan. Those of `TF_CLI_ARGS` and `TF_CLI_ARGS_plan` are put in front.
    pub fn new(analysis: &'a Analysis<'a>, contents: &'a Contents, words: &[String]) -> Self {
        let inherited =
            ["TF_CLI_ARGS", "TF_CLI_ARGS_plan"].into_iter().filter_map(|name| std::env::var(name).ok());
        let mut all_words: Vec<String> =
            inherited.flat_map(|line| split_words(&line).unwrap_or_default()).collect();
        all_words.extend_from_slice(words);
        Self { analysis, contents, arguments: Argument::among(&all_words) }
    }

    /// The other inputs that `deployment` has at present.
    pub fn of(&self, deployment: &Deployment) -> OtherInputs {
        let dir = &deployment.stack.dir;
        let mut names = self.ignored_files(deployment);
        let mut variables = Vec::new();
        for argument in &self.arguments {
            match argument {
                Argument::VariableFile(name) => _ = names.insert(name.to_string()),
                Argument::Variable(name, value) => variables.push((name, value.to_string())),
                _ => {}
            }
        }
        let with_hash = |name: String| self.file_hash(dir, &name).map(|hash| (name, hash));
        OtherInputs {
            input_blocks: self.input_blocks(deployment),
            files: names.into_iter().filter_map(with_hash).collect(),
            variables: (!variables.is_empty()).then(|| self.slow_hash(format!("{variables:?}").as_bytes())),
        }
    }

    /// How the deployment differs from what it was `applied` with, in words that follow "stack".
    ///
    /// A file that was on the command line of the last apply is followed although this command does not name it.
    pub fn difference(&self, deployment: &Deployment, applied: &OtherInputs) -> Option<String> {
        let now = self.of(deployment);
        if now.input_blocks != applied.input_blocks {
            return Some("has other `input` blocks than were applied".to_owned());
        }
        if now.variables.is_some() && now.variables != applied.variables {
            return Some("is given other `-var` flags than were applied".to_owned());
        }
        let dir = &deployment.stack.dir;
        let mut names = now.files.keys().chain(applied.files.keys());
        let name = names.find(|name| self.file_hash(dir, name).as_ref() != applied.files.get(*name))?;
        Some(format!("has another {name} than was applied"))
    }

    /// The variable files and generated files that the deployment has, and git does not.
    fn ignored_files(&self, deployment: &Deployment) -> BTreeSet<String> {
        let project = self.analysis.project;
        let dir = &deployment.stack.dir;
        let listed = self.analysis.rendering.list(dir).unwrap_or_default();
        let automatic =
            listed.iter().map(|entry| &*entry.name).filter(|name| is_automatic_variable_file(name));
        let named = deployment.invocation.arguments.iter().filter_map(|(argument, _)| argument.file());
        let templates =
            project.ancestors(project.directory_of(deployment.stack)).flat_map(|it| it.templates());
        let generated = templates.filter(|template| !template.is_root).map(|template| &*template.label.text);
        // The digest has the stack's Terraform files, whether git knows them or not.
        let generated = generated.filter(|name| name.contains('/') || !is_terraform_file(name));
        let is_ignored = |name: &&str| self.in_git(dir, name).is_none();
        automatic.chain(named).chain(generated).filter(is_ignored).map(str::to_owned).collect()
    }

    /// Git's name for the content of the file `name` of the stack in `dir`, if the digest can cover that file.
    fn in_git(&self, dir: &ProjectPath, name: &str) -> Option<&str> {
        self.contents.object_name(&self.in_project(dir, name)?)
    }

    /// The project's path for `name`, which is relative to `dir` or absolute on this machine. It is `None` outside the
    /// project.
    fn in_project(&self, dir: &ProjectPath, name: &str) -> Option<ProjectPath> {
        let root = self.analysis.project.root();
        ProjectPath::from_host(root, &path::clean(&dir.to_host(root).join(name)))
    }

    /// A hash of the file `name` of the stack in `dir`, or `None` if there is no such file.
    fn file_hash(&self, dir: &ProjectPath, name: &str) -> Option<String> {
        if let Some(object) = self.in_git(dir, name) {
            return Some(object.to_owned());
        }
        let content = match self.in_project(dir, name) {
            Some(path) => self.analysis.rendering.read(&path, usize::MAX),
            None => std::fs::read(dir.to_host(self.analysis.project.root()).join(name)),
        };
        Some(self.slow_hash(&content.ok()?))
    }

    /// A bcrypt hash of `content`, with a fixed salt. What git ignores is often secret, and the record is as public as
    /// the repository.
    fn slow_hash(&self, content: &[u8]) -> String {
        let quick = sha256_hex(content);
        self.contents.slow_hashes.get(quick.clone(), || {
            sha256_hex(bcrypt::bcrypt(SLOW_HASH_COST, *b"terrace's record", quick.as_bytes()))
        })
    }

    /// A hash of the deployment's `input` blocks, if it has any.
    pub fn input_blocks(&self, deployment: &Deployment) -> Option<String> {
        let mut inputs = self.analysis.project.directory_of(deployment.stack).inputs().peekable();
        inputs.peek()?;
        let scope = self.analysis.globals.for_stack(deployment.stack).ok();
        let value_of = |code: &str| {
            let reference = syntax::parse_expression(&Source::new("a reference", code)).ok()?;
            let json = scope.as_ref()?.evaluator().evaluate(&reference).ok()?.to_json().ok()?;
            Some(json.replace(&*self.analysis.project.root().to_string_lossy(), ""))
        };
        let mut parts = Vec::new();
        for input in inputs {
            parts.push(Some(input.name.to_string()));
            for expr in [&input.backend, &input.from_stack_id, &input.value] {
                parts.push(syntax::print_expression(expr).ok());
                expr.for_each_reference(&mut |_, _, span| parts.push(value_of(span.text())));
            }
        }
        Some(sha256_hex(serde_json::json!(parts).to_string()))
    }
}
