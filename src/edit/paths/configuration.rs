//! Finds the paths in `.tm.hcl` and `.tmgen` files.

use std::collections::BTreeMap;

use super::code::CodePathFinder;
use super::{PathMention, PathRole, PathSearch, settings};
use crate::base::diagnostic::Source;
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::codegen::generate::is_generated;
use crate::codegen::project::{ConfigFile, Content, Directory, Reference, Stack};
use crate::language::syntax::{self, Block, Expr, ExprKind};

/// The paths in all of the configuration that may be edited, `terrace.hcl` included.
pub(super) fn mentions(search: &PathSearch) -> Vec<PathMention> {
    let project = search.project;
    let mut users = BTreeMap::<&ProjectPath, (&ConfigFile, Vec<&Directory>)>::new();
    for directory in project.directories() {
        for file in directory.config_files() {
            users.entry(&file.path).or_insert((file, Vec::new())).1.push(directory);
        }
    }
    let mut mentions: Vec<_> = project.written_stacks().flat_map(in_stack_block).collect();
    for (file, directories) in users.into_values() {
        let text = &file.source.text;
        if text.contains("..") || search.may_name_source(text.as_bytes()) {
            mentions.extend(in_calls_of_source(file, &directories));
            mentions.extend(in_file(
                project.files().as_ref(),
                file,
                &served_stacks(search, file, &directories),
            ));
        }
    }
    mentions.extend(settings::in_settings(project));
    mentions.retain(|mention| {
        search.may_edit(&mention.span.file())
            && !is_generated(mention.span.source().text.as_bytes(), &project.config)
    });
    mentions
}

/// The stacks that a file applies to, both now and afterwards. One that moves away from it no longer counts.
fn served_stacks<'p>(
    search: &PathSearch<'p>,
    file: &ConfigFile,
    directories: &[&Directory],
) -> Vec<&'p Stack> {
    let relocation = search.relocation;
    let below = |directory: &&Directory| {
        let dir = directory.path.clone();
        search.project.stacks_within(&dir).filter(move |stack| {
            let stays_below = relocation.apply(&stack.dir).is_within(&relocation.apply(&dir));
            // A copied file serves only the copies.
            stays_below && (!search.is_copy || relocation.includes(&stack.dir))
        })
    };
    let mut stacks: Vec<_> = directories.iter().flat_map(below).collect();
    // A `.tmgen` file is not inherited.
    stacks.retain(|stack| {
        !file.path.name().ends_with(".tmgen") || file.path.parent().as_ref() == Some(&stack.dir)
    });
    stacks
}

/// The paths in the lists of a `stack` block, such as `after` and `watch`.
fn in_stack_block(stack: &Stack) -> impl Iterator<Item = PathMention> {
    let related = [&stack.after, &stack.before, &stack.wants, &stack.wanted_by].into_iter().flatten();
    let related = related.filter(|entry| !entry.text.starts_with("tag:"));
    let watched = stack.watch.iter().map(|entry| mention(entry, &stack.dir, PathRole::Path));
    related.map(|entry| mention(entry, &stack.dir, PathRole::Stacks)).chain(watched).map(|mention| {
        // What a bundle adds is written once for all its instances.
        let is_own = mention.span.file() == stack.span.file()
            && stack.span.range().contains(&mention.span.range().start);
        if is_own { mention } else { PathMention { role: PathRole::Computed, ..mention } }
    })
}

/// Adds to `mentions` the `source` of each instance, component and `uses` block that is a path.
fn sources(block: &Block, dir: &ProjectPath, mentions: &mut Vec<PathMention>) {
    if &*block.kind == "inputs"
        || block.labels.last().is_some_and(|label| &*label.text == "inputs")
        || &*block.kind == "lets"
    {
        return;
    }
    let source = block.body.attribute("source");
    mentions.extend(source.and_then(|source| as_source(&source.value, vec![dir.clone()])));
    for inner in &block.body.blocks {
        sources(inner, dir, mentions);
    }
}

