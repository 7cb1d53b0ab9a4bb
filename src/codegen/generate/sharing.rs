//! Generates the `variable` and `output` blocks that a stack's `input` and `output` blocks stand for.

use std::collections::BTreeMap;

use super::RenderedFile;
use super::header::header;
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::codegen::project::{Project, SharingBackend, Stack, check_id};
use crate::language::eval::{At, Evaluator};
use crate::language::syntax::{self, Expr, Printer, quote};

/// The unformatted code for one `sharing_backend`.
struct BackendFile<'p> {
    backend: &'p SharingBackend,
    /// The first `input` or `output` block that uses the backend.
    origin: &'p Span,
    text: String,
}

/// Renders one file for each `sharing_backend` that the stack's `input` and `output` blocks use.
pub(super) fn render<'p>(
    project: &'p Project,
    stack: &Stack,
    evaluator: &mut Evaluator,
) -> Result<Vec<RenderedFile<'p>>> {
    let directory = project.directory_of(stack);
    let mut files = BTreeMap::<&str, BackendFile>::new();
    // Ends `block`, which lacks its `sensitive` line and closing brace, and adds it to the file of its backend.
    let mut add = |evaluator: &mut Evaluator,
                   backend: &Expr,
                   origin: &'p Span,
                   block: String,
                   sensitive: &Option<Expr>|
     -> Result<()> {
        let name = evaluator.evaluate_string(backend, "backend")?;
        let missing =
            || Diagnostic::error(format!("there is no `sharing_backend` named {name:?}")).at(&backend.span);
        let backend = project.sharing_backend(stack, &name).ok_or_else(missing)?;
        let file = files.entry(&backend.name).or_insert(BackendFile { backend, origin, text: String::new() });
        file.text.push_str(&block);
        if let Some(sensitive) = sensitive {
            file.text
                .push_str(&format!("sensitive = {}\n", evaluator.evaluate_bool(sensitive, "sensitive")?));
        }
        file.text.push_str("}\n");
        Ok(())
    };
    for input in directory.inputs() {
        let stack_id = evaluator.evaluate_string(&input.from_stack_id, "from_stack_id")?;
        check_id(&stack_id).map_err(|error| error.at(&input.from_stack_id.span))?;
        let block = format!("variable {} {{\ntype = any\n", quote(&input.name));
        add(evaluator, &input.backend, &input.span, block, &input.sensitive)?;
    }
    for output in directory.outputs() {
        // The description must evaluate, although it is not written.
        if let Some(description) = &output.description {
            evaluator.evaluate_string(description, "description")?;
        }
        // As in Terramate, the value is Terraform's code throughout, and globals in it are not filled in.
        let mut block = format!("output {} {{\nvalue = ", quote(&output.name));
        Printer::new(&mut block).expression(&output.value)?;
        add(evaluator, &output.backend, &output.span, block + "\n", &output.sensitive)?;
    }
    let rendered = files.into_values().map(|BackendFile { backend, origin, text }| {
        let content = header(&project.config).to_owned() + &syntax::format(&text).at(origin)?;
        Ok(RenderedFile { label: &backend.filename, origin, template: None, content: Some(content) })
    });
    rendered.collect()
}
