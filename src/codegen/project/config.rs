//! Reads `terramate` blocks, and works out the project-wide settings from those at the root.

use super::ConfigFile;
use super::schema::{BlockSchema, Contents, Kind, in_same_directory, repeated};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Span};
use crate::base::git::BranchSettings;
use crate::language::eval::{Evaluator, functions};
use crate::language::syntax::{Attribute, Block, Name};
use crate::language::value::Value;

/// The release of Terramate that terrace stands in for, in `required_version` and `terramate.version`.
pub(crate) const TERRAMATE_VERSION: &str = "0.17.2";

/// The blocks in which Terramate lets any attribute pass, so that a mistake there is only a warning.
const LENIENT_BLOCKS: &[&str] = &[
    "terramate.config.change_detection",
    "terramate.config.change_detection.terragrunt",
    "terramate.config.targets",
    "terramate.config.telemetry",
];

/// The older switches for safeguards, each with the keyword that replaces it.
const SAFEGUARD_SWITCHES: [(&str, &str); 4] = [
    ("git.check_untracked", "git-untracked"),
    ("git.check_uncommitted", "git-uncommitted"),
    ("git.check_remote", "git-out-of-sync"),
    ("run.check_gen_code", "outdated-code"),
];

/// One evaluated attribute of a `terramate` block.
pub(super) struct TerramateSetting {
    /// The attribute's name with the blocks around it, as in `terramate.config.experiments`.
    pub name: String,
    pub span: Span,
    value: Value,
}

/// The project-wide settings, from the `terramate` blocks of the root directory.
#[derive(Default)]
pub(crate) struct Config {
    pub experiments: Vec<Name>,
    pub git: BranchSettings,
    /// The keywords of `disable_safeguards`, or those that the older `check_*` switches amount to.
    pub disabled_safeguards: Vec<Name>,
    /// Whether the header of generated files starts with `#` rather than `//`.
    pub hash_header: bool,
    /// The value of `change_detection.git.untracked`, if it is set.
    pub detect_untracked: Option<bool>,
    /// The value of `change_detection.git.uncommitted`, if it is set.
    pub detect_uncommitted: Option<bool>,
    /// Whether `change_detection.terragrunt.enabled` is `"off"`.
    pub ignores_terragrunt: bool,
}

impl Config {
    pub fn has_experiment(&self, name: &str) -> bool {
        self.experiments.iter().any(|experiment| &**experiment == name)
    }

    /// The result of `all` the root's settings. A later one overrides an imported one, but one directory may not repeat
    /// a setting.
    pub(super) fn new<'a>(all: impl Iterator<Item = &'a TerramateSetting>, errors: &mut Diagnostics) -> Self {
        let mut settings: Vec<&TerramateSetting> = Vec::new();
        for setting in all {
            let earlier = settings.iter().rfind(|earlier| earlier.name == setting.name);
            if let Some(earlier) = earlier.filter(|earlier| in_same_directory(&earlier.span, &setting.span)) {
                errors.push(repeated(&format!("`{}`", setting.name), &setting.span, &earlier.span));
            }
            settings.push(setting);
        }
        let find = |name: &str| {
            settings.iter().copied().rfind(|setting| {
                setting.name.trim_start_matches("terramate.").trim_start_matches("config.") == name
            })
        };
        let flag = |name: &str| find(name)?.value.as_bool();
        let text = |name: &str| find(name)?.value.as_str().filter(|text| !text.is_empty());
        let list = |name: &str| -> Vec<Name> {
            let items = find(name).and_then(|setting| setting.value.as_items());
            items
                .into_iter()
                .flat_map(|items| items.iter())
                .filter_map(Value::as_str)
                .map(Name::from)
                .collect()
        };
        if let Some(required) = find("required_version") {
            errors.keep(check_version(required, flag("required_version_allow_prereleases") == Some(true)));
        }
        let mut disabled_safeguards = list("disable_safeguards");
        if !disabled_safeguards.is_empty() {
            let conflict = |switch: &TerramateSetting| {
                Diagnostic::error("this cannot be set together with `disable_safeguards`").at(&switch.span)
            };
            errors.extend(SAFEGUARD_SWITCHES.iter().filter_map(|(name, _)| find(name)).map(conflict));
        }
        let switched_off = SAFEGUARD_SWITCHES.iter().filter(|(name, _)| flag(name) == Some(false));
        disabled_safeguards.extend(switched_off.map(|(_, keyword)| Name::from(*keyword)));
        Self {
            experiments: list("experiments"),
            git: BranchSettings {
                default_branch: text("git.default_branch").map(String::from),
                default_remote: text("git.default_remote").map(String::from),
            },
            disabled_safeguards,
            hash_header: text("generate.hcl_magic_header_comment_style") == Some("#"),
            detect_untracked: flag("change_detection.git.untracked"),
            detect_uncommitted: flag("change_detection.git.uncommitted"),
            ignores_terragrunt: text("change_detection.terragrunt.enabled") == Some("off"),
        }
    }
}

