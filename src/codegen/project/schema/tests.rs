//! Writes `docs/configuration.md` from the declarations, and holds their examples to the loader.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::{BlockSchema, CONFIG_FILE, INSTANCE_FILE, Kind, Labels, Role, SETTINGS, SchemaPosition};
use crate::base::diagnostic::Source;
use crate::base::path::ProjectPath;
use crate::codegen::generate::Generation;
use crate::codegen::project::tests::{in_memory, lines};
use crate::language::syntax::{self, Body};

const INTRODUCTION: &str = "# Configuration

terrace reads every `*.tm` and `*.tm.hcl` file of a project, and [`terrace.hcl`](#terracehcl) at its root. This page
lists what they may hold. [Generating code](generation.md) explains globals and templates,
[Bundles and components](bundles.md) explains bundles, and [Functions](functions.md) lists the `tm_` functions.

The examples fit together into one project. In the tables, `a.b` is `b` inside the block `a`, and `{}` marks a block.
";

fn documented(file: &BlockSchema) -> impl Iterator<Item = &'static BlockSchema> {
    file.blocks.iter().copied().filter(|block| !block.is_ignored)
}

/// The text of `docs/configuration.md` as it is written. Each block is described once; where it stands again, the page
/// points back.
#[derive(Default)]
struct Page {
    text: String,
    described: Vec<(&'static BlockSchema, String)>,
    ignored: BTreeSet<String>,
}

impl Page {
    fn file(&mut self, title: &str, introduction: &str, file: &'static BlockSchema) {
        self.described.extend(documented(file).map(|block| (block, block.name.to_owned())));
        let links: Vec<_> = documented(file).map(|block| format!("`{}`", block.name)).collect();
        write!(self.text, "\n## {title}\n\n{introduction}{}.\n", links.join(", ")).unwrap();
        for block in documented(file) {
            write!(self.text, "\n### `{}`\n", block.name).unwrap();
            self.section(block, "hcl");
        }
        let ignored = file.blocks.iter().filter(|block| block.is_ignored);
        self.ignored.extend(ignored.map(|block| block.name.to_owned()));
    }

    fn section(&mut self, block: &'static BlockSchema, language: &str) {
        write!(self.text, "\n{}\n\n```{language}\n{}\n```\n", description(block), block.example).unwrap();
        self.text.push_str("\n| Name | Meaning |\n|---|---|\n");
        self.rows(block.name, "", block);
    }

    fn rows(&mut self, top: &str, prefix: &str, block: &'static BlockSchema) {
        for attribute in block.attributes {
            let name = format!("{prefix}{}", attribute.name);
            if attribute.role == Role::Ignored {
                self.ignore(top, &name);
                continue;
            }
            let need = if attribute.role == Role::Required { "Required. " } else { "" };
            let choices = match attribute.kind {
                Kind::OneOf(words) => format!(" One of `{}`.", words.join("`, `")),
                Kind::Strings(words @ [_, ..]) => format!(" Any of `{}`.", words.join("`, `")),
                _ => String::new(),
            };
            writeln!(self.text, "| `{name}` | {need}{}{choices} |", attribute.doc).unwrap();
        }
        for &inner in block.blocks {
            let name = format!("{prefix}{}", inner.name);
            if inner.is_ignored {
                self.ignore(top, &name);
            } else if let Some((_, first)) = self.described.iter().find(|(it, _)| std::ptr::eq(*it, inner)) {
                writeln!(self.text, "| `{name} {{}}` | As `{first}`. |").unwrap();
            } else {
                self.described.push((inner, format!("{top}.{name}")));
                writeln!(self.text, "| `{name} {{}}` | {} |", description(inner)).unwrap();
                self.rows(top, &format!("{name}."), inner);
            }
        }
    }

