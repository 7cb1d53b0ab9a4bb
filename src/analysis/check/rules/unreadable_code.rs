use rayon::prelude::*;

use crate::analysis::check::{Find, Finding, Rule, Subject};
use crate::analysis::terraform::{Form, InputKind};
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::codegen::project::Stack;
use crate::language::syntax::is_encrypted;

pub(super) const RULE: Rule = Rule {
    name: "unreadable-code",
    severity: Severity::Error,
    summary: "A Terraform file cannot be read",
    finds: "A Terraform, Terragrunt or variable file that cannot be read or parsed, in a stack or a module that one calls",
    spares: "Modules that no stack calls; files that git-crypt has locked",
    find: Find::Now(find),
};

fn find(subject: &Subject) -> Vec<Finding> {
    let in_stack = |stack: &Stack| {
        let mut errors: Vec<_> =
            subject.modules(stack).flat_map(|module| module.code().errors.clone()).collect();
        errors.extend(
            subject
                .reader
                .unit_of(&subject.reader.module(&stack.dir))
                .iter()
                .flat_map(|unit| unit.errors.clone()),
        );
        let named = subject.inputs[stack.index]
            .iter()
            .filter(|input| input.kind == InputKind::VarFile && input.form != Form::Prefix);
        // One that `run.env` names may be written by an earlier step of the pipeline.
        let present =
            named.map(|input| input.path.clone()).filter(|path| subject.project.files().kind(path).is_ok());
        let files = subject.reader.automatic_files(&stack.dir).into_iter().chain(present);
        errors.extend(files.filter_map(|path| subject.reader.variable_file(&path).err()));
        errors.retain(|error| {
            !error.span.as_ref().is_some_and(|span| is_encrypted(subject.files, &span.file()))
        });
        let finding = |error: Diagnostic| {
            let error = if error.hint.is_none() {
                error.hint("mend the file; the other rules see only the parts that can be read")
            } else {
                error
            };
            RULE.finding(error.to_string(), error.in_stack(&stack.dir))
        };
        errors.into_iter().map(finding).collect::<Vec<_>>()
    };
    subject.project.stacks().par_iter().flat_map_iter(in_stack).collect()
}
