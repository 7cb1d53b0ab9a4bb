//! Implements `configure`, which checks the layers of a manifest and publishes them.

use std::path::Path;

use super::definition::{DEFINITIONS, Definition, Definitions};
use super::manifest::{self, LayerEntry};
use super::name::list;
use super::root_module::{LayerToWrite, RootModule};
use super::sources::Checkout;
use super::variable_files::{self, VariableFile};
use super::{Action, Event, Layers, sources};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::path::clean;

impl Layers<'_> {
    /// Replaces the published layers with those of `manifest`. Instances keep the files that they have.
    pub fn configure(&self, manifest: &Path) -> Result<Definitions, Diagnostics> {
        let path = clean(&self.working_dir.join(manifest));
        let warn = |warning| self.warn(warning);
        let entries = manifest::read(&path, &manifest.display().to_string(), &warn)?;
        let base = path.parent().unwrap_or(self.working_dir);

        let mut errors = Diagnostics::default();
        // Which directories hold variable files for layers depends on where the layers are.
        let layer_dirs: Vec<_> =
            entries.iter().filter_map(|entry| sources::directory_of(entry, base)).collect();
        let layer_dirs: Vec<&str> = layer_dirs.iter().map(String::as_str).collect();
        // A file that cannot be read is for the command that needs its values to report.
        let variable_files: Vec<_> =
            variable_files::find(self.working_dir, &layer_dirs).into_iter().flatten().collect();
        let checkout = Checkout { base, variable_files: &variable_files, warn: &warn };
        let layers: Vec<_> =
            entries.iter().filter_map(|entry| errors.keep(sources::load(entry, &checkout))).collect();
        for layer in &layers {
            errors.keep(check_blocks(layer));
        }
        let definitions =
            Definitions::ordered(errors.or_ok(layers)?).map_err(|names| cycle(&names, &entries))?;
        for layer in &definitions.layers {
            self.validate(layer, &definitions, &variable_files)?;
        }

        self.store.update(DEFINITIONS, |published: &mut Definitions| {
            std::mem::replace(&mut published.layers, definitions.layers.clone()) != definitions.layers
        })?;
        self.warn_of_orphans(&definitions)?;
        Ok(definitions)
    }

    /// Warns of instances whose layer is not among `definitions`.
    fn warn_of_orphans(&self, definitions: &Definitions) -> Result<()> {
        let mut orphans = self.instance_names()?;
        orphans.retain(|name| definitions.find(&name.layer).is_none());
        for instances in orphans.chunk_by(|a, b| a.layer == b.layer) {
            let layer = &instances[0].layer;
            self.warn(
                Diagnostic::warning(format!("`{layer}` is no longer published, but has {}", list(instances)))
                    .note("they keep their resources, and cannot be refreshed")
                    .hint(format!("publish the layer again, or run {}", instances[0].command("kill"))),
            );
        }
        Ok(())
    }

    /// Runs `init` and `validate` on `layer` together with the layers that it depends on.
    fn validate(
        &self,
        layer: &Definition,
        definitions: &Definitions,
        variable_files: &[VariableFile],
    ) -> Result<(), Diagnostics> {
        self.user.notify(Event::Validating { layer: &layer.name });
        let session = self.session("configure".into())?;
        let with_bases = definitions.ancestors(layer).into_iter().chain([layer]);
        let parts: Vec<_> = with_bases.map(LayerToWrite::unspawned).collect();
        let root_module = RootModule::write(&session.dir, &parts, Action::Spawn)?;
        let terraform = self.terraform_in(&root_module.root)?;
        // OpenTofu lets variables choose modules. Both programs read this file unasked, and only if they need it.
        variable_files::write_for_validation(variable_files, &root_module)?;
        let validated =
            terraform.run(|client| client.init(&[], &[]).and_then(|()| client.run("validate", &[], &[])));
        validated.map_err(|error| {
            root_module
                .with_origins(error)
                .note(format!("in the layer `{}`; nothing was published", layer.name))
        })?;
        Ok(())
    }
}

/// Refuses the blocks that a layer cannot have, such as `backend` and `import`.
pub(super) fn check_blocks(layer: &Definition) -> Result<(), Diagnostics> {
    layer.configs()?.values().flat_map(|config| config.forbidden_blocks()).collect::<Diagnostics>().or_ok(())
}

/// The error for a cycle through the layers `names`, placed at the first one's entry in the manifest.
fn cycle(names: &[String], entries: &[LayerEntry]) -> Diagnostic {
    let error = Diagnostic::error(format!("layers depend on each other: {}", names.join(" -> ")));
    match entries.iter().find(|entry| Some(&entry.name.value) == names.first()) {
        Some(first) => error.at(&first.name.span),
        None => error,
    }
}
