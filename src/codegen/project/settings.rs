//! Reads `terrace.hcl`, which has the settings that only terrace knows. Terramate ignores that file.
//!
//! To add a block, declare it in `schema/settings.rs`, and give it a field in [`Settings`] and a row in [`BLOCKS`].

use super::schema::{BlockReader, SETTINGS};
use super::{Reference, check_id};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::language::syntax::{self, Expr, Label};

pub(crate) const SETTINGS_FILE: &str = "terrace.hcl";

/// The settings of `terrace.hcl`.
#[derive(Default)]
pub(crate) struct Settings {
    /// Whether generated files keep their template's comments, order and blank lines.
    pub preserve_layout: bool,
    /// The environment variables that `tm_merge_config` may bring into committed files.
    pub committed_variables: Vec<String>,
    pub disabled_rules: Vec<DisabledRule>,
    pub layers: LayerSettings,
    /// Whether `order { state_reads = false }` is set, so that a stack need not run after those whose state it reads.
    pub ignores_state_reads: bool,
    /// The `watch` of each `changes` block, to be evaluated for each stack.
    pub watch: Vec<Expr>,
    /// Globs for the files that select a stack only if its code reads them.
    pub ignore: Vec<Reference>,
    pub deployments: Vec<DeploymentBlock>,
    /// Whether the units that a stack's `terragrunt.stack.hcl` generates count as stacks.
    pub follows_stack_files: bool,
    pub record_remote: RecordRemote,
    pub terraform: Vec<TerraformBlock>,
    pub policies: Vec<PolicyBlock>,
}

/// The git remote that keeps the record of what has been applied.
#[derive(Default)]
pub(crate) enum RecordRemote {
    /// The default remote, if there is one.
    #[default]
    Default,
    /// The remote that `record.remote` names.
    Named(String),
    /// The record stays in each clone.
    None,
}

/// A `terraform` block, which says how Terraform is run in some stacks.
pub(crate) struct TerraformBlock {
    /// The globs and `tag:` filters for the stacks that the block covers. `None` means all.
    pub stacks: Option<Vec<Reference>>,
    pub program: Option<Reference>,
    pub timeout: Option<Reference>,
    /// Regular expressions for the errors after which a stack is tried again.
    pub retry_on: Vec<Reference>,
    /// The attributes and variables that may differ between the review and the apply.
    pub volatile: Vec<Reference>,
}

/// A `policy` block: a rule that plans must pass. It has either `assertion` or `command`.
pub(crate) struct PolicyBlock {
    pub name: Label,
    /// The whole block.
    pub span: Span,
    /// The globs and `tag:` filters for the stacks that the policy covers. `None` means all.
    pub stacks: Option<Vec<Reference>>,
    pub assertion: Option<Expr>,
    pub message: Option<Expr>,
    pub command: Option<Vec<Reference>>,
    /// Whether a plan that breaks the policy may still be applied.
    pub is_warning: bool,
}

/// A `deployment` block, whose expressions are evaluated for each stack.
pub(crate) struct DeploymentBlock {
    pub name: Label,
    /// The globs and `tag:` filters for the stacks that have this deployment. `None` means all.
    pub stacks: Option<Vec<Reference>>,
    /// The names of the deployments that must succeed before this one starts.
    pub after: Vec<Reference>,
    pub condition: Option<Expr>,
    pub workspace: Option<Expr>,
    pub var_files: Option<Expr>,
    pub backend_config: Option<Expr>,
    pub env: Option<Expr>,
}

/// A `disable` block in `check`.
pub(crate) struct DisabledRule {
    pub name: Label,
    /// Globs for the paths where the rule is off. `None` means everywhere.
    pub paths: Option<Vec<Reference>>,
}

/// The attributes of the `layers` block.
#[derive(Default)]
pub(crate) struct LayerSettings {
    pub store: Option<String>,
    pub terraform: Option<String>,
    pub cost_tags: Option<bool>,
}

/// A function that takes the attributes of one block into the settings.
type ReadBlock = fn(&mut BlockReader, &mut Settings);

/// The function that reads each kind of block. Whatever it leaves in the block is an error.
const BLOCKS: &[(&str, ReadBlock)] = &[
    ("generate", |block, settings| {
        settings.preserve_layout |= block.flag("preserve_layout") == Some(true);
        let variables = block.strings("environment").unwrap_or_default();
        settings.committed_variables.extend(variables.iter().map(|name| name.text.to_string()));
    }),
    ("check", |block, settings| settings.disabled_rules.extend(block.each("disable", read_disabled_rule))),
    ("layers", |block, Settings { layers, .. }| {
        if let Some(store) = block.string("store") {
            layers.store = Some(store.text.to_string());
        }
        if let Some(program) = block.string("terraform") {
            layers.terraform = Some(program.text.to_string());
        }
        layers.cost_tags = block.flag("cost_tags").or(layers.cost_tags);
    }),
    ("order", |block, settings| settings.ignores_state_reads |= block.flag("state_reads") == Some(false)),
    ("changes", |block, settings| {
        settings.watch.extend(block.attribute("watch"));
        settings.ignore.extend(block.strings("ignore").into_iter().flatten());
    }),
    ("record", |block, settings| settings.record_remote = read_record_remote(block)),
    ("terragrunt", |block, settings| {
        settings.follows_stack_files |= block.flag("generated_units") == Some(true)
    }),
    ("terraform", |block, settings| settings.terraform.push(read_terraform(block))),
    ("policy", |block, settings| settings.policies.push(read_policy(block))),
    ("deployment", |block, settings| settings.deployments.push(read_deployment(block))),
];

