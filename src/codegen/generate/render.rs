//! Evaluates the templates that apply to a stack. Nothing here looks at the files that are already there.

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

/// With the limit on steps, this bounds the size of all files of a stack.
const BYTES_FOR_A_STEP: usize = 16;

/// What one template makes of one stack.
pub(crate) struct Rendered<'p> {
    pub label: &'p Label,
    /// The block that it comes from.
    pub origin: &'p Span,
    /// `None` for the file of a `sharing_backend`.
    pub template: Option<&'p Template>,
    /// `None` if a condition or filter says that the file should not exist.
    pub content: Option<String>,
}

impl Rendered<'_> {
    pub fn has_header(&self) -> bool {
        self.template.is_none_or(|template| matches!(template.content, Content::Hcl(..)))
    }
}

#[derive(Default)]
pub(crate) struct Rendering<'p> {
    /// Sorted by label.
    pub files: Vec<Rendered<'p>>,
    /// The sources given to `tm_vendor`.
    pub vendor_requests: Vec<String>,
    pub warnings: Diagnostics,
    /// An error for each value that is left out, as Terramate does it. They stop `check`, and not `generate`.
    pub dropped_values: Diagnostics,
    /// If there are any, `files` is incomplete.
    pub errors: Diagnostics,
}

pub(crate) fn render_stack<'p>(project: &'p Project, stack: &Stack, scope: &Scope) -> Rendering<'p> {
    let world = WithBundles(project.world(), &project.bundles);
    let mut renderer = Renderer { project, evaluator: scope.evaluator(), rendering: Rendering::default() };
    renderer.evaluator.enter_world(&world);
    let (own, vendor_dir) = (project.directory_of(stack), project.vendor.dir());
    for directory in project.ancestors(own) {
        if let Err(errors) = renderer.check(directory.asserts()) {
            renderer.rendering.errors.extend(errors);
        }
        for template in directory.templates().filter(|template| !template.is_root) {
            renderer.add_in(stack, &vendor_dir, &template.label, template, directory.index == own.index);
        }
    }
    let Renderer { mut evaluator, mut rendering, .. } = renderer;
    rendering
        .files
        .extend(rendering.errors.keep(sharing::render(project, stack, &mut evaluator)).into_iter().flatten());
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
    let mut earlier: Vec<(&Component, Range<usize>)> = Vec::new();
    for component in project.bundles.components(stack) {
        let rendering = component.enter(project, stack, scope.evaluator(), |entered| {
            let mut renderer =
                Renderer { project, evaluator: entered.evaluator, rendering: Rendering::default() };
            for (label, template) in entered.templates {
                renderer.add_in(stack, &project.vendor.dir(), label, template, true);
            }
            renderer.rendering
        });
        let own = rendering.unwrap_or_else(|errors| Some(Rendering { errors, ..Rendering::default() }));
        let Some(mut own) = own else { continue };
        let name = component.name();
        // Several instances may put one component in a stack that they share, if they agree on it.
        match earlier.iter().find(|(other, _)| other.name().text == name.text) {
            Some((other, files)) if own.errors.is_empty() => {
                let [first, again] = [&all.files[files.clone()], &own.files[..]]
                    .map(|files| files.iter().map(|file| (&file.label.text, &file.content)));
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
    renderer.add(&template.label, template, true);
    renderer.rendering
}

/// What a `generate_file` would hold if its condition were true, if that can be told.
pub(super) fn render_regardless(template: &Template, mut evaluator: Evaluator) -> Option<String> {
    let Content::Text(content) = &template.content else { return None };
    evaluator.define_lets(&template.lets).ok()?;
    Some(evaluator.evaluate_string(content, "content").ok()?.to_string())
}

fn vendor_for(vendor_dir: &ProjectPath, stack: &Stack, label: &Label) -> Vendor {
    let from = match label.text.rsplit_once('/') {
        Some((dir, _)) => stack.dir.resolve_clamped(dir),
        None => stack.dir.clone(),
    };
    Vendor { from, dir: vendor_dir.clone(), locate: vendor::locate, requests: RefCell::default() }
}

fn rendered(template: &Template, content: Option<String>) -> Rendered<'_> {
    Rendered { label: &template.label, origin: &template.span, template: Some(template), content }
}

struct Renderer<'p, 'e> {
    project: &'p Project,
    evaluator: Evaluator<'e>,
    rendering: Rendering<'p>,
}

impl<'p> Renderer<'p, '_> {
    /// `label` is the template's own, unless it belongs to a component.
    fn add_in(
        &mut self,
        stack: &Stack,
        vendor_dir: &ProjectPath,
        label: &'p Label,
        template: &'p Template,
        is_own: bool,
    ) {
        if !template.admits(&stack.dir) {
            return self.rendering.files.push(Rendered { label, ..rendered(template, None) });
        }
        self.evaluator.vendor = Some(vendor_for(vendor_dir, stack, label));
        self.add(label, template, is_own);
        let requests = self.evaluator.vendor.take().into_iter().flat_map(|vendor| vendor.requests.take());
        self.rendering.vendor_requests.extend(requests);
    }

    fn add(&mut self, label: &'p Label, template: &'p Template, is_own: bool) {
        if self.rendering.errors.is_enough() {
            return;
        }
        let outer = self.evaluator.mark();
        let file = self.render(template, is_own);
        self.evaluator.unbind_since(outer);
        self.rendering.dropped_values.extend(self.evaluator.dropped_values.drain(..));
        self.rendering
            .files
            .extend(self.rendering.errors.keep(file).flatten().map(|file| Rendered { label, ..file }));
    }

    /// `None` if the template is not inherited, and so has no say about its file.
    fn render(&mut self, template: &'p Template, is_own: bool) -> Result<Option<Rendered<'p>>, Diagnostics> {
        self.evaluator.define_lets(&template.lets)?;
        let mut holds = |setting: &Option<_>, name| {
            setting.as_ref().map_or(Ok(true), |expr| self.evaluator.evaluate_bool(expr, name))
        };
        if !holds(&template.condition, "condition")? {
            return Ok(Some(rendered(template, None)));
        }
        if !holds(&template.inherit, "inherit")? && !is_own {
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

    fn check<'a>(&mut self, asserts: impl IntoIterator<Item = &'a Assert>) -> Result<(), Diagnostics> {
        let mut errors = Diagnostics::default();
        for assert in asserts {
            match errors.keep(failure_of(assert, &mut self.evaluator)).flatten() {
                Some((failure, true)) => self.rendering.warnings.push(failure.into_warning()),
                Some((failure, false)) => errors.push(failure),
                None => {}
            }
        }
        errors.or_ok(())
    }
}

/// The failure of an assertion, and whether it is only a warning. As in Terramate, all three parts must evaluate.
fn failure_of(assert: &Assert, evaluator: &mut Evaluator) -> Result<Option<(Diagnostic, bool)>> {
    const LONGEST_MESSAGE: usize = 16 << 10;
    let holds = evaluator.evaluate_bool(&assert.assertion, "assertion")?;
    let message = evaluator.evaluate_string(&assert.message, "message")?;
    let message = &message[..message.floor_char_boundary(LONGEST_MESSAGE)];
    let is_warning =
        assert.warning.as_ref().map_or(Ok(false), |warning| evaluator.evaluate_bool(warning, "warning"))?;
    Ok((!holds).then(|| {
        (Diagnostic::error(format!("assertion failed: {message}")).at(&assert.assertion.span), is_warning)
    }))
}
