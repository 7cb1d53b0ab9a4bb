//! The `stack` block.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::GeneratedUnit;
use super::schema::Reader;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Span};
use crate::base::files::Glob;
use crate::base::path::ProjectPath;
use crate::language::eval::Evaluator;
use crate::language::syntax::{Expr, ExprKind, Name};

#[derive(Clone)]
pub(crate) struct Stack {
    /// Its place in [`super::Project::stacks`].
    pub index: usize,
    pub(super) directory: usize,
    pub dir: ProjectPath,
    /// The whole `stack` block.
    pub span: Span,
    pub id: Option<Reference>,
    /// The directory's name, unless one is set.
    pub name: Name,
    /// Whether the block sets `name`.
    pub has_own_name: bool,
    pub description: Name,
    pub tags: Vec<Name>,
    pub after: Vec<Reference>,
    pub before: Vec<Reference>,
    pub wants: Vec<Reference>,
    pub wanted_by: Vec<Reference>,
    /// As written. None leads out of the project.
    pub watch: Vec<Reference>,
    /// Set for a unit that Terragrunt generates, which has no `stack` block of its own.
    pub generated: Option<Arc<GeneratedUnit>>,
}

/// Text that names something else, with the expression that gave it.
#[derive(Clone, Debug)]
pub(crate) struct Reference {
    pub text: Name,
    pub span: Span,
}

impl Reference {
    /// The `texts` of a list. Each points at its own element where the list is written out.
    pub(super) fn each_in(list: &Expr, texts: Vec<Name>) -> Vec<Self> {
        let span_of = |index: usize| match &list.kind {
            ExprKind::Tuple(items) => items[index].span.clone(),
            _ => list.span.clone(),
        };
        texts.into_iter().enumerate().map(|(index, text)| Self { text, span: span_of(index) }).collect()
    }

    /// The text as a pattern for whole project paths.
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

    /// A stack with mistakes is still a stack, without the attributes that could not be evaluated.
    pub(super) fn read(
        mut reader: Reader,
        dir: &ProjectPath,
        root: &Path,
        evaluator: &mut Evaluator,
        errors: &mut Diagnostics,
    ) -> Self {
        // Terramate ignores labels here.
        reader.labels();
        let [id, name, description] = ["id", "name", "description"].map(|attribute| {
            let expr = reader.attribute(attribute)?;
            let text = reader.errors.keep(evaluator.evaluate_string(&expr, attribute))?;
            (!text.is_empty()).then_some(Reference { text, span: expr.span })
        });
        let [tags, after, before, wants, wanted_by, watch] =
            ["tags", "after", "before", "wants", "wanted_by", "watch"]
                .map(|attribute| string_set(&mut reader, attribute, evaluator));
        let faults = id
            .iter()
            .map(|id| (id, check_id(&id.text)))
            .chain(tags.iter().map(|tag| (tag, check_tag(&tag.text))));
        reader
            .errors
            .extend(faults.filter_map(|(reference, checked)| Some(checked.err()?.at(&reference.span))));
        let outside = watch.iter().filter(|entry| dir.resolve(&entry.text).is_none());
        reader.errors.extend(
            outside.map(|entry| Diagnostic::error("this path leads out of the project").at(&entry.span)),
        );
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

/// A list of strings in which none repeats.
fn string_set(reader: &mut Reader, attribute: &'static str, evaluator: &mut Evaluator) -> Vec<Reference> {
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

pub(crate) fn check_id(id: &str) -> Result<()> {
    if (1..=64).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
    {
        return Ok(());
    }
    Err(Diagnostic::error(format!("{id:?} is not a valid stack id"))
        .hint("use up to 64 letters, digits, `_` and `-`"))
}

pub(crate) fn check_tag(tag: &str) -> Result<()> {
    const INNER: [char; 4] = ['.', '_', '-', '/'];
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || INNER.contains(&c);
    if tag.chars().all(is_allowed) && !tag.starts_with(INNER) && !tag.ends_with(INNER) {
        return Ok(());
    }
    Err(Diagnostic::error(format!("{tag:?} is not a valid tag"))
        .hint("use lowercase letters and digits, with `.`, `_`, `-` or `/` between them"))
}
