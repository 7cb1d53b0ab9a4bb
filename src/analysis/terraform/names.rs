//! Which files of a directory Terraform and OpenTofu load.

/// The files that make a directory a unit of Terragrunt.
pub(crate) const UNIT_FILES: [&str; 2] = ["terragrunt.hcl", "terragrunt.hcl.json"];

/// The name without `.tf` or `.tofu`, or either with `.json`.
fn stem(name: &str) -> Option<&str> {
    if name.starts_with('.') {
        return None;
    }
    let native = name.strip_suffix(".json").unwrap_or(name);
    native.strip_suffix(".tf").or_else(|| native.strip_suffix(".tofu"))
}

pub(crate) fn is_terraform_file(name: &str) -> bool {
    stem(name).is_some()
}

/// `path` may have directories in front.
pub(crate) fn is_override_file(path: &str) -> bool {
    let stem = path.rsplit(['/', '\\']).next().and_then(stem);
    stem.is_some_and(|stem| stem == "override" || stem.ends_with("_override"))
}

/// The name of the file that OpenTofu reads in place of this one, if it is there.
pub(crate) fn tofu_twin(name: &str) -> Option<String> {
    let stem = stem(name)?;
    Some(format!("{stem}.tofu{}", name[stem.len()..].strip_prefix(".tf")?))
}

/// Whether a root module's file of this name gives variables without being asked for.
pub(crate) fn is_automatic_variable_file(name: &str) -> bool {
    let native = name.strip_suffix(".json").unwrap_or(name);
    native == "terraform.tfvars" || native.ends_with(".auto.tfvars")
}

/// The state of the `local` backend, and the directory that has one for each further workspace.
pub(crate) const LOCAL_STATE: &str = "terraform.tfstate";
pub(crate) const WORKSPACE_STATES: &str = "terraform.tfstate.d";

/// The file to which Terraform writes a state that the backend has refused.
pub(crate) const ERRORED_STATE: &str = "errored.tfstate";

/// Whether this names a state, or a copy, lock or directory of one.
pub(crate) fn is_state(name: &str) -> bool {
    name.ends_with(".tfstate") || name.contains(".tfstate.")
}
