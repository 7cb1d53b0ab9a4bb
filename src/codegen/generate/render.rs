//! Evaluates the templates that apply to a stack. Nothing here looks at the generated files that exist already.

use std::cell::RefCell;
use std::ops::Range;

use super::body::BodyWriter;
use super::header::header;
use super::{sharing, vendor};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Span};
use crate::base::path::ProjectPath;
use crate::codegen::globals::{Globals, Scope};
use crate::codegen::project::{Assert, Component, Content, Project, Stack, Template};
use crate::language::eval::functions::WithBundles;
use crate::language::eval::{Evaluator, Vendor};
use crate::language::syntax::Label;

/// The bytes of output that count as one step of evaluation, so that the limit on steps also bounds the size of a
/// stack's files.
const BYTES_FOR_A_STEP: usize = 16;

/// One file, as a template renders it for a stack.
pub(crate) struct RenderedFile<'p> {
    /// The file's path from the stack, or from the root for `context = root`.
    pub label: &'p Label,
    /// The block that the file comes from.
    pub origin: &'p Span,
    /// The file's template, or `None` for the file of a `sharing_backend`.
    pub template: Option<&'p Template>,
    /// The file's text, or `None` if a condition or filter says that it should not exist.
    pub content: Option<String>,
}

impl RenderedFile<'_> {
    /// Whether the file starts with the generated header, as all do but those of `generate_file`.
    pub fn has_header(&self) -> bool {
        self.template.is_none_or(|template| matches!(template.content, Content::Hcl(..)))
    }
}

/// All files rendered for one stack or one `context = root` template, with the diagnostics of doing so.
#[derive(Default)]
pub(crate) struct Rendering<'p> {
    /// The files, sorted by label.
    pub files: Vec<RenderedFile<'p>>,
    /// The sources given to `tm_vendor`.
    pub vendor_requests: Vec<String>,
    pub warnings: Diagnostics,
    /// An error for each value that is left out of a file, as Terramate leaves it out. These stop `check`, but not
    /// `generate`.
    pub dropped_values: Diagnostics,
    /// The errors. If there are any, `files` is incomplete.
    pub errors: Diagnostics,
}

/// Renders all files of `stack`: those of its own and its inherited templates, of its `input` and `output` blocks, and
/// of its components. It also checks the `assert` blocks that apply to the stack.
pub(crate) fn render_stack<'p>(project: &'p Project, stack: &Stack, scope: &Scope) -> Rendering<'p> {
    let world = WithBundles(project.world(), &project.bundles);
    let mut renderer = Renderer { project, evaluator: scope.evaluator(), rendering: Rendering::default() };
    renderer.evaluator.enter_world(&world);
    let own = project.directory_of(stack);
    let vendor_dir = project.vendor.dir();
    for directory in project.ancestors(own) {
        if let Err(errors) = renderer.check(directory.asserts()) {
            renderer.rendering.errors.extend(errors);
        }
        let relation =
            if directory.index == own.index { TemplateRelation::Own } else { TemplateRelation::Inherited };
        for template in directory.templates().filter(|template| !template.is_root) {
            renderer.add_for_stack(stack, &vendor_dir, &template.label, template, relation);
        }
    }
    let Renderer { mut evaluator, mut rendering, .. } = renderer;
    if let Some(files) = rendering.errors.keep(sharing::render(project, stack, &mut evaluator)) {
        rendering.files.extend(files);
    }
    render_components(project, stack, scope, &mut rendering);
    rendering.files.sort_by(|a, b| a.label.text.cmp(&b.label.text));
    Rendering {
        errors: rendering.errors.in_stack(&stack.dir),
        warnings: rendering.warnings.in_stack(&stack.dir),
        dropped_values: rendering.dropped_values.in_stack(&stack.dir),
        ..rendering
    }
}

