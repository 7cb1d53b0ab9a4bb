//! The outputs of an instance and of its bases.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;

use super::lineage::Lineage;
use super::record::Status;
use super::{InstanceName, Layers, template};
use crate::base::diagnostic::{Diagnostic, Result, Source};

/// One entry of `terraform output -json`.
#[derive(Serialize)]
pub(crate) struct Output {
    sensitive: bool,
    #[serde(rename = "type")]
    value_type: Box<RawValue>,
    /// `None` if it is withheld.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Box<RawValue>>,
}

impl Layers<'_> {
    /// Reads the store only, so it needs neither Terraform nor a lock.
    pub fn outputs(&self, name: &InstanceName, show_sensitive: bool) -> Result<BTreeMap<String, Output>> {
        let record = self.record(name)?;
        if record.status != Status::Alive {
            let status = record.status.as_str();
            self.warn(Diagnostic::warning(format!("{name} is {status}, so outputs may be missing or old")));
        }
        let bases = Lineage::below(name, &record.bases, None, &|base| self.find_record(base))?.existing;
        let outputs = bases.into_iter().chain([record]).flat_map(|record| record.state.outputs);
        let outputs = outputs.map(|(name, output)| {
            let value = (show_sensitive || !output.sensitive).then(|| output.value.unwrap_or_default());
            (name, Output { sensitive: output.sensitive, value_type: output.kind, value })
        });
        Ok(outputs.collect())
    }
}

/// Fills a Mustache template, in which an output is `{{name.value}}`.
pub(crate) fn render(
    template: &std::sync::Arc<Source>,
    outputs: &BTreeMap<String, Output>,
) -> Result<String> {
    let data =
        serde_json::to_value(outputs).map_err(|_| Diagnostic::error("an output is too large a number"))?;
    let withheld = outputs.iter().filter(|(_, output)| output.value.is_none());
    template::render(template, &data, &withheld.map(|(name, _)| &**name).collect::<Vec<_>>())
}
