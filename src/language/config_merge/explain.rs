//! Explains where each value of a merged result came from, for `terrace config explain`.

use serde::Serialize;

use super::finish::locate_key;
use super::node::{Location, Node};
use super::{Filter, Merged, OperatorContext};
use crate::base::diagnostic::Diagnostics;

/// The origin of one scalar, or one empty list or map, of the result.
#[derive(Serialize)]
pub(crate) struct Explanation {
    pub(crate) key: String,
    pub(crate) value: Node,
    /// The operators whose results hold this key, outermost first.
    pub(crate) through: Vec<Definition>,
    pub(crate) set_by: Definition,
    /// The values of earlier files that this one replaces, the latest first.
    pub(crate) overrides: Vec<Definition>,
}

/// A value as one file sets it.
#[derive(Serialize)]
pub(crate) struct Definition {
    /// The file's name. It is `None` for a fact from the path, as is the line.
    pub(crate) file: Option<String>,
    pub(crate) line: Option<usize>,
    /// The value as it was written, so an operator is its text.
    pub(crate) value: Node,
}

impl Merged {
    /// Explains each of `keys` and all below it. Operators that these do not need are not run.
    pub(crate) fn explain(
        &self,
        context: &OperatorContext,
        keys: &[String],
    ) -> Result<Vec<Explanation>, Diagnostics> {
        let (tree, picks) = self.evaluate_for(context, &Filter { pick: keys, ..Filter::default() }, None)?;
        let mut explanations = Vec::new();
        for pick in &picks {
            explain_leaves(&tree, &mut locate_key(&tree, pick)?, &mut explanations);
        }
        Ok(explanations)
    }
}

/// The operator whose result `node` is, if any. A result has the same origin as its operator, whereas an override has
/// another.
fn operator_of(node: &Node) -> Option<&Node> {
    node.previous.as_deref().filter(|previous| previous.as_call().is_some() && previous.origin == node.origin)
}

/// `node` with the file and the line that set it.
fn definition(node: &Node) -> Definition {
    let origin = node.origin.as_ref();
    Definition {
        file: origin.map(|span| span.source().name.clone()),
        line: origin.map(|span| span.line()),
        value: node.clone(),
    }
}

/// Adds to `out` an explanation for each leaf at or below `location`.
fn explain_leaves(tree: &Node, location: &mut Location, out: &mut Vec<Explanation>) {
    let Some(node) = tree.at(location) else { return };
    for position in 0..node.children().count() {
        location.push(position);
        explain_leaves(tree, location, out);
        location.pop();
    }
    if node.child(0).is_some() {
        return;
    }
    let written = operator_of(node).unwrap_or(node);
    let earlier = std::iter::successors(written.previous.as_deref(), |earlier| earlier.previous.as_deref());
    let ancestors = (0..location.len()).filter_map(|depth| tree.at(&location[..depth]));
    out.push(Explanation {
        key: tree.steps_to(location).join("."),
        value: node.clone(),
        through: ancestors.filter_map(operator_of).map(definition).collect(),
        set_by: definition(written),
        overrides: earlier.map(definition).collect(),
    });
}