    fn ignore(&mut self, top: &str, name: &str) {
        self.ignored.insert(format!("{top}.{name}"));
    }
}

fn description(block: &BlockSchema) -> String {
    match block.labels {
        Labels::None | Labels::One("its name") => block.doc.to_owned(),
        Labels::One(meaning) => format!("{} The label is {meaning}.", block.doc),
        Labels::Many(meaning) => format!("{} The labels are {meaning}.", block.doc),
    }
}

#[test]
fn the_page_is_current() {
    let mut page = Page { text: INTRODUCTION.to_owned(), ..Page::default() };
    page.file("`*.tm.hcl`", "The blocks are Terramate's: ", &CONFIG_FILE);
    page.text.push_str("\n## `*.tm.yml`\n");
    page.section(&INSTANCE_FILE, "yaml");
    page.file(
        "`terrace.hcl`",
        "Terramate ignores this file, which holds what only terrace knows: ",
        &SETTINGS,
    );
    let ignored = Vec::from_iter(page.ignored).join("`, `");
    write!(
        page.text,
        "\n## Accepted without effect\n\nTerramate's cloud and prompts use these: `{ignored}`.\n"
    )
    .unwrap();
    crate::tests::assert_page_is_current("configuration.md", &page.text);
}

#[test]
fn the_examples_make_a_project_that_generates() {
    let directory_for = |name| match name {
        "stack" | "input" | "component" => "shop",
        "output" => "network",
        "define" => "catalogue",
        _ => "",
    };
    let named =
        |block: &BlockSchema| (format!("{}/{}.tm.hcl", directory_for(block.name), block.name), block.example);
    let examples: Vec<_> = documented(&CONFIG_FILE).map(named).collect();
    let settings: Vec<_> = documented(&SETTINGS).map(|block| block.example).collect();
    let settings = settings.join("\n");
    let mut files = vec![
        ("terrace.hcl", &*settings),
        ("billing.tm.yml", INSTANCE_FILE.example),
        ("network/stack.tm.hcl", "stack {\n  id = \"network\"\n}"),
        ("imports/empty.tm.hcl", ""),
        ("catalogue/name.tm.hcl", "generate_file \"name.txt\" {\n  content = component.input.name.value\n}"),
    ];
    files.extend(examples.iter().map(|(name, text)| (&**name, *text)));
    let project = in_memory(&files).unwrap_or_else(|errors| panic!("{}", lines(&errors)));
    assert_eq!(lines(&project.warnings), "");
    let generation = Generation::new(&project, &ProjectPath::root());
    assert_eq!(lines(&generation.errors()), "");
    let written: Vec<_> = generation.changes().map(|change| change.path.as_str()).collect();
    let expected = [
        "/shop/main.tf",
        "/shop/name.txt",
        "/network/sharing.tf",
        "/network/stack.json",
        "/stacks.txt",
        "/prod/orders/name.txt",
        "/dev/billing/name.txt",
    ];
    assert!(expected.iter().all(|path| written.contains(path)), "{written:?}");
}

/// A block, and the name of one of its attributes or else nothing.
type Item = (*const BlockSchema, &'static str);

fn collect_shown(place: SchemaPosition, body: &Body, shown: &mut BTreeSet<Item>) {
    let declared = body.attributes.iter().filter_map(|attribute| place.schema.attribute(&attribute.name));
    shown.extend(declared.map(|attribute| (&raw const *place.schema, attribute.name)));
    for block in &body.blocks {
        let enter =
            |count| place.enter(&block.kind, block.labels[..count].iter().map(|it| &*it.text)).unwrap();
        shown.extend((0..=block.labels.len()).map(|count| (&raw const *enter(count).schema, "")));
        collect_shown(enter(block.labels.len()), &block.body, shown);
    }
}

/// The loader refuses an attribute that it does not read, so this also proves that it reads all that is declared.
#[test]
fn the_examples_show_every_block_and_attribute() {
    let mut shown = BTreeSet::new();
    for file in [&CONFIG_FILE, &SETTINGS] {
        for block in documented(file) {
            let source = Source::new(&ProjectPath::root().child("example"), format!("{}\n", block.example));
            collect_shown(SchemaPosition::top(file), &syntax::parse_body(&source).unwrap(), &mut shown);
            assert_eq!(syntax::format(&source.text).unwrap(), source.text);
        }
    }
    let mut pending: Vec<_> = documented(&CONFIG_FILE).chain(documented(&SETTINGS)).collect();
    let mut seen = BTreeSet::new();
    let mut missing = Vec::new();
    while let Some(block) = pending.pop() {
        if !seen.insert(&raw const *block) {
            continue;
        }
        let current = block.attributes.iter().filter(|it| !matches!(it.role, Role::Ignored | Role::Outdated));
        let names = current.map(|attribute| attribute.name).chain([""]);
        let unshown = names.filter(|name| !shown.contains(&(&raw const *block, *name)));
        missing.extend(unshown.map(|name| format!("{}.{name}", block.name)));
        pending.extend(documented(block));
    }
    assert_eq!(missing, [""; 0], "add these to the example of their outermost block");
}
