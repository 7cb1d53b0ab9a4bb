//! Reads the `stack` block, and checks ids and tags.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::GeneratedUnit;
use super::schema::BlockReader;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Span};
use crate::base::files::Glob;
use crate::base::path::ProjectPath;
use crate::language::eval::Evaluator;
use crate::language::syntax::{Expr, ExprKind, Name};

/// A stack: the attributes of its `stack` block, with what bundles add to them.
#[derive(Clone)]
pub(crate) struct Stack {
    /// The stack's position in [`super::Project::stacks`].
    pub index: usize,
    /// The index of the stack's directory in [`super::Project::directories`].
    pub(super) directory: usize,
    pub dir: ProjectPath,
    /// The whole `stack` block.
    pub span: Span,
    pub id: Option<Reference>,
    /// The stack's name, which is that of its directory unless one is set.
    pub name: Name,
    /// Whether the block sets `name`.
    pub has_own_name: bool,
    pub description: Name,
    pub tags: Vec<Name>,
    pub after: Vec<Reference>,
    pub before: Vec<Reference>,
    pub wants: Vec<Reference>,
    pub wanted_by: Vec<Reference>,
    /// The paths and globs of `watch`, as written. No entry leads out of the project.
    pub watch: Vec<Reference>,
    /// The origin of a unit that Terragrunt generates, which has no `stack` block of its own.
    pub generated: Option<Arc<GeneratedUnit>>,
}

/// An evaluated string, such as a path, a tag or a name, with the source of the expression that gave it.
#[derive(Clone, Debug)]
pub(crate) struct Reference {
    pub text: Name,
    pub span: Span,
}

impl Reference {
    /// Pairs each of `texts`, the value of `list`, with its own element if the list is written out, and else with the
    /// list.
    pub(super) fn each_in(list: &Expr, texts: Vec<Name>) -> Vec<Self> {
        let span_of = |index: usize| match &list.kind {
            ExprKind::Tuple(items) => items[index].span.clone(),
            _ => list.span.clone(),
        };
        texts.into_iter().enumerate().map(|(index, text)| Self { text, span: span_of(index) }).collect()
    }

    /// The text as a glob for project paths. A relative one starts at the root too.
    pub fn glob_from_root(&self) -> Result<Glob> {
        let glob = ProjectPath::root().resolve(&self.text).and_then(|path| Glob::new(path.as_str()).ok());
        glob.ok_or_else(|| {
            Diagnostic::error(format!("{:?} is not a valid pattern", self.text)).at(&self.span)
        })
    }
}

impl Stack {
    pub fn id(&self) -> Option<&str> {
        self.id.as_ref().map(|id| &*id.text)
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| &**own == tag)
    }

    /// Reads the `stack` block of `dir`. Mistakes go to `errors`, and give a stack without the attributes that could
    /// not be evaluated.
    pub(super) fn read(
        mut reader: BlockReader,
        dir: &ProjectPath,
        root: &Path,
        evaluator: &mut Evaluator,
        errors: &mut Diagnostics,
    ) -> Self {
        // Terramate ignores labels here.
        reader.labels();
        let id = non_empty_string(&mut reader, "id", evaluator);
        let name = non_empty_string(&mut reader, "name", evaluator);
        let description = non_empty_string(&mut reader, "description", evaluator);
        let tags = string_set(&mut reader, "tags", evaluator);
        let after = string_set(&mut reader, "after", evaluator);
        let before = string_set(&mut reader, "before", evaluator);
        let wants = string_set(&mut reader, "wants", evaluator);
        let wanted_by = string_set(&mut reader, "wanted_by", evaluator);
        let watch = string_set(&mut reader, "watch", evaluator);
        if let Some(id) = &id
            && let Err(error) = check_id(&id.text)
        {
            reader.errors.push(error.at(&id.span));
        }
        for tag in &tags {
            if let Err(error) = check_tag(&tag.text) {
                reader.errors.push(error.at(&tag.span));
            }
        }
        for entry in &watch {
            if dir.resolve(&entry.text).is_none() {
                reader.errors.push(Diagnostic::error("this path leads out of the project").at(&entry.span));
            }
        }
        let default_name = || {
            if dir.is_root() {
                root.file_name().unwrap_or_default().to_string_lossy().into()
            } else {
                dir.name().into()
            }
        };
        let stack = Self {
            index: 0,
            directory: 0,
            dir: dir.clone(),
            span: reader.block.span.clone(),
            id,
            has_own_name: name.is_some(),
            name: name.map_or_else(default_name, |name| name.text),
            description: description.map(|description| description.text).unwrap_or_default(),
            tags: tags.into_iter().map(|tag| tag.text).collect(),
            after,
            before,
            wants,
            wanted_by,
            watch,
            generated: None,
        };
        errors.keep(reader.finish(Some(())));
        stack
    }
}

/// Takes and evaluates an attribute that is a string. An empty one counts as not set.
fn non_empty_string(
    reader: &mut BlockReader,
    attribute: &'static str,
    evaluator: &mut Evaluator,
) -> Option<Reference> {
    let expr = reader.attribute(attribute)?;
    let text = reader.errors.keep(evaluator.evaluate_string(&expr, attribute))?;
    (!text.is_empty()).then_some(Reference { text, span: expr.span })
}

/// Takes and evaluates an attribute that is a list of strings, in which a repeat is an error.
fn string_set(
    reader: &mut BlockReader,
    attribute: &'static str,
    evaluator: &mut Evaluator,
) -> Vec<Reference> {
    let Some(expr) = reader.attribute(attribute) else { return Vec::new() };
    let texts = reader.errors.keep(evaluator.evaluate_strings(&expr, attribute)).unwrap_or_default();
    let references = Reference::each_in(&expr, texts);
    let mut seen = FxHashSet::default();
    let repeats = references.iter().filter(|reference| references.len() > 1 && !seen.insert(&reference.text));
    reader.errors.extend(repeats.map(|again| {
        Diagnostic::error(format!("{:?} is in `{attribute}` twice", again.text)).at(&again.span)
    }));
    references
}

/// Fails unless `id` has 1 to 64 letters, digits, `_` and `-`.
pub(crate) fn check_id(id: &str) -> Result<()> {
    if (1..=64).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
    {
        return Ok(());
    }
    Err(Diagnostic::error(format!("{id:?} is not a valid stack id"))
        .hint("use up to 64 letters, digits, `_` and `-`"))
}

/// Fails unless `tag` has only lowercase letters and digits, with `.`, `_`, `-` or `/` between them.
pub(crate) fn check_tag(tag: &str) -> Result<()> {
    const INNER: [char; 4] = ['.', '_', '-', '/'];
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || INNER.contains(&c);
    if tag.chars().all(is_allowed) && !tag.starts_with(INNER) && !tag.ends_with(INNER) {
        return Ok(());
    }
    Err(Diagnostic::error(format!("{tag:?} is not a valid tag"))
        .hint("use lowercase letters and digits, with `.`, `_`, `-` or `/` between them"))
}
