//! What a Terragrunt unit reads and depends on, and where its state is, in `terraform`'s terms.
//!
//! Nothing is run, decrypted or fetched. What only a run can know is an unknown value.

mod config;
mod dependencies;
mod discovery;
mod exclusion;
mod functions;
mod generation;
mod library;
mod paths;
mod scope;
mod stack_file;
mod state;
#[cfg(test)]
mod tests;
mod trace;
mod unit;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use dependencies::{Dependency, missing_dependencies};
pub(crate) use discovery::{
    Catalog, find_units, hidden_units, is_unit, module_sources, unfollowed_stack_files,
};
pub(crate) use exclusion::{Action, Exclusion};
pub(crate) use generation::{Downloader, Generator};
pub(crate) use unit::{ExtraArguments, Unit};

use self::library::Library;
use crate::analysis::terraform::{self, Form, Input, InputKind, Inputs, Invocation, Module, Options};
use crate::base::files::{Files, Memo};
use crate::base::path::ProjectPath;
use crate::codegen::project::GeneratedUnit;

/// The variables of the environment whose values are known before a run.
type Environment = BTreeMap<String, String>;

/// A [`terraform::Reader`] that also knows units. It reads each shared file once.
pub(crate) struct Reader<'f> {
    code: terraform::Reader<'f>,
    library: Library<'f>,
    units: Memo<(ProjectPath, Environment), Arc<Unit>>,
}

impl<'f> Reader<'f> {
    pub fn new(files: &'f dyn Files) -> Self {
        Self { code: terraform::Reader::new(files), library: Library::new(files), units: Memo::default() }
    }

    /// The unit in `dir`, which has a `terragrunt.hcl`, in any environment.
    /// Nothing is an error: what cannot be followed warns.
    pub fn unit(&self, dir: &ProjectPath) -> Arc<Unit> {
        self.unit_in(dir, &Invocation::default())
    }

    /// The unit in `dir`, where `get_env` gives the variables that `invocation` sets.
    pub fn unit_in(&self, dir: &ProjectPath, invocation: &Invocation) -> Arc<Unit> {
        let read = || Arc::new(Unit::read(&self.library, dir, &invocation.environment));
        self.units.get((dir.clone(), invocation.environment.clone()), read)
    }

    pub fn unit_of(&self, module: &Module) -> Option<Arc<Unit>> {
        module.is_unit.then(|| self.unit(&module.dir))
    }

    /// What the directory of `module` reads, through Terraform and through Terragrunt.
    pub fn all_inputs(&self, module: Arc<Module>, options: Options) -> Inputs {
        if !module.is_unit {
            return self.code.inputs_of(module, options);
        }
        let unit = self.unit_in(&module.dir, options.invocation.unwrap_or(&Invocation::default()));
        let mut wrapped = unit.inputs(options.existed.unwrap_or(&|_| false));
        if let Some(path) = self.library.files.origin(&module.dir) {
            wrapped.push(Input {
                kind: InputKind::Template,
                path,
                pattern: None,
                from: None,
                span: None,
                form: Form::Literal,
            });
        }
        let mut inputs = self.code.inputs_of(module, Options { wrapped: &wrapped, ..options });
        inputs.warnings.extend(unit.warnings());
        inputs.unknown_paths.extend_from_slice(unit.unknown_paths());
        inputs
    }
}

impl<'f> std::ops::Deref for Reader<'f> {
    type Target = terraform::Reader<'f>;

    fn deref(&self) -> &Self::Target {
        &self.code
    }
}

/// What a generated unit reads through its stack files.
pub(crate) fn inputs_of_stack_files(unit: &GeneratedUnit) -> impl Iterator<Item = Input> {
    unit.reads.iter().map(|read| Input {
        kind: InputKind::File,
        path: read.path.clone(),
        pattern: read.pattern.clone(),
        from: None,
        span: Some(read.span.clone()),
        form: Form::Computed,
    })
}
