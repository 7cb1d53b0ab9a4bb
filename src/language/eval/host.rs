//! What functions see of the evaluator and of the world outside it.

use std::cell::RefCell;
use std::path::Path;

use super::functions::{Catalogue, Host};
use super::{Evaluator, Surroundings};
use crate::base::diagnostic::{Diagnostic, Source};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::language::config_merge;
use crate::language::syntax::{self, Printer};
use crate::language::value::{Error, Fields, Value};

/// The files and settings that functions can reach.
pub(crate) trait World: Sync {
    fn files(&self) -> &dyn Files;

    fn experiment_enabled(&self, name: &str) -> bool;

    /// What `tm_merge_config` has read so far, for all stacks to share, and where it reads the rest.
    fn layered_config(&self) -> (&config_merge::Cache, &dyn Files);

    fn catalogue(&self) -> Option<&dyn Catalogue> {
        None
    }
}

impl<'a> Evaluator<'a> {
    /// From now on, functions see `world`.
    pub fn enter_world(&mut self, world: &'a dyn World) {
        self.surroundings = self.surroundings.map(|outer| Surroundings { world, ..outer });
    }
}

/// What `tm_vendor` needs, and what it was asked for.
pub(crate) struct Vendor {
    /// The directory of the file being generated.
    pub from: ProjectPath,
    /// The directory that holds vendored modules.
    pub dir: ProjectPath,
    /// Gives the directory below `dir` for a module source, or says why it has none.
    pub locate: fn(&ProjectPath, &str) -> Result<ProjectPath, String>,
    pub requests: RefCell<Vec<String>>,
}

/// What parsing a template costs, besides a step for every few bytes.
const STEPS_FOR_A_TEMPLATE: u64 = 300;

impl Evaluator<'_> {
    /// An evaluator with no variables, whose work counts as this one's.
    pub(super) fn nested<'n>(&self, surroundings: Option<Surroundings<'n>>) -> Evaluator<'n> {
        Evaluator {
            surroundings,
            steps_left: self.steps_left.clone(),
            depth: self.depth,
            ..Evaluator::without_functions()
        }
    }

    /// Code from `tm_hcl_expression` in the form that Terramate writes it.
    pub(super) fn reprinted(&self, text: &str) -> Result<Value, Error> {
        if syntax::is_plain_reference(text) {
            return Ok(Value::Expression(text.into()));
        }
        let parsed = syntax::parse_expression(&Source::new("the expression", text)).map_err(flattened)?;
        let mut printed = String::new();
        Printer::new(&mut printed).expression(&parsed).map_err(|cause| flattened(cause.into()))?;
        Ok(Value::Expression(printed.into()))
    }
}

impl Host for Evaluator<'_> {
    fn base_dir(&self) -> &Path {
        self.surroundings.map_or(Path::new("/"), |surroundings| surroundings.base_dir)
    }

    fn world(&self) -> Result<&dyn World, Error> {
        Ok(self.surroundings.ok_or("functions cannot be called here")?.world)
    }

    fn spend(&self, steps: u64) -> Result<(), Error> {
        self.take_steps(steps)
    }

    fn render_template(&self, name: &str, text: &str, variables: &Fields) -> Result<Value, Error> {
        let render = || {
            let template = syntax::parse_template(&Source::new(name, text))?;
            self.spend(STEPS_FOR_A_TEMPLATE + text.len() as u64 / 2, &template.span)?;
            let mut evaluator =
                self.nested(self.surroundings.map(|outer| Surroundings { in_template: true, ..outer }));
            for (name, value) in variables.iter() {
                evaluator.bind(name.clone(), value.clone());
            }
            // As in OpenTofu, a missing variable is an error even where it would not be evaluated.
            let mut missing = None;
            template.for_each_reference(&mut |name, _, span| {
                if variables.get(name).is_none() {
                    missing.get_or_insert_with(|| evaluator.unknown_variable(name, span));
                }
            });
            missing.map_or_else(|| evaluator.evaluate(&template), Err)
        };
        render().map_err(flattened)
    }

    fn check_expression(&self, text: &str) -> Result<(), Error> {
        if syntax::is_plain_reference(text) {
            return Ok(());
        }
        syntax::parse_expression(&Source::new("the expression", text)).map(drop).map_err(flattened)
    }

    fn decode_attributes(&self, text: &str) -> Result<Value, Error> {
        let body = syntax::parse_body(&Source::new("the text", text)).map_err(flattened)?;
        if let Some(block) = body.blocks.first() {
            return Err(flattened(Diagnostic::error("blocks cannot be decoded").at(&block.kind_span)));
        }
        let mut evaluator = self.nested(None);
        let entries = body
            .attributes
            .iter()
            .map(|attribute| Ok((attribute.name.clone(), evaluator.evaluate(&attribute.value)?)));
        Ok(Value::object(entries.collect::<Result<Vec<_>, Diagnostic>>().map_err(flattened)?))
    }

    fn vendor(&self, source: &str) -> Result<String, Error> {
        let vendor = self.vendor.as_ref().ok_or("modules cannot be vendored here")?;
        let target = (vendor.locate)(&vendor.dir, source)?;
        vendor.requests.borrow_mut().push(source.to_owned());
        Ok(target.relative_to(&vendor.from))
    }
}

/// An error inside a function's text argument, as one line for the error about the call.
fn flattened(diagnostic: Diagnostic) -> Error {
    // A template that includes itself would otherwise be named once for each level.
    const LONGEST_TRACE: usize = 300;
    let hint = diagnostic.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default();
    let message = match diagnostic.message.split_once("`: ") {
        Some((_, inner)) if inner.len() > LONGEST_TRACE => inner.to_owned(),
        _ => format!("{diagnostic}{hint}"),
    };
    Error { message, fatal: diagnostic.fatal }
}
