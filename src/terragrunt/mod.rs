//! What a Terragrunt unit reads and depends on, and where its state is, in `terraform`'s terms.
//!
//! Nothing is run, decrypted or fetched. What only a run can know is a string that holds
//! [`UNKNOWN`](crate::terraform::UNKNOWN), which stands for any text, or by itself for any value.

mod config;
mod discovery;
mod expression;
mod functions;
mod library;
mod paths;
mod state;
#[cfg(test)]
mod tests;
mod trace;
mod unit;

use std::sync::Arc;

pub(crate) use discovery::{find_units, is_unit, unfollowed_stack_files};
pub(crate) use unit::{Unit, missing_dependencies};

use self::library::Library;
use crate::files::{Files, Memo};
use crate::path::ProjectPath;
use crate::terraform::{self, Inputs, Module, Options};

/// A [`terraform::Reader`] that also knows units. It reads each shared file once.
pub(crate) struct Reader<'f> {
    code: terraform::Reader<'f>,
    library: Library<'f>,
    units: Memo<ProjectPath, Arc<Unit>>,
}

impl<'f> Reader<'f> {
    pub fn new(files: &'f dyn Files) -> Self {
        Self { code: terraform::Reader::new(files), library: Library::new(files), units: Memo::default() }
    }

    /// `dir` has a `terragrunt.hcl`. Nothing is an error: what cannot be followed warns.
    pub fn unit(&self, dir: &ProjectPath) -> Arc<Unit> {
        self.units.get(dir.clone(), || Arc::new(Unit::read(&self.library, dir)))
    }

    pub fn unit_of(&self, module: &Module) -> Option<Arc<Unit>> {
        module.is_unit.then(|| self.unit(&module.dir))
    }

    /// What the directory of `module` reads, through Terraform and through Terragrunt.
    pub fn all_inputs(&self, module: Arc<Module>, options: Options) -> Inputs {
        let Some(unit) = self.unit_of(&module) else { return self.code.inputs_of(module, options) };
        let wrapped = unit.inputs(options.existed.unwrap_or(&|_| false));
        let mut inputs = self.code.inputs_of(module, Options { wrapped: &wrapped, ..options });
        inputs.warnings.extend(unit.warnings());
        inputs
    }
}

impl<'f> std::ops::Deref for Reader<'f> {
    type Target = terraform::Reader<'f>;

    fn deref(&self) -> &Self::Target {
        &self.code
    }
}
