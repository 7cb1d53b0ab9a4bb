//! Finds the paths that lead into or out of a moved or copied directory, and rewrites them so that they lead to the
//! same files.

mod code;
mod configuration;
mod path_end;
mod settings;
mod spelling;
mod unit;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use self::code::CodePathFinder;
use self::path_end::is_delimiter;
use self::spelling::{LeadingDot, respell};
use super::relocation::{Relocation, entries_below};
use super::splice::Splices;
use crate::analysis::terraform::{ModuleCode, is_terraform_file};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Span};
use crate::base::files::{EntryKind, Glob};
use crate::base::path::ProjectPath;
use crate::codegen::generate::is_generated;
use crate::codegen::project::Project;
use crate::language::syntax::{self, quote};

/// A path that is written in a file.
struct PathMention {
    /// The string, or the part of a template, that holds it.
    span: Span,
    text: String,
    /// The directories that it is read from: several for a template that serves several stacks.
    bases: Vec<ProjectPath>,
    role: PathRole,
}

/// The way in which a path is used, which decides how it may be rewritten.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PathRole {
    /// A module source, which Terraform takes for local only if it starts with `./` or `../`.
    Module,
    /// A string that is one path and nothing else.
    Path,
    /// A path in longer text, such as a command line.
    Word,
    /// A directory that stands for every stack below it, as in `after`.
    Stacks,
    /// A path or a pattern whose effect on the stacks is compared afterwards.
    Pattern,
    /// The result of an expression, which cannot be edited.
    Computed,
    /// Text that looks like a path, but whose use is not known.
    Doubtful,
}

/// The edits that keep paths leading to the same files.
#[derive(Default)]
pub(super) struct Rewrites {
    pub splices: Splices,
    /// The links that need a new target, by their new paths.
    pub links: BTreeMap<ProjectPath, PathBuf>,
    /// An error for each path that will change its meaning, and warnings about what someone has to look at.
    pub warnings: Diagnostics,
}

/// A search of the project for the paths that one move or copy affects.
pub(super) struct PathSearch<'a> {
    pub project: &'a Project,
    pub relocation: &'a Relocation,
    /// Whether this is a copy. Then nothing outside the directory is edited, since the original stays.
    pub is_copy: bool,
    /// The directories that are called as modules. A bare path in them starts at the caller.
    pub modules: &'a FxHashSet<ProjectPath>,
}

