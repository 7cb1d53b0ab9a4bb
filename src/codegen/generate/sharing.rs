//! The `variable` and `output` blocks that a stack's `input` and `output` blocks stand for.

use std::collections::BTreeMap;

use super::Rendered;
use super::header::header;
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::codegen::project::{Project, SharingBackend, Stack, check_id};
use crate::language::eval::{At, Evaluator};
use crate::language::syntax::{self, Expr, Printer, quote};

/// A file for each backend that the stack uses.
pub(super) fn render<'p>(
    project: &'p Project,
    stack: &Stack,
    evaluator: &mut Evaluator,
) -> Result<Vec<Rendered<'p>>> {
    let directory = project.directory_of(stack);
    let mut files = BTreeMap::<&str, (&SharingBackend, &Span, String)>::new();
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
        let (_, _, text) = files.entry(&backend.name).or_insert((backend, origin, String::new()));
        text.push_str(&block);
        if let Some(sensitive) = sensitive {
            text.push_str(&format!("sensitive = {}\n", evaluator.evaluate_bool(sensitive, "sensitive")?));
        }
        text.push_str("}\n");
        Ok(())
    };
    for input in directory.inputs() {
        check_id(&evaluator.evaluate_string(&input.from_stack_id, "from_stack_id")?)
            .map_err(|error| error.at(&input.from_stack_id.span))?;
        add(
            evaluator,
            &input.backend,
            &input.span,
            format!("variable {} {{\ntype = any\n", quote(&input.name)),
            &input.sensitive,
        )?;
    }
    for output in directory.outputs() {
        output
            .description
            .as_ref()
            .map(|description| evaluator.evaluate_string(description, "description"))
            .transpose()?;
        // As in Terramate, the value is Terraform's code throughout, and globals in it are not filled in.
        let mut block = format!("output {} {{\nvalue = ", quote(&output.name));
        Printer::new(&mut block).expression(&output.value)?;
        add(evaluator, &output.backend, &output.span, block + "\n", &output.sensitive)?;
    }
    let rendered = files.into_values().map(|(backend, origin, text)| {
        let content = header(&project.config).to_owned() + &syntax::format(&text).at(origin)?;
        Ok(Rendered { label: &backend.filename, origin, template: None, content: Some(content) })
    });
    rendered.collect()
}
