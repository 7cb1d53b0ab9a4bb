//! Declares every block and attribute of the configuration, once.
//!
//! The loader validates against these declarations, the language server completes and describes from them, and
//! `docs/configuration.md` is written from them.

mod bundles;
mod reader;
mod settings;
mod stacks;
mod templates;
mod terramate;
#[cfg(test)]
mod tests;

pub(crate) use self::bundles::INSTANCE_FILE;
pub(super) use self::reader::{BlockReader, in_same_directory, repeated};
pub(crate) use self::settings::SETTINGS;
pub(crate) use self::templates::DYNAMIC;

/// The blocks that a `.tm` or `.tm.hcl` file may hold.
pub(crate) static CONFIG_FILE: BlockSchema = block("", "").blocks(&[
    &stacks::STACK,
    &stacks::GLOBALS,
    &stacks::IMPORT,
    &templates::GENERATE_HCL,
    &templates::GENERATE_FILE,
    &templates::ASSERT,
    &terramate::TERRAMATE,
    &stacks::SCRIPT,
    &stacks::SHARING_BACKEND,
    &stacks::OUTPUT,
    &stacks::INPUT,
    &terramate::VENDOR,
    &bundles::DEFINE,
    &bundles::ENVIRONMENT,
    &bundles::BUNDLE,
    &bundles::COMPONENT,
    &bundles::SCAFFOLD,
]);

/// The declaration of a kind of block.
pub(crate) struct BlockSchema {
    pub name: &'static str,
    /// The description in the manual and in editors.
    pub doc: &'static str,
    pub labels: Labels,
    pub attributes: &'static [AttributeSchema],
    pub blocks: &'static [&'static BlockSchema],
    pub contents: Contents,
    /// Whether the block is accepted only for Terramate's sake, and has no effect.
    pub is_ignored: bool,
    /// Whether the block merges with the others of its kind in a directory. Labels and nesting are then interchangeable
    /// in it.
    pub merges: bool,
    /// An example that shows all that the block can hold. Only a block at the top of a file has one.
    pub example: &'static str,
}

/// The labels that a block takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Labels {
    None,
    /// Exactly one label, with its meaning.
    One(&'static str),
    /// Any number of labels, with their meaning.
    Many(&'static str),
}

/// What a block may hold besides what it declares.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Contents {
    /// Nothing else.
    Declared,
    /// Attributes that the user names.
    Assignments,
    /// Any attributes and blocks, at any depth.
    Code,
}

/// The declaration of an attribute.
pub(crate) struct AttributeSchema {
    pub name: &'static str,
    pub doc: &'static str,
    pub kind: Kind,
    pub role: Role,
}

/// Whether an attribute must be set, and whether it has an effect.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Optional,
    Required,
    /// The attribute is only for people to read.
    Remark,
    /// The attribute works, but another has replaced it.
    Outdated,
    /// The attribute is accepted only for Terramate's sake.
    Ignored,
}

/// The kind of value that an attribute takes, which tells editors what to complete and link.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Any,
    Bool,
    /// A bool, `"on"` or `"off"`.
    Switch,
    String,
    /// One of these strings.
    OneOf(&'static [&'static str]),
    /// One of these words, without quotes.
    Keyword(&'static [&'static str]),
    /// Strings, drawn from these if there are any.
    Strings(&'static [&'static str]),
    /// A list of tags.
    Tags,
    /// Directories of stacks and `tag:` filters.
    Stacks,
    /// The id of a stack.
    StackId,
    /// A file or directory of the project, or a list of them.
    Paths,
    /// The type of an input.
    Type,
}

/// A block with no labels, attributes or inner blocks. The methods of [`BlockSchema`] add those.
const fn block(name: &'static str, doc: &'static str) -> BlockSchema {
    BlockSchema {
        name,
        doc,
        labels: Labels::None,
        attributes: &[],
        blocks: &[],
        contents: Contents::Declared,
        is_ignored: false,
        merges: false,
        example: "",
    }
}