impl PathSearch<'_> {
    /// Finds the paths in configuration, Terragrunt's files, Terraform code and links, and works out their new text.
    pub fn rewrites(&self) -> Result<Rewrites> {
        let files = self.project.files().as_ref();
        let top = if self.is_copy { self.relocation.from.clone() } else { ProjectPath::root() };
        let unlisted = RefCell::new(Diagnostics::default());
        let can_list = |dir: &ProjectPath| {
            let unread = |cause| {
                Diagnostic::io("list", dir, &cause).into_warning().note("the paths in it are not rewritten")
            };
            unlisted.borrow_mut().keep(files.list(dir).map_err(unread)).is_some()
        };
        let is_wanted = |path: &ProjectPath, kind| {
            self.may_edit(path)
                && (kind != EntryKind::Directory || (!path.name().starts_with('.') && can_list(path)))
        };
        let entries = entries_below(files, &top, is_wanted)?;
        let of_kind =
            |wanted| entries.par_iter().filter(move |(_, kind)| *kind == wanted).map(|(path, _)| path);

        let mut rewrites = Rewrites { warnings: unlisted.take(), ..Rewrites::default() };
        let mut mentions = configuration::mentions(self);
        mentions.extend(unit::mentions(self));
        for found in of_kind(EntryKind::File).map(|path| self.in_terraform_file(path)).collect::<Vec<_>>() {
            let unread = |error: Diagnostic| error.note("the paths in this file are not rewritten");
            mentions.extend(rewrites.warnings.keep(found.map_err(unread)).into_iter().flatten());
        }
        for mention in &mentions {
            self.rewrite_or_report(mention, &mut rewrites);
        }
        rewrites.links = of_kind(EntryKind::Link).filter_map(|link| self.retargeted(link)).collect();
        Ok(rewrites)
    }

    fn may_edit(&self, file: &ProjectPath) -> bool {
        !self.is_copy || self.relocation.includes(file)
    }

    /// Whether a file's content may hold the name of the relocated directory, plainly or with escapes. From outside, no
    /// path gets into it without that name.
    fn may_name_source(&self, bytes: &[u8]) -> bool {
        let name = self.relocation.from.name();
        [name, &escaped(name), "\\u"]
            .iter()
            .any(|text| memchr::memmem::find(bytes, text.as_bytes()).is_some())
    }

    /// The paths in the file at `path`, if it is hand-written Terraform code or a `.tfvars` file that may be concerned.
    fn in_terraform_file(&self, path: &ProjectPath) -> Result<Vec<PathMention>> {
        let is_variables = path.name().ends_with(".tfvars");
        let files = self.project.files().as_ref();
        let dir = path.parent().unwrap_or_else(ProjectPath::root);
        if !is_variables && !is_terraform_file(path.name()) {
            return Ok(Vec::new());
        }
        // A file elsewhere that cannot even be read is most likely of no concern.
        let unread =
            |error: Diagnostic| if self.relocation.includes(path) { error } else { error.into_warning() };
        let source = syntax::read_source(files, path).map_err(unread)?;
        let bytes = source.text.as_bytes();
        // A name cannot be found in wide characters, which the parser will refuse.
        let is_concerned =
            self.relocation.includes(path) || self.may_name_source(bytes) || bytes.contains(&0);
        if !is_concerned || is_generated(bytes, &self.project.config) {
            return Ok(Vec::new());
        }
        let body = if path.name().ends_with(".json") {
            let ModuleCode { mut blocks, errors, .. } = ModuleCode::read(files, &dir);
            let is_here = |span: &Span| span.file() == *path;
            if let Some(error) = errors.into_iter().find(|error| error.span.as_ref().is_some_and(is_here)) {
                return Err(error);
            }
            blocks.retain(|block| is_here(&block.span));
            syntax::Body { blocks, ..Default::default() }
        } else {
            syntax::parse_body(&source)?
        };
        let own = [dir];
        let root = if self.modules.contains(&own[0]) { &[][..] } else { &own };
        let mut finder = CodePathFinder::new(files, &own, root, &[]);
        finder.body(&body, "");
        Ok(finder.mentions)
    }

    /// The new path and the new target of `link`, if its target has to change.
    fn retargeted(&self, link: &ProjectPath) -> Option<(ProjectPath, PathBuf)> {
        let target = self.project.files().link_target(link).ok()??;
        let new = if target.is_absolute() {
            let root = self.project.root();
            let inside =
                ProjectPath::from_host(root, &target).filter(|path| self.relocation.includes(path))?;
            self.relocation.apply(&inside).to_host(root)
        } else {
            respell(
                self.relocation,
                &link.parent()?,
                &target.to_str()?.replace('\\', "/"),
                LeadingDot::AsWritten,
            )?
            .into()
        };
        Some((self.relocation.apply(link), new))
    }

    /// Whether the path `text` leads from `base` to anything, before the relocation.
    fn exists(&self, base: &ProjectPath, text: &str) -> bool {
        base.resolve(text).is_some_and(|path| self.project.files().kind(&path).is_ok())
    }

    /// Adds to `rewrites` the edit that `mention` needs, or an error if it needs one and cannot be edited.
    fn rewrite_or_report(&self, mention: &PathMention, rewrites: &mut Rewrites) {
        let PathMention { span, text, role, .. } = mention;
        // A template may be switched off in the stacks from which its path leads nowhere.
        let mut bases: Vec<_> = mention.bases.iter().filter(|base| self.exists(base, text)).collect();
        if bases.is_empty() && *role != PathRole::Doubtful {
            bases.extend(&mention.bases);
        }
        rewrites.warnings.extend(bases.first().and_then(|base| self.lost_coverage(mention, base)));
        let spellings: Vec<_> = bases.iter().map(|base| self.spelling(mention, base)).collect();
        let Some(new) = spellings.iter().flatten().next() else { return };
        let is_link = self.project.files().link_target(&span.file()).is_ok_and(|target| target.is_some());
        let obstacle = match (role, exact_span(span, text)) {
            (PathRole::Doubtful, _) => "if this is a path, it will lead somewhere else",
            (PathRole::Computed, _) | (_, None) => "this path is computed, and will lead somewhere else",
            _ if spellings.iter().any(|other| other.as_ref() != Some(new)) => {
                "this path serves several stacks, and will lead somewhere else in some of them"
            }
            _ if is_link => "this path will lead somewhere else, but its file is a symbolic link",
            // Whether these take a backslash depends on whether the text is a heredoc.
            _ if new.contains(['"', '\\']) && !span.text().starts_with('"') => {
                "this path will lead somewhere else, and its new text needs escapes"
            }
            (_, Some(exact)) => {
                if *role == PathRole::Word && new.contains(is_delimiter) && !text.contains(is_delimiter) {
                    let warning = Diagnostic::warning(format!("this path becomes {}", quote(new))).at(&exact);
                    rewrites
                        .warnings
                        .push(warning.hint("if it stands in a command line, see that it is in quotes"));
                }
                return rewrites.splices.replace(&exact, escaped(new));
            }
        };
        let hint = format!(
            "it is not rewritten; in place of {}, {} would lead to the same place",
            quote(text),
            quote(new)
        );
        rewrites.warnings.push(Diagnostic::error(obstacle).at(span).hint(hint));
    }

    /// The new text of `mention` as it is read from `base`, or `None` if it stays as it is.
    fn spelling(&self, mention: &PathMention, base: &ProjectPath) -> Option<String> {
        let new_base = self.relocation.apply(base);
        let is_inward = base.resolve(&mention.text).is_some_and(|target| self.relocation.includes(&target));
        let is_same_depth = base.names().count() == new_base.names().count();
        // In another region, `../network` means the network of that region, if it has one.
        if self.is_copy && is_same_depth && !is_inward && self.exists(&new_base, &mention.text) {
            return None;
        }
        let leading_dot =
            if mention.role == PathRole::Module { LeadingDot::Required } else { LeadingDot::AsWritten };
        respell(self.relocation, base, &mention.text, leading_dot)
    }

    /// The error for a directory or a pattern that covers the moved tree from above, and will not cover it afterwards.
    fn lost_coverage(&self, mention: &PathMention, base: &ProjectPath) -> Option<Diagnostic> {
        let Relocation { from, to, .. } = self.relocation;
        let target = base.resolve(&mention.text).filter(|target| !self.is_copy && !target.is_within(from))?;
        let is_pattern = target.as_str().contains('*');
        let covers = |dir: &ProjectPath| {
            let is_deep_enough =
                target.names().count() > dir.names().count() || mention.role == PathRole::Stacks;
            let matches = |(pattern, name): (&str, &str)| {
                pattern == name || Glob::new(pattern).is_ok_and(|glob| glob.is_match(name))
            };
            let mut leading = target.names().take_while(|&name| name != "**").zip(dir.names());
            leading.all(matches) && (is_deep_enough || target.names().any(|name| name == "**"))
        };
        let covers_several = is_pattern
            || (mention.role == PathRole::Stacks && self.project.stacks_within(from).next().is_some());
        let is_checked = covers_several && !matches!(mention.role, PathRole::Doubtful | PathRole::Pattern);
        if !is_checked || !covers(from) || covers(to) {
            return None;
        }
        let error = Diagnostic::error(format!("this takes in {from}, but will not take in {to}"));
        Some(error.at(&mention.span).hint("add an entry for the new place, if it should still count"))
    }
}

/// The span of `text` itself inside `span`, with or without escapes, or `None` if it is not written there.
fn exact_span(span: &Span, text: &str) -> Option<Span> {
    let (offset, written) = [escaped(text), text.to_owned()]
        .into_iter()
        .find_map(|written| Some((span.text().find(&written)?, written)))?;
    let start = span.range().start + offset;
    Some(Span::new(span.source(), start..start + written.len()))
}

/// `text` as it stands between quotes.
fn escaped(text: &str) -> String {
    let quoted = quote(text);
    quoted[1..quoted.len() - 1].to_owned()
}
