//! Previews a Terragrunt unit.
//!
//! Terragrunt itself runs in the unit as always, with a stand-in for Terraform that gives it the planned outputs.
//! Unknown outputs become placeholders, and the inputs that those reach are made unknown again in a copy of the code.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::copy::new_copy_path;
use super::outputs::expression;
use super::placeholders::{PartlyKnown, Placeholders, common_part};
use super::rewrite::ModuleRewrite;
use super::{CannotPreview, PlannedOutputs, Upstreams, reads};
use crate::analysis::deployments::DependencyKind;
use crate::analysis::terraform::{Module, PlanValue};
use crate::base::diagnostic::Diagnostic;
use crate::base::files::Disk;
use crate::base::path::ProjectPath;
use crate::base::process::{self, Output};
use crate::deploy::client::{Call, Failure, document_in};
use crate::deploy::stack::inputs::UnknownVariables;
use crate::deploy::stack::runner::StackRunner;
use crate::deploy::stack::terragrunt::{Instructions, PlannedCopy, StandIn};

/// The planned outputs of each unit that Terragrunt may look up, by its directory.
///
/// It evaluates a dependency's own configuration too, and so looks up the dependencies of that one.
pub(in crate::deploy) type UnitOutputs = BTreeMap<ProjectPath, Arc<PlannedOutputs>>;

/// Why a unit has no preview.
pub(in crate::deploy) enum NoUnitPreview {
    /// It can be planned once the stacks that it reads are applied.
    Waits(CannotPreview),
    Fails(Failure),
}

impl<T: Into<Failure>> From<T> for NoUnitPreview {
    fn from(failure: T) -> Self {
        Self::Fails(failure.into())
    }
}

/// The outcome that the unit is deferred for `reason`.
fn waits(reason: impl Into<String>) -> NoUnitPreview {
    NoUnitPreview::Waits(CannotPreview(reason.into()))
}

/// The preview of one unit. The runner's commands go through the stand-in for as long as this lasts.
pub(in crate::deploy) struct UnitPreview {
    stand_in: StandIn,
    instructions: Instructions,
    /// The inputs that rest on an unknown output.
    unknown_inputs: BTreeMap<String, PlanValue>,
}

impl UnitPreview {
    /// Installs the stand-in for `runner`, and finds the inputs that rest on an unknown output.
    ///
    /// Call it before `init`, which already needs the outputs.
    pub fn begin(
        runner: &mut StackRunner,
        upstreams: &Upstreams,
        outputs: &UnitOutputs,
    ) -> Result<Self, NoUnitPreview> {
        // Terragrunt's errors may quote any output.
        runner.learn_secrets_of_producers();
        let named_program = runner.variable("TG_TF_PATH");
        let mut preview = Self {
            stand_in: StandIn::install(runner.session.scratch.path()).map_err(cannot_prepare)?,
            instructions: Instructions {
                program: named_program.clone().unwrap_or_else(|| runner.program.clone()),
                root: runner.tree.project().root().to_owned(),
                outputs: BTreeMap::new(),
                copy: None,
            },
            unknown_inputs: BTreeMap::new(),
        };
        crate::deploy::stack::terragrunt::generate(runner)?;
        runner.env.insert("TG_TF_PATH".to_owned(), preview.stand_in.program().display().to_string());
        runner.env.insert("TG_DEPENDENCY_FETCH_OUTPUT_FROM_STATE".to_owned(), "false".to_owned());
        runner.env.insert("TG_NO_DEPENDENCY_FETCH_OUTPUT_FROM_STATE".to_owned(), "true".to_owned());

        let configuration = preview.render(runner, upstreams, outputs, Placeholders::High)?;
        if outputs.values().any(|planned| planned.has_unknown()) {
            let twin = preview.render(runner, upstreams, outputs, Placeholders::Low)?;
            preview.unknown_inputs = unknown_inputs(&common_part(&configuration, &twin))?;
        }
        let own_program = configuration.get("terraform_binary").as_str().filter(|name| !name.is_empty());
        if let Some(program) = own_program.filter(|_| named_program.is_none()) {
            preview.instructions.program = program.to_owned();
            preview.instruct()?;
        }
        Ok(preview)
    }

