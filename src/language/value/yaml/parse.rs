//! Parses YAML into a tree whose size is within the limits on values, aliases included.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use granit_parser::{Event, Options, Parser, ScalarStyle, Span, Tag};
use rustc_hash::FxHashMap;

use crate::language::value::{Error, limits};

/// The depth that the parser itself allows, kept above ours so that our error comes first.
const PARSER_DEPTH: usize = limits::MAX_DEPTH + 2;

/// A scalar, sequence or mapping of a parsed document.
#[derive(Debug)]
pub(crate) struct Node<'a> {
    pub(crate) content: Content<'a>,
    /// The node's tag: `!!name` for a standard one, and any other as it resolves.
    pub(crate) tag: Option<String>,
    /// The bytes of a scalar, or of a collection's first token.
    pub(crate) span: Range<usize>,
    /// The weight of the node and all below it, with each alias written out.
    weight: usize,
    depth: usize,
}

/// The contents of a node. An alias shares the node that it names.
#[derive(Debug)]
pub(crate) enum Content<'a> {
    Scalar(Cow<'a, str>, Style),
    Sequence(Vec<Rc<Node<'a>>>),
    Mapping(Vec<(Rc<Node<'a>>, Rc<Node<'a>>)>),
}

/// The way in which a scalar is written, which can decide its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Plain,
    Quoted,
    Block,
}

/// An error at a position in YAML text.
#[derive(Debug)]
pub(crate) struct ParseError {
    pub(crate) error: Error,
    /// The position in bytes.
    pub(crate) offset: usize,
}

/// A collection whose end has not come yet.
struct OpenCollection<'a> {
    anchor: usize,
    tag: Option<String>,
    span: Range<usize>,
    children: Vec<Rc<Node<'a>>>,
}

/// Builds trees from the parser's events.
#[derive(Default)]
struct TreeBuilder<'a> {
    /// The collections around the current event, outermost first.
    open: Vec<OpenCollection<'a>>,
    anchors: FxHashMap<usize, Rc<Node<'a>>>,
    documents: Vec<Rc<Node<'a>>>,
    /// The weight of everything so far, with each alias written out.
    weight: usize,
}

/// Parses `text` into the root nodes of its documents.
pub(crate) fn parse(text: &str) -> Result<Vec<Rc<Node<'_>>>, ParseError> {
    // These bring the parser in line with libyaml, from which the Go libraries descend.
    let mut options = Options::default();
    options.block_scalar_eof_without_line_feed = true;
    options.block_scalar_indent_at_least_one = true;
    options.emit_comments = false;
    options.flow_nesting_limit = PARSER_DEPTH;
    options.block_nesting_limit = PARSER_DEPTH;

    let mut builder = TreeBuilder::default();
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| ParseError {
            error: Error { fatal: error.info().contains("limit"), ..Error::from(error.info()) },
            offset: error.marker().byte_offset().unwrap_or(0),
        })?;
        builder
            .add_event(event, byte_range(span))
            .map_err(|error| ParseError { error, offset: byte_range(span).start })?;
    }
    Ok(builder.documents)
}

fn byte_range(span: Span) -> Range<usize> {
    span.start.byte_offset().unwrap_or(0)..span.end.byte_offset().unwrap_or(0)
}

/// The text of `tag`, with the standard prefix shortened to `!!`.
fn tag_name(tag: Option<Cow<Tag>>) -> Option<String> {
    tag.map(|tag| [tag.handle(), tag.suffix()].concat().replacen("tag:yaml.org,2002:", "!!", 1))
}

impl<'a> TreeBuilder<'a> {
    /// Adds one event of the parser to the tree.
    fn add_event(&mut self, event: Event<'a>, span: Range<usize>) -> Result<(), Error> {
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let style = match style {
                    ScalarStyle::SingleQuoted { .. } | ScalarStyle::DoubleQuoted { .. } => Style::Quoted,
                    ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. } => Style::Block,
                    _ => Style::Plain,
                };
                let weight = limits::YAML_NODE_WEIGHT + value.len();
                let node = Node {
                    content: Content::Scalar(value, style),
                    tag: tag_name(tag),
                    span,
                    weight,
                    depth: 0,
                };
                self.add(Rc::new(node), anchor_id, weight)
            }
            Event::Alias { anchor_id, .. } => {
                let node = self
                    .anchors
                    .get(&anchor_id)
                    .ok_or("an alias cannot be inside the value that it names")?;
                self.add(node.clone(), 0, node.weight)
            }
            Event::SequenceStart { anchor_id, tag, .. } | Event::MappingStart { anchor_id, tag, .. } => {
                self.open.push(OpenCollection {
                    anchor: anchor_id,
                    tag: tag_name(tag),
                    span,
                    children: Vec::new(),
                });
                limits::check_depth(self.open.len())
            }
            Event::SequenceEnd { .. } => self.close(Content::Sequence),
            Event::MappingEnd { .. } => self.close(|children| {
                Content::Mapping(
                    children.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect(),
                )
            }),
            _ => Ok(()),
        }
    }

    /// Ends the innermost open collection, whose children `content` puts together.
    fn close(&mut self, content: fn(Vec<Rc<Node<'a>>>) -> Content<'a>) -> Result<(), Error> {
        let OpenCollection { anchor, tag, span, children } =
            self.open.pop().ok_or("a collection ends that never began")?;
        let weight = limits::YAML_NODE_WEIGHT + children.iter().map(|child| child.weight).sum::<usize>();
        let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
        limits::check_depth(depth)?;
        self.add(
            Rc::new(Node { content: content(children), tag, span, weight, depth }),
            anchor,
            limits::YAML_NODE_WEIGHT,
        )
    }

    /// Adds a finished node to the innermost open collection, or as a document. An `anchor` of 0 is none.
    fn add(&mut self, node: Rc<Node<'a>>, anchor: usize, added_weight: usize) -> Result<(), Error> {
        self.weight += added_weight;
        limits::check_weight(self.weight)?;
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(node),
            None => self.documents.push(node),
        }
        Ok(())
    }
}
