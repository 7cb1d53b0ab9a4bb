//! `configure`: check the layers of a manifest, and publish them.

use std::path::Path;

use super::definition::{DEFINITIONS, Definition, Definitions};
use super::manifest::{self, Entry};
use super::name::list;
use super::workspace::{Part, Workspace};
use super::{Action, Event, Layers, sources};
use crate::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::path::clean;

impl Layers<'_> {
    /// Replaces the published layers with those of `manifest`. Instances keep the files that they have.
    pub fn configure(&self, manifest: &Path) -> Result<Definitions, Diagnostics> {
        let path = clean(&self.working_dir.join(manifest));
        let warn = |warning| self.warn(warning);
        let entries = manifest::read(&path, &manifest.display().to_string(), &warn)?;
        let base = path.parent().unwrap_or(self.working_dir);

        let mut errors = Diagnostics::default();
        let layers = entries.iter().filter_map(|entry| errors.keep(sources::load(entry, base, &warn)));
        let layers: Vec<_> = layers.collect();
        for layer in &layers {
            errors.keep(check_blocks(layer));
        }
        let definitions =
            Definitions::ordered(errors.or_ok(layers)?).map_err(|names| cycle(&names, &entries))?;
        definitions.layers.iter().try_for_each(|layer| self.validate(layer, &definitions))?;

        self.store.update(DEFINITIONS, |published: &mut Definitions| {
            std::mem::replace(&mut published.layers, definitions.layers.clone()) != definitions.layers
        })?;
        self.warn_of_orphans(&definitions)?;
        Ok(definitions)
    }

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

    fn validate(&self, layer: &Definition, definitions: &Definitions) -> Result<(), Diagnostics> {
        self.user.notify(Event::Validating { layer: &layer.name });
        let session = self.session("configure".into())?;
        let lineage = definitions.ancestors(layer).into_iter().chain([layer]);
        let parts: Vec<_> = lineage.map(Part::unspawned).collect();
        let workspace = Workspace::write(&session.dir, &parts, Action::Spawn)?;
        let driver = self.driver(&workspace.root)?;
        let validated = driver.run("init", &[]).and_then(|_| driver.run("validate", &[]));
        validated.map_err(|error| {
            workspace
                .with_origins(error)
                .note(format!("in the layer `{}`; nothing was published", layer.name))
        })?;
        Ok(())
    }
}

pub(super) fn check_blocks(layer: &Definition) -> Result<(), Diagnostics> {
    layer.configs()?.values().flat_map(|config| config.forbidden_blocks()).collect::<Diagnostics>().or_ok(())
}

fn cycle(names: &[String], entries: &[Entry]) -> Diagnostic {
    let error = Diagnostic::error(format!("layers depend on each other: {}", names.join(" -> ")));
    let first = entries.iter().filter(|entry| Some(&entry.name.value) == names.first());
    first.fold(error, |error, entry| error.at(&entry.name.span))
}
