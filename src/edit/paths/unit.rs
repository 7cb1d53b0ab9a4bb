//! Finds the paths in Terragrunt's files: units, stack files, and the files that they include or read.

use rustc_hash::FxHashMap;

use super::code::{directory_part, leading_text};
use super::{PathMention, PathRole, PathSearch, exact_span};
use crate::analysis::terraform::{InputKind, InputOptions, UNIT_FILES, is_file_function};
use crate::analysis::terragrunt::{StackReader, TemplateCatalog, is_unit};
use crate::base::diagnostic::Span;
use crate::base::path::ProjectPath;
use crate::codegen::project::TERRAGRUNT_STACK_FILE;
use crate::language::syntax::{self, Body, Expr, ExprKind};

/// The paths in all of Terragrunt's files that may be edited.
pub(super) fn mentions(search: &PathSearch) -> Vec<PathMention> {
    let files = search.project.files().as_ref();
    let mut mentions = Vec::new();
    for (file, units) in bases_of_files(search).into_iter().filter(|(file, _)| search.may_edit(file)) {
        // A file that cannot be parsed has a warning of its own.
        let Ok(body) = syntax::read_body(files, &file) else { continue };
        let beside = [file.parent().unwrap_or_else(ProjectPath::root)];
        let mut finder = UnitPathFinder { search, units: &units, beside: &beside, mentions: &mut mentions };
        finder.body(&body, "");
    }
    mentions.sort_by_cached_key(|mention| (mention.span.file(), mention.span.range().start));
    mentions
}

/// Each of Terragrunt's files, with the directories at which its paths start. Those of a template start wherever
/// it is copied to, so it has none.
fn bases_of_files(search: &PathSearch) -> FxHashMap<ProjectPath, Vec<ProjectPath>> {
    let project = search.project;
    let reader = StackReader::new(project.listed_files());
    let catalog = TemplateCatalog::of(project);
    let mut users = FxHashMap::<ProjectPath, Vec<ProjectPath>>::default();
    for directory in project.directories().iter().filter(|it| !project.is_generated(&it.path)) {
        let dir = &directory.path;
        let is_template = catalog.covers(dir) || (is_unit(directory) && reader.unit(dir).lacks_values());
        for name in
            [UNIT_FILES[0], TERRAGRUNT_STACK_FILE].into_iter().filter(|name| directory.entry(name).is_some())
        {
            let bases = users.entry(dir.child(name)).or_default();
            if !is_template {
                bases.push(dir.clone());
            }
        }
    }
    let mut included_units = Vec::new();
    for directory in project.directories().iter().filter(|it| is_unit(it)) {
        let dir = &directory.path;
        if catalog.covers(dir) && !project.is_generated(dir) {
            continue;
        }
        let options =
            InputOptions { is_foreign: Some(&|_| true), skip_file_reads: true, ..InputOptions::default() };
        for input in reader.all_inputs(reader.module(dir), options).list {
            let beside = input.path.parent().unwrap_or_else(ProjectPath::root);
            let base = match input.kind {
                _ if !input.path.name().ends_with(".hcl") || input.pattern.is_some() => continue,
                InputKind::Include => dir.clone(),
                InputKind::File if !catalog.covers(&beside) => beside.clone(),
                _ => continue,
            };
            if input.kind == InputKind::Include && input.path.name() == UNIT_FILES[0] {
                included_units.push((input.path.clone(), beside));
            }
            users.entry(input.path).or_default().push(base);
        }
    }
    // A `terragrunt.hcl` that others include is no unit itself.
    for (file, dir) in included_units {
        users.entry(file).or_default().retain(|base| *base != dir);
    }
    for bases in users.values_mut() {
        bases.sort();
        bases.dedup();
    }
    users
}

/// A walk through one of Terragrunt's files that collects the paths in it.
struct UnitPathFinder<'a> {
    search: &'a PathSearch<'a>,
    /// The directories of the units that the file is evaluated for.
    units: &'a [ProjectPath],
    /// The directory of the file itself.
    beside: &'a [ProjectPath],
    mentions: &'a mut Vec<PathMention>,
}

