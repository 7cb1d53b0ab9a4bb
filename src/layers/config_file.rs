//! Reads the blocks of a layer's Terraform files, and edits those files for the shared root module.
//!
//! Each block's body is also kept as JSON, from which override files are written.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Map, Value};

use super::state::block_of;
pub(super) use crate::analysis::terraform::is_terraform_file as is_config;
use crate::analysis::terraform::{ProviderList, is_override_file, parse_blocks, provider_lists};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Source, Span};
use crate::language::syntax::{self, Attribute, Body, Expr, ExprKind};

/// One parsed Terraform file, with the edits that have been made to it.
pub(super) struct ConfigFile {
    source: Arc<Source>,
    is_override: bool,
    pub blocks: Vec<Block>,
    edits: Edits,
}

/// Replacements in a file's text: the end and the new text of each, keyed by its start. They keep every line at its
/// number, so that Terraform's errors still point to the user's lines.
#[derive(Default)]
struct Edits(BTreeMap<usize, (usize, String)>);

impl Edits {
    fn replace(&mut self, span: &Span, text: &str) {
        let line_ends = "\n".repeat(span.text().matches('\n').count());
        self.0.insert(span.range().start, (span.range().end, format!("{text}{line_ends}")));
    }
}

/// A top-level block of a Terraform file, in either syntax.
#[derive(Clone)]
pub(super) struct Block {
    pub kind: String,
    pub labels: Vec<String>,
    /// Arguments and nested blocks as the JSON syntax has them, where an expression is `"${...}"`.
    pub body: Map<String, Value>,
    parsed: syntax::Block,
    /// Whether an override file has changed `body`.
    pub overridden: bool,
}

impl ConfigFile {
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        let source = syntax::decode(name, bytes.to_vec())?;
        let blocks = parse_blocks(&source)?.into_iter().map(Block::new).collect();
        Ok(Self { source, is_override: is_override_file(name), blocks, edits: Edits::default() })
    }

    pub fn text(&self) -> &str {
        &self.source.text
    }

    pub fn is_override(&self) -> bool {
        self.is_override
    }

    /// The file's text with the edits made, or `None` if there are none.
    pub fn edited(&self) -> Option<String> {
        if self.edits.0.is_empty() {
            return None;
        }
        let mut text = String::new();
        let mut done = 0;
        for (&start, (end, replacement)) in &self.edits.0 {
            text.extend([&self.text()[done..start], replacement]);
            done = *end;
        }
        Some(text + &self.text()[done..])
    }

    /// Removes the blocks for which `is_unwanted` holds. An override file is left as it is.
    pub fn remove_blocks(&mut self, is_unwanted: impl Fn(&Block) -> bool) {
        if self.is_override {
            return;
        }
        // In JSON an empty list stands for no block, except as an item of another list.
        let is_member = |span: &Span| span.source().text[..span.range().start].trim_end().ends_with(':');
        let can_go = |block: &Block| block.native().is_some() || is_member(&block.parsed.span);
        for block in self.blocks.extract_if(.., |block| is_unwanted(block) && can_go(block)) {
            self.edits.replace(&block.parsed.span, if block.native().is_some() { "" } else { "[]" });
        }
    }

    /// Renames the resources, module calls and locals whose address is taken, but no reference to them.
    pub fn rename(&mut self, is_taken: impl Fn(&str) -> bool, new_name: impl Fn(&str) -> String) {
        for block in &mut self.blocks {
            let quote = if block.native().is_some() && block.kind == "locals" { "" } else { "\"" };
            let mut rename =
                |name: &str, span| self.edits.replace(span, &format!("{quote}{}{quote}", new_name(name)));
            let locals = block.locals().zip(&block.parsed.body.attributes);
            for (address, local) in locals {
                if is_taken(&address) {
                    rename(&local.name, &local.name_span);
                }
            }
            if matches!(&*block.kind, "resource" | "module")
                && is_taken(&block.identity())
                && let (Some(name), Some(label)) = (block.labels.last_mut(), block.parsed.labels.last())
            {
                rename(name, &label.span);
                *name = new_name(name);
            }
        }
    }

    /// The file's `required_providers` blocks. An override file has none here, since Terraform merges those itself.
    fn provider_lists(&self) -> Vec<ProviderList> {
        if self.is_override {
            return Vec::new();
        }
        let settings = self.blocks.iter().filter(|block| block.kind == "terraform");
        settings.flat_map(|block| provider_lists(&block.parsed)).collect()
    }

    /// Whether the file has a `required_providers` block and is not an override file.
    pub fn requires_providers(&self) -> bool {
        !self.provider_lists().is_empty()
    }

    /// Removes the `required_providers` blocks, and returns their entries.
    pub fn take_required_providers(&mut self) -> Vec<Attribute> {
        // In JSON an empty list stands for no block.
        let replacement = if self.source.name.ends_with(".json") { "[]" } else { "" };
        let mut entries = Vec::new();
        for list in self.provider_lists() {
            self.edits.replace(&list.span, replacement);
            entries.extend(list.entries);
        }
        entries
    }

    /// The blocks that this file adds to the state, as [`super::state::block_of`] names them.
    pub fn declared(&self) -> impl Iterator<Item = String> {
        let added = self.blocks.iter().filter(|_| !self.is_override);
        let has_state =
            |it: &&Block| matches!(&*it.kind, "resource" | "data" | "ephemeral" | "module" | "output");
        added.filter(has_state).map(Block::identity)
    }

    /// An error for each block that a layer cannot have.
    pub fn forbidden_blocks(&self) -> Diagnostics {
        const OWN_STATE: &str = "terrace keeps the state of each instance itself";
        let mut errors = Diagnostics::default();
        for block in &self.blocks {
            let mut refuse = |kind: &str, reason: &str| {
                let error = Diagnostic::error(format!("a layer cannot have `{kind}` blocks"));
                let inner = block.parsed.body.blocks_of(kind).next().unwrap_or(&block.parsed);
                let key = block.parsed.body.attribute(kind).map(|attribute| &attribute.name_span);
                errors.push(error.at(key.unwrap_or(&inner.kind_span)).note(reason));
            };
            match &*block.kind {
                "import" => refuse("import", "every instance would adopt the same object, and destroy it"),
                "terraform" => {
                    for kind in ["backend", "cloud", "encryption", "state_store"] {
                        if block.body.contains_key(kind) {
                            refuse(kind, OWN_STATE);
                        }
                    }
                }
                _ => {}
            }
        }
        errors
    }
}

