//! Adopts a plain Terraform or Terragrunt tree as it is: its root modules become stacks, and `terrace.hcl` gets their
//! deployments.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::Init;
use super::file_names::scaffold_of;
use super::proposal::Proposal;
use crate::analysis::deployments::{Dependencies, Deployments, EnvMode};
use crate::analysis::terraform::{Backend, BackendLocation, local_states};
use crate::analysis::terragrunt::{TemplateCatalog, is_unit};
use crate::base::diagnostic::{Diagnostic, Diagnostics, listing};
use crate::base::files::{Glob, Overlay};
use crate::base::path::ProjectPath;
use crate::codegen::generate::Generation;
use crate::codegen::project::{Project, SETTINGS_FILE};
use crate::edit::create::{self, Attributes, NewStack};
use crate::edit::roots::{Reason, Roots};
use crate::edit::units::UnitStacks;
use crate::language::syntax::{self, quote};

impl Init {
    /// Works out the files that adopt the tree at `within`. `excluded` has patterns from the project's root.
    pub fn adoption(project: &Project, within: &ProjectPath, excluded: &[Glob]) -> Result<Self, Diagnostics> {
        let is_excluded =
            |path: &ProjectPath| excluded.iter().any(|glob| path.ancestors().any(|dir| glob.is_match(dir)));
        let mut init = Self::default();
        let roots = Roots::find(project, within);
        init.warn_of_passed_over(project, &roots, &is_excluded);
        let catalog = TemplateCatalog::of(project);
        let has_stack_files = catalog.live.iter().any(|dir| dir.is_within(within) && !is_excluded(dir));
        let mut text = String::new();
        let mut with_generated_units = None;
        if has_stack_files {
            text.push_str("terragrunt {\ngenerated_units = true\n}\n");
            with_generated_units = with_settings(project, &text)?;
        }
        let units = UnitStacks::new(
            with_generated_units.as_ref().unwrap_or(project),
            within,
            &|dir| !is_excluded(dir),
            &Attributes::default(),
        )?;
        init.warnings.extend(units.warnings);
        let is_terragrunts = |dir: &ProjectPath| {
            units.sources.contains(dir)
                || catalog.covers(dir)
                || project.directory(dir.as_str()).is_some_and(is_unit)
        };
        let mut dirs: Vec<_> =
            roots.found.into_iter().filter(|dir| !is_excluded(dir) && !is_terragrunts(dir)).collect();
        let scaffolds = init.leave_out_scaffolds(project, &mut dirs);
        let conflicts: Diagnostics =
            dirs.iter().filter_map(|dir| create::already_there(project, dir)).collect();
        conflicts.or_ok(())?;
        let stacks = dirs.into_iter().map(|dir| NewStack::new(project.root(), dir, &Attributes::default()));
        let stacks = stacks.chain(units.stacks.into_iter().map(Ok)).collect::<Result<Vec<_>, _>>()?;
        let adopted = create::preview(with_generated_units.as_ref().unwrap_or(project), &stacks)?;
        if adopted.stacks().is_empty() {
            let error = Diagnostic::error(format!(
                "there is no root module in {within}: no directory configures a backend or a provider"
            ));
            init.warnings.push(error.hint("`terrace create DIR` makes any directory a stack, and `terrace init --backend` starts a new layout"));
            return Err(init.warnings);
        }
        init.files.extend(stacks.iter().map(|stack| (stack.file(), stack.text.clone())));

        let Proposal { blocks, warnings } = Proposal::new(&adopted, &is_excluded);
        init.warnings.extend(warnings);
        text += &blocks;
        if !excluded.is_empty() {
            let paths = excluded.iter().map(|glob| quote(glob.as_str())).join(", ");
            text += &format!(
                "\nchanges {{\nignore = [{paths}]\n}}\n\ncheck {{\ndisable \"unmanaged-root\" {{\npaths = [{paths}]\n}}\n}}\n"
            );
        }
        if !scaffolds.is_empty() {
            let paths = scaffolds.iter().map(|dir| quote(&globset::escape(dir.as_str()))).join(", ");
            text += &format!("\ncheck {{\ndisable \"unmanaged-root\" {{\npaths = [{paths}]\n}}\n}}\n");
        }
        if text.is_empty() {
            text.push_str("# terrace's settings go here. This project needs none so far.\n");
        }
        init.add_unless_present(
            project,
            ProjectPath::root().child(SETTINGS_FILE),
            syntax::format(text.trim_start()).unwrap_or(text),
        );

        let mut files = Overlay::new(project.files().clone());
        for (path, text) in &init.files {
            files.write(path, text.as_str());
        }
        init.warn_of_open_points(&project.reload(Arc::new(files))?)?;
        Ok(init)
    }