    /// Passes the present instructions to the stand-in.
    fn instruct(&self) -> Result<(), Diagnostic> {
        self.stand_in.instruct(&self.instructions).map_err(cannot_prepare)
    }

    /// The unit's whole configuration, as Terragrunt evaluates it with the planned outputs.
    fn render(
        &mut self,
        runner: &StackRunner,
        upstreams: &Upstreams,
        outputs: &UnitOutputs,
        placeholders: Placeholders,
    ) -> Result<PlanValue, NoUnitPreview> {
        let printed = |(dir, planned): (&ProjectPath, &Arc<PlannedOutputs>)| {
            (dir.to_string(), planned.as_printed(placeholders))
        };
        self.instructions.outputs = outputs.iter().map(printed).collect();
        self.instruct()?;
        let rendered = render(runner);
        process::check_stop()?;

        let rendered = rendered.map_err(|failure| {
            // An object has all of its attributes, even while their values are unknown.
            let is_misspelt = failure.stderr.contains("does not have an attribute named");
            if !is_misspelt && outputs.values().any(|planned| planned.has_unknown()) {
                return waits("Terragrunt needs the value of one that is not known yet");
            }
            NoUnitPreview::Fails(failure)
        });
        let was_asked = |dir: &ProjectPath| self.stand_in.was_asked_about(dir);
        // Terragrunt stops at the first dependency that fails, so a failure says nothing of the others.
        let has_gone_around = match &rendered {
            Ok(_) => !dependency_dirs(runner, upstreams).all(was_asked),
            Err(_) => !outputs.is_empty() && !outputs.keys().any(was_asked),
        };
        if has_gone_around && (rendered.is_ok() || outputs.values().any(|planned| !planned.has_state)) {
            return Err(waits("Terragrunt does not fetch them in a way that terrace can stand in for"));
        }
        rendered
    }

    /// Has the unit planned in a copy of its code, if that must differ. Call it after `init`, which brings the code.
    ///
    /// Returns `variables`, which come from `input` blocks, with those that unknown inputs reach.
    pub fn rewrite_code(
        &mut self,
        runner: &StackRunner,
        upstreams: &Upstreams,
        mut variables: UnknownVariables,
    ) -> Result<UnknownVariables, NoUnitPreview> {
        let mut reads = reads::to_replace(runner, upstreams).map_err(NoUnitPreview::Waits)?;
        if reads.is_empty() && self.unknown_inputs.is_empty() && variables.is_empty() {
            return Ok(variables);
        }
        let root = runner.tree.project().root();
        let working_dir = ProjectPath::from_host(root, &runner.working_dir())
            .ok_or_else(|| waits("Terragrunt keeps its code outside the project"))?;
        // Terragrunt has copied the code with the modules around it.
        let as_downloaded =
            |dir: &ProjectPath| working_dir.resolve_clamped(&dir.relative_to(runner.code_dir()));
        for read in &mut reads {
            read.module = as_downloaded(&read.module);
        }
        let mut dirs: Vec<ProjectPath> =
            runner.local_modules().iter().map(|it| as_downloaded(&it.dir)).collect();
        dirs.sort_unstable();
        dirs.dedup();
        let disk = Disk::new(root);
        let modules: Vec<Module> = dirs.iter().map(|dir| Module::read(&disk, dir)).collect();
        let mut defaults = BTreeMap::new();
        let root_module = modules.iter().filter(|module| module.dir == working_dir);
        for (name, partly) in root_module.flat_map(|module| self.partly_known_variables(module)) {
            defaults.insert(name.clone(), expression(&partly.known, &serde_json::Value::Null));
            variables.insert(name, partly.expression);
        }

        let mut files: Vec<_> = upstreams.values().map(|planned| planned.stand_in_state()).collect();
        let none = BTreeMap::new();
        for module in &modules {
            let is_root = module.dir == working_dir;
            let rewrite = ModuleRewrite {
                module,
                reads: reads.iter().filter(|read| read.module == module.dir).collect(),
                variables: if is_root { &variables } else { &none },
                defaults: if is_root { &defaults } else { &none },
                root_module: &working_dir,
                project_root: root,
            };
            files.extend(rewrite.changed_files().map_err(NoUnitPreview::Waits)?);
        }
        self.instructions.copy = Some(PlannedCopy {
            root: new_copy_path(&runner.session.scratch, root).map_err(cannot_prepare)?,
            working_dir: working_dir.to_string(),
            files: files.into_iter().map(|file| (file.path.to_string(), file.content)).collect(),
            withheld_variables: defaults.keys().cloned().collect(),
        });
        self.instruct()?;
        Ok(variables)
    }

