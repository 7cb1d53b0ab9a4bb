//! Reading YAML into nodes.

use std::rc::Rc;
use std::sync::Arc;

use base64::Engine;
use rustc_hash::FxHashMap;

use super::call::Call;
use super::node::{Key, Kind, Node};
use super::scalar;
use crate::base::diagnostic::{Diagnostic, Result, Source, Span};
use crate::base::files;
use crate::language::value::yaml::{self, Content, Style};

/// One file of a hierarchy.
#[derive(Clone)]
pub(super) struct Document {
    /// Always a map.
    pub(super) root: Node,
}

impl Document {
    pub(super) fn parse(name: &str, bytes: Vec<u8>) -> Result<Document> {
        let root = only_document(&Source::new(name, files::text(name, bytes)?), Parentheses::Operator)?;
        match root.kind {
            Kind::Null => Ok(Document { root: Node::empty_map() }),
            Kind::Map(_) => Ok(Document { root }),
            _ => Err(root.error(format!("the root of {name} is {}, not a map", root.description()))),
        }
    }
}

/// The document in `text`, in which `(( ))` is only text.
pub(super) fn data(name: &str, text: String) -> Result<Node> {
    only_document(&Source::new(name, text), Parentheses::Text)
}

/// What a scalar of the form `(( ))` is.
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
    let mut loader = Loader { source, parentheses, anchored: FxHashMap::default() };
    let mut first = Node::new(Kind::Null, None);
    for (index, document) in documents.iter().enumerate() {
        let root = loader.node(document, document)?;
        if index == 0 {
            first = root;
        } else if !matches!(root.kind, Kind::Null) {
            let message = format!("{} has a second document, which would be left out", source.name);
            return Err(root.error(message).hint("give each document a file of its own"));
        }
    }
    Ok(first)
}

struct Loader<'a> {
    source: &'a Arc<Source>,
    parentheses: Parentheses,
    /// What an alias names is loaded once.
    anchored: FxHashMap<*const yaml::Node<'a>, Kind>,
}

impl<'a> Loader<'a> {
    fn span(&self, node: &yaml::Node) -> Span {
        Span::new(self.source, node.span.clone())
    }

    fn error(&self, node: &yaml::Node, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(&self.span(node))
    }

    /// `label` is the node's key, or else the node itself.
    fn node(&mut self, node: &Rc<yaml::Node<'a>>, label: &yaml::Node) -> Result<Node> {
        let kind = match self.anchored.get(&Rc::as_ptr(node)) {
            Some(kind) => kind.clone(),
            None => self.kind(node)?,
        };
        if Rc::strong_count(node) > 1 {
            self.anchored.insert(Rc::as_ptr(node), kind.clone());
        }
        // An operator is where errors arise, so they point at it rather than at its key.
        let origin = self.span(if matches!(kind, Kind::Call(_)) { node } else { label });
        Ok(Node::new(kind, Some(origin)))
    }

    fn kind(&mut self, node: &yaml::Node<'a>) -> Result<Kind> {
        match &node.content {
            Content::Scalar(text, style) => self.scalar(node, text, *style),
            Content::Sequence(items) => {
                items.iter().map(|item| self.node(item, item)).collect::<Result<_>>().map(Kind::list)
            }
            Content::Mapping(pairs) => self.map(pairs),
        }
    }

    fn scalar(&mut self, node: &yaml::Node, text: &str, style: Style) -> Result<Kind> {
        let misfit = |tag| self.error(node, format!("{text:?} is not a valid {tag}"));
        let resolved = match node.tag.as_deref() {
            None if style == Style::Plain => scalar::resolve(text),
            Some(tag @ ("!!null" | "!!bool" | "!!int" | "!!float")) => match (tag, scalar::resolve(text)) {
                ("!!null", kind @ Some(Kind::Null))
                | ("!!bool", kind @ Some(Kind::Bool(_)))
                | ("!!int" | "!!float", kind @ Some(Kind::Number(_))) => kind,
                _ => return Err(misfit(tag)),
            },
            Some("!!binary") => {
                let bytes = base64::prelude::BASE64_STANDARD.decode(text.replace(['\n', ' '], "")).ok();
                let decoded = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
                Some(Kind::text(decoded.ok_or_else(|| misfit("!!binary that holds UTF-8"))?))
            }
            // As in spruce, any other tag is dropped.
            _ => None,
        };
        if node.tag.is_none() && style == Style::Plain && scalar::loses_digits(text) {
            return Err(scalar::misread_id(text).at(&self.span(node)));
        }
        let has_operators = self.parentheses == Parentheses::Operator;
        let call = || has_operators.then(|| Call::parse(text))?.map(|call| Kind::Call(Arc::new(call)));
        Ok(resolved.or_else(call).unwrap_or_else(|| Kind::text(text)))
    }

    /// A map's own keys win over merged ones wherever the `<<` stands, and earlier sources over later.
    fn map(&mut self, pairs: &[(Rc<yaml::Node<'a>>, Rc<yaml::Node<'a>>)]) -> Result<Kind> {
        let (mut merged, mut own) = (Vec::new(), Vec::with_capacity(pairs.len()));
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
        Ok(Kind::map(merged))
    }

    fn key(&mut self, node: &yaml::Node) -> Result<Key> {
        let Content::Scalar(text, style) = &node.content else {
            return Err(self
                .error(node, "a key cannot be a list or map")
                .hint("put text that starts with `{` or `[` in quotes"));
        };
        Ok(match self.scalar(node, text, *style)? {
            Kind::Null => Key { text: "null".into(), is_text: false },
            Kind::Bool(value) => Key { text: value.to_string().into(), is_text: false },
            Kind::Number(text) => Key { text, is_text: false },
            Kind::Text(text) => Key { text, is_text: true },
            _ => Key::text(text),
        })
    }
}
