//! Reports a Terraform, Terragrunt or variable file that cannot be parsed.

use rayon::prelude::*;

use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::analysis::terraform::{InputKind, PathForm};
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::codegen::project::Stack;
use crate::language::syntax::is_encrypted;

pub(super) const RULE: Rule = Rule {
    name: "unreadable-code",
    severity: Severity::Error,
    summary: "A Terraform file cannot be read",
    finds: "A Terraform, Terragrunt or variable file that cannot be read or parsed, in a stack or a module that one calls",
    ignores: "Modules that no stack calls; files that git-crypt has locked",
    find: Find::InWorkingTree(find),
};

fn find(checked: &CheckedProject) -> Vec<Finding> {
    let in_stack = |stack: &Stack| {
        let mut errors: Vec<_> =
            checked.modules(stack).flat_map(|module| module.code().errors.clone()).collect();
        if let Some(unit) = checked.reader.unit_of(&checked.reader.module(&stack.dir)) {
            errors.extend(unit.errors.clone());
        }
        let named = checked.inputs[stack.index]
            .iter()
            .filter(|input| input.kind == InputKind::VarFile && input.form != PathForm::Prefix);
        // One that `run.env` names may be written by an earlier step of the pipeline.
        let present =
            named.map(|input| input.path.clone()).filter(|path| checked.project.files().kind(path).is_ok());
        let files = checked.reader.automatic_files(&stack.dir).into_iter().chain(present);
        errors.extend(files.filter_map(|path| checked.reader.variable_file(&path).err()));
        errors.retain(|error| {
            !error.span.as_ref().is_some_and(|span| is_encrypted(checked.files, &span.file()))
        });
        let finding = |error: Diagnostic| {
            let error = if error.hint.is_none() {
                error.hint("fix the file; the other rules see only the parts that can be read")
            } else {
                error
            };
            RULE.finding(error.to_string(), error.in_stack(&stack.dir))
        };
        errors.into_iter().map(finding).collect::<Vec<_>>()
    };
    checked.project.stacks().par_iter().flat_map_iter(in_stack).collect()
}
