//! Reads YAML into the tree of [`Node`]s.

use std::rc::Rc;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustc_hash::FxHashMap;

use super::call::Call;
use super::node::{MapKey, Node, NodeKind};
use super::scalar;
use crate::base::diagnostic::{Diagnostic, Result, Source, Span};
use crate::base::files;
use crate::language::value::yaml::{self, Content, Style};

/// One file of a hierarchy.
#[derive(Clone)]
pub(super) struct Document {
    /// The file's content, which is always a map.
    pub(super) root: Node,
}

impl Document {
    /// Parses a file, which must hold one map or nothing. `name` is its name in messages.
    pub(super) fn parse(name: &str, bytes: Vec<u8>) -> Result<Document> {
        let root = only_document(&Source::new(name, files::text(name, bytes)?), Parentheses::Operator)?;
        match root.kind {
            NodeKind::Null => Ok(Document { root: Node::empty_map() }),
            NodeKind::Map(_) => Ok(Document { root }),
            _ => Err(root.error(format!("the root of {name} is {}, not a map", root.description()))),
        }
    }
}

/// Parses the one document in `text`, in which `(( ))` is only text. `name` is its name in messages.
pub(super) fn data(name: &str, text: String) -> Result<Node> {
    only_document(&Source::new(name, text), Parentheses::Text)
}

/// The meaning of a scalar of the form `(( ))`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Parentheses {
    Operator,
    Text,
}

/// The first document of `source`, or null if there is none. Any other must be empty.
fn only_document(source: &Arc<Source>, parentheses: Parentheses) -> Result<Node> {
    let documents = yaml::parse(&source.text).map_err(|failure| {
        Diagnostic::error(format!("invalid YAML: {}", failure.error))
            .at(&Span::new(source, failure.offset..failure.offset))
    })?;
    let mut loader = YamlLoader { source, parentheses, anchored: FxHashMap::default() };
    let mut first = Node::new(NodeKind::Null, None);
    for (index, document) in documents.iter().enumerate() {
        let root = loader.node(document, document)?;
        if index == 0 {
            first = root;
        } else if !matches!(root.kind, NodeKind::Null) {
            let message = format!("{} has a second document, which would be left out", source.name);
            return Err(root.error(message).hint("give each document a file of its own"));
        }
    }
    Ok(first)
}

/// The state of converting one file's parsed YAML.
struct YamlLoader<'a> {
    source: &'a Arc<Source>,
    parentheses: Parentheses,
    /// The content of each node that an alias names, so that it is converted once.
    anchored: FxHashMap<*const yaml::Node<'a>, NodeKind>,
}

impl<'a> YamlLoader<'a> {
    fn span(&self, node: &yaml::Node) -> Span {
        Span::new(self.source, node.span.clone())
    }

    fn error(&self, node: &yaml::Node, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(&self.span(node))
    }

    /// Converts `node`. Its origin is `label`, which is its key, or the node itself if it has none.
    fn node(&mut self, node: &Rc<yaml::Node<'a>>, label: &yaml::Node) -> Result<Node> {
        let kind = match self.anchored.get(&Rc::as_ptr(node)) {
            Some(kind) => kind.clone(),
            None => self.kind(node)?,
        };
        if Rc::strong_count(node) > 1 {
            self.anchored.insert(Rc::as_ptr(node), kind.clone());
        }
        // An operator is where errors arise, so they point at it rather than at its key.
        let origin = self.span(if matches!(kind, NodeKind::Call(_)) { node } else { label });
        Ok(Node::new(kind, Some(origin)))
    }

    /// Converts the content of `node`, and all below it.
    fn kind(&mut self, node: &yaml::Node<'a>) -> Result<NodeKind> {
        match &node.content {
            Content::Scalar(text, style) => self.scalar(node, text, *style),
            Content::Sequence(items) => {
                items.iter().map(|item| self.node(item, item)).collect::<Result<_>>().map(NodeKind::list)
            }
            Content::Mapping(pairs) => self.map(pairs),
        }
    }

    /// The content of a scalar: a null, boolean or number by its tag or its look, or else an operator or a string.
    fn scalar(&mut self, node: &yaml::Node, text: &str, style: Style) -> Result<NodeKind> {
        let invalid = |tag| self.error(node, format!("{text:?} is not a valid {tag}"));
        let resolved = match node.tag.as_deref() {
            None if style == Style::Plain => scalar::resolve(text),
            Some(tag @ ("!!null" | "!!bool" | "!!int" | "!!float")) => match (tag, scalar::resolve(text)) {
                ("!!null", kind @ Some(NodeKind::Null))
                | ("!!bool", kind @ Some(NodeKind::Bool(_)))
                | ("!!int" | "!!float", kind @ Some(NodeKind::Number(_))) => kind,
                _ => return Err(invalid(tag)),
            },
            Some("!!binary") => {
                let bytes = BASE64_STANDARD.decode(text.replace(['\n', ' '], "")).ok();
                let decoded = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
                Some(NodeKind::text(decoded.ok_or_else(|| invalid("!!binary that holds UTF-8"))?))
            }
            // As in spruce, any other tag is dropped.
            _ => None,
        };
        if node.tag.is_none() && style == Style::Plain && scalar::loses_digits(text) {
            return Err(scalar::misread_id(text).at(&self.span(node)));
        }
        if let Some(kind) = resolved {
            return Ok(kind);
        }
        if self.parentheses == Parentheses::Operator
            && let Some(call) = Call::parse(text)
        {
            return Ok(NodeKind::Call(Arc::new(call)));
        }
        Ok(NodeKind::text(text))
    }

    /// Converts a mapping, and carries out its `<<`. The map's own keys win over merged ones wherever the `<<` stands,
    /// and earlier sources win over later.
    fn map(&mut self, pairs: &[(Rc<yaml::Node<'a>>, Rc<yaml::Node<'a>>)]) -> Result<NodeKind> {
        let mut merged = Vec::new();
        let mut own = Vec::with_capacity(pairs.len());
        for (key, value) in pairs {
            let node = self.node(value, key)?;
            if !matches!(&key.content, Content::Scalar(text, Style::Plain) if text == "<<") {
                own.push((self.key(key)?, node));
                continue;
            }
            for source in node.as_list().unwrap_or(std::slice::from_ref(&node)).iter().rev() {
                let not_a_map = || {
                    self.error(key, "`<<` merges only maps")
                        .hint("to inject, use another key: `<<<: (( inject a ))`")
                };
                merged.extend_from_slice(source.as_map().ok_or_else(not_a_map)?);
            }
        }
        merged.append(&mut own);
        Ok(NodeKind::map(merged))
    }

    /// Converts the key of a map, which must be a scalar.
    fn key(&mut self, node: &yaml::Node) -> Result<MapKey> {
        let Content::Scalar(text, style) = &node.content else {
            return Err(self
                .error(node, "a key cannot be a list or map")
                .hint("put text that starts with `{` or `[` in quotes"));
        };
        Ok(match self.scalar(node, text, *style)? {
            NodeKind::Null => MapKey { text: "null".into(), is_text: false },
            NodeKind::Bool(value) => MapKey { text: value.to_string().into(), is_text: false },
            NodeKind::Number(text) => MapKey { text, is_text: false },
            NodeKind::Text(text) => MapKey { text, is_text: true },
            _ => MapKey::text(text),
        })
    }
}
