//! Reads the blocks of one `.tm` or `.tm.hcl` file. A file is read once, however many directories import it.

use std::sync::Arc;

use super::config::{self, TerramateSetting};
use super::schema::{BlockReader, CONFIG_FILE};
use super::{Assert, Input, Output, Script, SharingBackend, Stack, Template, VendorConfig, definitions};
use super::{Reference, world::FileWorld};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Source, Span};
use crate::base::path::ProjectPath;
use crate::language::eval::{Definition, Evaluator};
use crate::language::syntax::{self, Attribute, Block, ExprKind};

/// Whether a file of this name holds Terramate's configuration.
pub(crate) fn is_config_file(name: &str) -> bool {
    !name.starts_with('.') && (name.ends_with(".tm.hcl") || name.ends_with(".tm"))
}

/// The blocks of one configuration file, by kind.
pub(crate) struct ConfigFile {
    pub path: ProjectPath,
    pub source: Arc<Source>,
    /// The `source` of each `import` block.
    pub imports: Vec<Reference>,
    pub globals: Vec<Arc<Definition>>,
    pub templates: Vec<Template>,
    pub asserts: Vec<Assert>,
    pub scripts: Vec<Script>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    pub sharing_backends: Vec<SharingBackend>,
    /// The blocks for bundles and components. They are kept as written, since they merge with those of the directory's
    /// other files.
    pub bundle_blocks: Vec<Block>,
    /// The attributes of its `terramate` blocks, apart from `run.env`.
    pub(super) settings: Vec<TerramateSetting>,
    /// The attributes of `terramate.config.run.env`.
    pub(super) run_env: Vec<Attribute>,
    pub(super) vendor: Vec<(Span, VendorConfig)>,
    /// The blocks that need an experiment, each with the experiment's name.
    pub(super) experimental: Vec<(Span, &'static str)>,
    /// The keyword of the file's first `stack` block, if it has one.
    pub(super) stack_span: Option<Span>,
    pub(super) warnings: Diagnostics,
    /// Whether a later load may reuse this file if its text is the same: it has no mistakes, and reading it called no
    /// function.
    pub(super) is_reusable: bool,
}

impl ConfigFile {
    /// A file with no blocks yet.
    pub(super) fn empty(path: ProjectPath, source: Arc<Source>) -> Self {
        Self {
            path,
            source,
            imports: Vec::new(),
            globals: Vec::new(),
            templates: Vec::new(),
            asserts: Vec::new(),
            scripts: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            sharing_backends: Vec::new(),
            bundle_blocks: Vec::new(),
            settings: Vec::new(),
            run_env: Vec::new(),
            vendor: Vec::new(),
            experimental: Vec::new(),
            stack_span: None,
            warnings: Diagnostics::default(),
            is_reusable: true,
        }
    }

    /// Parses `source`, the file at `path` in `dir`. Returns the blocks that have no errors, and separately the `stack`
    /// blocks.
    pub(super) fn read(
        world: &FileWorld,
        dir: &ProjectPath,
        path: ProjectPath,
        source: Arc<Source>,
        errors: &mut Diagnostics,
    ) -> (Self, Vec<Stack>) {
        let earlier_errors = errors.len();
        let body = errors.keep(syntax::parse_body(&source)).unwrap_or_default();
        let host_dir = dir.to_host(world.files.root());
        let mut evaluator = Evaluator::new(world, &host_dir);
        let mut file = Self::empty(path, source);
        let mut stacks = Vec::new();
        let outside_blocks = body.attributes.iter().map(|attribute| {
            let error = Diagnostic::error(format!("the attribute `{}` is outside any block", attribute.name));
            error.at(&attribute.name_span).hint("to define a global, put it in `globals { }`")
        });
        errors.extend(outside_blocks);
        for block in body.blocks {
            // These are evaluated now, and a function may read another file.
            file.is_reusable &=
                !(matches!(&*block.kind, "stack" | "sharing_backend") && calls_function(&block));
            let Some(reader) = errors.keep(BlockReader::at_top(block, &CONFIG_FILE)) else { continue };
            if reader.schema.name == "stack" {
                file.stack_span.get_or_insert_with(|| reader.block.kind_span.clone());
                stacks.reserve_exact(1);
                stacks.push(Stack::read(reader, dir, world.files.root(), &mut evaluator, errors));
            } else {
                errors.keep(file.add(reader, &mut evaluator));
            }
        }
        file.is_reusable &= errors.len() == earlier_errors;
        (file, stacks)
    }

    /// Reads a top-level block other than `stack` into the field for its kind.
    fn add(&mut self, reader: BlockReader, evaluator: &mut Evaluator) -> Result<(), Diagnostics> {
        let kind = reader.schema.name;
        let span = reader.block.kind_span.clone();
        match kind {
            "import" => self.imports.push(import_source(reader)?),
            "globals" => self.globals.extend(definitions::globals(reader)?),
            "generate_hcl" | "generate_file" => self.templates.push(Template::read(reader)?),
            "assert" => self.asserts.push(Assert::read(reader)?),
            "terramate" => config::read(reader.block, reader.schema, self)?,
            "vendor" => self.vendor.push((span.clone(), VendorConfig::read(reader)?)),
            "script" => self.scripts.push(Script::read(reader)?),
            "input" => self.inputs.push(Input::read(reader)?),
            "output" => self.outputs.push(Output::read(reader)?),
            "sharing_backend" => self.sharing_backends.push(SharingBackend::read(reader, evaluator)?),
            _ => self.bundle_blocks.push(reader.block),
        }
        match kind {
            "script" => self.experimental.push((span, "scripts")),
            "input" | "output" | "sharing_backend" => self.experimental.push((span, "outputs-sharing")),
            _ => {}
        }
        Ok(())
    }
}

/// Whether an attribute of `block` calls a function.
fn calls_function(block: &Block) -> bool {
    let mut calls = false;
    for attribute in &block.body.attributes {
        attribute.value.walk(&mut |expr| calls |= matches!(expr.kind, ExprKind::Call(_)));
    }
    calls
}

fn import_source(mut reader: BlockReader) -> Result<Reference, Diagnostics> {
    let source = reader.string("source");
    reader.finish(source)
}