impl Settings {
    /// Reads the `terrace.hcl` at the root of `files` as far as it can be read, and adds its mistakes to `errors`.
    pub fn read(files: &dyn Files, errors: &mut Diagnostics) -> Self {
        let mut settings = Self::default();
        let body = syntax::read_body(files, &ProjectPath::root().child(SETTINGS_FILE));
        let body = errors.keep(body).unwrap_or_default();
        let stray = body.attributes.iter().map(|attribute| &attribute.name_span);
        errors.extend(stray.map(|span| Diagnostic::error("settings belong in a block").at(span)));
        for block in body.blocks {
            let Some(mut reader) = errors.keep(BlockReader::at_top(block, &SETTINGS)) else { continue };
            let row = BLOCKS.iter().find(|(kind, _)| *kind == reader.schema.name);
            let (_, read) = row.expect("each declared block has a row");
            read(&mut reader, &mut settings);
            errors.keep(reader.finish(Some(())));
        }
        errors.extend(deployment_cycle(&settings.deployments));
        let names = || settings.deployments.iter().map(|block| &*block.name.text);
        for earlier in settings.deployments.iter().flat_map(|block| &block.after) {
            if !names().any(|name| *name == *earlier.text) {
                let error = Diagnostic::error(format!("there is no deployment `{}`", earlier.text));
                errors.push(error.at(&earlier.span).suggest(&earlier.text, names()));
            }
        }
        settings
    }
}

fn read_disabled_rule(mut reader: BlockReader) -> Result<DisabledRule, Diagnostics> {
    let rule = DisabledRule { name: reader.label(), paths: reader.strings("paths") };
    reader.finish(Some(rule))
}

/// Reads a `record` block.
fn read_record_remote(reader: &mut BlockReader) -> RecordRemote {
    let remote = reader.string("remote");
    match (reader.flag("shared"), remote) {
        (Some(false), Some(_)) => {
            reader.reject("a record that is not shared has no `remote`".to_owned());
            RecordRemote::None
        }
        (Some(false), None) => RecordRemote::None,
        (_, Some(remote)) => RecordRemote::Named(remote.text.to_string()),
        (_, None) => RecordRemote::Default,
    }
}

fn read_terraform(reader: &mut BlockReader) -> TerraformBlock {
    TerraformBlock {
        stacks: reader.strings("stacks"),
        program: reader.string("program"),
        timeout: reader.string("timeout"),
        retry_on: reader.strings("retry_on").unwrap_or_default(),
        volatile: reader.strings("volatile").unwrap_or_default(),
    }
}

/// Reads a `policy` block, and checks that it has either an assertion or a command.
fn read_policy(reader: &mut BlockReader) -> PolicyBlock {
    let policy = PolicyBlock {
        name: reader.label(),
        span: reader.block.span.clone(),
        stacks: reader.strings("stacks"),
        assertion: reader.attribute("assertion"),
        message: reader.attribute("message"),
        command: reader.strings("command"),
        is_warning: reader.flag("warning") == Some(true),
    };
    match (&policy.assertion, &policy.command) {
        (Some(_), Some(_)) | (None, None) => {
            reader.reject("a policy needs either `assertion` or `command`".to_owned())
        }
        (None, Some(command)) if command.is_empty() => {
            reader.reject("`command` must name a program".to_owned())
        }
        (None, Some(_)) if policy.message.is_some() => {
            reader.reject("`message` belongs to an `assertion`; a command prints its own".to_owned());
        }
        _ => {}
    }
    policy
}

/// Reads a `deployment` block, and checks its name.
fn read_deployment(reader: &mut BlockReader) -> DeploymentBlock {
    let name = reader.label();
    // The name is also that of a directory.
    if !name.text.is_empty() && check_id(&name.text).is_err() {
        let error = Diagnostic::error(format!("{:?} is not a valid name for a deployment", name.text));
        reader.errors.push(error.at(&name.span).hint("use up to 64 letters, digits, `_` and `-`"));
    }
    DeploymentBlock {
        name,
        stacks: reader.strings("stacks"),
        after: reader.strings("after").unwrap_or_default(),
        condition: reader.attribute("condition"),
        workspace: reader.attribute("workspace"),
        var_files: reader.attribute("var_files"),
        backend_config: reader.attribute("backend_config"),
        env: reader.attribute("env"),
    }
}

/// The error for deployments whose `after` forms a cycle, if any do.
fn deployment_cycle(blocks: &[DeploymentBlock]) -> Option<Diagnostic> {
    let mut waiting: Vec<_> = blocks.iter().collect();
    let waits = |block: &DeploymentBlock, others: &[&DeploymentBlock]| {
        block.after.iter().any(|earlier| others.iter().any(|other| other.name.text == earlier.text))
    };
    while let Some(free) = waiting.iter().position(|block| !waits(block, &waiting)) {
        waiting.remove(free);
    }
    let names: Vec<_> = waiting.iter().map(|block| &*block.name.text).collect();
    let error = Diagnostic::error(format!("`after` has a cycle among the deployments {}", names.join(", ")));
    Some(error.at(&waiting.first()?.name.span))
}
