//! Parses the files of one module directory, and indexes what they define.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::names::is_override_file;
use super::{Module, json};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Source, Span};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::language::syntax::{self, Attribute, Block, Body, Expr, Name};

/// One Terraform file, as far as it could be read.
pub(super) struct ModuleFile {
    pub path: ProjectPath,
    /// The file's text. If it cannot be decoded, this is a lossy copy, and `error` says why.
    pub source: Arc<Source>,
    pub error: Option<Diagnostic>,
}

impl ModuleFile {
    /// Reads the file at `path`. A failure is kept in `error`.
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

/// The top-level blocks of a module, from files in JSON or native syntax, as far as they can be parsed.
#[derive(Default)]
pub(crate) struct ModuleCode {
    /// The blocks of all files, with those of override files last. They are not merged.
    pub blocks: Vec<Block>,
    /// One error for each broken file. Blocks salvaged from such a file have the right lines, but not the right
    /// offsets.
    pub errors: Diagnostics,
    /// The expressions in force for each local, variable default and argument of a module call.
    definitions: FxHashMap<(DefiningBlock, Name), Vec<Expr>>,
}

/// The block that a definition stands in.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum DefiningBlock {
    Locals,
    /// The `variable` block of this name.
    Variable(Name),
    /// The `module` block of this name.
    Call(Name),
}

impl ModuleCode {
    /// Reads and parses the Terraform files in `dir`.
    pub fn read(files: &dyn Files, dir: &ProjectPath) -> Self {
        Self::of_files(&Module::read(files, dir).files)
    }

    /// Parses `files`, with override files last. A broken file gives an error, and what can be salvaged of it.
    pub(super) fn of_files(files: &[ModuleFile]) -> Self {
        let mut code = Self::default();
        let (overrides, plain): (Vec<_>, Vec<_>) =
            files.iter().partition(|file| is_override_file(file.path.name()));
        for ModuleFile { path, source, error } in plain.into_iter().chain(overrides) {
            let parsed = match error {
                Some(error) => Err(error.clone()),
                None => parse_blocks(source),
            };
            let salvage = if path.name().ends_with(".json") { json::salvage } else { salvage };
            let blocks = code.errors.keep(parsed).unwrap_or_else(|| salvage(source));
            // Terraform does not read `.tofu` files, so what they override may still be in force.
            let replaces = is_override_file(path.name()) && !path.name().contains(".tofu");
            for block in &blocks {
                code.define(block, replaces);
            }
            code.blocks.extend(blocks);
        }
        code
    }

    /// Indexes the attributes of `block`. If it `replaces`, they displace earlier definitions rather than join them.
    fn define(&mut self, block: &Block, replaces: bool) {
        let holder = match (&*block.kind, block.labels.first()) {
            ("locals", _) => DefiningBlock::Locals,
            ("variable", Some(label)) => DefiningBlock::Variable(label.text.clone()),
            ("module", Some(label)) => DefiningBlock::Call(label.text.clone()),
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

    /// The expressions that the attribute `name` of a block may have. There are several if files disagree and either
    /// may be in force, as with a `.tf` file and its `.tofu` twin.
    pub(super) fn definitions(&self, holder: DefiningBlock, name: &str) -> &[Expr] {
        self.definitions.get(&(holder, name.into())).map_or(&[], Vec::as_slice)
    }

    /// The top-level blocks of one kind, such as `resource`.
    pub fn blocks_of<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Block> {
        self.blocks.iter().filter(move |block| &*block.kind == kind)
    }
}

/// Recovers what it can from a file with syntax errors.
///
/// The file is cut at each line that looks like the header of a top-level block. A piece that parses is kept. Of one
/// that does not, the header is kept, with each line that parses by itself.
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
        if !is_top_level {
            return None;
        }
        parse(line, &format!("{header}{{}}"))?.blocks.pop()
    };
    let mut headers = (0..lines.len()).filter_map(|line| Some((line, header(line)?))).peekable();
    let mut blocks = Vec::new();
    while let Some((start, mut block)) = headers.next() {
        let end = headers.peek().map_or(lines.len(), |(next, _)| *next);
        if let Some(body) = parse(start, &lines[start..end].join("\n")) {
            blocks.extend(body.blocks);
            continue;
        }
        for Body { attributes, blocks: one_line_blocks } in
            (start..end).filter_map(|line| parse(line, lines[line]))
        {
            block.body.attributes.extend(attributes);
            blocks.extend(one_line_blocks);
        }
        blocks.push(block);
    }
    blocks
}

/// A syntax error as a warning, for commands that go on with the rest of the file.
pub(super) fn broken_file_warning(error: &Diagnostic) -> Diagnostic {
    error.clone().into_warning().note("only the parts of this file that can be read are followed")
}

/// The span of `part`, a slice of the source's own text.
pub(super) fn span_of(source: &Arc<Source>, part: &str) -> Span {
    let start = part.as_ptr().addr().saturating_sub(source.text.as_ptr().addr());
    Span::new(source, start..start + part.len())
}
