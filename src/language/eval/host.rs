//! Connects functions to the evaluator and to the project: the [`World`] trait, and the evaluator as a [`Host`].

use std::cell::RefCell;
use std::path::Path;

use super::functions::{Catalogue, Host};
use super::{Evaluator, FunctionContext};
use crate::base::diagnostic::{Diagnostic, Source};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::language::config_merge;
use crate::language::syntax::{self, Printer};
use crate::language::value::{Error, Fields, Value};

/// The files and settings that functions can reach.
pub(crate) trait World: Sync {
    fn files(&self) -> &dyn Files;

    /// Whether `name` is among the project's `experiments`.
    fn experiment_enabled(&self, name: &str) -> bool;

    /// The cache of `tm_merge_config`, which all stacks share, and the files from which it is filled.
    fn merge_cache(&self) -> (&config_merge::Cache, &dyn Files);

    /// The bundles that `tm_bundle` and `tm_bundles` look up, or `None` where those cannot be called.
    fn catalogue(&self) -> Option<&dyn Catalogue> {
        None
    }
}

impl<'a> Evaluator<'a> {
    /// Replaces the world that functions see by `world`.
    pub fn enter_world(&mut self, world: &'a dyn World) {
        self.function_context = self.function_context.map(|outer| FunctionContext { world, ..outer });
    }
}

/// The settings of `tm_vendor`, and the modules that its calls have asked for.
pub(crate) struct Vendor {
    /// The directory of the file being generated.
    pub from: ProjectPath,
    /// The directory that holds vendored modules.
    pub dir: ProjectPath,
    /// Gives the directory below `dir` for a module source, or says why it has none.
    pub locate: fn(&ProjectPath, &str) -> Result<ProjectPath, String>,
    /// The module sources that have been passed to `tm_vendor`.
    pub requests: RefCell<Vec<String>>,
}

/// The steps that parsing a template costs, besides one for every two bytes.
const STEPS_FOR_A_TEMPLATE: u64 = 300;

impl Evaluator<'_> {
    /// A new evaluator with no variables, which shares this one's limits on steps and depth.
    pub(super) fn nested<'n>(&self, function_context: Option<FunctionContext<'n>>) -> Evaluator<'n> {
        Evaluator {
            function_context,
            steps_left: self.steps_left.clone(),
            depth: self.depth,
            ..Evaluator::without_functions()
        }
    }

    /// The code `text` from `tm_hcl_expression`, parsed and printed again as Terramate prints it.
    pub(super) fn reprint_expression(&self, text: &str) -> Result<Value, Error> {
        if syntax::is_plain_reference(text) {
            return Ok(Value::Expression(text.into()));
        }
        let parsed = syntax::parse_expression(&Source::new("the expression", text)).map_err(to_one_line)?;
        let mut printed = String::new();
        Printer::new(&mut printed).expression(&parsed).map_err(|cause| to_one_line(cause.into()))?;
        Ok(Value::Expression(printed.into()))
    }
}

impl Host for Evaluator<'_> {
    fn base_dir(&self) -> &Path {
        self.function_context.map_or(Path::new("/"), |function_context| function_context.base_dir)
    }

    fn world(&self) -> Result<&dyn World, Error> {
        Ok(self.function_context.ok_or("functions cannot be called here")?.world)
    }

    fn spend(&self, steps: u64) -> Result<(), Error> {
        self.take_steps(steps)
    }

    fn render_template(&self, name: &str, text: &str, variables: &Fields) -> Result<Value, Error> {
        let render = || {
            let template = syntax::parse_template(&Source::new(name, text))?;
            self.spend(STEPS_FOR_A_TEMPLATE + text.len() as u64 / 2, &template.span)?;
            let mut evaluator = self
                .nested(self.function_context.map(|outer| FunctionContext { in_template: true, ..outer }));
            for (name, value) in variables.iter() {
                evaluator.bind(name.clone(), value.clone());
            }
            // As in OpenTofu, a missing variable is an error even where it would not be evaluated.
            let mut missing = None;
            template.for_each_reference(&mut |name, _, span| {
                if variables.get(name).is_none() {
                    missing.get_or_insert_with(|| evaluator.undefined_variable(name, span));
                }
            });
            missing.map_or_else(|| evaluator.evaluate(&template), Err)
        };
        render().map_err(to_one_line)
    }

    fn check_expression(&self, text: &str) -> Result<(), Error> {
        if syntax::is_plain_reference(text) {
            return Ok(());
        }
        syntax::parse_expression(&Source::new("the expression", text)).map(drop).map_err(to_one_line)
    }

    fn decode_attributes(&self, text: &str) -> Result<Value, Error> {
        let body = syntax::parse_body(&Source::new("the text", text)).map_err(to_one_line)?;
        if let Some(block) = body.blocks.first() {
            return Err(to_one_line(Diagnostic::error("blocks cannot be decoded").at(&block.kind_span)));
        }
        let mut evaluator = self.nested(None);
        let entries = body
            .attributes
            .iter()
            .map(|attribute| Ok((attribute.name.clone(), evaluator.evaluate(&attribute.value)?)));
        Ok(Value::object(entries.collect::<Result<Vec<_>, Diagnostic>>().map_err(to_one_line)?))
    }

    fn vendor(&self, source: &str) -> Result<String, Error> {
        let vendor = self.vendor.as_ref().ok_or("modules cannot be vendored here")?;
        let target = (vendor.locate)(&vendor.dir, source)?;
        vendor.requests.borrow_mut().push(source.to_owned());
        Ok(target.relative_to(&vendor.from))
    }
}

/// Turns a diagnostic about the text of a function's argument into one line, for the error about the call.
fn to_one_line(diagnostic: Diagnostic) -> Error {
    // A template that includes itself is named once for each level, so only both ends of a long line are kept.
    const START_BYTES: usize = 200;
    const END_BYTES: usize = 600;
    let hint = diagnostic.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default();
    let mut message = format!("{diagnostic}{hint}");
    if message.len() > START_BYTES + END_BYTES {
        let start = message.floor_char_boundary(START_BYTES);
        let end = message.ceil_char_boundary(message.len() - END_BYTES);
        message.replace_range(start..end, " ... ");
    }
    Error { message, fatal: diagnostic.fatal, kind: diagnostic.kind }
}
