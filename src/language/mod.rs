//! The two languages that terrace reads: HCL with Terramate's functions, and YAML that is merged.

pub(crate) mod config_merge;
pub(crate) mod eval;
pub(crate) mod syntax;
pub(crate) mod value;
