//! Reads the arguments that a user passes on to each `terraform plan`, and picks out those that other commands need
//! too.

use crate::analysis::terraform::Flags;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::deploy::review::PlanKind;

/// The arguments for `terraform plan`, such as `-target=...` or `-var-file=...`.
#[derive(Clone, Default)]
pub(in crate::deploy) struct PlanArguments(Vec<String>);

impl PlanArguments {
    /// Takes the arguments, but refuses flags that would keep terrace from reading the plan or would change the state
    /// in use.
    pub fn new(words: &[String]) -> Result<Self> {
        const OWN: &[&str] =
            &["out", "json", "json-into", "chdir", "generate-config-out", "state", "state-out"];
        if let Some(name) = Flags::parse(words).iter().find(|flag| flag.is_one_of(OWN)).and_then(|it| it.name)
        {
            let message =
                format!("`-{name}` cannot be passed on, since terrace reads each plan and state itself");
            return Err(Diagnostic::error(message));
        }
        Ok(Self(words.to_vec()))
    }

    pub fn words(&self) -> &[String] {
        &self.0
    }

    pub fn flags(&self) -> Flags<'_> {
        Flags::parse(&self.0)
    }

    /// These arguments with `earlier` in front, which is where Terraform puts those from `TF_CLI_ARGS`.
    pub fn preceded_by(&self, mut earlier: Vec<String>) -> Self {
        earlier.extend_from_slice(&self.0);
        Self(earlier)
    }

    pub fn is_destroy(&self) -> bool {
        self.flags().has("destroy")
    }

    /// Whether the plan may leave out changes, so that the stack stays pending after it is applied.
    pub fn is_partial(&self) -> bool {
        self.flags().make_a_partial_plan()
    }

    pub fn plan_kind(&self) -> PlanKind {
        if self.flags().has("refresh-only") { PlanKind::RefreshOnly } else { PlanKind::Normal }
    }

    /// The `-var` and `-var-file` flags. OpenTofu needs them in almost every command, for backends, module sources and
    /// encryption.
    pub fn variables(&self) -> Vec<String> {
        self.flags().words_for(&["var", "var-file"])
    }

    /// The flags that `apply` must be given again, since a saved plan does not remember them.
    pub fn flags_for_apply(&self) -> Vec<String> {
        self.flags().words_for(&["parallelism", "lock", "lock-timeout"])
    }
}