const fn ignored_block(name: &'static str) -> BlockSchema {
    BlockSchema { is_ignored: true, ..block(name, NO_EFFECT) }
}

const NO_EFFECT: &str = "Accepted for Terramate's sake. It has no effect.";

const fn optional(name: &'static str, kind: Kind, doc: &'static str) -> AttributeSchema {
    AttributeSchema { name, doc, kind, role: Role::Optional }
}

const fn required(name: &'static str, kind: Kind, doc: &'static str) -> AttributeSchema {
    AttributeSchema { name, doc, kind, role: Role::Required }
}

const fn remark(name: &'static str, kind: Kind, doc: &'static str) -> AttributeSchema {
    AttributeSchema { name, doc, kind, role: Role::Remark }
}

const fn outdated(name: &'static str, kind: Kind, doc: &'static str) -> AttributeSchema {
    AttributeSchema { name, doc, kind, role: Role::Outdated }
}

const fn ignored(name: &'static str, kind: Kind) -> AttributeSchema {
    AttributeSchema { name, doc: NO_EFFECT, kind, role: Role::Ignored }
}

impl BlockSchema {
    const fn label(self, meaning: &'static str) -> Self {
        Self { labels: Labels::One(meaning), ..self }
    }

    const fn labels(self, meaning: &'static str) -> Self {
        Self { labels: Labels::Many(meaning), ..self }
    }

    const fn attributes(self, attributes: &'static [AttributeSchema]) -> Self {
        Self { attributes, ..self }
    }

    const fn blocks(self, blocks: &'static [&'static Self]) -> Self {
        Self { blocks, ..self }
    }

    const fn holding(self, contents: Contents) -> Self {
        Self { contents, ..self }
    }

    const fn merging(self) -> Self {
        Self { merges: true, ..self }
    }

    const fn example(self, example: &'static str) -> Self {
        Self { example: example.trim_ascii(), ..self }
    }

    pub fn attribute(&self, name: &str) -> Option<&'static AttributeSchema> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    pub fn block(&self, kind: &str) -> Option<&'static Self> {
        self.blocks.iter().copied().find(|block| block.name == kind)
    }

    /// The names of the block's attributes, then those of its inner blocks.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        let blocks = self.blocks.iter().map(|block| block.name);
        self.attributes.iter().map(|attribute| attribute.name).chain(blocks)
    }
}

/// The position in the schema that a walk through nested blocks has reached.
#[derive(Clone, Copy)]
pub(crate) struct SchemaPosition {
    /// The declaration of the innermost block.
    pub schema: &'static BlockSchema,
    /// Whether this block or one around it merges, so that labels count as nested blocks.
    merges: bool,
    /// Whether the next word is the name of a merging block, which may come as a label or as a nested block.
    pub awaits_name: bool,
}

impl SchemaPosition {
    /// The position at the top of a file that `schema` describes.
    pub fn top(schema: &'static BlockSchema) -> Self {
        Self { schema, merges: schema.merges, awaits_name: false }
    }

    /// The position inside a block of this `kind` and `labels`, or `None` if no such block may stand here.
    pub fn enter<'a>(self, kind: &str, mut labels: impl Iterator<Item = &'a str>) -> Option<Self> {
        let inside = self.step(kind)?;
        if inside.merges { labels.try_fold(inside, Self::step) } else { Some(inside) }
    }

    /// The position after `word`, which is a block's kind or a label.
    fn step(self, word: &str) -> Option<Self> {
        if self.awaits_name {
            return Some(Self { awaits_name: false, ..self });
        }
        let Some(schema) = self.schema.block(word) else {
            return (self.schema.contents == Contents::Code).then_some(self);
        };
        let merges = self.merges || schema.merges;
        Some(Self { schema, merges, awaits_name: merges && schema.labels != Labels::None })
    }
}