/// The paths given to `tm_source`, which start at the components that the file is part of.
fn in_calls_of_source(file: &ConfigFile, components: &[&Directory]) -> Vec<PathMention> {
    let mut mentions = Vec::new();
    if !file.source.text.contains("tm_source") {
        return mentions;
    }
    let bases: Vec<_> = components.iter().map(|directory| directory.path.clone()).collect();
    let body = syntax::parse_body(&file.source).unwrap_or_default();
    body.for_each_value(&mut |value| {
        value.walk(&mut |expr| {
            if let ExprKind::Call(call) = &expr.kind
                && &*call.name == "tm_source"
            {
                mentions.extend(call.arguments.first().and_then(|path| as_source(path, bases.clone())));
            }
        });
    });
    mentions
}

/// The path in `expr`, if that is the source of a bundle or component and is no remote address.
fn as_source(expr: &Expr, bases: Vec<ProjectPath>) -> Option<PathMention> {
    let text = expr.as_str().filter(|text| text.starts_with(['/', '.']))?;
    let role = if text.starts_with('.') { PathRole::Module } else { PathRole::Path };
    Some(PathMention { span: expr.span.clone(), text: text.to_owned(), bases, role })
}

/// The path in an evaluated `entry`. It has `role` only if it is written as a plain string, and is computed otherwise.
fn mention(entry: &Reference, base: &ProjectPath, role: PathRole) -> PathMention {
    let source = Source::new("", entry.span.text());
    let is_literal =
        syntax::parse_expression(&source).is_ok_and(|expr| matches!(expr.kind, ExprKind::String(_)));
    let role = if is_literal { role } else { PathRole::Computed };
    PathMention { span: entry.span.clone(), text: entry.text.to_string(), bases: vec![base.clone()], role }
}

/// The paths in one configuration file, which serves `stacks`: in imports, bundles, filters, templates and other
/// blocks.
fn in_file(files: &dyn Files, file: &ConfigFile, stacks: &[&Stack]) -> Vec<PathMention> {
    let dir = file.path.parent().unwrap_or_else(ProjectPath::root);
    let mut mentions: Vec<_> =
        file.imports.iter().map(|source| mention(source, &dir, PathRole::Path)).collect();
    for block in &file.bundle_blocks {
        sources(block, &dir, &mut mentions);
    }
    // The project has loaded, so the file parses, unless it is YAML.
    let body = syntax::parse_body(&file.source).unwrap_or_default();
    mentions.extend(body.blocks.iter().flat_map(settings::in_stack_filters));
    let mut search = |body: &syntax::Body, module: &[ProjectPath], stacks: &[ProjectPath]| {
        let mut finder = CodePathFinder::new(files, module, module, stacks);
        finder.body(body, "");
        mentions.extend(finder.mentions);
    };
    let all: Vec<_> = stacks.iter().map(|stack| stack.dir.clone()).collect();
    if file.path.name().ends_with(".tmgen") {
        search(&body, &all, &all);
        return mentions;
    }
    let is_done =
        |block: &Block| matches!(&*block.kind, "import" | "stack" | "bundle" | "component" | "define");
    for block in body.blocks.iter().filter(|block| !is_done(block)) {
        match file.templates.iter().find(|template| template.span == block.span) {
            Some(template) if template.is_root => search(&block.body, &[], &[ProjectPath::root()]),
            Some(template) => {
                let admitted: Vec<_> = all.iter().filter(|dir| template.admits(dir)).cloned().collect();
                let is_code = matches!(template.content, Content::Hcl(..));
                let written = admitted.iter().filter_map(|dir| dir.resolve(&template.label.text)?.parent());
                search(&block.body, &if is_code { written.collect() } else { admitted.clone() }, &admitted);
            }
            None => search(&block.body, &all, &all),
        }
    }
    mentions.extend(file.templates.iter().filter(|template| template.is_root).map(|template| {
        let span = template.label.span.clone();
        let text = template.label.text.to_string();
        PathMention { span, text, bases: vec![ProjectPath::root()], role: PathRole::Path }
    }));
    mentions
}
