//! Reads the outputs of an instance and of its bases from the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::value::RawValue;

use super::bases::AllBases;
use super::record::InstanceStatus;
use super::{InstanceName, Layers, template};
use crate::base::diagnostic::{Diagnostic, Result, Source};

/// One entry of `terraform output -json`.
#[derive(Serialize)]
pub(crate) struct InstanceOutput {
    sensitive: bool,
    #[serde(rename = "type")]
    value_type: Box<RawValue>,
    /// The value, or `None` if it is sensitive and was not asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Box<RawValue>>,
}

impl Layers<'_> {
    /// The outputs of `name` and of its bases. Reads the store only, so it needs neither Terraform nor a lock.
    pub fn outputs(
        &self,
        name: &InstanceName,
        show_sensitive: bool,
    ) -> Result<BTreeMap<String, InstanceOutput>> {
        let record = self.record(name)?;
        if record.status != InstanceStatus::Alive {
            let status = record.status.as_str();
            self.warn(Diagnostic::warning(format!("{name} is {status}, so outputs may be missing or old")));
        }
        let bases = AllBases::below(name, &record.bases, None, &|base| self.find_record(base))?.existing;
        let outputs = bases.into_iter().chain([record]).flat_map(|record| record.state.outputs);
        let outputs = outputs.map(|(name, output)| {
            let value = (show_sensitive || !output.sensitive).then(|| output.value.unwrap_or_default());
            (name, InstanceOutput { sensitive: output.sensitive, value_type: output.kind, value })
        });
        Ok(outputs.collect())
    }
}

/// Fills a Mustache template, in which an output is `{{name.value}}`.
pub(crate) fn render(template: &Arc<Source>, outputs: &BTreeMap<String, InstanceOutput>) -> Result<String> {
    let data =
        serde_json::to_value(outputs).map_err(|_| Diagnostic::error("an output is too large a number"))?;
    let withheld = outputs.iter().filter(|(_, output)| output.value.is_none());
    template::render(template, &data, &withheld.map(|(name, _)| &**name).collect::<Vec<_>>())
}
