//! Reads the `vendor` block.

use super::schema::{BlockReader, CONFIG_FILE};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::path::ProjectPath;
use crate::language::syntax::{Body, Name};

/// The settings of a `vendor` block.
#[derive(Clone, Default)]
pub(crate) struct VendorConfig {
    /// The value of `vendor.dir`, if it is set.
    pub dir: Option<ProjectPath>,
    /// The value of `manifest.default.files`: gitignore patterns for the files that others vendor from this repository.
    pub files: Option<Vec<Name>>,
}

impl VendorConfig {
    /// The directory that vendored modules go to.
    pub fn dir(&self) -> ProjectPath {
        self.dir.clone().unwrap_or_else(|| ProjectPath::root().child("modules"))
    }

    pub(super) fn read(mut reader: BlockReader) -> Result<Self, Diagnostics> {
        let dir = reader.string("dir").filter(|dir| !dir.text.is_empty()).and_then(|given| {
            let dir = ProjectPath::root().resolve(&given.text);
            if dir.is_none() || !given.text.starts_with('/') {
                let message = "`dir` must be a path from the project's root, such as \"/modules\"";
                reader.errors.push(Diagnostic::error(message).at(&given.span));
            }
            dir
        });
        let files = reader
            .at_most_one("manifest")
            .and_then(|manifest| reader.errors.keep(manifest_files(manifest))?);
        reader.finish(Some(Self { dir, files }))
    }
}

/// The `default.files` of a `manifest` block, if it is set.
fn manifest_files(mut manifest: BlockReader) -> Result<Option<Vec<Name>>, Diagnostics> {
    let files = manifest.at_most_one("default").and_then(|mut default| {
        let files = default.strings("files").map(|files| files.into_iter().map(|file| file.text).collect());
        manifest.errors.keep(default.finish(Some(files)))?
    });
    manifest.finish(Some(files))
}

/// The `manifest.default.files` in a configuration file of a downloaded module. The file's other blocks are ignored.
pub(crate) fn parse_vendor_manifest(body: Body) -> Result<Option<Vec<Name>>, Diagnostics> {
    let Some(block) = body.blocks.into_iter().find(|block| &*block.kind == "vendor") else { return Ok(None) };
    Ok(VendorConfig::read(BlockReader::at_top(block, &CONFIG_FILE)?)?.files)
}