/// Fails unless [`TERRAMATE_VERSION`] meets the constraint in `required`.
fn check_version(required: &TerramateSetting, allow_prereleases: bool) -> Result<()> {
    let constraint = required.value.as_str().unwrap_or("");
    if constraint.is_empty() {
        return Ok(());
    }
    let error = match functions::version_matches(TERRAMATE_VERSION, constraint, allow_prereleases) {
        Ok(true) => return Ok(()),
        Ok(false) => Diagnostic::error(format!(
            "the project requires Terramate {constraint:?}, and terrace stands in for {TERRAMATE_VERSION}"
        ))
        .hint("widen the constraint once you have checked that `generate` changes nothing"),
        Err(cause) => Diagnostic::error(cause.message),
    };
    Err(error.at(&required.span))
}

/// Adds the settings and `run.env` variables of a `terramate` block to `file`.
pub(super) fn read(block: Block, schema: &BlockSchema, file: &mut ConfigFile) -> Result<(), Diagnostics> {
    let mut errors = Diagnostics::default();
    read_block(schema.name, block, schema, file, &mut errors);
    errors.or_ok(())
}

/// Adds what `block` and the blocks inside it set to `file`. `path` is its dotted name, as in `terramate.config`.
fn read_block(
    path: &str,
    block: Block,
    schema: &BlockSchema,
    file: &mut ConfigFile,
    errors: &mut Diagnostics,
) {
    if let Some(label) = block.labels.first() {
        errors.push(Diagnostic::error(format!("`{path}` takes no label")).at(&label.span));
    }
    if schema.contents == Contents::Assignments {
        file.run_env.extend(block.body.attributes);
    } else {
        for attribute in &block.body.attributes {
            match read_setting(path, schema, attribute) {
                Ok(setting) => file.settings.push(setting),
                Err(error) if LENIENT_BLOCKS.contains(&path) => file.warnings.push(error.into_warning()),
                Err(error) => errors.push(error),
            }
        }
    }
    for inner in block.body.blocks {
        if let Some(declared) = schema.block(&inner.kind) {
            read_block(&format!("{path}.{}", inner.kind), inner, declared, file, errors);
        } else {
            let error =
                Diagnostic::error(format!("`{path}` has no block `{}`", inner.kind)).at(&inner.kind_span);
            errors.push(error.suggest(&inner.kind, schema.names()));
        }
    }
}

/// Evaluates an attribute of the block at `path`, and checks it against `schema`.
fn read_setting(path: &str, schema: &BlockSchema, attribute: &Attribute) -> Result<TerramateSetting> {
    let name = &format!("{path}.{}", attribute.name);
    let Some(declared) = schema.attribute(&attribute.name) else {
        let error = Diagnostic::error(format!("`{path}` has no attribute `{}`", attribute.name))
            .at(&attribute.name_span);
        return Err(error.suggest(&attribute.name, schema.names()));
    };
    let expr = &attribute.value;
    let mut evaluator = Evaluator::without_functions();
    let among = |text: Name, allowed: &[&str]| {
        if allowed.is_empty() || allowed.contains(&&*text) {
            return Ok(Value::String(text));
        }
        Err(Diagnostic::error(format!("`{name}` cannot be {text:?}"))
            .at(&expr.span)
            .hint(format!("use one of {allowed:?}")))
    };
    let value = match declared.kind {
        Kind::Switch if matches!(expr.as_str(), Some("on" | "off")) => {
            Value::Bool(expr.as_str() == Some("on"))
        }
        Kind::Bool | Kind::Switch => Value::Bool(evaluator.evaluate_bool(expr, name)?),
        Kind::OneOf(allowed) => among(evaluator.evaluate_string(expr, name)?, allowed)?,
        Kind::Strings(allowed) => {
            let texts = evaluator.evaluate_strings(expr, name)?;
            Value::tuple(texts.into_iter().map(|text| among(text, allowed)).collect::<Result<_>>()?)
        }
        _ => Value::String(evaluator.evaluate_string(expr, name)?),
    };
    Ok(TerramateSetting { name: name.clone(), span: attribute.name_span.to(&expr.span), value })
}
