//! The parsed files of one module directory.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::names::is_override_file;
use super::{Module, json};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Source, Span};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::language::syntax::{self, Attribute, Block, Body, Expr, Name};

/// One Terraform file, as far as it could be read.
pub(super) struct File {
    pub path: ProjectPath,
    /// If the file is not text, this stands in for it, and `error` says why.
    pub source: Arc<Source>,
    pub error: Option<Diagnostic>,
}

impl File {
    pub fn read(files: &dyn Files, path: ProjectPath) -> Self {
        match syntax::read_source(files, &path) {
            Ok(source) => Self { path, source, error: None },
            Err(error) => {
                let bytes = files.read(&path, syntax::MAX_FILE_BYTES).unwrap_or_default();
                Self { source: Source::new(&path, String::from_utf8_lossy(&bytes)), path, error: Some(error) }
            }
        }
    }
}

/// The top-level blocks of a file in either syntax.
pub(crate) fn parse_blocks(source: &Arc<Source>) -> Result<Vec<Block>> {
    if source.name.ends_with(".json") { json::blocks(source) } else { Ok(syntax::parse_body(source)?.blocks) }
}

/// The values of a variable file in either syntax.
pub(crate) fn parse_variables(source: &Arc<Source>) -> Result<Vec<Attribute>> {
    if source.name.ends_with(".json") {
        json::attributes(source)
    } else {
        Ok(syntax::parse_body(source)?.attributes)
    }
}

/// What can be read of a module, in JSON or native syntax.
#[derive(Default)]
pub(crate) struct Code {
    /// Those of override files come last.
    pub blocks: Vec<Block>,
    /// One for each broken file. What was saved from such a file has the right lines, but not the right offsets.
    pub errors: Diagnostics,
    /// The expressions in force for each local, variable default and argument of a module call.
    definitions: FxHashMap<(Holder, Name), Vec<Expr>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Holder {
    Locals,
    Variable(Name),
    Call(Name),
}

impl Code {
    pub fn read(files: &dyn Files, dir: &ProjectPath) -> Self {
        Self::of_files(&Module::read(files, dir).files)
    }

    pub(super) fn of_files(files: &[File]) -> Self {
        let mut code = Self::default();
        let (overrides, plain): (Vec<_>, Vec<_>) =
            files.iter().partition(|file| is_override_file(file.path.name()));
        for File { path, source, error } in plain.into_iter().chain(overrides) {
            let parsed = error.clone().map_or_else(|| parse_blocks(source), Err);
            let salvage = if path.name().ends_with(".json") { json::salvage } else { salvage };
            let blocks = code.errors.keep(parsed).unwrap_or_else(|| salvage(source));
            // Terraform does not read `.tofu` files, so what they override may still be in force.
            let replaces = is_override_file(path.name()) && !path.name().contains(".tofu");
            blocks.iter().for_each(|block| code.define(block, replaces));
            code.blocks.extend(blocks);
        }
        code
    }

    fn define(&mut self, block: &Block, replaces: bool) {
        let holder = match (&*block.kind, block.labels.first()) {
            ("locals", _) => Holder::Locals,
            ("variable", Some(label)) => Holder::Variable(label.text.clone()),
            ("module", Some(label)) => Holder::Call(label.text.clone()),
            _ => return,
        };
        for attribute in &block.body.attributes {
            let known = self.definitions.entry((holder.clone(), attribute.name.clone())).or_default();
            if replaces {
                known.clear();
            }
            known.push(attribute.value.clone());
        }
    }

    pub(super) fn definitions(&self, holder: Holder, name: &str) -> &[Expr] {
        self.definitions.get(&(holder, name.into())).map_or(&[], Vec::as_slice)
    }

    pub fn blocks_of<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Block> {
        self.blocks.iter().filter(move |block| &*block.kind == kind)
    }
}

/// The blocks of a broken file that parse by themselves, and of the others each line that does.
fn salvage(source: &Arc<Source>) -> Vec<Block> {
    // Each piece is parsed behind as many line breaks as come before it, which takes quadratic time.
    const MOST_LINES: usize = 5000;
    let parse = |line: usize, piece: &str| {
        let padding = "\n".repeat(if line < MOST_LINES { line } else { 0 });
        syntax::parse_body(&Source::new(&**source, format!("{padding}{piece}\n"))).ok()
    };
    let lines: Vec<&str> = source.text.lines().collect();
    let header = |line: usize| {
        let (header, _) = lines[line].split_once('{').filter(|(header, _)| !header.contains('='))?;
        let kind = header.split([' ', '\t', '"']).next()?;
        let is_top_level = syntax::is_identifier(kind) || header.trim_start().starts_with("module ");
        is_top_level.then(|| parse(line, &format!("{header}{{}}")))??.blocks.pop()
    };
    let mut headers = (0..lines.len()).filter_map(|line| Some((line, header(line)?))).peekable();
    let mut blocks = Vec::new();
    while let Some((start, mut block)) = headers.next() {
        let end = headers.peek().map_or(lines.len(), |(next, _)| *next);
        if let Some(body) = parse(start, &lines[start..end].join("\n")) {
            blocks.extend(body.blocks);
            continue;
        }
        for Body { attributes, blocks: whole } in (start..end).filter_map(|line| parse(line, lines[line])) {
            block.body.attributes.extend(attributes);
            blocks.extend(whole);
        }
        blocks.push(block);
    }
    blocks
}

pub(super) fn broken_file_warning(error: &Diagnostic) -> Diagnostic {
    error.clone().into_warning().note("only the parts of this file that can be read are followed")
}

/// The span of `part`, a slice of the source's own text.
pub(super) fn span_of(source: &Arc<Source>, part: &str) -> Span {
    let start = part.as_ptr().addr().saturating_sub(source.text.as_ptr().addr());
    Span::new(source, start..start + part.len())
}