    /// Takes from `roots` those that are only there to be copied: they lie in a directory such as `templates`, and name
    /// no state of their own. Returns those directories of scaffolds.
    fn leave_out_scaffolds(
        &mut self,
        project: &Project,
        roots: &mut Vec<ProjectPath>,
    ) -> BTreeSet<ProjectPath> {
        let files = project.files().as_ref();
        let has_state = |dir: &ProjectPath| {
            let backend = Backend::of(files, dir, &project.config);
            BackendLocation::of(backend.as_ref(), dir).is_definite() || !local_states(files, dir).is_empty()
        };
        let left_out: Vec<_> =
            roots.extract_if(.., |dir| scaffold_of(dir).is_some() && !has_state(dir)).collect();
        if !left_out.is_empty() {
            let warning =
                Diagnostic::warning("these root modules seem to be scaffolds, and are not made stacks");
            self.warnings
                .push(warning.note(listing(&left_out)).hint("`terrace create DIR` makes one a stack"));
        }
        left_out.iter().filter_map(scaffold_of).collect()
    }

    /// Warns of each directory that might be taken for a root module, but does not become a stack.
    fn warn_of_passed_over(
        &mut self,
        project: &Project,
        roots: &Roots,
        is_excluded: &dyn Fn(&ProjectPath) -> bool,
    ) {
        let is_wanted =
            |error: &&Diagnostic| error.span.as_ref().is_none_or(|span| !is_excluded(&span.file()));
        let hint = "if its directory is a root module, fix it and try again; if not, pass `--exclude`";
        self.warnings.extend(
            roots.broken.iter().filter(is_wanted).map(|error| error.clone().into_warning().hint(hint)),
        );
        for (dir, reason) in roots.passed_over.iter().filter(|(dir, _)| !is_excluded(dir)) {
            if let Reason::CalledBy(caller) = reason {
                self.warnings.push(Diagnostic::warning(format!(
                    "{dir} is not made a stack: {caller} calls it as a module"
                )));
            }
            if let Reason::LinkedFrom(other) = reason {
                let message = format!(
                    "{dir} is not made a stack: it only holds files that are linked to, as from {other}"
                );
                self.warnings.push(Diagnostic::warning(message));
            }
            if matches!(reason, Reason::NoSign) && !local_states(project.files().as_ref(), dir).is_empty() {
                let message =
                    format!("{dir} has a state, but is not made a stack: it has no backend and no provider");
                self.warnings
                    .push(Diagnostic::warning(message).hint(format!("`terrace create {dir}` makes it one")));
            }
        }
    }

    /// Warns of what the adopted `project` still needs: shared states, state reads that match no stack, and code that
    /// is not generated.
    fn warn_of_open_points(&mut self, project: &Project) -> Result<(), Diagnostics> {
        let all = Deployments::new(project, EnvMode::Unknown)?;
        if let Err(errors) = all.refuse_shared_state(&Vec::from_iter(project.stacks())) {
            self.warnings.extend(errors.into_iter().map(Diagnostic::into_warning));
        }
        let graph = Dependencies::new(&all, project.listed_files());
        let mut unmatched: Vec<_> =
            graph.iter().filter(|read| read.owners.is_empty()).map(|read| read.span.to_string()).collect();
        unmatched.sort();
        unmatched.dedup();
        if !unmatched.is_empty() {
            let warning = Diagnostic::warning("these state reads match no other stack, and so order nothing")
                .note(listing(&unmatched));
            self.warnings.push(warning.hint(
                "if the state is one of this project's, give its stack a deployment, or name it in `after`",
            ));
        }
        if !Generation::new(project, &ProjectPath::root()).directories.is_empty() {
            let warning =
                Diagnostic::warning("templates apply to the stacks, and their code has not been generated");
            self.warnings.push(warning.hint(
                "`terrace generate --diff` shows it; `terrace check` says whether it would move a state",
            ));
        }
        Ok(())
    }
}

/// The project with `settings` as its `terrace.hcl`, or `None` if it has that file already, since it is never changed.
fn with_settings(project: &Project, settings: &str) -> Result<Option<Project>, Diagnostics> {
    let path = ProjectPath::root().child(SETTINGS_FILE);
    if project.files().link_target(&path).is_ok() {
        return Ok(None);
    }
    let mut files = Overlay::new(project.files().clone());
    files.write(&path, settings);
    project.reload(Arc::new(files)).map(Some)
}