    /// The variables that an unknown input reaches, by their names.
    fn partly_known_variables(&self, root_module: &Module) -> BTreeMap<String, PartlyKnown> {
        let mut variables = BTreeMap::new();
        for block in root_module.code().blocks_of("variable") {
            let Some(name) = block.labels.first().map(|label| label.text.to_string()) else { continue };
            let Some(value) = self.unknown_inputs.get(&name) else { continue };
            let constraint = block.body.attribute("type").map(|attribute| &attribute.value);
            let partly = PartlyKnown::new(&format!("var.{name}"), value, constraint);
            variables.insert(name, partly);
        }
        variables
    }
}

impl Drop for UnitPreview {
    fn drop(&mut self) {
        if let Some(copy) = &self.instructions.copy {
            _ = std::fs::remove_dir_all(&copy.root);
        }
    }
}

fn cannot_prepare(cause: std::io::Error) -> Diagnostic {
    Diagnostic::io("prepare", "a preview", &cause)
}

/// The directories of the units among `upstreams` that the runner's unit has a `dependency` on.
fn dependency_dirs<'r>(
    runner: &'r StackRunner,
    upstreams: &'r Upstreams,
) -> impl Iterator<Item = &'r ProjectPath> {
    let dependencies = runner.tree.dependencies().of(runner.deployment.id).iter();
    let owners = dependencies.filter(|it| it.kind == DependencyKind::UnitOutputs).flat_map(|it| &it.owners);
    owners
        .filter(|owner| upstreams.contains_key(owner))
        .map(|&owner| &runner.tree.selection.all[owner].stack.dir)
}

/// Runs `terragrunt render`.
fn render(runner: &StackRunner) -> Result<PlanValue, Failure> {
    /// `run_cmd` may print documents of its own.
    #[derive(Deserialize)]
    struct Configuration {
        #[serde(rename = "terraform_binary")]
        _program: String,
    }

    let words = ["render", "--json"].map(str::to_owned);
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    let output = Output { stdout: &mut stdout, stderr: &mut stderr };
    let exit_code = runner.launch_with(&Call { words: &words, env: &[] }, &[], output)?;
    let printed = String::from_utf8_lossy(&stdout);
    let document = document_in::<Configuration>(&printed).filter(|_| exit_code == 0);
    match document.and_then(|(_, text)| serde_json::from_str::<&RawValue>(text).ok()) {
        Some(json) => Ok(PlanValue::from_json(json)),
        None => Err(Failure {
            stderr: anstream::adapter::strip_str(String::from_utf8_lossy(&stderr).trim()).to_string(),
            ..Failure::new("Terragrunt cannot evaluate the unit with the planned outputs of its dependencies")
        }),
    }
}

/// The inputs of a configuration that have an unknown part. Nothing else in it may have one.
fn unknown_inputs(configuration: &PlanValue) -> Result<BTreeMap<String, PlanValue>, NoUnitPreview> {
    let sections = configuration.as_object().into_iter().flatten();
    for (name, _) in sections.filter(|(_, section)| section.has_unknown()) {
        // These matter only through the other sections.
        if !matches!(name.as_str(), "inputs" | "locals" | "dependency") {
            return Err(waits(format!("its `{name}` needs one that is not known yet")));
        }
    }
    if *configuration == PlanValue::Unknown || *configuration.get("inputs") == PlanValue::Unknown {
        return Err(waits("the names of its inputs rest on one that is not known yet"));
    }
    let inputs = configuration.get("inputs").as_object().into_iter().flatten();
    Ok(inputs.filter(|(_, value)| value.has_unknown()).map(|(name, it)| (name.clone(), it.clone())).collect())
}