/// Adds the files of the stack's components.
fn render_components<'p>(project: &'p Project, stack: &Stack, scope: &Scope, all: &mut Rendering<'p>) {
    // Each component so far, with the positions of its files in `all.files`.
    let mut earlier: Vec<(&Component, Range<usize>)> = Vec::new();
    for component in project.bundles.components(stack) {
        let rendering = component.enter(project, stack, scope.evaluator(), |entered| {
            let mut renderer =
                Renderer { project, evaluator: entered.evaluator, rendering: Rendering::default() };
            for (label, template) in entered.templates {
                renderer.add_for_stack(stack, &project.vendor.dir(), label, template, TemplateRelation::Own);
            }
            renderer.rendering
        });
        let mut own = match rendering {
            Ok(Some(own)) => own,
            Ok(None) => continue,
            Err(errors) => Rendering { errors, ..Rendering::default() },
        };
        let name = component.name();
        // Several instances may put one component in a stack that they share, if they agree on it.
        match earlier.iter().find(|(other, _)| other.name().text == name.text) {
            Some((other, files)) if own.errors.is_empty() => {
                let first = all.files[files.clone()].iter().map(|file| (&file.label.text, &file.content));
                let again = own.files.iter().map(|file| (&file.label.text, &file.content));
                if !first.eq(again) {
                    let error =
                        Diagnostic::error(format!("two instances differ on the component `{}`", name.text));
                    own.errors.push(with_instance(error.at(&name.span), other, project));
                }
            }
            _ => {
                earlier.push((component, all.files.len()..all.files.len() + own.files.len()));
                all.files.extend(own.files);
            }
        }
        all.errors.extend(own.errors.into_iter().map(|error| with_instance(error, component, project)));
        all.warnings.extend(own.warnings);
        all.dropped_values.extend(own.dropped_values);
        all.vendor_requests.extend(own.vendor_requests);
    }
}

/// Makes `error` point also at the bundle instance that `component` belongs to, or else at the component.
fn with_instance(error: Diagnostic, component: &Component, project: &Project) -> Diagnostic {
    match component.instance(&project.bundles) {
        Some(instance) => error.related(&instance.name().span, "for this instance"),
        None if error.span.as_ref() == Some(&component.name().span) => error,
        None => error.related(&component.name().span, "in this component"),
    }
}

/// Renders a template with `context = root`.
pub(crate) fn render_root<'p>(globals: &Globals<'p>, template: &'p Template) -> Rendering<'p> {
    let mut renderer = Renderer {
        project: globals.project(),
        evaluator: globals.root_evaluator(),
        rendering: Rendering::default(),
    };
    renderer.add(&template.label, template, TemplateRelation::Own);
    renderer.rendering
}

/// The text that a `generate_file` would have if its condition were true, or `None` if that cannot be evaluated.
pub(super) fn render_ignoring_condition(template: &Template, mut evaluator: Evaluator) -> Option<String> {
    let Content::Text(content) = &template.content else { return None };
    evaluator.define_lets(&template.lets).ok()?;
    Some(evaluator.evaluate_string(content, "content").ok()?.to_string())
}

/// The context of `tm_vendor`, which gives paths from the directory of the file that `label` names.
fn vendor_for(vendor_dir: &ProjectPath, stack: &Stack, label: &Label) -> Vendor {
    let from = match label.text.rsplit_once('/') {
        Some((dir, _)) => stack.dir.resolve_clamped(dir),
        None => stack.dir.clone(),
    };
    Vendor { from, dir: vendor_dir.clone(), locate: vendor::locate, requests: RefCell::default() }
}

fn rendered(template: &Template, content: Option<String>) -> RenderedFile<'_> {
    RenderedFile { label: &template.label, origin: &template.span, template: Some(template), content }
}

/// Where a template is, as seen from the stack that it is rendered for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TemplateRelation {
    /// In the stack's own directory, or in one of its components.
    Own,
    /// In a directory above the stack.
    Inherited,
}

/// The state of rendering a series of templates with one evaluator.
struct Renderer<'p, 'e> {
    project: &'p Project,
    evaluator: Evaluator<'e>,
    rendering: Rendering<'p>,
}

