//! Finds the stacks for which the code at a cursor is evaluated, and the values of its variables in each.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::prelude::*;

use super::cursor::Cursor;
use super::workspace::Language;
use crate::base::path::ProjectPath;
use crate::codegen::globals::{Globals, Scope};
use crate::codegen::project::{Directory, Project, Stack, Template};
use crate::language::eval::functions::WithBundles;
use crate::language::eval::{Evaluator, Lets, is_too_long};
use crate::language::syntax::Name;
use crate::language::value::Value;

impl<'a> Cursor<'a> {
    /// The template that the cursor is in, unless it has mistakes.
    pub fn template(&self) -> Option<&'a Template> {
        self.file?.templates.iter().find(|template| self.is_on(&template.span))
    }

    /// The lets of the template or script that the cursor is in.
    fn lets(&self) -> Option<&'a Lets> {
        let script = || self.file?.scripts.iter().find(|script| self.is_on(&script.span));
        self.template().map(|template| &template.lets).or_else(|| Some(&script()?.lets))
    }

    /// The stacks that inherit the document. For the definition of a bundle or component, all stacks that may use it.
    pub fn stacks(&self) -> Vec<&'a Stack> {
        let project = self.view.project;
        let path = &self.document.path;
        let template = self.template();
        let has_document = |directory: &Directory| directory.config_files().any(|file| file.path == *path);
        let includes_document: Vec<bool> = project.directories().iter().map(has_document).collect();
        let is_definition = self.is_in_definition();
        let applies = |stack: &&Stack| match self.document.language {
            Language::Settings => true,
            Language::Instance => false,
            Language::Content if !is_definition => stack.dir == self.document.dir(),
            _ => {
                let inherits = project
                    .ancestors(project.directory_of(stack))
                    .any(|above| includes_document[above.index]);
                let may_use = is_definition && !project.bundles.components(stack).is_empty();
                (inherits || may_use) && template.is_none_or(|it| !it.is_root && it.admits(&stack.dir))
            }
        };
        project.stacks().iter().filter(applies).collect()
    }

    /// The value at `path` in each stack, or else in the document's own directory.
    pub fn values(&self, path: &[Name]) -> Vec<(&'a Directory, Option<Value>)> {
        let project = self.view.project;
        let lets = self.lets().filter(|_| &*path[0] == "let");
        let read = |mut evaluator: Evaluator| {
            if let Some(lets) = lets {
                _ = evaluator.define_lets(lets);
            }
            path[1..].iter().try_fold(evaluator.variable(&path[0])?, |value, key| value.get(key)).cloned()
        };
        let globals = Globals::new(project);
        let own = self.directory();
        let definition = self.is_in_definition().then_some(own);
        let in_bundle = self.outermost() == "define" && &*path[0] != "component";
        let mut values = in_each_stack(&globals, &self.stacks(), |stack, scope| {
            let world = WithBundles(project.world(), &project.bundles);
            let mut evaluator = scope.evaluator();
            evaluator.enter_world(&world);
            let value = match definition.filter(|own| !stack.dir.is_within(&own.path)) {
                None => read(evaluator),
                Some(own) if in_bundle => {
                    evaluator.bind("bundle", bundle_in(project, stack, &own.path)?);
                    read(evaluator)
                }
                Some(own) => in_component(project, stack, scope, own, &read)?,
            };
            Some((project.directory_of(stack), value))
        });
        if values.is_empty() {
            values.push((own, read(globals.as_far_as_possible(own, &[]).0.evaluator())));
        }
        values
    }
}

/// Calls `work` in parallel with each stack and its variables, and collects the results.
///
/// It stops early once a stack has used up its steps, since each of the others would take as long to fail.
pub(super) fn in_each_stack<'p, T: Send>(
    globals: &Globals<'p>,
    stacks: &[&'p Stack],
    work: impl Fn(&'p Stack, &Scope) -> Option<T> + Sync,
) -> Vec<T> {
    let is_given_up = AtomicBool::new(false);
    let each = stacks.par_iter().filter(|_| !is_given_up.load(Relaxed)).filter_map(|&stack| {
        let (scope, errors) = globals.as_far_as_possible(globals.project().directory_of(stack), &[]);
        is_given_up.fetch_or(errors.iter().any(is_too_long), Relaxed);
        work(stack, &scope)
    });
    each.collect()
}

/// The variable `bundle`, if the definition in `dir` makes the stack.
fn bundle_in(project: &Project, stack: &Stack, dir: &ProjectPath) -> Option<Value> {
    let mut claims = project.bundles.claims(&stack.dir).iter();
    let claim = claims.find(|claim| claim.span.file().parent().as_ref() == Some(dir))?;
    Some(project.bundles.instance(claim).variable.clone())
}

/// Calls `work` with an evaluator inside the component that `definition` defines. `None` unless the stack has that
/// component.
fn in_component<T>(
    project: &Project,
    stack: &Stack,
    scope: &Scope,
    definition: &Directory,
    work: &impl Fn(Evaluator) -> T,
) -> Option<T> {
    project.bundles.components(stack).iter().find_map(|component| {
        let entered = component.enter(project, stack, scope.evaluator(), |entered| {
            let is_own =
                |(_, used): &(_, &Template)| definition.templates().any(|own| std::ptr::eq(own, *used));
            entered.templates.iter().any(is_own).then(|| work(entered.evaluator))
        });
        entered.ok()??
    })
}
