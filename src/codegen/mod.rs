//! Turns `*.tm.hcl` files into generated files: it loads a project, evaluates its globals and renders its
//! templates.

pub(crate) mod explain;
pub(crate) mod generate;
pub(crate) mod globals;
pub(crate) mod project;
