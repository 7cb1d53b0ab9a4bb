//! Reads the manifest `layerform.json`, which lists the layers with their files and dependencies.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::parse_name;
use super::variable_files::without_byte_order_mark;
use crate::analysis::terraform::json_error;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Source, Span, nearest};
use crate::language::syntax;

pub(crate) const MANIFEST: &str = "layerform.json";

/// One layer as the manifest lists it.
pub(super) struct LayerEntry {
    pub name: ManifestString,
    /// Paths and glob patterns, from the manifest's directory.
    pub files: Vec<ManifestString>,
    pub dependencies: Vec<ManifestString>,
}

/// A string of the manifest, with its position for errors.
pub(super) struct ManifestString {
    pub value: String,
    pub span: Span,
}

type Object<'a> = BTreeMap<String, &'a RawValue>;

/// Reads the manifest at `path`, called `name` in messages. An unknown key is a warning, unless it looks like a
/// misspelling.
pub(super) fn read(
    path: &Path,
    name: &str,
    warn: &dyn Fn(Diagnostic),
) -> Result<Vec<LayerEntry>, Diagnostics> {
    let bytes = std::fs::read(path).map_err(|cause| Diagnostic::io("read", name, &cause))?;
    let bytes = without_byte_order_mark(&bytes);
    let reader = ManifestReader { source: &syntax::decode(name, bytes.to_vec())?, warn };
    let entries = reader.entries()?;
    check_names(&entries).or_ok(entries)
}

/// Takes the manifest apart as raw JSON values, so that each error can point into the source.
struct ManifestReader<'a> {
    source: &'a Arc<Source>,
    warn: &'a dyn Fn(Diagnostic),
}

impl<'a> ManifestReader<'a> {
    fn entries(&self) -> Result<Vec<LayerEntry>, Diagnostics> {
        let file =
            serde_json::from_str(&self.source.text).map_err(|cause| json_error(self.source, &cause))?;
        let top = self.object(file, &["layers", "$schema"])?;
        let layers: Vec<&RawValue> = self.parse(self.required(&top, "layers", file)?, "a list of layers")?;
        let mut errors = Diagnostics::default();
        let entries = layers.into_iter().filter_map(|layer| errors.keep(self.entry(layer))).collect();
        errors.or_ok(entries)
    }

    fn entry(&self, raw: &'a RawValue) -> Result<LayerEntry> {
        let layer = self.object(raw, &["name", "files", "dependencies"])?;
        Ok(LayerEntry {
            name: self.text(self.required(&layer, "name", raw)?)?,
            files: self.texts(self.required(&layer, "files", raw)?)?,
            dependencies: layer.get("dependencies").map_or(Ok(Vec::new()), |list| self.texts(list))?,
        })
    }

    /// Parses an object whose known keys are `keys`, and reports any other.
    fn object(&self, raw: &'a RawValue, keys: &[&str]) -> Result<Object<'a>> {
        let object: Object = self.parse(raw, "an object")?;
        for (key, value) in object.iter().filter(|(key, _)| !keys.contains(&key.as_str())) {
            // With `dependancies` ignored, the layer would be built without its bases.
            let missing = keys.iter().copied().filter(|known| !object.contains_key(*known));
            if let Some(meant) = nearest(key, missing) {
                let error = Diagnostic::error(format!("there is no key `{key}`")).at(&self.span(value));
                return Err(error.hint(format!("did you mean `{meant}`?")));
            }
            let warning = Diagnostic::warning(format!("the unknown key `{key}` is ignored"));
            (self.warn)(warning.at(&self.span(value)).suggest(key, keys.iter().copied()));
        }
        Ok(object)
    }

    /// The value of `key` in `object`, or an error at `raw`, the object's source.
    fn required(&self, object: &Object<'a>, key: &str, raw: &RawValue) -> Result<&'a RawValue> {
        object
            .get(key)
            .copied()
            .ok_or_else(|| Diagnostic::error(format!("`{key}` is missing")).at(&self.span(raw)))
    }

    fn texts(&self, raw: &'a RawValue) -> Result<Vec<ManifestString>> {
        let items: Option<Vec<&RawValue>> = self.parse(raw, "a list of strings")?;
        items.into_iter().flatten().map(|item| self.text(item)).collect()
    }

    fn text(&self, raw: &'a RawValue) -> Result<ManifestString> {
        Ok(ManifestString { value: self.parse(raw, "a string")?, span: self.span(raw) })
    }

    fn parse<T: Deserialize<'a>>(&self, raw: &'a RawValue, expected: &str) -> Result<T> {
        serde_json::from_str(raw.get())
            .map_err(|_| Diagnostic::error(format!("expected {expected}")).at(&self.span(raw)))
    }

    /// The position of `raw` in the source. A raw value is a slice of the source, so its address tells that.
    fn span(&self, raw: &RawValue) -> Span {
        let start = raw.get().as_ptr().addr() - self.source.text.as_ptr().addr();
        Span::new(self.source, start..start + raw.get().len())
    }
}

/// An error for each name that is invalid or repeated, and for each dependency that is not defined.
fn check_names(entries: &[LayerEntry]) -> Diagnostics {
    let mut errors = Diagnostics::default();
    let names = || entries.iter().map(|entry| &*entry.name.value);
    for (index, LayerEntry { name, dependencies, .. }) in entries.iter().enumerate() {
        errors.keep(parse_name(&name.value).map_err(|message| Diagnostic::error(message).at(&name.span)));
        if let Some(first) =
            entries[..index].iter().find(|it| it.name.value.eq_ignore_ascii_case(&name.value))
        {
            let error = Diagnostic::error(format!("the layer `{}` is defined twice", name.value));
            errors.push(error.at(&name.span).related(&first.name.span, "first defined here"));
        }
        for ManifestString { value, span } in
            dependencies.iter().filter(|it| !names().any(|name| name == it.value))
        {
            errors.push(
                Diagnostic::error(format!("there is no layer `{value}`")).at(span).suggest(value, names()),
            );
        }
    }
    errors
}