/// The blocks of one module, with its override files applied.
///
/// This builds the one body that is written out. The analysis of stacks differs on purpose: it keeps every definition
/// that may be in force under either program.
pub(super) fn merge(files: impl IntoIterator<Item = ConfigFile>) -> Vec<Block> {
    let (overrides, primaries): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| file.is_override);
    let mut blocks: Vec<_> = primaries.into_iter().flat_map(|file| file.blocks).collect();
    for change in overrides.into_iter().flat_map(|file| file.blocks) {
        if let Some(block) = blocks.iter_mut().find(|block| block.identity() == change.identity()) {
            block.body.extend(change.body);
            block.overridden = true;
        }
    }
    blocks
}

impl Block {
    fn new(parsed: syntax::Block) -> Self {
        let labels = parsed.labels.iter().map(|label| label.text.to_string()).collect();
        let body = if parsed.span.source().name.ends_with(".json") {
            serde_json::from_str(parsed.span.text()).unwrap_or_default()
        } else {
            json_body(&parsed.body)
        };
        Self { kind: parsed.kind.to_string(), labels, body, parsed, overridden: false }
    }

    /// The name that no two blocks with labels may share. For a block that has state, that is its address.
    pub fn identity(&self) -> String {
        let kind = if self.kind == "resource" { None } else { Some(&*self.kind) };
        let alias = if self.kind == "provider" { self.text("alias") } else { None };
        kind.into_iter().chain(self.labels.iter().map(String::as_str)).chain(alias).join(".")
    }

    pub fn source_text(&self) -> &str {
        self.parsed.span.text()
    }

    /// The addresses that a `locals` block defines.
    pub fn locals(&self) -> impl Iterator<Item = String> {
        let attributes = if self.kind == "locals" { &self.parsed.body.attributes[..] } else { &[] };
        attributes.iter().map(|it| format!("local.{}", it.name))
    }

    /// The blocks that a `moved` block leads from and to.
    pub fn moved(&self) -> Option<(String, String)> {
        let end = |name: &str| {
            let address = &self.parsed.body.attribute(name)?.value;
            Some(block_of(address.as_str().unwrap_or(address.span.text())).to_owned())
        };
        if self.kind == "moved" { end("from").zip(end("to")) } else { None }
    }

