//! Finds the values that a root module's variables are given by files, flags and the environment.

use std::sync::Arc;

use super::code::{DefiningBlock, parse_variables};
use super::names::{automatic_file_rank, is_automatic_variable_file};
use super::path_text::PathTarget;
use super::{Argument, Invocation, Module, ModuleReader, Secrets};
use crate::base::diagnostic::{Result, Source, Span};
use crate::base::files::EntryKind;
use crate::base::path::ProjectPath;
use crate::language::eval::Evaluator;
use crate::language::syntax::{self, Attribute, Block, Expr, ExprKind, Name};
use crate::language::value::Text;

/// The sources of a root module's variables, from the weakest to the strongest. `None` is a source that cannot be read,
/// and may set anything.
pub(super) type VariableSources = Vec<Option<Arc<[Attribute]>>>;

impl ModuleReader<'_> {
    /// The sources in Terraform's order: `TF_VAR_*`, automatic files, then `-var` and `-var-file` as they come.
    pub(super) fn given_variables(&self, root: &ProjectPath, invocation: &Invocation) -> VariableSources {
        let arguments = || invocation.arguments.iter().map(|(argument, _)| argument);
        let mut given: VariableSources = Vec::new();
        for argument in arguments() {
            if let Argument::EnvVariable(name, value) = argument {
                given.push(Some([assignment(name, value)].into()));
            }
        }
        given.extend(self.automatic_files(root).iter().map(|path| self.variable_file(path).ok()));
        given.extend(arguments().filter_map(|argument| match argument {
            Argument::Variable(name, value) => Some(Some([assignment(name, value)].into())),
            Argument::VariableFile(file) => Some(self.named_file(root, file)),
            _ => None,
        }));
        given
    }

    /// The values that the secret variables of the root module in `root` are given, or have by default.
    pub fn secrets(&self, root: &ProjectPath, invocation: &Invocation) -> Secrets {
        let module = self.module(root);
        let mut secrets = Secrets::default();
        let given = self.given_variables(root, invocation);
        for name in module.secret_variables() {
            let set =
                given.iter().flatten().flat_map(|source| source.iter()).filter(|given| given.name == *name);
            let defaults = module.code().definitions(DefiningBlock::Variable(name.clone()), "default");
            for expr in set.map(|given| &given.value).chain(defaults) {
                if let Ok(value) = Evaluator::without_functions().evaluate(expr)
                    && let Ok(json) = value.to_json()
                {
                    secrets.add_json(&json);
                }
            }
        }
        secrets
    }

    /// The variable files that Terraform loads from a root module without a flag, in its order.
    pub fn automatic_files(&self, root: &ProjectPath) -> Vec<ProjectPath> {
        let mut entries = self.files.list(root).unwrap_or_default();
        entries.retain(|entry| is_automatic_variable_file(&entry.name));
        entries.sort_by_key(|entry| automatic_file_rank(&entry.name));
        entries.iter().map(|entry| root.child(&entry.name)).collect()
    }

    /// The attributes of the file that a flag names, or `None` if its path is not known or it cannot be read.
    pub(super) fn named_file(&self, root: &ProjectPath, file: &Text) -> Option<Arc<[Attribute]>> {
        let PathTarget::Exact(path) = file.path_target(root) else { return None };
        self.variable_file(&path).ok()
    }

    /// The attributes of a `.tfvars` file in either syntax, which is parsed once.
    pub fn variable_file(&self, path: &ProjectPath) -> Result<Arc<[Attribute]>> {
        self.variable_files.get(path.clone(), || match self.files.kind(path) {
            // Opening a pipe would wait for ever.
            Ok(EntryKind::Other) => Ok([].into()),
            _ => Ok(parse_variables(&syntax::read_source(self.files, path)?)?.into()),
        })
    }
}

impl Module {
    /// The variables that are `sensitive` or `ephemeral`. Anything but a literal `false` counts, in any file, so that a
    /// doubtful value is hidden.
    pub fn secret_variables(&self) -> impl Iterator<Item = &Name> {
        let is_set = |block: &Block, name| {
            block.body.attribute(name).is_some_and(|flag| flag.value.keyword() != Some("false"))
        };
        let secret = self
            .code()
            .blocks_of("variable")
            .filter(move |block| is_set(block, "sensitive") || is_set(block, "ephemeral"));
        secret.filter_map(|block| Some(&block.labels.first()?.text))
    }
}

/// A `-var` or `TF_VAR_*` as the attribute of a variable file. On a command line, only lists and maps are written in
/// HCL.
fn assignment(name: &str, value: &Text) -> Attribute {
    let source = Source::new(name, value.to_string());
    let span = Span::new(&source, 0..source.text.len());
    let is_code = value.known().is_some_and(|text| text.starts_with(['[', '{']));
    let parsed = if is_code { syntax::parse_expression(&source).ok() } else { None };
    let value =
        parsed.unwrap_or_else(|| Expr { kind: ExprKind::Literal(value.clone().into()), span: span.clone() });
    Attribute { name: name.into(), name_span: span, value }
}
