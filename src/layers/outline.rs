//! The top-level blocks of a Terraform file, alike for the native and the JSON syntax.

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::diagnostic::{Diagnostic, Diagnostics, Result, Source, Span};
use crate::syntax::{self, Body, Expr, ExprKind};

/// The name of a Terraform file without its extension.
fn stem(file_name: &str) -> Option<&str> {
    let native = file_name.strip_suffix(".json").unwrap_or(file_name);
    native
        .strip_suffix(".tf")
        .or_else(|| native.strip_suffix(".tofu"))
        .filter(|_| !file_name.starts_with('.'))
}

pub(super) fn is_config(file_name: &str) -> bool {
    stem(file_name).is_some()
}

pub(super) struct ConfigFile {
    source: Arc<Source>,
    is_override: bool,
    pub blocks: Vec<Block>,
}

#[derive(Clone)]
pub(super) struct Block {
    pub kind: String,
    pub labels: Vec<String>,
    /// Arguments and nested blocks as the JSON syntax has them, where an expression is `"${...}"`.
    pub body: Map<String, Value>,
    /// `None` for the JSON syntax.
    pub native: Option<syntax::Block>,
    /// Whether an override file has changed `body`.
    pub overridden: bool,
}

impl ConfigFile {
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        let source = syntax::decode(name, bytes.to_vec())?;
        let blocks = if name.ends_with(".json") {
            json_blocks(serde_json::from_str(&source.text).map_err(|cause| json_error(&source, &cause))?)
        } else {
            syntax::parse_body(&source)?.blocks.into_iter().map(Block::from_native).collect()
        };
        let stem = name.rsplit(['/', '\\']).next().and_then(stem).unwrap_or_default();
        Ok(Self { source, is_override: stem == "override" || stem.ends_with("_override"), blocks })
    }

    pub fn text(&self) -> &str {
        &self.source.text
    }

    /// The blocks that this file adds to the state, as [`super::state::block_of`] names them.
    pub fn declared(&self) -> impl Iterator<Item = String> {
        let added = self.blocks.iter().filter(|_| !self.is_override);
        added.filter_map(|block| match &*block.kind {
            "resource" => Some(block.labels.join(".")),
            "data" | "ephemeral" | "module" | "output" => {
                Some(format!("{}.{}", block.kind, block.labels.join(".")))
            }
            _ => None,
        })
    }

    /// An error for each block that a layer cannot have.
    pub fn forbidden_blocks(&self) -> Diagnostics {
        const OWN_STATE: &str = "terrace keeps the state of each instance itself";
        let mut errors = Diagnostics::default();
        for block in &self.blocks {
            let mut refuse = |kind: &str, reason: &str| {
                let error = Diagnostic::error(format!("a layer cannot have `{kind}` blocks"));
                errors.push(error.at(&self.place(block, kind)).note(reason));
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

    /// Where the block of this `kind` is, which is `block` or inside it.
    fn place(&self, block: &Block, kind: &str) -> Span {
        if let Some(native) = &block.native {
            return native.body.blocks_of(kind).next().unwrap_or(native).kind_span.clone();
        }
        let key = format!("\"{kind}\"");
        let start = self.source.text.find(&key).unwrap_or(0);
        Span::new(&self.source, start..start + key.len())
    }
}

/// The blocks of one module, with its override files applied.
pub(super) fn merge(files: impl IntoIterator<Item = ConfigFile>) -> Vec<Block> {
    let (overrides, primaries): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| file.is_override);
    let mut blocks: Vec<_> = primaries.into_iter().flat_map(|file| file.blocks).collect();
    for change in overrides.into_iter().flat_map(|file| file.blocks) {
        let identity =
            |block: &Block| (block.kind.clone(), block.labels.clone(), block.body.get("alias").cloned());
        if let Some(block) = blocks.iter_mut().find(|block| identity(block) == identity(&change)) {
            block.body.extend(change.body);
            block.overridden = true;
        }
    }
    blocks
}

impl Block {
    fn from_native(block: syntax::Block) -> Self {
        Self {
            kind: block.kind.to_string(),
            labels: block.labels.iter().map(|label| label.text.to_string()).collect(),
            body: json_body(&block.body),
            native: Some(block),
            overridden: false,
        }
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

fn json_blocks(file: Value) -> Vec<Block> {
    fn collect(kind: &str, labels: Vec<String>, wanted: usize, value: Value, blocks: &mut Vec<Block>) {
        match value {
            Value::Array(items) => {
                items.into_iter().for_each(|it| collect(kind, labels.clone(), wanted, it, blocks))
            }
            Value::Object(body) if labels.len() == wanted => {
                blocks.push(Block { kind: kind.to_owned(), labels, body, native: None, overridden: false });
            }
            Value::Object(entries) => entries.into_iter().for_each(|(label, inner)| {
                collect(kind, [&labels[..], &[label]].concat(), wanted, inner, blocks);
            }),
            _ => {}
        }
    }
    let mut blocks = Vec::new();
    match file {
        Value::Array(bodies) => blocks.extend(bodies.into_iter().flat_map(json_blocks)),
        Value::Object(kinds) => kinds.into_iter().for_each(|(kind, value)| {
            let labels = match &*kind {
                "resource" | "data" | "ephemeral" => 2,
                "module" | "output" | "provider" | "variable" => 1,
                _ => 0,
            };
            collect(&kind, Vec::new(), labels, value, &mut blocks);
        }),
        _ => {}
    }
    blocks
}

/// Points at the place in `source` where serde gave up.
pub(super) fn json_error(source: &Arc<Source>, cause: &serde_json::Error) -> Diagnostic {
    let line_start: usize =
        source.text.split_inclusive('\n').take(cause.line().saturating_sub(1)).map(str::len).sum();
    let offset = line_start + cause.column().saturating_sub(1);
    let message = cause.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    Diagnostic::error(format!("invalid JSON: {message}")).at(&Span::new(source, offset..offset + 1))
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
