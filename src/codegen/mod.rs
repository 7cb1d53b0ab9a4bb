//! From `*.tm.hcl` files to generated files: loading a project, evaluating its globals and rendering its templates.

pub(crate) mod explain;
pub(crate) mod generate;
pub(crate) mod globals;
pub(crate) mod project;
