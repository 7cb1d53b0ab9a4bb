//! Works out what a Terragrunt unit reads and depends on, and where its state is, in the terms of [`terraform`].
//!
//! Nothing is run, decrypted or fetched. What only a run can know is an unknown value.
//!
//! [`StackReader`] gives the [`Unit`] of a directory, by evaluating its `terragrunt.hcl` and the files that this
//! includes. [`StackFileGenerator`] does the same for a `terragrunt.stack.hcl`, and gives the units that it would
//! generate.

mod config;
mod dependencies;
mod discovery;
mod evaluation;
mod exclusion;
mod functions;
mod generation;
mod paths;
mod scope;
mod shared_files;
mod stack_file;
mod state;
#[cfg(test)]
mod tests;
mod unit;
mod variables;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use dependencies::{UnitDependency, missing_dependencies};
pub(crate) use discovery::{
    TemplateCatalog, find_units, hidden_units, is_unit, module_sources, unfollowed_stack_files,
};
pub(crate) use exclusion::{ExcludableAction, Exclusion};
pub(crate) use generation::{SourceDownloader, StackFileGenerator};
pub(crate) use unit::{ExtraArguments, Unit};

use self::shared_files::SharedFiles;
use crate::analysis::terraform::{
    self, InputKind, InputOptions, InputPath, InputPaths, Invocation, Module, PathForm,
};
use crate::base::files::{Files, Memo};
use crate::base::path::ProjectPath;
use crate::codegen::project::GeneratedUnit;

/// The variables of the environment whose values are known before a run.
type Environment = BTreeMap<String, String>;

/// Reads the code of any stack, be it a plain root module or a Terragrunt unit. Each shared file is read once.
///
/// It dereferences to the [`terraform::ModuleReader`] inside it, which knows nothing of Terragrunt.
pub(crate) struct StackReader<'f> {
    code: terraform::ModuleReader<'f>,
    shared: SharedFiles<'f>,
    units: Memo<(ProjectPath, Environment), Arc<Unit>>,
}

impl<'f> StackReader<'f> {
    pub fn new(files: &'f dyn Files) -> Self {
        Self {
            code: terraform::ModuleReader::new(files),
            shared: SharedFiles::new(files),
            units: Memo::default(),
        }
    }

    /// The unit in `dir`, which has a `terragrunt.hcl`, in any environment.
    /// Nothing is an error: what cannot be followed warns.
    pub fn unit(&self, dir: &ProjectPath) -> Arc<Unit> {
        self.unit_in(dir, &Invocation::default())
    }

    /// The unit in `dir`, where `get_env` gives the variables that `invocation` sets.
    pub fn unit_in(&self, dir: &ProjectPath, invocation: &Invocation) -> Arc<Unit> {
        let read = || Arc::new(Unit::read(&self.shared, dir, &invocation.environment));
        self.units.get((dir.clone(), invocation.environment.clone()), read)
    }

    /// The unit in the directory of `module`, if there is one.
    pub fn unit_of(&self, module: &Module) -> Option<Arc<Unit>> {
        module.is_unit.then(|| self.unit(&module.dir))
    }

    /// The paths that the directory of `module` reads, through Terraform and through Terragrunt.
    pub fn all_inputs(&self, module: Arc<Module>, options: InputOptions) -> InputPaths {
        if !module.is_unit {
            return self.code.inputs_of(module, options);
        }
        let no_invocation = Invocation::default();
        let invocation = options.invocation.unwrap_or(&no_invocation);
        let unit = self.unit_in(&module.dir, invocation);
        let mut wrapped = unit.inputs(options.existed.unwrap_or(&|_| false));
        if let Some(path) = self.shared.files.origin(&module.dir) {
            wrapped.push(InputPath {
                kind: InputKind::Template,
                path,
                pattern: None,
                from: None,
                span: None,
                form: PathForm::Literal,
            });
        }
        let variables = || self.variables_of_unit(&unit.dir, invocation);
        let options = InputOptions { wrapped: &wrapped, wrapper_variables: Some(&variables), ..options };
        let mut inputs = self.code.inputs_of(module, options);
        inputs.warnings.extend(unit.warnings());
        inputs.unknown_paths.extend_from_slice(unit.unknown_paths());
        inputs
    }
}

impl<'f> std::ops::Deref for StackReader<'f> {
    type Target = terraform::ModuleReader<'f>;

    fn deref(&self) -> &Self::Target {
        &self.code
    }
}

/// The paths that a generated unit reads through its stack files.
pub(crate) fn inputs_of_stack_files(unit: &GeneratedUnit) -> impl Iterator<Item = InputPath> {
    unit.reads.iter().map(|read| InputPath {
        kind: InputKind::File,
        path: read.path.clone(),
        pattern: read.pattern.clone(),
        from: None,
        span: Some(read.span.clone()),
        form: PathForm::Computed,
    })
}
