//! Rewrites the code of one module for a preview.
//!
//! Each reference to a replaced read becomes a reference to a local. That local has, for each instance of the block,
//! either the planned outputs or what the real block reads. The real block keeps only the instances of the second kind.
//! New code goes at the end of a file, so that Terraform's messages keep their line numbers.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::CannotPreview;
use super::copy::real_path_expression;
use super::outputs::{PlannedOutput, expression};
use super::reads::{ReadReplacement, ReplacedRead};
use crate::analysis::terraform::{Module, is_override_file, parse_blocks};
use crate::base::diagnostic::Source;
use crate::base::path::ProjectPath;
use crate::deploy::run::ChangedFile;
use crate::deploy::stack::inputs::UnknownVariables;
use crate::language::syntax::{Block, Body, Expr, ExprKind, Step, quote};

/// The start of each name that a preview adds to the code.
const NAME_PREFIX: &str = "terrace_preview_";

/// One module, and what a preview changes in it.
pub(super) struct ModuleRewrite<'a> {
    pub module: &'a Module,
    /// The blocks of this module that are replaced.
    pub reads: Vec<&'a ReplacedRead<'a>>,
    /// The variables whose references are replaced by an expression with unknown parts.
    pub variables: &'a UnknownVariables,
    /// The variables that get their known parts as a default, each with the expression of that.
    pub defaults: &'a BTreeMap<String, String>,
    pub root_module: &'a ProjectPath,
    pub project_root: &'a Path,
}

/// A range of a file, and the text that takes its place.
type Edit = (Range<usize>, String);

