//! Knows the names that mean something to Terraform and OpenTofu: those of their files, and of the file functions.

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

/// Whether Terraform or OpenTofu loads a file of this name as code.
pub(crate) fn is_terraform_file(name: &str) -> bool {
    stem(name).is_some()
}

/// Whether the file overrides blocks of the others, as `override.tf` does. `path` may have directories in front.
pub(crate) fn is_override_file(path: &str) -> bool {
    let stem = path.rsplit(['/', '\\']).next().and_then(stem);
    stem.is_some_and(|stem| stem == "override" || stem.ends_with("_override"))
}

/// The name of the file that OpenTofu reads in place of this one, if it is there.
pub(crate) fn tofu_twin(name: &str) -> Option<String> {
    let stem = stem(name)?;
    Some(format!("{stem}.tofu{}", name[stem.len()..].strip_prefix(".tf")?))
}

/// Whether a root module's file of this name gives variables without a flag that names it.
pub(crate) fn is_automatic_variable_file(name: &str) -> bool {
    let native = name.strip_suffix(".json").unwrap_or(name);
    native == "terraform.tfvars" || native.ends_with(".auto.tfvars")
}

/// The key by which automatic variable files are loaded before their names decide: `terraform.tfvars` comes first.
pub(crate) fn automatic_file_rank(name: &str) -> u8 {
    if name.starts_with("terraform.tfvars") { 0 } else { 1 }
}

/// Whether Terraform's function `name` reads the file or directory that its first argument names.
pub(crate) fn is_file_function(name: &str) -> bool {
    name == "templatefile"
        || matches!(
            name.strip_prefix("file"),
            Some("" | "set" | "exists" | "md5" | "sha1" | "sha256" | "sha512")
                | Some("base64" | "base64sha256" | "base64sha512")
        )
}

/// The state file of the `local` backend.
pub(crate) const LOCAL_STATE: &str = "terraform.tfstate";

/// The directory in which the `local` backend keeps the states of the other workspaces.
pub(crate) const WORKSPACE_STATES: &str = "terraform.tfstate.d";

/// The file to which Terraform writes a state that the backend has refused.
pub(crate) const ERRORED_STATE: &str = "errored.tfstate";

/// Whether this names a state, or a copy, lock or directory of one.
pub(crate) fn is_state(name: &str) -> bool {
    name.ends_with(".tfstate") || name.contains(".tfstate.")
}
