//! Tells from the words of a command what it may do to a state.

use std::path::Path;

use super::Task;
use crate::analysis::terraform::Flags;

/// Programs that never start Terraform. Any other may be a wrapper that does.
const PLAIN_PROGRAMS: &[&str] = &[
    "basename",
    "cat",
    "checkov",
    "cp",
    "echo",
    "false",
    "git",
    "grep",
    "head",
    "infracost",
    "jq",
    "ls",
    "mv",
    "printenv",
    "printf",
    "pwd",
    "rm",
    "sed",
    "tail",
    "terraform-docs",
    "test",
    "tflint",
    "tfsec",
    "touch",
    "trivy",
    "true",
    "wc",
];

impl Task {
    /// Whether the command may change a state. It is false only for one that is known not to.
    pub fn may_change_state(&self) -> bool {
        let program = Path::new(&self.command[0]).file_stem().unwrap_or_default().to_string_lossy();
        if !matches!(&*program, "terraform" | "tofu" | "terragrunt") {
            return !PLAIN_PROGRAMS.contains(&&*program);
        }
        let flags = Flags::parse(&self.command[1..]);
        let operands: Vec<_> =
            flags.iter().filter(|flag| flag.name.is_none()).filter_map(|flag| flag.value).collect();
        // Terragrunt takes Terraform's commands after `run` too.
        match operands.strip_prefix(&["run"]).unwrap_or(&operands) {
            ["init", ..] => flags.has("migrate-state") || flags.has("force-copy"),
            ["state", action, ..] => !matches!(*action, "list" | "show" | "pull"),
            ["workspace", action, ..] => *action == "delete",
            [command, ..] => !matches!(
                *command,
                "console"
                    | "fmt"
                    | "get"
                    | "graph"
                    | "modules"
                    | "output"
                    | "plan"
                    | "providers"
                    | "show"
                    | "validate"
                    | "version"
            ),
            [] => false,
        }
    }

    /// Whether the command itself says which state to use, so that the configuration does not have the last word.
    pub fn chooses_state(&self) -> bool {
        let line = self.command.join(" ");
        ["-backend-config", "workspace select", "workspace new", "TF_WORKSPACE="]
            .iter()
            .any(|it| line.contains(it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_known_to_be_harmless_passes() {
        let may_change = |line: &str| {
            Task { command: line.split(' ').map(str::to_owned).collect(), ..Task::default() }
                .may_change_state()
        };
        for line in [
            "tofu apply",
            "/bin/terraform -chdir=plan destroy",
            "tofu state rm a.b",
            "tofu init -migrate-state",
            "terragrunt run -- apply",
            "sh -c true",
            "./deploy.sh",
            "make",
        ] {
            assert!(may_change(line), "{line}");
        }
        for line in
            ["tofu init -upgrade", "tofu plan -out apply", "tofu state list", "tofu -version", "echo apply"]
        {
            assert!(!may_change(line), "{line}");
        }
    }
}
