//! Gives copied stacks new ids, and updates everything in the copy that names an old one.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::terraform::is_terraform_file;
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::base::files::EntryKind;
use crate::base::path::ProjectPath;
use crate::codegen::globals::explain::{Inherited, expression_reads};
use crate::codegen::project::{Project, Stack, is_config_file};
use crate::edit::ids::new_id;
use crate::edit::splice::Splices;
use crate::language::syntax::{self, Expr, quote};

/// The new id for each old one. As in Terramate, a stack with no id gets none.
pub(super) struct NewIds<'p>(FxHashMap<&'p str, String>);

impl<'p> NewIds<'p> {
    pub fn for_stacks(stacks: &[&'p Stack]) -> Self {
        Self(stacks.iter().filter_map(|stack| Some((stack.id()?, new_id()))).collect())
    }

    /// Adds to `splices` the edits that put the new ids in: in the `stack` blocks, in `input` blocks, and, for an id
    /// that is a UUID, anywhere in the `copied` code.
    pub fn replace(
        &self,
        project: &Project,
        stacks: &[&Stack],
        copied: &[(ProjectPath, EntryKind)],
        splices: &mut Splices,
    ) -> Result<()> {
        let is_link =
            |span: &Span| project.files().link_target(&span.file()).is_ok_and(|target| target.is_some());
        let mut given = FxHashSet::default();
        for (stack, id) in stacks.iter().filter_map(|stack| Some((stack, stack.id.as_ref()?))) {
            if is_link(&id.span) {
                let message =
                    format!("cannot give the copy of {} an id: its file is a symbolic link", stack.dir);
                return Err(Diagnostic::error(message).at(&id.span));
            }
            // Originals that wrongly share an id do not pass that on.
            let new = if given.insert(&id.text) { self.0[&*id.text].clone() } else { new_id() };
            splices.replace(&id.span, quote(&new));
        }
        for stack in stacks {
            for (span, new) in self.in_inputs(project, stack).into_iter().filter(|(span, _)| !is_link(span)) {
                splices.replace(&span, quote(new));
            }
        }
        let is_code = |name: &str| {
            is_config_file(name)
                || is_terraform_file(name)
                || name.ends_with(".tmgen")
                || name.ends_with(".tfvars")
        };
        let files = copied.iter().filter(|(path, kind)| *kind == EntryKind::File && is_code(path.name()));
        for source in files.filter_map(|(path, _)| syntax::read_source(&**project.files(), path).ok()) {
            // A UUID means its stack wherever it stands, as in the key of a `terraform_remote_state`.
            for (old, new) in self.0.iter().filter(|(old, _)| uuid::Uuid::try_parse(old).is_ok()) {
                for (start, _) in source.text.match_indices(old) {
                    splices.replace(&Span::new(&source, start..start + old.len()), new.clone());
                }
            }
        }
        Ok(())
    }

    /// The strings that give a `from_stack_id` of `stack`, there or in the globals behind it, each with its new id. An
    /// id such as `network` may mean anything elsewhere.
    fn in_inputs(&self, project: &Project, stack: &Stack) -> Vec<(Span, &str)> {
        let directory = project.directory_of(stack);
        let inherited = Inherited::new(project, directory);
        let mut pending: Vec<&Expr> = directory.inputs().map(|input| &input.from_stack_id).collect();
        let mut found = Vec::new();
        let mut seen = FxHashSet::default();
        while let Some(expr) = pending.pop() {
            self.in_results(expr, &mut found);
            for path in expression_reads(expr)
                .into_iter()
                .filter(|path| !path.is_empty() && seen.insert(path.clone()))
            {
                pending.extend(
                    inherited.provenance(&path).in_force.iter().filter_map(|origin| origin.part(&path)),
                );
            }
        }
        found
    }

    /// Adds to `found` the old ids among the strings that `expr` may evaluate to. Keys and conditions are left out.
    fn in_results<'s>(&'s self, expr: &Expr, found: &mut Vec<(Span, &'s str)>) {
        use crate::language::syntax::ExprKind::{
            Call, Conditional, Object, Parenthesized, String, Tuple, Wrapped,
        };
        match &expr.kind {
            String(text) => found.extend(self.0.get(&**text).map(|new| (expr.span.clone(), new.as_str()))),
            Conditional(parts) => {
                for branch in &parts[1..] {
                    self.in_results(branch, found);
                }
            }
            Object(items) => {
                for (_, value) in items.iter() {
                    self.in_results(value, found);
                }
            }
            Call(call) if !matches!(&*call.name, "tm_try" | "tm_coalesce" | "tm_ternary") => {}
            Call(_) | Tuple(_) | Parenthesized(_) | Wrapped(_) => {
                expr.for_each_child(&mut |child| self.in_results(child, found))
            }
            _ => {}
        }
    }
}