impl<'p> Renderer<'p, '_> {
    /// Renders `template` for `stack` and adds its file, or adds the file as unwanted if a `stack_filter` excludes the
    /// stack. `label` is the template's own, unless the template belongs to a component.
    fn add_for_stack(
        &mut self,
        stack: &Stack,
        vendor_dir: &ProjectPath,
        label: &'p Label,
        template: &'p Template,
        relation: TemplateRelation,
    ) {
        if !template.admits(&stack.dir) {
            return self.rendering.files.push(RenderedFile { label, ..rendered(template, None) });
        }
        self.evaluator.vendor = Some(vendor_for(vendor_dir, stack, label));
        self.add(label, template, relation);
        if let Some(vendor) = self.evaluator.vendor.take() {
            self.rendering.vendor_requests.extend(vendor.requests.take());
        }
    }

    /// Renders `template` and adds its file under `label`, or its errors. Its `lets` are unbound afterwards.
    fn add(&mut self, label: &'p Label, template: &'p Template, relation: TemplateRelation) {
        if self.rendering.errors.is_enough() {
            return;
        }
        let outer = self.evaluator.mark();
        let file = self.render(template, relation);
        self.evaluator.unbind_since(outer);
        self.rendering.dropped_values.extend(self.evaluator.dropped_values.drain(..));
        if let Some(Some(file)) = self.rendering.errors.keep(file) {
            self.rendering.files.push(RenderedFile { label, ..file });
        }
    }

    /// The file of `template`, or `None` if `inherit = false` keeps the template from this stack, so that it neither
    /// writes nor deletes the file.
    fn render(
        &mut self,
        template: &'p Template,
        relation: TemplateRelation,
    ) -> Result<Option<RenderedFile<'p>>, Diagnostics> {
        self.evaluator.define_lets(&template.lets)?;
        let mut holds = |setting: &Option<_>, name| {
            setting.as_ref().map_or(Ok(true), |expr| self.evaluator.evaluate_bool(expr, name))
        };
        if !holds(&template.condition, "condition")? {
            return Ok(Some(rendered(template, None)));
        }
        if !holds(&template.inherit, "inherit")? && relation == TemplateRelation::Inherited {
            return Ok(None);
        }
        self.check(&template.asserts)?;
        let content = match &template.content {
            Content::Text(expr) => self.evaluator.evaluate_string(expr, "content")?.to_string(),
            Content::Hcl(body, span) => {
                self.evaluator.allows_hcl_expression = true;
                let writer = BodyWriter::new(
                    &mut self.evaluator,
                    self.project.settings.preserve_layout.then_some(span),
                );
                let content = writer.file(header(&self.project.config), body, span);
                self.evaluator.allows_hcl_expression = false;
                content?
            }
        };
        self.evaluator.spend((content.len() / BYTES_FOR_A_STEP) as u64, &template.label.span)?;
        Ok(Some(rendered(template, Some(content))))
    }

    /// Evaluates `asserts`. A failure is an error, unless its block makes it a warning.
    fn check<'a>(&mut self, asserts: impl IntoIterator<Item = &'a Assert>) -> Result<(), Diagnostics> {
        let mut errors = Diagnostics::default();
        for assert in asserts {
            match errors.keep(failure_of(assert, &mut self.evaluator)).flatten() {
                Some(FailedAssert { error, is_warning: true }) => {
                    self.rendering.warnings.push(error.into_warning())
                }
                Some(FailedAssert { error, is_warning: false }) => errors.push(error),
                None => {}
            }
        }
        errors.or_ok(())
    }
}

/// An `assert` block whose assertion is false.
struct FailedAssert {
    error: Diagnostic,
    /// Whether the block has `warning = true`.
    is_warning: bool,
}

/// The failure of `assert`, or `None` if it holds. As in Terramate, all three of its attributes must evaluate either
/// way.
fn failure_of(assert: &Assert, evaluator: &mut Evaluator) -> Result<Option<FailedAssert>> {
    const LONGEST_MESSAGE: usize = 16 << 10;
    let holds = evaluator.evaluate_bool(&assert.assertion, "assertion")?;
    let message = evaluator.evaluate_string(&assert.message, "message")?;
    let message = &message[..message.floor_char_boundary(LONGEST_MESSAGE)];
    let is_warning =
        assert.warning.as_ref().map_or(Ok(false), |warning| evaluator.evaluate_bool(warning, "warning"))?;
    if holds {
        return Ok(None);
    }
    let error = Diagnostic::error(format!("assertion failed: {message}")).at(&assert.assertion.span);
    Ok(Some(FailedAssert { error, is_warning }))
}
