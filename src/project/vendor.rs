//! The `vendor` block.

use super::schema::Reader;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::eval::Evaluator;
use crate::path::ProjectPath;
use crate::syntax::{Block, Body, Name};

#[derive(Clone, Default)]
pub(crate) struct VendorConfig {
    /// `vendor.dir`, if it is set.
    pub dir: Option<ProjectPath>,
    /// `manifest.default.files`: gitignore patterns for the files that others vendor from this repository.
    pub files: Option<Vec<Name>>,
}

impl VendorConfig {
    /// Where vendored modules go.
    pub fn dir(&self) -> ProjectPath {
        self.dir.clone().unwrap_or_else(|| ProjectPath::root().child("modules"))
    }

    pub(super) fn read(block: Block) -> Result<Self, Diagnostics> {
        let mut reader = Reader::new(block);
        let dir = reader.optional("dir").and_then(|expr| {
            let text = reader
                .errors
                .keep(Evaluator::without_functions().evaluate_string(&expr, "dir"))
                .filter(|text| !text.is_empty())?;
            let dir = ProjectPath::root().resolve(&text).filter(|_| text.starts_with('/'));
            reader.errors.keep(dir.ok_or_else(|| {
                Diagnostic::error("`dir` must be a path from the project's root, such as \"/modules\"")
                    .at(&expr.span)
            }))
        });
        let files = reader
            .at_most_one("manifest")
            .and_then(|manifest| reader.errors.keep(manifest_files(manifest))?);
        reader.finish(Some(Self { dir, files }))
    }
}

fn manifest_files(manifest: Block) -> Result<Option<Vec<Name>>, Diagnostics> {
    let mut manifest = Reader::new(manifest);
    let files = manifest.at_most_one("default").and_then(|default| {
        let mut default = Reader::new(default);
        let files = default.optional("files");
        let files = files.and_then(|expr| {
            default.errors.keep(Evaluator::without_functions().evaluate_strings(&expr, "files"))
        });
        manifest.errors.keep(default.finish(Some(files)))?
    });
    manifest.finish(Some(files))
}

/// The manifest in a configuration file of a downloaded module, whose other blocks are none of our business.
pub(crate) fn parse_vendor_manifest(body: Body) -> Result<Option<Vec<Name>>, Diagnostics> {
    let block = body.blocks.into_iter().find(|block| &*block.kind == "vendor");
    Ok(block.map(VendorConfig::read).transpose()?.and_then(|config| config.files))
}