    /// The parsed block if it is in the native syntax, or `None` if it is in JSON.
    pub fn native(&self) -> Option<&syntax::Block> {
        (!self.parsed.span.source().name.ends_with(".json")).then_some(&self.parsed)
    }

    /// The label of a block of this `kind` that has exactly one.
    pub fn name_if(&self, kind: &str) -> Option<&str> {
        match &*self.labels {
            [name] if self.kind == kind => Some(name),
            _ => None,
        }
    }

    /// The value of `argument` if it is a string. An expression comes as `${...}`.
    pub fn text(&self, argument: &str) -> Option<&str> {
        self.body.get(argument)?.as_str()
    }

    /// Whether `argument`, such as `sensitive`, is set after overrides. As in stacks, anything but a literal `false`
    /// counts, so that a doubtful value is kept secret.
    pub fn flag(&self, argument: &str) -> bool {
        self.body.get(argument).is_some_and(|value| *value != false && value != "false")
    }

    /// The name and the path of the module, if this block calls one by a relative path.
    pub fn local_module(&self) -> Option<(&str, &str)> {
        let source = self.text("source").filter(|path| path.starts_with("./") || path.starts_with("../"));
        self.name_if("module").zip(source)
    }
}

/// The arguments and nested blocks of `body` as the JSON syntax would have them.
pub(super) fn json_body(body: &Body) -> Map<String, Value> {
    let arguments =
        body.attributes.iter().map(|it| (it.name.to_string(), json_argument(&it.name, &it.value)));
    let blocks = body.blocks.iter().map(|block| (block.kind.to_string(), json_body(&block.body).into()));
    arguments.chain(blocks).collect()
}

/// The value of the argument `name` as the JSON syntax would have it.
fn json_argument(name: &str, value: &Expr) -> Value {
    let reference = |expr: &Expr| expr.as_str().unwrap_or(expr.span.text()).to_owned();
    match &value.kind {
        ExprKind::String(text) => (**text).into(),
        ExprKind::Object(items) if name == "providers" => {
            items.iter().map(|(inner, outer)| (reference(inner), reference(outer))).collect()
        }
        _ if value.keyword() == Some("true") => true.into(),
        _ if value.keyword() == Some("false") => false.into(),
        // The line break ends a heredoc.
        _ => format!("${{{}\n}}", value.span.text()).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_syntaxes_declare_and_forbid_the_same() {
        let native =
            "resource \"t\" \"a\" {}\ndata t b {}\nmodule \"m\" {}\nterraform {\n  cloud {}\n}\nimport {}\n";
        let json = r#"{"resource": {"t": [{"a": {}}]}, "data": {"t": {"b": [{}]}}, "module": {"m": {}},
            "terraform": [{"cloud": {}}],
            "import": [{}]}"#;
        for (name, text, lines) in [("a.tf", native, [5, 7]), ("a.tf.json", json, [2, 3])] {
            let file = ConfigFile::parse(name, text.as_bytes()).unwrap();
            let mut declared: Vec<_> = file.declared().collect();
            declared.sort();
            assert_eq!(declared, ["data.t.b", "module.m", "t.a"]);
            let mut refused: Vec<_> =
                file.forbidden_blocks().iter().map(|it| it.span.as_ref().unwrap().line()).collect();
            refused.sort();
            assert_eq!(refused, lines);
        }
    }

    #[test]
    fn only_a_literal_false_turns_a_flag_off() {
        for (value, is_set) in [("true", true), ("(true)", true), ("!false", true), ("false", false)] {
            let text = format!("variable \"token\" {{ sensitive = {value} }}");
            let file = ConfigFile::parse("a.tf", text.as_bytes()).unwrap();
            assert_eq!(file.blocks[0].flag("sensitive"), is_set, "{value}");
        }
    }

    #[test]
    fn an_override_changes_blocks_and_declares_none() {
        let parse = |name: &str, source: &str| {
            ConfigFile::parse(name, format!("module \"m\" {{ source = \"{source}\" }}").as_bytes()).unwrap()
        };
        assert_eq!(parse("x/a_override.tf", "./new").declared().count(), 0);
        let blocks = merge([parse("a_override.tf", "./new"), parse("b.tf", "./old")]);
        assert_eq!(blocks.iter().map(Block::local_module).collect::<Vec<_>>(), [Some(("m", "./new"))]);
    }
}
