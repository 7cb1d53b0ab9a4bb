//! Finds the backend that a unit gives to Terraform.

use std::collections::BTreeMap;

use super::config::EvaluatedConfig;
use super::{StackReader, Unit};
use crate::analysis::terraform::{Backend, Invocation, Module, is_terraform_file};
use crate::base::diagnostic::Span;
use crate::codegen::project::Config;
use crate::language::syntax::Name;
use crate::language::value::Value;

/// The values of the blocks that may name a backend.
pub(super) struct StateSettings {
    remote_state: Option<(Value, Span)>,
    /// The `generate` blocks, by label.
    generated: BTreeMap<Name, (Value, Span)>,
}

impl StateSettings {
    pub fn new(configs: &[EvaluatedConfig]) -> Self {
        let with_span = |config: &EvaluatedConfig, names: &[&str]| {
            let value = config.get(names)?;
            let value = if config.is_certain { value.clone() } else { Value::unknown() };
            Some((value, config.span(names)?.clone()))
        };
        let generated = configs.iter().flat_map(|config| {
            config
                .names(&["generate"])
                .filter_map(move |name| Some((name.into(), with_span(config, &["generate", name])?)))
        });
        let remote_state = configs.iter().rev().find_map(|config| with_span(config, &["remote_state"]));
        Self { remote_state, generated: generated.collect() }
    }

    /// The first backend in a Terraform file that a `generate` block writes.
    fn generated_backend(&self) -> Option<Backend> {
        self.generated.values().find_map(|(block, span)| {
            let name = block.get("path")?.as_str()?;
            if !is_terraform_file(name) || block.get("disable").and_then(Value::as_bool) == Some(true) {
                return None;
            }
            Some(Backend { span: span.clone(), ..Backend::in_text(name, &block.get("contents")?.outline())? })
        })
    }
}

impl StackReader<'_> {
    /// Whether a file that cannot be read, or a source that is not in the project, leaves its backend in doubt.
    pub fn may_hide_a_backend(&self, module: &Module) -> bool {
        let is_in_doubt = |unit: &Unit| {
            let has_backend = unit.state.remote_state.is_some() || unit.state.generated_backend().is_some();
            !unit.errors.is_empty() || !(has_backend || unit.source.is_some() || module.has_code())
        };
        module.may_hide_a_backend() || self.unit_of(module).is_some_and(|unit| is_in_doubt(&unit))
    }

    /// The backend that counts in the directory of `module`, be it a unit or not.
    pub fn backend(&self, module: &Module, config: &Config) -> Option<Backend> {
        self.backend_in(module, config, &Invocation::default())
    }

    /// Like [`Self::backend`], where `get_env` gives the variables that `invocation` sets.
    pub fn backend_in(&self, module: &Module, config: &Config, invocation: &Invocation) -> Option<Backend> {
        if !module.is_unit {
            return module.backend(config);
        }
        let unit = self.unit_in(&module.dir, invocation);
        let in_code = (unit.state.generated_backend().or_else(|| module.backend(config)))
            .or_else(|| self.module(unit.source.as_ref()?).backend(config));
        let Some((block, span)) = &unit.state.remote_state else { return in_code };
        let kind = block.get("backend").and_then(Value::as_str);
        let kind = kind.unwrap_or("unknown");
        // Without `generate`, the settings are given to `init`, and complete the block in the code.
        let completed =
            in_code.filter(|it| it.kind == kind && block.get("generate").is_none_or(Value::is_null));
        let settings = completed.map(|backend| backend.settings).unwrap_or_default();
        let mut backend = Backend { kind: kind.to_owned(), settings, span: span.clone() };
        let given = block.get("config").unwrap_or(block);
        if given.is_unknown() {
            backend.set("path", &Value::unknown());
        }
        for (name, value) in given.as_fields().into_iter().flat_map(|fields| fields.iter()) {
            // The path of the checkout is no part of a location.
            let inside = value.as_str().and_then(|path| self.shared.files.inside(path.as_ref()));
            backend.set(name, &inside.map_or_else(|| value.clone(), |path| path.as_str().into()));
        }
        Some(backend)
    }
}