impl UnitPathFinder<'_> {
    /// Collects the paths in `body`, which is the inside of a block of this `kind`.
    fn body(&mut self, body: &Body, kind: &str) {
        for attribute in &body.attributes {
            let value = &attribute.value;
            match (kind, &*attribute.name, &value.kind) {
                ("terraform" | "unit" | "stack", "source", _) => self.source(value),
                ("dependency", "config_path", _) | ("include", "path", _) => self.path(value, self.units),
                ("dependencies", "paths", ExprKind::Tuple(paths))
                | ("extra_arguments", "required_var_files" | "optional_var_files", ExprKind::Tuple(paths)) => {
                    for path in paths {
                        self.path(path, self.units);
                    }
                }
                // The key of a state is no path, and must not follow the unit.
                ("remote_state", ..) | (_, "remote_state", _) => {}
                // They are read in the generated unit, and so start there.
                ("unit" | "stack", "values", _) | (_, "inputs", _) => self.expression(value, &[]),
                _ => self.expression(value, self.units),
            }
        }
        for block in &body.blocks {
            self.body(&block.body, &block.kind);
        }
    }

    /// Collects the paths in an expression that is not itself known to be a path. Plain text that starts with `../` is
    /// taken to start at `bases`.
    fn expression(&mut self, expr: &Expr, bases: &[ProjectPath]) {
        match &expr.kind {
            ExprKind::Call(call) if let Some((path, others)) = call.arguments.split_first() => {
                let start = match &*call.name {
                    "read_terragrunt_config"
                    | "read_tfvars_file"
                    | "sops_decrypt_file"
                    | "mark_as_read"
                    | "mark_glob_as_read" => Some(self.units),
                    name if is_file_function(name) => {
                        Some(if self.units.is_empty() { self.units } else { self.beside })
                    }
                    _ => None,
                };
                if let Some(start) = start {
                    self.path(path, start);
                    for other in others {
                        self.expression(other, bases);
                    }
                    return;
                }
            }
            ExprKind::Template(parts) => {
                for start in 0..parts.len() {
                    if let Some((text, span, bases)) = self.anchored(&parts[start..]) {
                        let word = text.split(super::is_delimiter).next().unwrap_or_default();
                        self.add(
                            span,
                            word,
                            &bases,
                            if word == text { PathRole::Path } else { PathRole::Word },
                        );
                    }
                }
            }
            _ => {}
        }
        if let Some((text, span)) = leading_text(expr).filter(|(text, _)| text.starts_with("../")) {
            self.add(span, text, bases, PathRole::Doubtful);
        }
        expr.for_each_child(&mut |child| self.expression(child, bases));
    }

    /// Collects the path of an expression whose value is known to be a path from `bases`.
    fn path(&mut self, expr: &Expr, bases: &[ProjectPath]) {
        match (&expr.kind, leading_text(expr)) {
            (ExprKind::Conditional(parts), _) => {
                for result in &parts[1..] {
                    self.path(result, bases);
                }
            }
            (_, Some((text, span))) if !text.starts_with(['/', '~']) => {
                self.add(span, text, bases, PathRole::Path)
            }
            _ => self.expression(expr, bases),
        }
    }

    /// Collects the paths in a `source`. Terragrunt copies the directory before `//` and runs in the part after it, so
    /// the two halves are separate paths.
    fn source(&mut self, expr: &Expr) {
        let found = match (&expr.kind, leading_text(expr)) {
            (ExprKind::Conditional(parts), _) => {
                for result in &parts[1..] {
                    self.source(result);
                }
                return;
            }
            (_, Some((text, span))) if text.starts_with('.') => Some((text, span, self.units.to_vec())),
            (ExprKind::Template(parts), _) => self.anchored(parts),
            _ => None,
        };
        let Some((text, span, bases)) = found else { return self.expression(expr, self.units) };
        let is_anchored = !span.text().trim_start_matches('"').starts_with('.');
        let role = if is_anchored { PathRole::Path } else { PathRole::Module };
        // A slash after the directory that a function gives is the second of two.
        let halves = if is_anchored { text.strip_prefix('/').map(|rest| ("", rest)) } else { None };
        let Some((copied, inside)) = halves.or_else(|| text.split_once("//")) else {
            return self.add(span, text, &bases, role);
        };
        let relocation = self.search.relocation;
        let tops: Vec<_> = bases.iter().filter_map(|base| base.resolve(copied)).collect();
        let leaves = |top: &ProjectPath| {
            top.resolve(inside).is_some_and(|it| !relocation.apply(&it).is_within(&relocation.apply(top)))
        };
        let Some(exact) =
            exact_span(span, text).filter(|exact| exact.text() == text && !tops.iter().any(leaves))
        else {
            return self.add(span, text.trim_start_matches('/'), &bases, PathRole::Computed);
        };
        let range = exact.range();
        self.add(
            &Span::new(span.source(), range.start..range.start + copied.len()),
            copied,
            &bases,
            PathRole::Path,
        );
        self.add(
            &Span::new(span.source(), range.end - inside.len()..range.end),
            inside,
            &tops,
            PathRole::Path,
        );
    }

    /// The path in template parts that start with a directory, as in `${get_repo_root()}/a`, and that directory.
    fn anchored<'e>(&self, parts: &'e [Expr]) -> Option<(&'e str, &'e Span, Vec<ProjectPath>)> {
        let [
            Expr { kind: ExprKind::Call(call), .. },
            Expr { kind: ExprKind::Literal(text), span },
            rest @ ..,
        ] = parts
        else {
            return None;
        };
        let bases = match &*call.name {
            "get_terragrunt_dir" => self.units.to_vec(),
            "get_repo_root" | "get_path_to_repo_root" => vec![ProjectPath::root()],
            // In an included file, both lead to that file.
            "get_parent_terragrunt_dir" | "path_relative_from_include"
                if !self.units.is_empty() && self.units != self.beside =>
            {
                self.beside.to_vec()
            }
            _ => return None,
        };
        let text = text.as_str()?.strip_prefix('/')?;
        Some((if rest.is_empty() { text } else { directory_part(text) }, span, bases))
    }

    fn add(&mut self, span: &Span, text: &str, bases: &[ProjectPath], role: PathRole) {
        if !text.is_empty() && !bases.is_empty() {
            self.mentions.push(PathMention {
                span: span.clone(),
                text: text.to_owned(),
                bases: bases.to_vec(),
                role,
            });
        }
    }
}
