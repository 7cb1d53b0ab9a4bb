//! Finds the paths and patterns that start at the project's root: in `terrace.hcl`, and in `stack_filter` blocks.

use super::code::leading_text;
use super::{PathMention, PathRole};
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, SETTINGS_FILE};
use crate::language::syntax::{self, Block, Expr, ExprKind};

/// The paths in `terrace.hcl`.
pub(super) fn in_settings(project: &Project) -> Vec<PathMention> {
    let file = ProjectPath::root().child(SETTINGS_FILE);
    let body = syntax::read_body(project.files().as_ref(), &file).unwrap_or_default();
    let mut mentions = Vec::new();
    for block in body.blocks.iter().flat_map(|block| std::iter::once(block).chain(&block.body.blocks)) {
        for attribute in &block.body.attributes {
            match (&*block.kind, &*attribute.name) {
                ("deployment", "stacks") | ("changes", "ignore") | ("disable", "paths") => {
                    mentions.extend(items(&attribute.value).filter(|item| !item.text.starts_with("tag:")));
                }
                // A relative path in these starts at each stack.
                ("deployment", "var_files" | "backend_config") | ("changes", "watch") => {
                    mentions.extend(items(&attribute.value).filter(is_absolute));
                }
                _ => {}
            }
        }
    }
    mentions
}

/// The patterns in the `stack_filter` blocks of a template.
pub(super) fn in_stack_filters(template: &Block) -> Vec<PathMention> {
    let attributes = template.body.blocks_of("stack_filter").flat_map(|filter| &filter.body.attributes);
    attributes.flat_map(|attribute| items(&attribute.value)).filter(is_absolute).collect()
}

/// The strings of a written list, and the directories that its templates start with.
fn items(list: &Expr) -> impl Iterator<Item = PathMention> {
    let items = match &list.kind {
        ExprKind::Tuple(items) => &items[..],
        _ => &[],
    };
    items.iter().filter_map(leading_text).map(|(text, span)| PathMention {
        span: span.clone(),
        text: text.to_owned(),
        bases: vec![ProjectPath::root()],
        role: PathRole::Pattern,
    })
}

fn is_absolute(mention: &PathMention) -> bool {
    mention.text.starts_with('/')
}
