//! `layerform.json`: the layers, their files and their dependencies.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::parse_name;
use crate::analysis::terraform::json_error;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Source, Span, nearest};
use crate::language::syntax;

pub(crate) const MANIFEST: &str = "layerform.json";

pub(super) struct Entry {
    pub name: Text,
    pub files: Vec<Text>,
    pub dependencies: Vec<Text>,
}

pub(super) struct Text {
    pub value: String,
    pub span: Span,
}

type Object<'a> = BTreeMap<String, &'a RawValue>;

/// Reads the manifest at `path`, called `name` in messages. An unknown key is a warning, unless it looks like a misspelling.
pub(super) fn read(path: &Path, name: &str, warn: &dyn Fn(Diagnostic)) -> Result<Vec<Entry>, Diagnostics> {
    let bytes = std::fs::read(path).map_err(|cause| Diagnostic::io("read", name, &cause))?;
    let bytes = super::variable_files::without_byte_order_mark(&bytes);
    let reader = Reader { source: &syntax::decode(name, bytes.to_vec())?, warn };
    let entries = reader.entries()?;
    check_names(&entries).or_ok(entries)
}

struct Reader<'a> {
    source: &'a Arc<Source>,
    warn: &'a dyn Fn(Diagnostic),
}

impl<'a> Reader<'a> {
    fn entries(&self) -> Result<Vec<Entry>, Diagnostics> {
        let file =
            serde_json::from_str(&self.source.text).map_err(|cause| json_error(self.source, &cause))?;
        let top = self.object(file, &["layers", "$schema"])?;
        let layers: Vec<&RawValue> = self.parse(self.required(&top, "layers", file)?, "a list of layers")?;
        let mut errors = Diagnostics::default();
        let entries = layers.into_iter().filter_map(|layer| errors.keep(self.entry(layer))).collect();
        errors.or_ok(entries)
    }

    fn entry(&self, raw: &'a RawValue) -> Result<Entry> {
        let layer = self.object(raw, &["name", "files", "dependencies"])?;
        Ok(Entry {
            name: self.text(self.required(&layer, "name", raw)?)?,
            files: self.texts(self.required(&layer, "files", raw)?)?,
            dependencies: layer.get("dependencies").map_or(Ok(Vec::new()), |list| self.texts(list))?,
        })
    }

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

    fn required(&self, object: &Object<'a>, key: &str, raw: &RawValue) -> Result<&'a RawValue> {
        object
            .get(key)
            .copied()
            .ok_or_else(|| Diagnostic::error(format!("`{key}` is missing")).at(&self.span(raw)))
    }

    fn texts(&self, raw: &'a RawValue) -> Result<Vec<Text>> {
        let items: Option<Vec<&RawValue>> = self.parse(raw, "a list of strings")?;
        items.into_iter().flatten().map(|item| self.text(item)).collect()
    }

    fn text(&self, raw: &'a RawValue) -> Result<Text> {
        Ok(Text { value: self.parse(raw, "a string")?, span: self.span(raw) })
    }

    fn parse<T: Deserialize<'a>>(&self, raw: &'a RawValue, expected: &str) -> Result<T> {
        serde_json::from_str(raw.get())
            .map_err(|_| Diagnostic::error(format!("expected {expected}")).at(&self.span(raw)))
    }

    /// A raw value is a slice of the source, so its address gives its place.
    fn span(&self, raw: &RawValue) -> Span {
        let start = raw.get().as_ptr().addr() - self.source.text.as_ptr().addr();
        Span::new(self.source, start..start + raw.get().len())
    }
}

fn check_names(entries: &[Entry]) -> Diagnostics {
    let mut errors = Diagnostics::default();
    let names = || entries.iter().map(|entry| &*entry.name.value);
    for (index, Entry { name, dependencies, .. }) in entries.iter().enumerate() {
        errors.keep(parse_name(&name.value).map_err(|message| Diagnostic::error(message).at(&name.span)));
        if let Some(first) =
            entries[..index].iter().find(|it| it.name.value.eq_ignore_ascii_case(&name.value))
        {
            let error = Diagnostic::error(format!("the layer `{}` is defined twice", name.value));
            errors.push(error.at(&name.span).related(&first.name.span, "first defined here"));
        }
        for Text { value, span } in dependencies.iter().filter(|it| !names().any(|name| name == it.value)) {
            errors.push(
                Diagnostic::error(format!("there is no layer `{value}`")).at(span).suggest(value, names()),
            );
        }
    }
    errors
}
