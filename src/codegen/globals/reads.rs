//! Finds the globals that configuration refers to, without evaluating it.
//!
//! A result is a list of paths below the variable, as far as they are written out: `global.a.b[x]` gives `a`, `b`. An
//! empty path stands for the variable as a whole.

use crate::codegen::project::{Assert, Commands, ConfigFile, Content, Script, Template};
use crate::language::eval::Lets;
use crate::language::syntax::{Expr, Name, Step};

/// The paths below `global` that a template reads.
pub(crate) fn template_reads(template: &Template) -> Vec<Vec<Name>> {
    template_reads_in("global", template)
}

/// The paths below `variable` that a template reads.
pub(crate) fn template_reads_in(variable: &'static str, template: &Template) -> Vec<Vec<Name>> {
    let mut reads = ReadCollector::new(variable);
    reads.template(template);
    reads.paths
}

/// The paths below `global` that anything in `file` reads, or that a script's command names in its text.
pub(crate) fn file_reads(file: &ConfigFile) -> Vec<Vec<Name>> {
    let mut reads = ReadCollector::new("global");
    reads.paths.extend(file.globals.iter().flat_map(|definition| &definition.reads).cloned());
    for template in &file.templates {
        reads.template(template);
    }
    for assert in &file.asserts {
        reads.assert(assert);
    }
    for script in &file.scripts {
        reads.script(script);
    }
    for block in &file.bundle_blocks {
        block.body.for_each_value(&mut |expr| reads.expression(expr));
    }
    for input in &file.inputs {
        reads.expressions([&input.backend, &input.from_stack_id, &input.value]);
        reads.expressions(&input.sensitive);
        reads.expressions(&input.mock);
    }
    for output in &file.outputs {
        reads.expressions([&output.backend, &output.value]);
        reads.expressions(&output.description);
        reads.expressions(&output.sensitive);
    }
    reads.paths
}

/// The paths below `global` that an expression reads.
pub(crate) fn expression_reads(expr: &Expr) -> Vec<Vec<Name>> {
    let mut reads = ReadCollector::new("global");
    reads.expression(expr);
    reads.paths
}

/// A visitor that collects the references to one variable. Each method adds those of one kind of syntax.
struct ReadCollector {
    variable: &'static str,
    paths: Vec<Vec<Name>>,
}

impl ReadCollector {
    fn new(variable: &'static str) -> Self {
        Self { variable, paths: Vec::new() }
    }

    fn reference(&mut self, name: &str, steps: &[Step]) {
        if name == self.variable {
            self.paths.push(steps.iter().map_while(Step::name).cloned().collect());
        }
    }

    fn expression(&mut self, expr: &Expr) {
        expr.for_each_reference(&mut |name, steps, _| self.reference(name, steps));
    }

    fn expressions<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) {
        for expr in exprs {
            self.expression(expr);
        }
    }

    fn lets(&mut self, lets: &Lets) {
        for definition in &lets.definitions {
            definition.assigned.for_each_reference(&mut |name, steps, _| self.reference(name, steps));
        }
    }

    fn assert(&mut self, assert: &Assert) {
        self.expressions([&assert.assertion, &assert.message]);
        self.expressions(&assert.warning);
    }

    fn template(&mut self, template: &Template) {
        self.lets(&template.lets);
        self.expressions(&template.condition);
        self.expressions(&template.inherit);
        for assert in &template.asserts {
            self.assert(assert);
        }
        match &template.content {
            Content::Hcl(body, _) => body.for_each_value(&mut |value| self.expression(value)),
            Content::Text(text) => self.expression(text),
        }
    }

    fn script(&mut self, script: &Script) {
        self.lets(&script.lets);
        self.expressions(&script.name);
        self.expressions(&script.description);
        for job in &script.jobs {
            let (Commands::One(commands) | Commands::Several(commands)) = &job.commands;
            self.expressions(&job.name);
            self.expressions(&job.description);
            self.expression(commands);
            commands.walk(&mut |part| self.mentions(part.as_str().unwrap_or("")));
        }
    }

    /// Adds the globals that `text` names, as in `terrace experimental get-config-value global.region`.
    fn mentions(&mut self, text: &str) {
        for rest in text.split("global.").skip(1) {
            let path = rest.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)).next().unwrap_or("");
            self.paths.push(path.split('.').map(Name::from).collect());
        }
    }
}