impl ModuleRewrite<'_> {
    /// The files of the module that differ in the preview, with their new content.
    pub fn changed_files(&self) -> Result<Vec<ChangedFile>, CannotPreview> {
        let mut files = Vec::new();
        for (path, source) in self.module.sources() {
            let cannot = |reason: &str| CannotPreview(format!("{path} {reason}"));
            if path.name().ends_with(".json") {
                let names = self.reads.iter().map(|read| &read.labels[0]).chain(self.variables.keys());
                if names.into_iter().any(|name| source.text.contains(name.as_str())) {
                    return Err(cannot("uses the value, and is written in JSON"));
                }
                continue;
            }
            let blocks = parse_blocks(source).map_err(|_| cannot("cannot be parsed"))?;
            if is_override_file(path.name()) && blocks.iter().any(|block| self.read_of(block).is_some()) {
                return Err(cannot("overrides the block that reads the value"));
            }
            let redirected = Source::new(path.relative(), edited(&source.text, self.redirections(&blocks)));
            let content =
                self.with_blocks_replaced(&redirected).ok_or_else(|| cannot("cannot be rewritten"))?;
            if *content != *source.text {
                files.push(ChangedFile { path: path.clone(), content });
            }
        }
        Ok(files)
    }

    /// The replaced read that `block` is, if it is one.
    fn read_of(&self, block: &Block) -> Option<&ReplacedRead<'_>> {
        let labels = || block.labels.iter().map(|label| &*label.text);
        self.reads.iter().copied().find(|read| &*block.kind == "data" && labels().eq(&read.labels))
    }

    /// The edits that change what expressions refer to.
    fn redirections(&self, blocks: &[Block]) -> Vec<Edit> {
        let mut edits = Vec::new();
        // These blocks are evaluated before any local is.
        for block in blocks.iter().filter(|block| !matches!(&*block.kind, "terraform" | "variable")) {
            let is_in_read = self.read_of(block).is_some();
            for_each_evaluated(&block.body, &mut |expr| {
                expr.for_each_reference(&mut |root, steps, span| {
                    let start = span.range().start;
                    if let Some((end, text)) = self.redirection(root, steps, is_in_read) {
                        edits.push((start..end, text));
                    }
                });
                expr.walk(&mut |inner| {
                    if is_absolute_path(inner) {
                        let (before, after) = real_path_expression(self.project_root);
                        let Range { start, end } = inner.span.range();
                        edits.extend([(start..start, before), (end..end, after)]);
                    }
                });
            });
        }
        edits
    }

    /// The new text for the head of one reference, and the offset at which that head ends. It is `None` if the
    /// reference stays.
    ///
    /// Inside a replaced block, `count.index` changes too, since `for_each` takes over from `count`.
    fn redirection(&self, root: &str, steps: &[Step], is_in_read: bool) -> Option<(usize, String)> {
        match (root, steps) {
            ("data", [Step::Attribute(kind, _), Step::Attribute(name, end), ..]) => {
                let read = self.reads.iter().find(|read| read.labels == [&**kind, &**name])?;
                Some((end.range().end, format!("local.{}", local_name(read))))
            }
            ("var", [Step::Attribute(name, end), ..]) => {
                let value = self.variables.get(&**name)?.replace('\n', "\n ");
                let is_secret = self.module.secret_variables().any(|secret| secret == name);
                Some((end.range().end, format!("{}({value})", if is_secret { "sensitive" } else { "" })))
            }
            ("count", [Step::Attribute(_, end), ..]) if is_in_read => {
                Some((end.range().end, "each.value".to_owned()))
            }
            _ => None,
        }
    }

    /// The text of `source` with its replaced reads and its variables rewritten, or `None` if it cannot be parsed.
    fn with_blocks_replaced(&self, source: &Arc<Source>) -> Option<String> {
        let mut edits = Vec::new();
        let mut added = String::new();
        for block in parse_blocks(source).ok()? {
            if let Some(declaration) = self.declaration_with_default(&block) {
                edits.push((block.span.range(), "\n".repeat(block.span.text().matches('\n').count())));
                added += &declaration;
            }
            let Some(read) = self.read_of(&block) else { continue };
            let name = local_name(read);
            let unreplaced = format!(
                "for_each = {{ for each in local.{name}_instances : each.key => each.value if local.{name}_choice[each.key] == {} }}",
                read.replacements.len()
            );
            edits.push(match block.body.attribute("for_each").or(block.body.attribute("count")) {
                Some(repeat) => (repeat.name_span.range().start..repeat.value.span.range().end, unreplaced),
                None => {
                    let end = block.span.range().end - 1;
                    (end..end, format!("\n{unreplaced}\n"))
                }
            });
            added += &self.definitions(read, &block);
        }
        Some(edited(&source.text, edits) + &added)
    }

    /// A `variable` block with its new default. Its conditions are left out, since the unknown parts are null in that.
    fn declaration_with_default(&self, block: &Block) -> Option<String> {
        let name = &block.labels.first().filter(|_| &*block.kind == "variable")?.text;
        let mut code = format!("\nvariable {} {{\ndefault = {}\n", quote(name), self.defaults.get(&**name)?);
        for kept in ["type", "sensitive", "ephemeral"].into_iter().filter_map(|it| block.body.attribute(it)) {
            code += &format!("{} = {}\n", kept.name, kept.value.span.text());
        }
        Some(code + "}\n")
    }

    /// The locals that stand for one block, and a block for each stand-in state.
    fn definitions(&self, read: &ReplacedRead, block: &Block) -> String {
        let name = local_name(read);
        let written = |attribute: &str| written(block, attribute);
        let (instances, value_of_block) = match (written("for_each"), written("count")) {
            (Some(each), _) => (
                format!("[for key, value in {each} : {{ key = key, value = value }}]"),
                format!("local.{name}_all"),
            ),
            (None, Some(count)) => (
                format!("[for index in range({count}) : {{ key = tostring(index), value = index }}]"),
                format!("[for each in local.{name}_instances : local.{name}_all[each.key]]"),
            ),
            (None, None) => {
                ("[{ key = \"only\", value = null }]".to_owned(), format!("local.{name}_all[\"only\"]"))
            }
        };
        let waiting =
            block.body.attribute("depends_on").map(|it| format!("depends_on = {}", it.value.span.text()));
        let mut code = String::new();
        let mut tests = String::new();
        let mut values = String::new();
        for (number, replacement) in read.replacements.iter().enumerate() {
            let path = quote(&replacement.outputs.stand_in_path().relative_to(self.root_module));
            code += &format!(
                "\ndata \"terraform_remote_state\" \"{name}_{number}\" {{\nbackend = \"local\"\nconfig = {{ path = {path} }}\n{}\n}}\n",
                waiting.as_deref().unwrap_or_default()
            );
            tests += &format!("{}, ", test_for(replacement, block));
            values += &format!("{}, ", value_of(replacement, block, &format!("{name}_{number}")));
        }
        let real = format!("lookup(data.{}.{}, each.key, null)", read.labels[0], read.labels[1]);
        let for_each = format!("for each in local.{name}_instances : each.key =>");
        code + &format!(
            "\nlocals {{\n\
             {name}_instances = {instances}\n\
             {name}_choice = {{ {for_each} index([{tests}true], true) }}\n\
             {name}_all = {{ {for_each} [{values}{real}][local.{name}_choice[each.key]] }}\n\
             {name} = {value_of_block}\n\
             }}\n"
        )
    }
}

