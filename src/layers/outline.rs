//! The blocks of a layer's files with their bodies as JSON, from which override files are written.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::state::block_of;
pub(super) use crate::analysis::terraform::is_terraform_file as is_config;
use crate::analysis::terraform::{is_override_file, json_members, parse_blocks};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Source, Span};
use crate::language::syntax::{self, Attribute, Body, Expr, ExprKind};

pub(super) struct ConfigFile {
    source: Arc<Source>,
    is_override: bool,
    pub blocks: Vec<Block>,
    edits: Edits,
}

/// Replacements by where they start, each with where it ends. They keep every line at its number.
#[derive(Default)]
struct Edits(BTreeMap<usize, (usize, String)>);

impl Edits {
    fn replace(&mut self, span: &Span, text: &str) {
        let line_ends = "\n".repeat(span.text().matches('\n').count());
        self.0.insert(span.range().start, (span.range().end, format!("{text}{line_ends}")));
    }
}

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

    /// The text for Terraform, if it is not the user's.
    pub fn edited(&self) -> Option<String> {
        if self.edits.0.is_empty() {
            return None;
        }
        let (mut text, mut done) = (String::new(), 0);
        for (&start, (end, replacement)) in &self.edits.0 {
            text.extend([&self.text()[done..start], replacement]);
            done = *end;
        }
        Some(text + &self.text()[done..])
    }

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
            locals
                .filter(|(address, _)| is_taken(address))
                .for_each(|(_, it)| rename(&it.name, &it.name_span));
            if matches!(&*block.kind, "resource" | "module")
                && is_taken(&block.identity())
                && let (Some(name), Some(label)) = (block.labels.last_mut(), block.parsed.labels.last())
            {
                rename(name, &label.span);
                *name = new_name(name);
            }
        }
    }

    /// The entries of each `required_providers` block, with the text to replace to be rid of that block.
    fn provider_lists(&self) -> Vec<(Vec<Attribute>, Span, &'static str)> {
        const KIND: &str = "required_providers";
        let mut lists = Vec::new();
        for Block { parsed, .. } in
            self.blocks.iter().filter(|it| it.kind == "terraform" && !self.is_override)
        {
            lists.extend(
                parsed.body.blocks_of(KIND).map(|it| (it.body.attributes.clone(), it.span.clone(), "")),
            );
            let in_json = parsed.body.attributes.iter().filter(|it| &*it.name == KIND);
            for Attribute { value, .. } in in_json.filter(|_| self.source.name.ends_with(".json")) {
                let entries = match &value.kind {
                    ExprKind::Tuple(repeats) => repeats.iter().flat_map(json_members).collect(),
                    _ => json_members(value),
                };
                lists.push((entries, value.span.clone(), "[]"));
            }
        }
        lists
    }

    /// Those of an override file do not count, since Terraform merges them itself.
    pub fn requires_providers(&self) -> bool {
        !self.provider_lists().is_empty()
    }

    /// Removes the `required_providers` blocks, and returns their entries.
    pub fn take_required_providers(&mut self) -> Vec<Attribute> {
        let lists = self.provider_lists();
        let take = |(entries, span, replacement)| {
            self.edits.replace(&span, replacement);
            entries
        };
        lists.into_iter().flat_map(take).collect()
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
                "terraform" => ["backend", "cloud", "encryption", "state_store"]
                    .into_iter()
                    .filter(|&kind| block.body.contains_key(kind))
                    .for_each(|kind| refuse(kind, OWN_STATE)),
                _ => {}
            }
        }
        errors
    }
}

/// The blocks of one module, with its override files applied.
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
        let body = match parsed.span.source().name.ends_with(".json") {
            true => serde_json::from_str(parsed.span.text()).unwrap_or_default(),
            false => json_body(&parsed.body),
        };
        Self { kind: parsed.kind.to_string(), labels, body, parsed, overridden: false }
    }

    /// What no two blocks with labels may share. For one that has state, that is its address.
    pub fn identity(&self) -> String {
        let kind = (self.kind != "resource").then_some(&*self.kind);
        let alias = if self.kind == "provider" { self.text("alias") } else { None };
        kind.into_iter()
            .chain(self.labels.iter().map(String::as_str))
            .chain(alias)
            .collect::<Vec<_>>()
            .join(".")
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

    /// `None` for the JSON syntax.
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

    pub fn text(&self, argument: &str) -> Option<&str> {
        self.body.get(argument)?.as_str()
    }

    pub fn flag(&self, argument: &str) -> bool {
        self.body.get(argument).is_some_and(|value| *value == true || value == "true")
    }

    /// The name and the path of the module, if this block calls one by a relative path.
    pub fn local_module(&self) -> Option<(&str, &str)> {
        let source = self.text("source").filter(|path| path.starts_with("./") || path.starts_with("../"));
        self.name_if("module").zip(source)
    }
}

pub(super) fn json_body(body: &Body) -> Map<String, Value> {
    let arguments =
        body.attributes.iter().map(|it| (it.name.to_string(), json_argument(&it.name, &it.value)));
    let blocks = body.blocks.iter().map(|block| (block.kind.to_string(), json_body(&block.body).into()));
    arguments.chain(blocks).collect()
}

fn json_argument(name: &str, value: &Expr) -> Value {
    let reference = |expr: &Expr| expr.as_str().unwrap_or(expr.span.text()).to_owned();
    match &value.kind {
        ExprKind::String(text) => (**text).into(),
        ExprKind::Object(items) if name == "providers" => {
            items.iter().map(|(inner, outer)| (reference(inner), reference(outer))).collect()
        }
        _ if value.keyword() == Some("true") => true.into(),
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
    fn an_override_changes_blocks_and_declares_none() {
        let parse = |name: &str, source: &str| {
            ConfigFile::parse(name, format!("module \"m\" {{ source = \"{source}\" }}").as_bytes()).unwrap()
        };
        assert_eq!(parse("x/a_override.tf", "./new").declared().count(), 0);
        let blocks = merge([parse("a_override.tf", "./new"), parse("b.tf", "./old")]);
        assert_eq!(blocks.iter().map(Block::local_module).collect::<Vec<_>>(), [Some(("m", "./new"))]);
    }
}