/// Whether a block of that name is one that a preview has added.
pub(in crate::deploy) fn is_stand_in(name: &str) -> bool {
    name.starts_with(NAME_PREFIX)
}

/// The name of the local that stands for a replaced read.
fn local_name(read: &ReplacedRead) -> String {
    format!("{NAME_PREFIX}{}_{}", read.labels[0], read.labels[1])
}

/// An attribute's expression, in a form that can stand anywhere.
fn written(block: &Block, attribute: &str) -> Option<String> {
    Some(format!("(\n{}\n)", block.body.attribute(attribute)?.value.span.text()))
}

/// An expression that is true for the instances of `block` that read the stack of `replacement`.
fn test_for(replacement: &ReadReplacement, block: &Block) -> String {
    let mut tests = vec!["true".to_owned()];
    for (setting, value) in &replacement.settings {
        let mut steps = setting.split('.');
        let Some(attribute) = steps.next().and_then(|name| written(block, name)) else { continue };
        let steps: String = steps.map(|step| format!("[{}]", quote(step))).collect();
        tests.push(format!("try(tostring({attribute}{steps}) == {}, false)", quote(value)));
    }
    tests.join(" && ")
}

/// An expression for one instance of `block`, with the planned outputs. `state` names the stand-in's own block.
fn value_of(replacement: &ReadReplacement, block: &Block, state: &str) -> String {
    let object_of = |is_included: fn(&PlannedOutput) -> bool| {
        let mut entries = Vec::new();
        for (name, output) in replacement.outputs.outputs.iter().filter(|(_, it)| is_included(it)) {
            let value = if output.is_in_stand_in() {
                format!("data.terraform_remote_state.{state}.outputs[{}]", quote(name))
            } else {
                expression(&output.value, &output.kind)
            };
            entries.push(format!("{} = {value}", quote(name)));
        }
        format!("{{ {} }}", entries.join(", "))
    };
    let all = object_of(|_| true);
    if &*block.labels[0].text == "tfe_outputs" {
        let nonsensitive = object_of(|output| !output.is_sensitive);
        return format!("{{ values = sensitive({all}), nonsensitive_values = {nonsensitive} }}");
    }
    let outputs = match written(block, "defaults") {
        Some(defaults) => format!("merge({defaults}, {all})"),
        None => all,
    };
    let setting = |name: &str| format!("{name} = {}", written(block, name).as_deref().unwrap_or("null"));
    format!(
        "{{ outputs = {outputs}, {} }}",
        ["backend", "config", "workspace", "defaults"].map(setting).join(", ")
    )
}

/// Visits each expression that is evaluated. `depends_on` names blocks, and not their values.
fn for_each_evaluated<'a>(body: &'a Body, visit: &mut dyn FnMut(&'a Expr)) {
    for attribute in body.attributes.iter().filter(|attribute| &*attribute.name != "depends_on") {
        visit(&attribute.value);
    }
    for block in &body.blocks {
        for_each_evaluated(&block.body, visit);
    }
}

/// Whether the expression gives a path that would name the copy.
fn is_absolute_path(expr: &Expr) -> bool {
    match (&expr.kind, expr.as_reference()) {
        (ExprKind::Call(call), _) => &*call.name == "abspath",
        (_, Some((root, [step]))) => &**root == "path" && step.name().is_some_and(|name| &**name == "cwd"),
        _ => false,
    }
}

/// `text` with all `edits` made.
fn edited(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let mut result = String::new();
    let mut done = 0;
    for (range, replacement) in edits {
        result += &text[done..range.start.max(done)];
        result += &replacement;
        done = range.end.max(done);
    }
    result + &text[done..]
}
